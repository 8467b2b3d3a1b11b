"""The files of docs/failover.md, with keepalived and dnsmasq unmodified."""

import re
import secrets
import time

import pytest
import yaml

from support import ike
from support.manual import blocks
from support.netns import wait_until
from support.paths import ROOT
from support.peers.dhcp import serve_dhcp
from support.sites import EAST_HOST, WEST_HOST, mirrored

pytestmark = [pytest.mark.root, pytest.mark.long]

PAGE = ROOT / "docs/failover.md"
STANDBY, UPLINKS = (
    re.sub(r'psk: ".*?"', f"psk: x{secrets.token_hex(20)}", text) for text in blocks(PAGE, "yaml")
)
[KEEPALIVED] = blocks(PAGE, "")


def far_site(lab, tunnel, **wan):
    far, server = lab.gateway("far"), lab.host("server")
    lab.cable(far, "lan", server, "eth0")
    server.address("eth0", f"{EAST_HOST[4]}/24", via=["198.51.100.1"])
    far.port("lan", address="198.51.100.1/24").port("wan", **wan)
    far.config["tunnels"] = [tunnel]
    return far, server


def start_keepalived(gateway, text):
    stem = gateway.lab.folder / gateway.label
    stem.with_suffix(".conf").write_text(text)
    return gateway.start(f"keepalived -n -l -G -P -f {stem}.conf -p {stem}.pid -r {stem}-vrrp.pid")


def test_the_tunnel_moves_with_its_address_and_back(lab):
    a, b, host = lab.gateway("a"), lab.gateway("b"), lab.host("host")
    a.config |= yaml.safe_load(STANDBY)
    b.config |= yaml.safe_load(STANDBY.replace(".2/24", ".3/24"))
    far, server = far_site(lab, mirrored(a.config["tunnels"][0]), address="203.0.113.100/24")
    lab.switch("lan", (host, "eth0"), (a, "lan0"), (b, "lan0"))
    lab.switch("wan", (a, "wan0"), (b, "wan0"), (far, "wan"))
    host.address("eth0", f"{WEST_HOST[4]}/24", via=["192.0.2.1"])
    ike.wait_for_charon(a.launch(), b.launch(), far.launch())
    first = start_keepalived(a, KEEPALIVED)

    def takes_over(gateway):
        """Only the far site sends, so the gateway has to call by itself."""
        wait_until(lambda: "203.0.113.1/" in gateway.run("ip address"), "the address")
        moved = time.monotonic()
        wait_until(lambda: ike.status(gateway, "far")["up"], "a call")
        wait_until(lambda: server.ping(WEST_HOST[4], count=1, wait=0.1), "traffic")
        print(f"traffic returned {time.monotonic() - moved:.2f} s after the address moved")
        assert ike.status(gateway, "far")["inbound"]["packets"]

    takes_over(a)
    start_keepalived(b, KEEPALIVED.replace("150", "100"))
    first.stop()
    takes_over(b)
    ike.wait_for_state(a, up=False, name="far")
    start_keepalived(a, KEEPALIVED)
    takes_over(a)
    a.kill()
    takes_over(b)


def test_a_tunnel_takes_the_second_uplink_while_the_first_has_no_link(lab):
    branch, host, internet = lab.gateway("branch"), lab.host("host"), lab.host("internet").forward()
    branch.config |= yaml.safe_load(UPLINKS)
    tunnel = mirrored(branch.config["tunnels"][0]) | {"remote": "any"}
    tunnel["ike"]["remote_id"] = tunnel["ike"].pop("local_id")
    far, server = far_site(lab, tunnel, address="203.0.113.130/25", gateway="203.0.113.254")
    lab.cable(host, "eth0", branch, "lan0")
    host.address("eth0", f"{WEST_HOST[4]}/24", via=["192.0.2.1"])
    for gateway, end, name, address in (
        (branch, "wan0", "fibre", "203.0.113.126/25"),
        (branch, "wan1", "mobile", "100.64.0.1/24"),
        (far, "wan", "far", "203.0.113.254/25"),
    ):
        lab.cable(gateway, end, internet, name)
        internet.address(name, address)
    serve_dhcp(internet, "mobile", "100.64.0.7")
    ike.wait_for_charon(branch.launch(), far.launch())
    wait_until(lambda: host.ping(EAST_HOST[4], count=1, wait=0.2), "the tunnel")
    for change, source in ("down", "100.64.0.7"), ("up", "203.0.113.1"):
        internet.run(f"ip link set fibre {change}")
        changed = time.monotonic()
        wait_until(lambda s=source: s in [sa["remote"] for sa in ike.sas(far, name="far")], source)
        wait_until(lambda: server.ping(WEST_HOST[4], count=1, wait=0.1), "traffic")
        print(f"traffic returned {time.monotonic() - changed:.2f} s after the link went {change}")
        # As for the name server that knows the peer.
        wait_until(
            lambda s=source: f"src {s} " in branch.run("ip route get 203.0.113.153"), "Linux"
        )
