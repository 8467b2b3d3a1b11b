"""ESP and AH that arrive in fragments (RFC 4303 3.4.1)."""

import itertools
import random

import pytest

from support import ip, pcap
from support.config import Tunnel
from support.peer import Peer


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def tunnel(gateway, request):
    gateway.configure(Tunnel(outer=request.param))
    return gateway.tunnels[0]


def test_fragments_in_every_order(gateway, tunnel, peer):
    orders = list(itertools.permutations(range(4)))
    clear = [tunnel.inbound(3500, number=n) for n in range(len(orders))]
    wan = []
    for number, order in enumerate(orders):
        pieces = ip.fragments(peer.protect(clear[number]), 1000, number)
        wan += [pieces[index] for index in order]

    result = gateway.replay(wan=wan)

    assert result.lan == list(map(ip.forwarded, clear))
    assert result.drops == {"reassembled": 3 * len(orders)}


@pytest.mark.parametrize("outer", [4, 6])
def test_mingled_packets_of_every_kind_with_one_identification(gateway, outer):
    kinds = [{}, {"udp_encap": True}, {"mode": "transport"}, {"esp": None, "ah": "sha256"}]
    kinds += [{"ah": "sha1", "mode": "transport"}]
    tunnels = [Tunnel(n, outer=outer, **settings) for n, settings in enumerate(kinds)]
    gateway.configure(*tunnels)
    clear = [t.inbound(60_000 if n == 0 else 5000, number=7) for n, t in enumerate(tunnels)]
    whole = [
        Peer(t).protect(packet, head=Peer(t).outer_header(identification=7))
        for t, packet in zip(tunnels, clear, strict=True)
    ]
    wan = [piece for packet in whole for piece in ip.fragments(packet, 1232)]
    random.Random(4).shuffle(wan)

    result = gateway.replay(wan=wan, workers=2)

    assert sorted(result.lan) == sorted(map(Tunnel.carried, tunnels, clear))


def test_a_repeated_fragment_does_no_harm(gateway, tunnel, peer):
    first, second, third = ip.fragments(peer.protect(tunnel.inbound(2500)), 1000)
    result = gateway.replay(wan=[first, second, second, third])
    assert result.lan == [tunnel.inbound(2500, ttl=63)]


def test_fragments_that_make_no_packet(gateway, tunnel, peer):
    packet = peer.protect(tunnel.inbound(2000))
    head, _, payload = ip.split(packet)
    longer, huge = ip.join(head, ip.ESP, payload * 2), head + payload * 33
    huge = ip.patch(huge, 9 if tunnel.outer == 4 else 6, [ip.ESP])
    broken = {
        "a hole": [(packet, 0, 800), (packet, 1600, 9000)],
        "an overlap (RFC 5722)": [(packet, 0, 1000), (packet, 992, 9000)],
        "an overlap as long as the hole": [
            (packet, 0, 808),
            (packet, 800, 896),
            (packet, 904, 9000),
        ],
        "data past the end": [(longer, 2400, 3200), (packet, 1600, 9000), (packet, 0, 800)],
        "two ends": [(packet, 1600, 9000), (longer, 3200, 9000), (packet, 0, 800)],
        "more than 65,535 bytes": [(huge, 0, 32768), (huge, 32768, 65528), (huge, 65528, 70000)],
        "a length that is no multiple of 8": [(packet, 0, 1001), (packet, 1008, 9000)],
    }
    wan = [ip.fragment(*cut, n) for n, cuts in enumerate(broken.values()) for cut in cuts]

    result = gateway.replay(wan=[*wan, packet])

    assert result.lan == [tunnel.inbound(2000, ttl=63)]
    assert set(result.drops) <= {"reassembly_failed", "malformed"}


def test_a_flood_of_first_fragments_does_not_shut_others_out(gateway, tunnel, peer):
    packet = peer.protect(tunnel.inbound(200))
    flood = [ip.fragment(packet, 0, 64, identification) for identification in range(10_000)]
    result = gateway.replay(wan=flood + ip.fragments(packet, 128, 60_000))
    assert result.lan == [tunnel.inbound(200, ttl=63)]
    assert result.drops == {"reassembly_failed": len(flood), "reassembled": 1}


def test_fragments_do_not_wait_for_ever(gateway, tunnel, peer):
    """RFC 8200 4.5 allows 60 seconds."""
    times = [pcap.START, pcap.START + 61 * pcap.SECOND]
    pieces = ip.fragments(peer.protect(tunnel.inbound(1500)), 1000)
    wan = pcap.write_packets(gateway.folder / "slow.pcap", pieces, times)
    assert gateway.replay(wan=wan, pace=["--skip-idle"]).drops == {"reassembly_failed": 2}


