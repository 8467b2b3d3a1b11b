"""Sequence numbers, the replay window, IVs and lifetimes."""

import itertools
import os
import random
from collections import Counter

import pytest

from support import ip, pcap
from support.config import Tunnel
from support.peer import Peer

WRAP = 2**32
EXTENDED = [("aes128-sha1-esn", None), ("aes128gcm16-esn", None), (None, "sha256-esn")]


def numbered(peer, sequences):
    return [peer.protect(peer.tunnel.inbound(number=n), sequence=n) for n in sequences]


def delivered(tunnel, sequences):
    return [tunnel.inbound(number=n, ttl=63) for n in sequences]


@pytest.mark.parametrize("window", [None, 32, 100, 65536])
def test_edges_of_the_window(gateway, window):
    tunnel = Tunnel(replay_window=window) if window else Tunnel()
    gateway.configure(tunnel)
    highest = 100_003
    oldest = highest - (window or 1024) + 1

    result = gateway.replay(
        wan=numbered(Peer(tunnel), [highest, oldest, oldest - 1, oldest, highest])
    )

    assert result.lan == delivered(tunnel, [highest, oldest])
    assert result.drops == {"too_late": 1, "replayed": 2}


def test_forged_packet_does_not_move_the_window(gateway, tunnel, peer):
    forged = [ip.flip_last_bit(packet) for packet in numbered(peer, [5000, 1])]
    result = gateway.replay(wan=forged + numbered(peer, [1]))
    assert result.drops == {"bad_icv": 2}
    assert result.lan == delivered(tunnel, [1])


def test_window_of_zero_accepts_repeats(gateway):
    tunnel = Tunnel(replay_window=0)
    gateway.configure(tunnel)
    sequences = [5, 5, 1_000_000, 5, 1]
    assert gateway.replay(wan=numbered(Peer(tunnel), sequences)).lan == delivered(tunnel, sequences)


def test_numbers_up_to_the_configured_one_have_been_seen(gateway):
    fresh, resumed = Tunnel(0), Tunnel(1, seen=500)
    gateway.configure(fresh, resumed)
    wan = numbered(Peer(fresh), [0]) + numbered(Peer(resumed), [500, 499, 501])
    result = gateway.replay(wan=wan)
    assert (result.lan, result.drops) == (delivered(resumed, [501]), {"replayed": 3})


@pytest.mark.parametrize("suite", [("aes128-sha1", None), *EXTENDED[1:]], ids=str)
def test_shuffled_and_repeated_packets_against_a_model(gateway, suite):
    """Six stalling workers must give the verdicts that one would, packet by packet."""
    start = WRAP - 300 if suite in EXTENDED else 1000
    tunnel = Tunnel(0, *suite, seen=start - 200, replay_window=64)
    gateway.configure(tunnel)
    dice = random.Random(2)
    sequences = [start + n - dice.choice((0, 0, 1, 5, 63, 64, 65, 90)) for n in range(700)]
    accepted, drops = [], Counter()
    for sequence in sequences:
        if sequence <= max(accepted, default=0) - 64:
            drops["too_late"] += 1
        elif sequence in accepted:
            drops["replayed"] += 1
        else:
            accepted.append(sequence)

    wan = numbered(Peer(tunnel), sequences)
    result = gateway.replay(wan=wan, workers=6, flags=["--stall-seed", 5])

    assert (result.lan, result.drops) == (delivered(tunnel, accepted), drops)


def test_late_packets_on_both_sides_of_the_wrap(gateway):
    tunnels = [Tunnel(n, *suite, seen=3 * WRAP - 20) for n, suite in enumerate(EXTENDED)]
    gateway.configure(*tunnels)
    sequences = [3 * WRAP + step for step in (-5, 3, -1, 0, -9, 1, -2, 7, 2)]
    wan = [packet for tunnel in tunnels for packet in numbered(Peer(tunnel), sequences)]
    result = gateway.replay(wan=wan)
    assert result.lan == [packet for tunnel in tunnels for packet in delivered(tunnel, sequences)]


def test_packet_from_the_last_epoch_is_not_accepted_again(gateway):
    tunnels = [Tunnel(n, *suite, seen=WRAP + 10) for n, suite in enumerate(EXTENDED)]
    gateway.configure(*tunnels)
    wan = [packet for tunnel in tunnels for packet in numbered(Peer(tunnel), [11])]
    assert gateway.replay(wan=wan).drops == {"bad_icv": len(tunnels)}


def test_numbers_run_out(gateway):
    tunnels = [
        Tunnel(0, sent=WRAP - 3),
        Tunnel(1, None, "sha1", sent=WRAP - 3),
        Tunnel(2, "aes128gcm16-esn", sent=2**64 - 3),
    ]
    gateway.configure(*tunnels, default="bypass")

    result = gateway.replay([tunnel.outbound() for tunnel in tunnels for _ in range(5)])

    assert result.drops == {"sequence_exhausted": 9}
    peers = [peer for peer in map(Peer, tunnels) for _ in range(2)]
    sequences = [peer.open(sent).sequence for peer, sent in zip(peers, result.wan, strict=True)]
    assert sequences == [WRAP - 2, WRAP - 1] * 2 + [2**64 - 2, 2**64 - 1]


