"""What a tunnel copies, sets and leaves alone (RFC 4301 5.1.2, RFC 6040, RFC 4302 3.3.3)."""

import itertools

import pytest
from scapy.layers.inet import ICMP, IP, IPOption_Router_Alert, IPOption_RR
from scapy.layers.inet6 import ICMPv6TimeExceeded

from support import ip
from support.config import Tunnel
from support.peer import Peer

NOT_ECT, ECT1, ECT0, CE = range(4)
# RFC 6040 figure 4: by the inner field, then by the outer. None is a drop.
DECAPSULATED = {
    NOT_ECT: {NOT_ECT: NOT_ECT, ECT0: NOT_ECT, ECT1: NOT_ECT, CE: None},
    ECT0: {NOT_ECT: ECT0, ECT0: ECT0, ECT1: ECT1, CE: CE},
    ECT1: {NOT_ECT: ECT1, ECT0: ECT1, ECT1: ECT1, CE: CE},
    CE: {NOT_ECT: CE, ECT0: CE, ECT1: CE, CE: CE},
}
VOICE, BULK = 46 << 2, 8 << 2


@pytest.fixture
def peers(gateway):
    """ESP and AH tunnels over IPv4 and IPv6."""
    kinds = itertools.product([("aes128-sha1", None), (None, "sha1")], (4, 6))
    gateway.configure(*(Tunnel(n, *suite, outer=outer) for n, (suite, outer) in enumerate(kinds)))
    return list(map(Peer, gateway.tunnels))


def test_dscp_and_ecn_are_copied_out_and_the_outer_ttl_is_64(gateway, peers):
    plan = list(itertools.product(peers, (4, 6), (0, 1, 2, 3, VOICE, BULK | CE, 255), (2, 255)))
    lan = [peer.tunnel.outbound(version=v, tos=tos, ttl=ttl) for peer, v, tos, ttl in plan]

    result = gateway.replay(lan)

    for (peer, _, tos, _), clear, sent in zip(plan, lan, result.wan, strict=True):
        outer = ip.parse(sent)
        fields = (outer.tos, outer.ttl) if outer.version == 4 else (outer.tc, outer.hlim)
        assert fields == (tos, 64)
        assert peer.unprotect(sent) == ip.forwarded(clear)


def test_df_is_copied_out(gateway, tunnel):
    result = gateway.replay([tunnel.outbound(df=True), tunnel.outbound(df=False)])
    assert [IP(packet).flags for packet in result.wan] == ["DF", 0]


def test_outer_packets_that_may_be_fragmented_have_distinct_identifications(gateway, tunnel):
    result = gateway.replay([tunnel.outbound()] * 1000, workers=2)
    assert len({packet[4:6] for packet in result.wan}) == 1000


def test_the_ecn_table_and_that_the_outer_dscp_stays_outside(gateway, peers):
    wan, expected = [], []
    for peer, version, inner, outer in itertools.product(peers, (4, 6), range(4), range(4)):
        clear = peer.tunnel.inbound(version=version, tos=VOICE | inner)
        wan.append(peer.protect(clear, head=peer.outer_header(tos=BULK | outer)))
        if (ecn := DECAPSULATED[inner][outer]) is not None:
            expected.append(peer.tunnel.inbound(version=version, tos=VOICE | ecn, ttl=63))

    result = gateway.replay(wan=wan)

    assert result.lan == expected
    assert result.drops == {"congestion": len(peers) * 2}


def test_the_outer_ttl_does_not_matter_on_receipt(gateway, peers):
    plan = list(itertools.product(peers, (0, 1, 255)))
    wan = [peer.protect(peer.tunnel.inbound(), head=peer.outer_header(ttl=n)) for peer, n in plan]
    assert gateway.replay(wan=wan).lan == [peer.tunnel.inbound(ttl=63) for peer, _ in plan]


def test_a_packet_whose_ttl_runs_out_is_answered(gateway):
    four, six = Tunnel(0), Tunnel(1, outer=6)
    gateway.configure(four, six)
    lan = [four.outbound(ttl=1), six.outbound(version=6, ttl=1)]

    result = gateway.replay(lan)

    assert (result.drops, result.wan) == ({"ttl_exceeded": 2}, [])
    error4, error6 = map(ip.parse, result.lan)
    assert (error4.src, error4.dst) == (four.local, four.hosts(4)[0])
    assert (error4[ICMP].type, error4[ICMP].code) == (11, 0)
    assert (error6.src, error6.dst) == (six.local, six.hosts(6)[0])
    assert error6[ICMPv6TimeExceeded].code == 0
    assert [result.lan[0][28:56], result.lan[1][48:]] == [lan[0][:28], lan[1]]