def test_congestion_mark_on_any_fragment_survives(gateway, tunnel, peer):
    """RFC 3168 5.3."""
    capable = peer.protect(tunnel.inbound(1500, tos=2), head=peer.outer_header(tos=2))
    marked = ip.join(peer.outer_header(tos=3), *ip.split(capable)[1:])
    result = gateway.replay(wan=[ip.fragment(capable, 0, 800), ip.fragment(marked, 800, 9000)])
    assert result.lan == [tunnel.inbound(1500, tos=3, ttl=63)]


@pytest.mark.parametrize(("first", "later"), [(0, 3), (3, 0), (0, 2), (1, 0)])
def test_fragments_that_disagree_on_ecn_make_no_packet(gateway, tunnel, peer, first, later):
    """RFC 3168 5.3 and RFC 9601 5."""
    _, *rest = ip.split(peer.protect(tunnel.inbound(1500, tos=2)))
    head, tail = (ip.join(peer.outer_header(tos=tos), *rest) for tos in (first, later))
    result = gateway.replay(wan=[ip.fragment(head, 0, 800), ip.fragment(tail, 800, 9000)])
    assert result.drops == {"reassembly_failed": 2}


def test_congestion_mark_on_a_repeat_survives(gateway, tunnel, peer):
    capable = peer.protect(tunnel.inbound(1500, tos=2), head=peer.outer_header(tos=2))
    marked = ip.join(peer.outer_header(tos=3), *ip.split(capable)[1:])
    head, tail = ip.fragments(capable, 800)
    result = gateway.replay(wan=[head, ip.fragment(marked, 0, 800), tail])
    assert result.lan == [tunnel.inbound(1500, tos=3, ttl=63)]


def test_only_an_exact_repeat_is_no_overlap(gateway, tunnel, peer):
    packet = peer.protect(tunnel.inbound(2500))
    first, second, third = ip.fragments(packet, 1000)
    claims_to_be_last = ip.fragment(packet[: len(ip.split(packet)[0]) + 2000], 1000, 2000)
    for unlike in (ip.flip_last_bit(second), claims_to_be_last):
        result = gateway.replay(wan=[first, second, unlike, third])
        assert result.drops == {"reassembly_failed": 4}


@pytest.mark.parametrize("tunnel", [6], indirect=True)
def test_an_atomic_fragment_stands_alone(gateway, tunnel, peer):
    """RFC 6946 4."""
    clear = [tunnel.inbound(900, number=n) for n in range(2)]
    head, tail = ip.fragments(peer.protect(clear[1]), 504)
    atomic = ip.fragment(peer.protect(clear[0]), 0, 9000)
    for wan in ([head, atomic, tail], [tail, atomic, head]):
        assert gateway.replay(wan=wan).lan == list(map(ip.forwarded, clear))


@pytest.mark.parametrize("tunnel", [6], indirect=True)
@pytest.mark.parametrize(("default", "order"), [("discard", 1), ("discard", -1), ("bypass", 1)])
def test_only_the_first_fragments_next_header_counts(gateway, tunnel, peer, default, order):
    """RFC 8200 4.5."""
    gateway.configure(tunnel, default=default)
    head, tail = ip.fragments(peer.protect(tunnel.inbound(900)), 504)
    result = gateway.replay(wan=[head, ip.patch(tail, 40, [ip.NO_NEXT_HEADER])][::order])
    assert result.lan == [tunnel.inbound(900, ttl=63)]


@pytest.mark.parametrize(("senders", "pieces"), [(1, 1), (1, 100), (20, 1)])
def test_a_full_table_costs_those_who_fill_it(gateway, tunnel, peer, senders, pieces):
    stranger = {4: "198.51.100.{}", 6: "2001:db8:eeee::1:{}"}[tunnel.outer]
    junk = [
        ip.join(ip.header(stranger.format(n + 1), tunnel.local), ip.ESP, bytes(1000))
        for n in range(senders)
    ]
    flood = [
        ip.fragment(junk[n % senders], 8 * piece, 8 * piece + 8, n)
        for n in range(3000 // pieces)
        for piece in range(pieces)
    ]
    head, *rest = ip.fragments(peer.protect(tunnel.inbound(2000)), 200)
    assert gateway.replay(wan=[head, *flood, *rest]).lan == [tunnel.inbound(2000, ttl=63)]


def test_a_flood_from_forged_sources_lets_a_prompt_packet_through(gateway, tunnel, peer):
    stranger = {4: "100.64.{}.{}", 6: "2001:db8:c::{}:{}"}[tunnel.outer]
    heads = (ip.header(stranger.format(*divmod(n, 250)), tunnel.local) for n in range(2000))
    flood = [ip.fragment(ip.join(head, ip.ESP, bytes(16)), 0, 8) for head in heads]
    wan = flood[:1500]
    for number, piece in enumerate(ip.fragments(peer.protect(tunnel.inbound(2000)), 200)):
        wan += [piece, *flood[1500 + 40 * number :][:40]]
    assert gateway.replay(wan=wan).lan == [tunnel.inbound(2000, ttl=63)]
