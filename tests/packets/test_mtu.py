"""Packets that do not fit: ICMP errors, fragmentation and MSS clamping (RFC 4301 8, RFC 4459)."""

import pytest
from scapy.layers.inet import ICMP, IP, TCP, IPOption_Router_Alert, IPOption_RR, defragment
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6PacketTooBig, IPv6, defragment6

from support import ip
from support.config import Tunnel
from support.peer import Peer

ETHERNET = {"wan": {"mtu": 1500}}
# 1500, less the outer headers, IV and ICV, rounded down to the cipher's block, less the trailer.
LARGEST = [
    (1446, {"esp": "aes128gcm16"}),
    (1438, {"esp": "aes128-sha1"}),
    (1438, {"esp": "aes128gcm16", "udp_encap": True}),
    (1422, {"esp": "aes256-sha512"}),
    (1446, {"esp": "3des-sha1"}),
    (1456, {"esp": None, "ah": "sha1"}),
    (1422, {"esp": "aes128gcm16", "ah": "sha1"}),
    (1466, {"esp": "aes128gcm16", "mode": "transport"}),
    (1426, {"esp": "aes128gcm16", "outer": 6}),
    (1422, {"esp": "aes128-sha1", "outer": 6}),
    (1428, {"esp": None, "ah": "sha256", "outer": 6}),
    (1400, {"esp": "aes128gcm16", "mtu": 1400}),
]


def reassembled(pieces):
    layers = list(map(ip.parse, pieces))
    [whole] = defragment(layers) if layers[0].version == 4 else [defragment6(layers)]
    return bytes(whole)


def reported_mtu(error, packet, tunnel):
    """Checks an ICMP error about the packet, checksums and all, and gives the MTU in it."""
    layers, cause = ip.parse(error), ip.parse(packet)
    assert (layers.src, layers.dst) == (tunnel.local, cause.src)
    head, _, message = ip.split(error)
    assert len(message) >= 8 + len(head) + 8 and packet.startswith(message[8:])
    if layers.version == 4:
        assert len(error) <= 576  # RFC 1812 4.3.2.3
        mtu = layers[ICMP].nexthopmtu
        expected = IP(head) / ICMP(type=3, code=4, nexthopmtu=mtu) / message[8:]
    else:
        assert len(error) == 1280  # RFC 4443 2.4
        mtu = layers[ICMPv6PacketTooBig].mtu
        expected = IPv6(head) / ICMPv6PacketTooBig(mtu=mtu) / message[8:]
    assert error == ip.with_checksum(bytes(expected))
    return mtu


def test_largest_packet_fits_and_one_byte_more_is_answered(gateway):
    tunnels = [Tunnel(n, **settings) for n, (_, settings) in enumerate(LARGEST)]
    gateway.configure(*tunnels, ports=ETHERNET)
    sizes = [size for size, _ in LARGEST]
    fitting = [t.outbound(n, t.outer, df=True) for t, n in zip(tunnels, sizes, strict=True)]
    over = [t.outbound(n + 1, t.outer, df=True) for t, n in zip(tunnels, sizes, strict=True)]

    result = gateway.replay(fitting + over)

    assert result.drops == {"too_big": len(over)}
    assert list(map(reported_mtu, result.lan, over, tunnels)) == sizes
    for tunnel, clear, sent in zip(tunnels, fitting, result.wan, strict=True):
        assert len(sent) <= 1500
        assert Peer(tunnel).unprotect(sent) == tunnel.carried(clear)


@pytest.mark.parametrize(("proposal", "size"), [("aes128gcm16", 1447), ("aes128-sha1", 1439)])
def test_without_df_the_inner_packet_is_fragmented_in_its_turn(gateway, proposal, size):
    tunnel = Tunnel(esp=proposal)
    gateway.configure(tunnel, ports=ETHERNET)
    lan = [tunnel.outbound(n, number=n) for n in (100, size, 101, 9000, 65535, 102)]

    result = gateway.replay(lan, workers=2)

    assert (result.drops, result.lan) == ({}, [])
    assert max(map(len, result.wan)) <= 1500
    opened = list(map(Peer(tunnel).open, result.wan))
    assert [each.sequence for each in opened] == list(range(1, len(opened) + 1))
    pieces = [each.packet for each in opened]
    identifications = [piece[4:6] for piece in pieces]
    assert identifications == sorted(identifications, key=[p[4:6] for p in lan].index)
    for clear in lan:
        assert reassembled(p for p in pieces if p[4:6] == clear[4:6]) == ip.forwarded(clear)


