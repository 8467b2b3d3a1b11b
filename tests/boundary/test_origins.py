"""Where a packet came from decides where it may go (docs/security.md)."""

import pytest

from support import ip
from support.config import Tunnel
from support.peer import Peer
from support.wires import (
    ADDRESSES,
    CLOSED,
    FAR,
    LAN,
    MASQUERADE,
    NEAR,
    SERVICE,
    STRANGER,
    TUNNELS,
    in_both,
    in_version,
    ping,
    route,
    tunnel,
    udp,
)

pytestmark = pytest.mark.root

ANY, CLOUD, PARTNER = "0.0.0.0/0", "10.2.0.10", "10.3.0.10"
OWN_LAN, OWN_WAN, OWN_OTHER = (ADDRESSES[wire] for wire in ("lan", "wan", "management"))
NO_OTHER_DEFAULT = "ip -4 route del default dev management; ip -6 route del default dev management"


def routed(name):
    return tunnel(name, None, None, routed=True)


def answer_to(packet):
    """A function that makes the reply to a UDP packet."""
    seen = ip.parse(packet)
    return udp(seen.dst, seen.src, seen.sport, seen.version, sport=seen.dport)


@pytest.mark.parametrize("default", ["bypass", "host"])
def test_no_side_can_pose_as_another_or_as_the_gateway(wires, default):
    wires.start(tunnel("a"), routed("b"), routed("c"), default=default)
    wires.change(route("add", "10.2.0.0/16", "b") + "\n" + route("add", "10.3.0.0/16", "c"))
    honest = [("lan", NEAR, FAR, "a"), ("lan", NEAR, CLOUD, "b"), ("c", PARTNER, CLOUD, "b")]
    honest += [("wan", STRANGER, NEAR, "lan"), ("wan", STRANGER, OWN_WAN, "linux")]
    forged = [("wan", NEAR, FAR), ("wan", STRANGER, CLOUD), ("wan", FAR, NEAR)]
    forged += [("wan", CLOUD, OWN_LAN), ("wan", OWN_LAN, OWN_WAN), ("wan", NEAR, OWN_WAN)]
    forged += [("lan", FAR, NEAR), ("lan", PARTNER, CLOUD), ("lan", OWN_WAN, CLOUD)]
    forged += [("c", source, NEAR) for source in (FAR, CLOUD, "192.0.2.77", OWN_WAN)]
    forged += [("a", CLOUD, NEAR), ("c", OWN_LAN, OWN_WAN)]
    for version in 4, 6:
        for origin, source, to, place in honest:
            wires.carries(origin, udp(source, to, version=version), place)
        for origin, source, to in forged:
            assert not wires.fate(origin, udp(source, to, version=version)), (origin, source, to)


def test_standby_stands_in_for_a_routed_tunnel_but_not_for_one_that_the_policy_names(wires):
    wires.start(tunnel("a"), routed("b"), routed("c"))
    wires.change(route("add", "10.2.0.0/16", "b") + "\n" + route("add", "10.1.0.0/16", "b"))
    wires.carries("c", udp(CLOUD, NEAR), "lan")
    assert not wires.fate("c", udp(FAR, NEAR))
    wires.change(route("del", "10.1.0.0/16", "b"))
    assert not wires.fate("c", udp(FAR, NEAR))


def test_linuxs_answer_does_not_take_its_cause_to_another_side(wires):
    wires.start(tunnel("a"), routed("b"), default="host")
    wires.change(route("add", "10.2.0.0/16", "b"))
    for version in 4, 6:
        wires.carries("a", udp(FAR, OWN_LAN, CLOSED, version), "a")
        wires.carries("b", ping(CLOUD, OWN_WAN, version), "b")
        wires.carries("b", udp(CLOUD, OWN_OTHER, version=version), "linux")
        wires.carries("lan", udp(NEAR, FAR, version=version), "a")
        assert "a" not in wires.fate("wan", udp(FAR, "203.0.113.77", version=version, ttl=1))
        for source in FAR, STRANGER:  # no tunnel would carry the answer
            assert not wires.fate("b", ping(source, OWN_WAN, version))
            assert not wires.fate("b", udp(source, OWN_WAN, CLOSED, version))


def test_breakout_works_both_ways_but_only_where_it_is_asked_for(wires):
    wires.start(
        tunnel("a", [ANY]), tunnel("b", [LAN], ["10.2.0.0/16"]), routed("c"), default="host"
    )
    wires.change(f"{MASQUERADE}\n{NO_OTHER_DEFAULT}")
    wires.change(route("add", "10.3.0.0/16", "c"))
    for version in 4, 6:
        left = wires.carries("a", udp(FAR, STRANGER, version=version), "wan")
        assert ip.parse(left).src == in_version(OWN_WAN, version)
        back = wires.carries("wan", answer_to(left), "a")
        assert ip.parse(back).dst == in_version(FAR, version)
        assert not wires.fate("wan", udp(STRANGER, FAR, version=version))
        assert not wires.fate("b", udp(CLOUD, STRANGER, version=version))
        assert not wires.fate("c", udp(PARTNER, STRANGER, version=version))