def test_a_decrypted_packet_whose_ttl_runs_out_goes_no_further(gateway, tunnel, peer):
    clear = [tunnel.inbound(version=version, ttl=ttl) for version in (4, 6) for ttl in (0, 1, 2)]
    result = gateway.replay(wan=list(map(peer.protect, clear)))
    assert result.lan == [ip.forwarded(clear[2]), ip.forwarded(clear[5])]
    assert result.drops["ttl_exceeded"] == 4
    assert all(packet[9] == ip.ESP for packet in result.wan)


def test_bypass_is_a_hop_and_transport_mode_is_not(gateway):
    tunnel = Tunnel(mode="transport")
    peer = Peer(tunnel)
    gateway.configure(tunnel, default="bypass")
    others = [ip.udp("192.0.2.9", "198.51.100.9"), ip.udp("2001:db8:a::9", "2001:db8:c::9")]

    result = gateway.replay(
        [*others, tunnel.outbound(ttl=1)], [*others, peer.protect(tunnel.inbound(ttl=1))]
    )

    assert result.wan[:2] == result.lan[:2] == list(map(ip.forwarded, others))
    assert peer.unprotect_all(result.wan[2:]) == [tunnel.outbound(ttl=1)]
    assert result.lan[2:] == [tunnel.inbound(ttl=1)]


def test_unfinished_checksums(gateway, tunnel, peer):
    """The sending host's card would have filled them in. Only the IP one is ours to mend."""

    def unfinished(packet):
        return ip.patch(packet, 10, b"\0\0")

    clear = ip.patch(tunnel.outbound(), 26, b"\x12\x34")
    result = gateway.replay([unfinished(clear)], [unfinished(peer.protect(tunnel.inbound()))])
    assert peer.unprotect_all(result.wan) == [ip.forwarded(clear)]
    assert result.lan == [ip.forwarded(tunnel.inbound())]


def test_the_header_checksum_stays_right_at_every_value(gateway, tunnel, peer):
    """An incremental update goes wrong near 0x0000 and 0xffff, if at all (RFC 1624)."""
    blank = tunnel.outbound(28)
    start = int.from_bytes(blank[10:12])
    numbers = [(start + step) % 0xFFFF for step in range(-4, 262)]
    lan = [tunnel.outbound(28, number=number) for number in numbers]
    assert peer.unprotect_all(gateway.replay(lan).wan) == list(map(ip.forwarded, lan))


def test_ah_covers_what_routers_leave_alone_and_nothing_else(gateway):
    tunnel = Tunnel(esp=None, ah="sha256", mode="transport", replay_window=0)
    gateway.configure(tunnel)
    options = [IPOption_Router_Alert(), IPOption_RR(routers=["0.0.0.0"])]
    clear = IP(src=tunnel.remote, dst=tunnel.local, proto=253, options=options) / b"data"
    packet = Peer(tunnel).protect(clear)
    mutable = {"tos": 1, "df": 6, "ttl": 8, "recorded route": 28}
    immutable = {"identification": 4, "router alert": 23, "reserved": 34, "data": len(packet) - 1}

    def changed(places):
        return [ip.with_checksum(ip.flip_bit(packet, 8 * byte + 1)) for byte in places.values()]

    accepted = gateway.replay(wan=changed(mutable)).lan
    assert [each[:10] for each in accepted] == [
        ip.patch(ip.patch(each, 9, [253]), 2, len(clear).to_bytes(2))[:10]
        for each in changed(mutable)
    ]
    assert gateway.replay(wan=changed(immutable)).drops == {"bad_icv": len(immutable)}


def test_ah_padded_to_eight_bytes_in_ipv4_as_linux_does_by_default(gateway):
    tunnel = Tunnel(esp=None, ah="sha256")
    gateway.configure(tunnel)
    peer = Peer(tunnel)
    peer.ah_sender.ipv4_alignment = 8
    packet = peer.protect(tunnel.inbound(100))
    assert len(packet) == 20 + 32 + 100
    assert gateway.replay(wan=[packet]).lan == [tunnel.inbound(100, ttl=63)]


@pytest.mark.parametrize("ah", [None, "sha256"])
@pytest.mark.parametrize(
    ("df", "outer"), [("copy", [0, 1, 0, 1]), ("set", [1, 1, 1, 1]), ("clear", [0, 0, 0, 0])]
)
def test_the_outer_df_is_as_configured(gateway, df, outer, ah):
    """RFC 4301 8.1."""
    tunnel = Tunnel(df=df, ah=ah)
    gateway.configure(tunnel)
    clear = [tunnel.outbound(df=False), tunnel.outbound(df=True)]
    clear += [tunnel.outbound(size, version=6) for size in (1280, 1281)]
    wan = gateway.replay(clear).wan
    assert [int(ip.parse(packet).flags.DF) for packet in wan] == outer
    assert list(map(Peer(tunnel).unprotect, wan)) == list(map(ip.forwarded, clear))
