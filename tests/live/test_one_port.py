"""`role: both` on a named interface, and `routes:`. Linux hosts and routers are the judges.

host, stranger, west and router share one wire. Behind the router lie the east and 10.1.0.0/16.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from esplane.toolkit.errors import InputError
from support.ike import ike_tunnel
from support.netns import wait_until
from support.parser import check, refusal
from support.sites import EAST_HOST, TwoSites, manual_tunnel, mirrored

pytestmark = pytest.mark.root

WEST, HOST, STRANGER, ROUTER, BEHIND = (
    "192.0.2.1",
    "192.0.2.10",
    "192.0.2.200",
    "192.0.2.254",
    "10.1.0.1",
)


class OneWire:
    def __init__(self, lab, make_tunnel=manual_tunnel, **settings):
        self.west, self.east = lab.gateway("west"), lab.gateway("east")
        self.host, self.stranger, self.far = map(lab.host, ("host", "stranger", "far"))
        self.router = lab.host("router").forward()
        lab.switch(
            "wire", *((each, "eth0") for each in (self.west, self.host, self.stranger, self.router))
        )
        lab.cable(self.router, "east", self.east, "wan")
        lab.cable(self.east, "lan", self.far, "eth0")
        self.host.address("eth0", f"{HOST}/24", via=[WEST])
        self.stranger.address("eth0", f"{STRANGER}/24", via=[WEST])
        self.far.address("eth0", f"{EAST_HOST[4]}/24", via=["198.51.100.1"])
        self.router.address("eth0", f"{ROUTER}/24").address("east", "203.0.113.254/24")
        self.router.address("lo", f"{BEHIND}/32").run(f"ip route add 198.51.100.0/24 via {WEST}")
        net = {"device": "eth0", "role": "both", "address": f"{WEST}/24", "gateway": ROUTER}
        self.east.port("lan", address="198.51.100.1/24")
        self.east.port("wan", address="203.0.113.130/24", gateway="203.0.113.254")
        sides = {"local_ts": ["192.0.2.0/25", "10.1.0.0/16"], "remote_ts": "198.51.100.0/24"}
        tunnel = make_tunnel(local=WEST, **sides | settings)
        self.west.config |= {"ports": {"net": net}, "tunnels": [tunnel | {"local": "net"}]}
        self.east.config["tunnels"] = [mirrored(tunnel)]
        self.west.launch(), self.east.launch()


@pytest.mark.parametrize("make_tunnel", [manual_tunnel, ike_tunnel])
def test_only_local_ts_is_the_lan(lab, make_tunnel):
    wire = OneWire(lab, make_tunnel)
    wait_until(lambda: wire.host.ping(EAST_HOST[4], count=1, wait=0.5), "the tunnel")
    with wire.router.capture("east", "icmp") as clear:
        assert wire.far.ping(HOST, options="-s 3000") == wire.far.ping(BEHIND) == 3
        assert wire.host.ping(WEST) == wire.west.ping(HOST) == wire.west.ping(EAST_HOST[4]) == 3
        assert wire.stranger.ping(EAST_HOST[4], count=1, wait=0.3) == 0
        assert wire.stranger.ping(WEST, count=1, wait=0.3) == 0
    assert not clear
    assert wire.west.drops["no_policy"] >= 2

    forged = Ether(dst=wire.west.link("esp-net")["address"], src="02:00:00:00:00:09")
    raw = wire.stranger.socket(17, 3)
    raw.bind(("eth0", 0))
    for to in HOST, WEST:
        raw.send(bytes(forged / IP(src=EAST_HOST[4], dst=to) / UDP()))
    wait_until(lambda: wire.west.drops.get("unprotected") == 2, lambda: wire.west.drops)


def test_host_allow_and_a_reload_move_the_line(lab):
    wire = OneWire(lab)
    wire.west.config["host"] = {"allow": {"protocol": "icmp", "remote": STRANGER}}
    wire.west.reload()
    assert wire.stranger.ping(WEST) == wire.host.ping(WEST) == 3
    wire.west.config["tunnels"][0]["local_ts"] = ["192.0.2.128/25"]
    wire.east.config["tunnels"][0]["remote_ts"] = ["192.0.2.128/25"]
    wire.west.reload(), wire.east.reload()
    assert wire.stranger.ping(EAST_HOST[4]) == 3
    assert wire.host.ping(WEST, count=1, wait=0.3) == 0


def test_a_dry_run_leaves_the_line_where_it_is(lab):
    west = OneWire(lab).west

    def lan():
        return sorted(
            str(route) for route in west.ask("routes")["routes"] if "net.lan" in str(route)
        )

    before = lan()
    assert before
    west.config["tunnels"][0]["local_ts"] = ["192.0.2.128/25"]
    # So many that the routes are read while the policy is being built.
    west.config["policies"] = [
        {"action": "discard", "remote": f"172.16.{n // 250}.{n % 250}"} for n in range(3000)
    ]
    with ThreadPoolExecutor() as pool:
        dry_run = pool.submit(west.ask, "dry_run", path=str(west.write()))
        while not dry_run.done():
            assert lan() == before
    assert dry_run.result()["changed"] == 1


def test_a_full_tunnel_leaves_the_lan_its_gateway_and_a_peer_may_lie_in_local_ts(lab):
    wire = OneWire(
        lab, local_ts=["192.0.2.0/25", "203.0.113.128/26"], remote_ts="0.0.0.0/0", udp_encap=True
    )
    assert wire.host.ping(EAST_HOST[4]) == wire.host.ping(WEST) == wire.west.ping(HOST) == 3


def test_static_routes_hold_from_the_start_and_follow_a_reload(lab):
    routed = {"interface": "vpn", "local_ts": None, "remote_ts": None}
    sites = TwoSites(lab).join(manual_tunnel(**routed))
    west, east = sites.gateways
    sites.east_host.address("lo", f"{BEHIND}/32")
    west.config["routes"] = [{"to": ["10.0.0.0/8", "198.51.100.0/24"], "tunnel": "t0"}]
    east.config["routes"] = [
        {"to": "192.0.2.0/24", "tunnel": "t0"},
        behind := {"to": "10.1.0.0/16", "via": EAST_HOST[4]},
    ]
    assert sites.start().west_host.ping(BEHIND) == 3
    west.run("ip link delete vpn")
    east.run("ip route delete 10.1.0.0/16")
    wait_until(lambda: sites.west_host.ping(BEHIND, count=1, wait=0.2), "the routes to be mended")

    behind["to"] = "10.2.0.0/16"
    assert east.reload()["changes"] == ["routes"]
    assert "10.1.0.0" not in (routes := east.run("ip route")) and "10.2.0.0/16 via" in routes
    assert sites.west_host.ping(BEHIND, count=1, wait=0.3) == 0
    behind["via"] = "172.16.0.1"
    with pytest.raises(InputError, match="via is in no port's subnet"):
        east.reload()


def test_static_routes_follow_an_interface_to_another_tunnel(lab):
    sites = TwoSites(lab).join(manual_tunnel(interface="vpn", local_ts=None, remote_ts=None))
    sites.west.config["routes"] = route = {"to": "198.51.100.0/24", "tunnel": "t0"}
    sites.east.config["routes"] = {"to": "192.0.2.0/24", "tunnel": "t0"}
    assert sites.start().west_host.ping(EAST_HOST[4]) == 3
    sites.west.config["tunnels"][0]["name"] = route["tunnel"] = "renamed"
    sites.west.reload()
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=0.2), "the route")


def test_a_far_end_that_would_pass_for_the_lan_is_refused():
    tunnel = ike_tunnel(local="net", local_ts="10.0.0.0/8", remote_ts="198.51.100.0/24")
    config = {"ports": {"net": {"role": "both", "address": "10.0.0.1/24"}}, "tunnels": [tunnel]}
    assert check(config).returncode == 0
    protect = {"action": "protect", "tunnel": "branch", "local": "10.0.0.0/24"}
    config["policies"] = [protect | {"remote": "10.2.0.0/16"}]
    assert "would take those for the LAN" in refusal(config)
