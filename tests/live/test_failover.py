"""Two gateways share a LAN address through keepalived, unmodified."""

import pytest

from support.netns import wait_until
from support.sites import manual_tunnel, mirrored

pytestmark = [pytest.mark.root, pytest.mark.long]

SHARED_ADDRESS = "192.0.2.1"


def start_keepalived(gateway, priority):
    stem = gateway.lab.folder / gateway.label
    stem.with_suffix(".conf").write_text(f"""
        vrrp_instance lan {{
            interface esp-lan
            version 3
            virtual_router_id 7
            priority {priority}
            advert_int 0.2
            virtual_ipaddress {{
                {SHARED_ADDRESS}/24
            }}
        }}
    """)
    gateway.start(f"keepalived -n -l -G -P -f {stem}.conf -p {stem}.pid -r {stem}-vrrp.pid")


def test_backup_takes_over_the_shared_address_when_the_master_dies(lab):
    master, backup, far = (lab.gateway(label) for label in ("master", "backup", "far"))
    host, server = lab.host("host"), lab.host("server")
    lab.switch("lan", (host, "eth0"), (master, "lan"), (backup, "lan"))
    lab.switch("wan", (master, "wan"), (backup, "wan"), (far, "wan"))
    lab.cable(far, "lan", server, "eth0")
    host.address("eth0", "192.0.2.10/24", via=[SHARED_ADDRESS])
    server.address("eth0", "198.51.100.10/24", via=["198.51.100.1"])
    far.port("lan", address="198.51.100.1/24").port("wan", address="203.0.113.130/24")
    for number, gateway in (2, master), (3, backup):
        gateway.port("lan", address=f"192.0.2.{number}/24")
        gateway.port("wan", address=f"203.0.113.{number}/24")
        gateway.config["tunnels"] = [manual_tunnel(number, local=f"203.0.113.{number}")]
        far.config["tunnels"].append(mirrored(gateway.config["tunnels"][0]))
        start_keepalived(gateway.launch(), priority=200 - number * 10)
    far.launch()
    listener = server.socket()
    listener.bind(("198.51.100.10", 9))

    def holders():
        return [g for g in (master, backup) if f"{SHARED_ADDRESS}/" in g.run("ip address")]

    def peer_that_carries_a_datagram():
        with far.capture("wan", "esp and dst 203.0.113.130") as frames:
            host.socket().sendto(b"hello", listener.getsockname())
            assert listener.recv(100) == b"hello"
        return frames[0].payload.src

    wait_until(lambda: holders() == [master], "the election")
    # A stall of the master makes the backup stand in for a moment.
    wait_until(lambda: peer_that_carries_a_datagram() == "203.0.113.2", "the master to carry")
    master.kill()
    wait_until(lambda: holders() == [backup], "the takeover")
    wait_until(lambda: host.ping(SHARED_ADDRESS, count=1, wait=0.2), "the backup's ARP")
    assert peer_that_carries_a_datagram() == "203.0.113.3"
