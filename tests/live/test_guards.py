"""A route into a tunnel that is withdrawn does not release its traffic."""

import json
import signal

import pytest

from support.sites import EAST_HOST, EAST_LAN, TwoSites, manual_tunnel, subnets

pytestmark = pytest.mark.root

LAST = 2**32 - 1
OWN_SUBNETS = "169.254.0.0/30", "fd00::/64"  # the interface's, which are always guarded


@pytest.fixture
def sites(lab):
    """Only the west runs. Its default route leads to a router that sees all that it sends."""
    sites = TwoSites(lab, router=True)
    interface = {"name": "vpn", "address": ["169.254.0.1/30", "fd00::1/64"]}
    tunnel = manual_tunnel(0, local_ts=None, remote_ts=None, interface=interface)
    sites.west.config |= {"tunnels": [tunnel], "default": "bypass"}
    sites.west.launch()
    return sites


def guards(gateway, *changes):
    """Linux's own list of them, after these changes to its routes."""
    for change in changes:
        gateway.run(f"ip route {change}")
    gateway.ask("routes")
    shown = (gateway.run(f"ip -j -{version} route show type unreachable") for version in (4, 6))
    routes = (route for text in shown for route in json.loads(text))
    return {route["dst"]: route["metric"] for route in routes if route["dst"] not in OWN_SUBNETS}


def leaves_in_clear(sites, version=4):
    """A datagram to an address that bypasses shows when the first has been dealt with."""
    marker = sites.west_host.socket()

    def marked(frames):
        return any(b"marker" in bytes(frame) for frame in frames)

    with sites.internet.capture("west", until=marked) as frames:
        sites.west_host.ping(EAST_HOST[version], count=1, wait=0.3)
        marker.sendto(b"marker", ("198.18.0.1", 9))
    return any(getattr(frame.payload, "dst", None) == EAST_HOST[version] for frame in frames)


@pytest.mark.parametrize("version", [4, 6])
def test_guard_holds_until_the_operator_releases_it(sites, version):
    west, far = sites.west, subnets(EAST_LAN)[version == 6]
    assert guards(west, f"add {far} dev vpn") == {far: LAST}
    assert guards(west, f"delete unreachable {far} metric {LAST}") == {far: LAST}
    assert guards(west, f"delete {far} dev vpn") == {far: LAST}
    assert [r["kind"] for r in west.ask("routes")["routes"] if r["prefix"] == far] == ["none"]
    assert not leaves_in_clear(sites, version)
    assert guards(west, f"delete unreachable {far}") == {}
    assert leaves_in_clear(sites, version)


def test_guard_outlives_the_interface_and_the_daemon(sites):
    west, far = sites.west, subnets(EAST_LAN)[0]
    guards(west, f"add {far} dev vpn")
    west.kill()
    west.launch()
    assert guards(west) == {far: LAST}
    assert not leaves_in_clear(sites)


def test_route_that_came_and_went_unseen_is_guarded(sites):
    west, far = sites.west, subnets(EAST_LAN)[0]
    west.process.send_signal(signal.SIGSTOP)
    west.run(f"ip route add {far} dev vpn\nip route delete {far}")
    west.process.send_signal(signal.SIGCONT)
    assert guards(west) == {far: LAST}


def test_only_a_prefix_that_would_fall_into_the_clear_has_a_guard(sites):
    west, wide, between, narrow = sites.west, "10.0.0.0/8", "10.1.0.0/16", "10.1.1.0/24"
    assert set(guards(west, f"add {narrow} dev vpn")) == {narrow}
    assert set(guards(west, f"add {wide} dev vpn")) == {wide}
    assert set(guards(west, f"add {between} dev esp-wan")) == {wide, narrow}
    assert set(guards(west, f"delete {between}")) == {wide}
    assert set(guards(west, f"delete {wide} dev vpn")) == {wide, narrow}


def test_route_by_a_next_hop_object_or_in_another_table_is_guarded(sites):
    west = sites.west
    west.wait_for_links()
    west.run("ip nexthop add id 1 dev vpn")
    found = guards(west, "add 10.1.0.0/16 nhid 1", "add 10.2.0.0/16 dev vpn table 300")
    assert set(found) == {"10.1.0.0/16", "10.2.0.0/16"}
    west.process.wait_for("routing table 300 leads into a tunnel")


def test_guard_of_a_default_route_beats_the_gateways_own(sites):
    west = sites.west
    assert guards(west, "add default dev vpn", "delete default dev vpn") == {"default": 1999}
    assert [r["kind"] for r in west.ask("routes")["routes"] if r["prefix"] == "0.0.0.0/0"] == [
        "none"
    ]