@pytest.mark.parametrize(("cipher", "length"), [("aes128", 16), ("aes256", 16), ("des", 8)])
def test_cbc_ivs_cannot_be_foretold(gateway, cipher, length):
    tunnel, wan = Tunnel(esp=f"{cipher}-sha1"), []
    for engine in ("auto", "ipsec-mb") * 2:
        gateway.configure(tunnel, crypto_engine=engine)
        wan += gateway.replay([tunnel.outbound(46)] * 2000, workers=6).wan
    ivs = [int.from_bytes(packet[28:][:length]) for packet in wan]

    assert len({iv % 2**64 for iv in ivs}) == len(ivs)
    assert not set(ivs) & {int.from_bytes(packet[:-12][-length:]) for packet in wan}
    # Each bit is as likely to change as not: 410 is more than nine standard deviations.
    changes = [first ^ second for first, second in itertools.pairwise(ivs)]
    for bit in range(8 * length):
        assert abs(sum(change >> bit & 1 for change in changes) - 4000) < 410


def test_no_iv_repeats_after_a_restart_with_the_same_key(gateway):
    suites = ["aes128gcm16", "aes128ctr-sha1", "aes128ccm8", "chacha20poly1305", "aes128gmac"]
    tunnels = [Tunnel(n, esp) for n, esp in enumerate(suites)] + [Tunnel(9, None, "aes128gmac")]
    gateway.configure(*tunnels)
    peers = list(map(Peer, tunnels)) * 40
    lan = [peer.tunnel.outbound() for peer in peers]
    wan = gateway.replay(lan).wan + gateway.replay(lan).wan
    ivs = {peer.open(sent).iv for peer, sent in zip(peers * 2, wan, strict=True)}
    assert len(ivs) == len(wan)


@pytest.mark.parametrize("limit", [{"packets": 3}, {"bytes": 300}, {"bytes": 399}], ids=str)
def test_hard_lifetime_ends_the_sa_and_nothing_leaves_in_clear(gateway, limit):
    tunnel = Tunnel(lifetime={"soft": {"packets": 1}, "hard": limit})
    peer = Peer(tunnel)
    gateway.configure(tunnel, default="bypass")

    result = gateway.replay([tunnel.outbound(100)] * 8, numbered(peer, range(1, 9)))

    assert peer.unprotect_all(result.wan) == [tunnel.outbound(ttl=63)] * 3
    assert result.lan == delivered(tunnel, [1, 2, 3])
    assert result.drops == {"sa_expired": 10}


def test_forged_packets_use_up_no_lifetime(gateway):
    tunnel = Tunnel(lifetime={"hard": {"packets": 2}})
    gateway.configure(tunnel)
    first, second = numbered(Peer(tunnel), [1, 2])
    result = gateway.replay(wan=[first, first, ip.flip_last_bit(second), second])
    assert result.lan == delivered(tunnel, [1, 2])


def test_hard_lifetime_in_seconds(gateway):
    tunnel = Tunnel(lifetime={"hard": {"seconds": 1}})
    gateway.configure(tunnel, default="bypass")
    times = [pcap.START, pcap.START + 5 * pcap.SECOND // 2]
    lan = pcap.write_packets(gateway.folder / "slow.pcap", [tunnel.outbound()] * 2, times)
    result = gateway.replay(lan, pace=[])
    assert Peer(tunnel).unprotect_all(result.wan) == [tunnel.outbound(ttl=63)]
    assert result.drops == {"sa_expired": 1}


def test_an_exhausted_sa_keeps_that_name_for_its_drops(gateway):
    tunnel = Tunnel(sent=WRAP - 2)
    gateway.configure(tunnel)
    result = gateway.replay([tunnel.outbound()] * 4, pace=["--pps", 8])
    assert result.drops == {"sequence_exhausted": 3}


@pytest.mark.parametrize(
    ("esp", "ah", "gap"),
    [
        ("aes128gcm16-esn", None, 1),
        ("aes128-sha256-esn", None, 3),
        ("aes128gcm16-esn", None, 9),
        (None, "sha256-esn", 2),
        ("aes128-sha1-esn", "sha256-esn", 1),
    ],
)
def test_extended_numbers_find_their_way_back_after_a_gap(gateway, esp, ah, gap):
    """RFC 4303 A3."""
    tunnel = Tunnel(esp=esp, ah=ah)
    gateway.configure(tunnel)
    peer, clear = Peer(tunnel), tunnel.inbound()
    first = peer.protect(clear, 1)
    # A device may hold 1,024 packets before the first of them is known to be bad.
    count = 4000 if os.environ.get("CRYPTO_DEVICE") else 600
    late = [peer.protect(clear, gap * 2**32 + 2 + n) for n in range(count)]

    result = gateway.replay(wan=[first, *late, first, late[-1]], workers=1)

    assert len(result.lan) > 100 and set(result.lan) == {ip.forwarded(clear)}
    assert result.drops == {"bad_icv": count + 2 - len(result.lan), "replayed": 1}


def test_forgeries_that_start_the_search_cost_no_good_packet(gateway):
    tunnel = Tunnel(esp="aes128gcm16-esn")
    gateway.configure(tunnel)
    good = [Peer(tunnel).protect(tunnel.inbound(), n + 1) for n in range(100)]
    wan = [
        each
        for n in range(0, 100, 10)
        for each in [ip.flip_last_bit(good[n])] * 256 + good[n:][:10]
    ]
    result = gateway.replay(wan=wan)
    assert (len(result.lan), result.drops) == (100, {"bad_icv": 2560})
