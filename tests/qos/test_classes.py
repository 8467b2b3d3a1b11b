"""Which class a packet takes, and what the class writes into its outer header."""

import pytest

from support import ip
from support.config import Tunnel
from support.peer import Peer

ONE, TWO = Tunnel(0), Tunnel(1)
EF, AF41, ECT = 46 << 2, 34 << 2, 2


def tcp(version):
    head = ip.header(*ONE.hosts(version))
    return ip.join(head, 6, bytes.fromhex("9c40 01bb") + bytes(8) + b"\x50\x10" + bytes(6))


def counts(result):
    return {item["name"]: item["packets"] for item in result.stats["classes"]}


def outer_class(packet):
    layers = ip.parse(packet)
    return layers.tos if layers.version == 4 else layers.tc


# A match, packets that meet it, and packets that just fail to.
MATCHES = {
    "dscp": (
        {"dscp": ["EF", "32-34"]},
        [ONE.outbound(tos=EF | ECT), ONE.outbound(version=6, tos=AF41)],
        [ONE.outbound(tos=45 << 2), ONE.outbound(version=6, tos=35 << 2)],
    ),
    "local": (
        {"local": "192.0.2.8/29"},
        [ONE.outbound()],
        [ip.udp("192.0.2.16", "10.0.0.20"), ONE.outbound(version=6)],
    ),
    "remote": ({"remote": "2001:db8:b:1::/64"}, [TWO.outbound(version=6)], [TWO.outbound()]),
    "protocol": ({"protocol": "tcp"}, [tcp(4), tcp(6)], [ONE.outbound()]),
    "ports": (
        {"protocol": "udp", "local_port": 5060, "remote_port": "16384-16400"},
        [ONE.outbound(sport=5060, dport=16400), ONE.outbound(version=6, sport=5060, dport=16384)],
        [ONE.outbound(sport=5060, dport=16401), ONE.outbound(sport=16400, dport=5060)],
    ),
    "ports across a multiple of 256": (
        {"protocol": "udp", "remote_port": [443, "1020-1030", "8000-9000"]},
        [ONE.outbound(dport=port) for port in (443, 1020, 1024, 1030, 8000, 8500, 9000)],
        [ONE.outbound(dport=port) for port in (187, 444, 1019, 1031, 1276, 7999, 9001)],
    ),
    "size": (
        {"size": "100-200"},
        [ONE.outbound(100), ONE.outbound(200, 6)],
        [ONE.outbound(99), ONE.outbound(201)],
    ),
    "tunnel": ({"tunnel": "t1"}, [TWO.outbound()], [ONE.outbound()]),
    "together": (
        {"dscp": 46, "tunnel": ["t1"], "size": "0-150"},
        [TWO.outbound(tos=EF)],
        [ONE.outbound(tos=EF), TWO.outbound(), TWO.outbound(151, tos=EF)],
    ),
}


@pytest.mark.parametrize("queued", [False, True], ids=["passing", "queued"])
@pytest.mark.parametrize(("match", "hits", "misses"), MATCHES.values(), ids=MATCHES)
def test_a_class_takes_what_it_matches(gateway, match, hits, misses, queued):
    rate = {"qos": {"rate": "1Gbit"}} if queued else {}
    chosen = {"name": "chosen", "match": match, "outer_dscp": 5}
    gateway.configure(Tunnel(0, **rate), Tunnel(1, **rate), qos={"classes": [chosen]})
    result = gateway.replay(hits + misses)
    peers = {tunnel.remote: Peer(tunnel) for tunnel in gateway.tunnels}
    marked = [packet for packet in result.wan if outer_class(packet) >> 2 == 5]
    opened = {peers[ip.parse(packet).dst].unprotect(packet) for packet in marked}
    assert opened == set(map(ip.forwarded, hits))
    assert counts(result) == {"chosen": len(hits), "default": len(misses)}


def test_the_first_match_wins_and_a_class_that_matched_nothing_is_pointed_out(gateway):
    classes = [
        {"name": "voice", "match": {"dscp": "ef"}},
        {"name": "small", "match": {"size": "0-200"}},
        {"name": "bulk"},
    ]
    gateway.configure(ONE, qos={"classes": classes})
    result = gateway.replay([ONE.outbound(tos=EF), ONE.outbound(300)])
    assert counts(result) == {"voice": 1, "small": 0, "bulk": 1}
    assert result.stats["warnings"] == ['class "small" (line 6) has matched no packet']


@pytest.mark.parametrize("outer", [4, 6])
@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("copy", [46, 34, 0]),
        ("cs1", [8, 8, 8]),
        ({"ef": "cs5"}, [40, 34, 0]),
        ({"default": 1, "ef": "copy"}, [46, 1, 1]),
    ],
    ids=["copied", "fixed", "mapped", "mapped with a default"],
)
def test_the_outer_dscp_leaves_ecn_and_the_inner_one_alone(gateway, outer, setting, expected):
    tunnel = Tunnel(outer=outer)
    gateway.configure(tunnel, qos={"outer_dscp": setting})
    clear = [tunnel.outbound(tos=tos | ECT) for tos in (EF, AF41, 0)]
    sent = gateway.replay(clear).wan
    assert list(map(outer_class, sent)) == [dscp << 2 | ECT for dscp in expected]
    assert Peer(tunnel).unprotect_all(sent) == list(map(ip.forwarded, clear))


def test_fragments_keep_the_class_of_their_packet(gateway):
    classes = [{"name": "small", "priority": True, "rate": "1Gbit", "match": {"size": "0-200"}}]
    gateway.configure(Tunnel(mtu=1400), qos={"rate": "10Gbit", "classes": classes})
    assert counts(gateway.replay(lan=[ONE.outbound(1500)])) == {"small": 0, "default": 2}
