"""Calls as RFC 3550 and G.107 judge them, with the capture's faults apart from the tunnel's."""

import random
import struct
import subprocess

import pytest

from esplane.replay import rtp
from esplane.replay.rtp import Packet
from support import ip, pcap
from support.config import Tunnel, write_config
from support.peer import Peer
from support.user import replay

ENDS = bytes([4]) + bytes(36)
G729, DTMF, NOISE, OPUS = 18, 101, 13, 111


def speech(number, **fields):
    plain = Packet((65500 + number) % 65536, 160 * number, arrival_us=20_000 * number)
    return plain._replace(**fields)


def measure(packets):
    meter = rtp.StreamMeter()
    for packet in packets:
        meter.add((ENDS, 1), packet)
    return meter.streams("outbound")


def test_a_stream_has_its_loss_jitter_and_mos():
    def call(delays):
        return measure(speech(n, delay_us=delay) for n, delay in enumerate(delays))

    [clean] = call([1000 + 500 * (n % 2) for n in range(1000)])
    assert (clean["lost"], clean["mos"], clean["jitter_us"]["max"]) == (0, 4.41, 500)
    [scattered] = call([None if n % 50 == 9 else 10 for n in range(1000)])
    [bursty] = call([None if 100 <= n < 120 else 10 for n in range(1000)])
    [slow], [dead] = call([380_000] * 1000), call([None] * 1000)
    assert (scattered["lost"], scattered["r_factor"], slow["r_factor"]) == (20, 86.2, 69.1)
    assert dead["mos"] == 1 < bursty["mos"] < scattered["mos"]
    assert dead["capture"]["mos"] == slow["capture"]["mos"] == 4.41


def test_loss_counts_alike_whether_the_capture_had_it_or_the_tunnel_added_it():
    packets = [
        speech(n, delay_us=None if n % 100 == 59 else 0) for n in range(1000) if n % 100 != 9
    ]
    [call] = measure(packets)
    assert (call["packets"], call["lost"], call["capture"]["missing"]) == (990, 10, 10)
    # Ie-eff is 95 Ppl / (Ppl + 25.1): 3.64 at 1%, and 7.01 at 2%.
    assert (call["capture"]["r_factor"], call["r_factor"]) == (89.6, 86.2)


def test_copies_hide_no_loss_and_one_that_comes_out_is_enough():
    numbers = [n for n in range(100) if n != 50]
    [call] = measure(speech(n, delay_us=delay) for n in numbers for delay in (None, 5))
    had = call["capture"]
    assert (call["packets"], call["lost"], had["missing"], had["duplicates"]) == (99, 0, 1, 99)


@pytest.mark.parametrize(
    ("numbers", "packets", "missing", "reordered"),
    [
        ([1, 0, 2, 5, 3, 4, 6, 7], 8, 0, 3),
        ([*range(10), 30_000, *range(10, 20)], 20, 0, 0),
        ([*range(10), *range(30_000, 30_010)], 20, 0, 0),
        ([*range(10), *range(2010, 2020)], 20, 2000, 0),
        (range(0, 200, 2), 100, 99, 0),
    ],
    ids=["reordered", "a stray", "a restart", "an outage", "half lost"],
)
def test_numbers_are_followed_as_in_rfc_3550(numbers, packets, missing, reordered):
    [call] = measure(map(speech, numbers))
    had = call["capture"]
    assert (call["packets"], had["missing"], had["reordered"]) == (packets, missing, reordered)


def test_each_codec_is_rated_by_itself_and_tones_and_noise_change_none():
    kinds = (
        [(NOISE, 1)] * 2 + [(0, 160)] * 40 + [(DTMF, 4)] * 8 + [(G729, 20)] * 50 + [(OPUS, 80)] * 9
    )
    found = measure(
        speech(n, payload_type=kind, payload_bytes=size) for n, (kind, size) in enumerate(kinds)
    )
    rated = [(one["codec"], one["packets"], one["mos"], one["capture"]["missing"]) for one in found]
    assert rated == [("G.711", 50, 4.41, 0), ("G.729", 50, 4.1, 0), (None, 9, None, 0)]


def test_what_does_not_count_up_is_no_stream_and_crowds_none_out(monkeypatch):
    monkeypatch.setattr(rtp, "STREAMS_MAX", 20)
    chance, meter = random.Random(1), rtp.StreamMeter()
    for n in range(100):
        meter.add((ENDS, chance.getrandbits(32)), speech(n))
        meter.add((ENDS, 1), speech(0))
        meter.add((ENDS, 2), speech(chance.getrandbits(16)))
        meter.add((ENDS, 3), speech(n, payload_type=72))  # RTCP
        meter.add((ENDS, 4), speech(n))
    assert [(one["ssrc"], one["packets"]) for one in meter.streams("outbound")] == [(4, 100)]


def datagram(ends, number, port=16384):
    header = struct.pack("!BBHII", 0x80, 0, (65500 + number) % 65536, 160 * number, 0xCA11)
    return ip.udp(*ends, 220, fill=header + bytes(200), sport=port, dport=port, number=number)


def test_one_gateway_finds_calls_from_both_sides_and_agrees_with_tshark(tmp_path):
    tunnel, chance = Tunnel(replay_window=0), random.Random(1)
    numbers = [n for n in range(200) if n % 20 != 7]
    times = [pcap.START + 20 * 10**6 * n + chance.randrange(9 * 10**6) for n in numbers]
    spoken = pcap.write_packets(
        tmp_path / "lan", [datagram(tunnel.hosts(), n) for n in numbers], times
    )
    peer = Peer(tunnel)
    heard = [peer.protect(datagram(tunnel.hosts(6)[::-1], n)) for n in range(50)]
    heard[9] = ip.flip_last_bit(heard[9])
    heard += [
        peer.protect(datagram(tunnel.hosts()[::-1], n, port))
        for n in range(9)
        for port in (53, 4500)
    ]
    site = write_config(tmp_path / "site.yaml", [tunnel])
    flags = [
        "-c",
        site,
        "--lan-in",
        spoken,
        "--wan-in",
        pcap.write_packets(tmp_path / "wan", heard),
    ]
    summary, stats = replay(tmp_path, *flags, "--clock", "virtual")
    out, back = stats["rtp_streams"]
    command = ["tshark", "-r", spoken, "-q", "-d", "udp.port==16384,rtp", "-z", "rtp,streams"]
    (row,) = (
        line.split()
        for line in subprocess.check_output(command, text=True).splitlines()
        if "g711" in line
    )
    packets, lost, *_, most_ms = row[8:17]
    assert (out["packets"], out["capture"]["missing"]) == (int(packets), int(lost))
    assert out["capture"]["jitter_us"]["max"] / 1000 == pytest.approx(float(most_ms), abs=0.002)
    assert (back["direction"], back["source"]) == ("inbound", f"[{tunnel.hosts(6)[1]}]:16384")
    assert (back["packets"], back["capture"]["missing"]) == (49, 1)
    assert "Already in the capture" in summary

    _, stats = replay(tmp_path, *flags, "--clock", "virtual", "--loop", 3)
    looped = [
        (one["packets"], one["capture"]["missing"], one["capture"]["duplicates"])
        for one in stats["rtp_streams"]
    ]
    assert looped == [(570, 30, 0), (147, 3, 0)]