def test_fragments_are_cut_again_and_only_some_options_are_copied(gateway, tunnel, peer):
    gateway.configure(tunnel, ports=ETHERNET)
    source, destination = tunnel.hosts()
    options = [IPOption_RR(routers=["0.0.0.0"]), IPOption_Router_Alert()]
    clear = bytes(
        IP(src=source, dst=destination, id=7, proto=253, options=options) / (b"xyz" * 1500)
    )

    pieces = peer.unprotect_all(gateway.replay([clear]).wan)
    assert reassembled(pieces) == ip.forwarded(clear)
    later = [{type(option) for option in IP(piece).options} for piece in pieces[1:]]
    assert all(IPOption_Router_Alert in kinds and IPOption_RR not in kinds for kinds in later)

    plain = tunnel.outbound(6000, number=7)
    pieces = peer.unprotect_all(gateway.replay(ip.fragments(plain, 2400)).wan)
    assert reassembled(pieces) == ip.forwarded(plain)


@pytest.mark.parametrize("suite", [("aes128-sha1", None), (None, "sha1")], ids=str)
def test_transport_mode_fragments_after_protecting(gateway, suite):
    tunnel = Tunnel(0, *suite, mode="transport")
    gateway.configure(tunnel, ports=ETHERNET)
    clear = tunnel.outbound(4000, number=9)
    result = gateway.replay([clear])
    assert max(map(len, result.wan)) <= 1500
    assert Peer(tunnel).unprotect(reassembled(result.wan)) == clear


def test_transport_mode_never_protects_a_fragment(gateway):
    """RFC 4301 4.1."""
    tunnels = [Tunnel(0, mode="transport"), Tunnel(1, mode="transport", outer=6)]
    gateway.configure(*tunnels, default="bypass")
    lan = [tunnel.outbound(2000, number=7) for tunnel in tunnels]
    result = gateway.replay([piece for packet in lan for piece in ip.fragments(packet, 1200)])
    assert list(map(Peer.unprotect, map(Peer, tunnels), result.wan)) == lan


@pytest.mark.parametrize("outer", [4, 6])
def test_ipv6_gets_its_1280_bytes_through_a_narrow_path(gateway, outer):
    """RFC 8200 section 5: below that size the tunnel must fragment its own packets."""
    tunnel = Tunnel(outer=outer)
    gateway.configure(tunnel, ports={"wan": {"mtu": 1280}})
    lan = [tunnel.outbound(1280, 6), tunnel.outbound(1281, 6)]

    result = gateway.replay(lan)

    assert result.drops == {"too_big": 1}
    assert max(map(len, result.wan)) <= 1280
    assert Peer(tunnel).unprotect(reassembled(result.wan)) == ip.forwarded(lan[0])
    assert [IPv6(error)[ICMPv6PacketTooBig].mtu for error in result.lan] == [1280]


def test_each_ip_version_is_answered_in_a_tunnel_over_the_other(gateway):
    four, six = Tunnel(0, "aes128gcm16"), Tunnel(1, "aes128gcm16", outer=6)
    gateway.configure(four, six, ports=ETHERNET)
    result = gateway.replay([four.outbound(1500, 6), six.outbound(1500, 4, df=True)])
    error6, error4 = map(ip.parse, result.lan)
    assert (error6[ICMPv6PacketTooBig].mtu, error4[ICMP].nexthopmtu) == (1446, 1426)


def test_no_error_answers_an_error_or_a_later_fragment(gateway):
    """RFC 1812 4.3.2.7, RFC 4443 2.4."""
    four, six = Tunnel(0, local_ts="0.0.0.0/0", remote_ts="0.0.0.0/0"), Tunnel(1, outer=6)
    gateway.configure(six, four, ports=ETHERNET)
    ours, theirs = four.hosts()
    lan = [
        IP(src=ours, dst=theirs, flags="DF") / ICMP(type=3) / bytes(1470),
        IPv6(src=six.hosts(6)[0], dst=six.hosts(6)[1]) / ICMPv6DestUnreach() / bytes(1452),
        ip.fragment(four.outbound(ttl=1), 16, 48),
        ip.udp(ours, "224.0.0.251", ttl=1),
        ip.udp(ours, "255.255.255.255", ttl=1),
        ip.udp("0.0.0.0", theirs, ttl=1),
    ]
    result = gateway.replay(lan)
    assert (result.drops, result.lan) == ({"too_big": 2, "ttl_exceeded": 4}, [])