def test_lan_hosts_own_ipsec_client_works_behind_masquerade(wires):
    in_udp = Tunnel(1, name="b", local=OWN_WAN, udp_encap=True).settings()
    wires.start(in_udp, default="host")
    wires.change(f"{MASQUERADE}\n{NO_OTHER_DEFAULT}")
    left = wires.carries("lan", udp(NEAR, STRANGER, 4500, sport=4500), "wan")
    assert ip.parse(wires.carries("wan", answer_to(left), "lan")).dport == 4500


def test_full_tunnel_carries_the_gateways_own_traffic_past_the_management_port(wires):
    wires.start(tunnel("c", [LAN], [ANY]), default="host")
    for version in 4, 6:
        wires.carries("linux", wires.own(OWN_LAN, STRANGER, version=version), "c")
        wires.carries("c", ping(STRANGER, OWN_LAN, version), "c")
        wires.carries("linux", wires.own(None, NEAR, version=version), "lan")
        wires.carries("linux", wires.own(OWN_OTHER, STRANGER, version=version), "management")
        wires.send("management", udp(STRANGER, OWN_LAN, version=version)(mark := wires.new_mark()))
        wires.carries("management", udp(STRANGER, OWN_OTHER, version=version), "linux")
        assert not wires.places_of(mark)
    wires.change(NO_OTHER_DEFAULT)
    for version in 4, 6:
        wires.carries("linux", wires.own(None, STRANGER, version=version), "c")


def test_tunnel_from_everything_to_everything_leaves_ipv6_its_neighbours(wires):
    wires.start(tunnel("c", [ANY], [ANY]))
    wires.carries("lan", udp(NEAR, FAR), "c")
    wires.carries("linux", wires.own(OWN_OTHER, STRANGER, version=6), "management")


def test_transport_mode_reaches_the_gateway_itself_and_cleartext_does_not(wires):
    peer = TUNNELS["a"].remote
    transport = Tunnel(name="a", mode="transport", local=OWN_WAN, remote=peer)
    wires.peers["a"] = Peer(transport)
    wires.start(transport.settings(), default="host")
    wires.carries("a", udp(peer, OWN_WAN), "linux")
    wires.carries("a", ping(peer, OWN_WAN), "a")
    wires.carries("linux", wires.own(OWN_WAN, peer), "a")
    assert not wires.fate("wan", udp(peer, OWN_WAN))


def test_tunnel_leaves_by_the_wan_that_has_its_address_whatever_the_routes_say(wires):
    """Wires fails on ESP that comes by another wire."""
    wires.start(tunnel("a"), tunnel("b", remote_ts=["10.2.0.0/16"]))
    for way in "wan", "wan2":
        wires.change(route("replace", "198.19.0.0/24", way))
        wires.carries("lan", udp(NEAR, FAR), "a")
        wires.carries("lan", udp(NEAR, CLOUD), "b")


def test_link_local_is_never_forwarded_and_site_local_is(wires):
    cloud = routed("a") | {"interface": {"name": "to-a", "address": "169.254.10.2/30"}}
    wires.start(cloud, default="bypass")
    wires.change(route("add", "10.1.0.0/16", "a") + "\nip route add fec0:b::/48 dev to-a")
    wires.carries("a", udp("169.254.10.1", "169.254.10.2"), "linux")
    wires.carries("lan", udp(NEAR, "fec0:b::10", version=6), "a")
    wires.carries("a", udp("fec0:b::10", NEAR, version=6), "lan")
    wires.carries("wan", udp(STRANGER, NEAR), "lan")
    for version, local in (4, "169.254.7.7"), (6, "fe80::7"):
        for origin, source, to in (
            ("a", local, NEAR),
            ("wan", local, NEAR),
            ("lan", local, FAR),
            ("lan", NEAR, local),
        ):
            assert wires.fate(origin, udp(source, to, version=version)) <= {origin}


def test_discard_rule_also_holds_for_linuxs_errors(wires):
    rule = {
        "action": "discard",
        "protocol": ["icmp", "icmpv6"],
        "remote": in_both("203.0.113.77/32"),
    }
    wires.start(default="host", policies=[rule])
    wires.change(NO_OTHER_DEFAULT)
    wires.carries("wan", udp("203.0.113.78", OWN_WAN, CLOSED), "wan")
    wires.carries("wan", udp("203.0.113.77", OWN_WAN, SERVICE), "linux")
    assert not wires.fate("wan", udp("203.0.113.77", OWN_WAN, CLOSED))
    assert wires.gateway.drops.get("policy_discard") == 1