def test_errors_are_rate_limited(gateway, tunnel):
    result = gateway.replay([tunnel.outbound(ttl=1)] * 1000, flags=["--loop", 50])
    assert result.drops["ttl_exceeded"] == 50_000
    assert 0 < len(result.lan) < 25_000


def test_bypassed_packets_meet_the_ports_mtu(gateway, tunnel):
    gateway.configure(ports=ETHERNET, policies=[{"action": "bypass"}])
    lan = [tunnel.outbound(1500, df=True), tunnel.outbound(1501, df=True), tunnel.outbound(1501)]
    result = gateway.replay(lan)
    assert result.drops == {"too_big": 1}
    assert result.wan[0] == ip.forwarded(lan[0])
    assert len(result.wan) == 3 and reassembled(result.wan[1:]) == ip.forwarded(lan[2])


def test_decrypted_packets_meet_the_lans_mtu(gateway, tunnel, peer):
    gateway.configure(tunnel, ports={"lan": {"mtu": 1500}})
    clear = [tunnel.inbound(4000, number=1), tunnel.inbound(1501, df=True)]
    result = gateway.replay(wan=list(map(peer.protect, clear)))
    assert result.drops["too_big"] == 1
    assert max(map(len, result.lan)) <= 1500
    assert reassembled(result.lan) == ip.forwarded(clear[0])
    assert all(packet[9] == ip.ESP for packet in result.wan)


def test_jumbo_frames_are_carried_whole(gateway):
    suites = [("aes128-sha1",), ("aes128gcm16",), ("aes128ccm16",), ("chacha20poly1305",)]
    suites += [("3des-sha512",), ("aes256ctr-aesxcbc",), (None, "sha256"), ("aes128gmac", "md5")]
    gateway.configure(*(Tunnel(n, *suite) for n, suite in enumerate(suites)))
    sizes = (9000, 16110, 65400)
    gateway.assert_carried([t.exchange(size, df=True) for size in sizes for t in gateway.tunnels])


def test_the_ip_length_field_is_the_only_limit_without_an_mtu(gateway, tunnel, peer):
    largest = (65535 - 20 - 8 - 16 - 12) // 16 * 16 - 2
    lan = [tunnel.outbound(size, df=True) for size in (largest, largest + 1, 65535)]
    result = gateway.replay(lan)
    assert peer.unprotect_all(result.wan) == [ip.forwarded(lan[0])]
    assert result.drops == {"too_big": 2}


def segment(hosts, mss, flags="S", before=(), ttl=64):
    source, destination = hosts
    head = IPv6(hlim=ttl) if ":" in source else IP(ttl=ttl)
    head.src, head.dst = source, destination
    return bytes(head / TCP(flags=flags, options=[*before, ("MSS", mss), ("WScale", 7)]))


def test_mss_is_clamped_in_both_directions(gateway):
    tunnel = Tunnel(esp="aes128gcm16")
    peer = Peer(tunnel)
    gateway.configure(tunnel, ports=ETHERNET)
    odd = {"before": [("NOP", None)]}  # the value then straddles two words of the checksum
    cases = [(4, 1460, 1406, {}), (6, 1440, 1386, {}), (4, 1460, 1406, odd), (4, 1200, 1200, {})]
    cases += [(4, 8960, 1406, {"flags": "SA"}), (4, 1460, 1460, {"flags": "A"})]

    def packets(step, clamped):
        return [
            segment(tunnel.hosts(v)[::step], after if clamped else mss, ttl=64 - clamped, **extra)
            for v, mss, after, extra in cases
        ]

    result = gateway.replay(packets(1, False), list(map(peer.protect, packets(-1, False))))

    assert peer.unprotect_all(result.wan) == packets(1, True)
    assert result.lan == packets(-1, True)


@pytest.mark.parametrize(("clamp", "ports"), [(False, {"ports": ETHERNET}), (True, {})])
def test_mss_stays_with_clamping_off_or_no_mtu(gateway, clamp, ports):
    tunnel = Tunnel(clamp_mss=clamp)
    gateway.configure(tunnel, **ports)
    lan = [segment(tunnel.hosts(), 1460), segment(tunnel.hosts(), 65495)]
    assert Peer(tunnel).unprotect_all(gateway.replay(lan).wan) == list(map(ip.forwarded, lan))
