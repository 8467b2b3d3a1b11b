"""What leaves a shaped link, and what a peer with a small replay window makes of it."""

import pytest

from support import ip, pcap
from support.config import Tunnel
from support.peer import Peer
from support.peers.xfrm import echo_through_linux

EF, ECT, CE = 46 << 2, 2, 3
WINDOW = 32
VOICE = {"name": "voice", "match": {"dscp": "ef"}, "priority": True}
TIMED = ()


def number_of(packet):
    return int.from_bytes(packet[4:6])


def overtake(gateway, workers=None):
    """Voice comes just after a heap of bulk. Gives what was offered and what left."""
    tunnel = Tunnel()
    gateway.configure(tunnel, qos={"rate": "5Mbit", "target_ms": 10000, "classes": [VOICE]})
    clear = [tunnel.outbound(300, number=n, tos=EF * (n >= 150)) for n in range(160)]
    result = gateway.replay(clear, pace=TIMED, workers=workers)
    assert result.drops == {}
    return tunnel, clear, result


@pytest.mark.parametrize("workers", [None, 6])
def test_voice_overtakes_bulk_and_the_numbers_still_rise(gateway, workers):
    tunnel, clear, result = overtake(gateway, workers)
    opened = list(map(Peer(tunnel).open, result.wan))
    order = [number_of(one.packet) for one in opened]
    assert [one.sequence for one in opened] == list(range(1, len(clear) + 1))
    assert order.index(149) - order.index(159) > WINDOW
    assert sorted(order, key=lambda number: number >= 150) == list(range(len(clear)))
    # The link was never faster than its rate, counted after encapsulation.
    bits = sum(8 * (len(packet) + 14) for packet in result.wan[:-1])
    assert result.wan_times[-1] - pcap.START >= bits * pcap.SECOND / 5e6 - 20_000


def test_our_own_window_of_32_drops_nothing(gateway):
    tunnel, clear, result = overtake(gateway)
    gateway.configure(tunnel.far_end(replay_window=WINDOW))
    arrived = gateway.replay(wan=result.wan)
    assert (arrived.drops, len(arrived.lan)) == ({}, len(clear))
    # The same window does drop when a packet overtakes after it was numbered.
    assert gateway.replay(wan=[result.wan[-1], *result.wan[:-1]]).drops == {"too_late": 128}


@pytest.mark.long
@pytest.mark.root
def test_linuxs_window_of_32_drops_nothing(gateway):
    tunnel, clear, result = overtake(gateway)
    packets = [*result.wan, result.wan[0]]  # the last shows that the window is on
    rows = [(tunnel.hosts()[1], packet) for packet in packets]
    answers, states = echo_through_linux(gateway.folder, [tunnel], rows)
    *received, again = (data for data, _ in answers)
    assert f"replay-window {WINDOW}" in states
    assert (set(received), again) == ({packet[28:] for packet in clear}, None)


def test_a_standing_queue_marks_what_it_can_and_drops_the_rest(gateway, tunnel, peer):
    classes = [{"name": "ecn", "match": {"dscp": 1}}, {"name": "plain"}]
    gateway.configure(tunnel, qos={"rate": "2Mbit", "target_ms": 20, "classes": classes})
    clear = [tunnel.outbound(1400, number=n, tos=(1 << 2 | ECT) * (n % 2)) for n in range(110)]
    result = gateway.replay(clear, pace=TIMED)
    ecn, plain = result.stats["classes"]
    marked = [packet for packet in result.wan if packet[1] & CE == CE]
    assert (ecn["drops"], ecn["marked"]) == ({}, len(marked))
    assert (plain["drops"], plain["marked"]) == (result.drops, 0)
    assert marked
    assert list(result.drops) == ["queue_delay"]
    opened = list(map(peer.open, result.wan))
    assert [one.sequence for one in opened] == list(range(1, len(opened) + 1))
    assert sum(one.packet[1] & CE == CE for one in opened) == len(marked)
    assert all(one.packet == ip.with_checksum(one.packet) for one in opened)


def test_a_full_queue_drops_its_own_class_only(gateway, tunnel):
    qos = {"rate": "1Mbit", "limit": 5, "target_ms": 10000, "classes": [VOICE]}
    gateway.configure(tunnel, qos=qos)
    clear = [tunnel.outbound(number=n, tos=EF * (n >= 95)) for n in range(100)]
    path = pcap.write_packets(gateway.folder / "burst.pcap", clear, [pcap.START] * len(clear))
    voice, bulk = gateway.replay(path, pace=TIMED).stats["classes"]
    assert (voice["packets"], voice["drops"]) == (5, {})
    assert bulk["drops"]["queue_full"] == 95 - bulk["packets"] > 50


@pytest.mark.parametrize("workers", [None, 6])
def test_top_speed_loses_nothing_to_the_queues(gateway, workers):
    tunnel = Tunnel(qos={"rate": "400Mbit"})
    qos = {"rate": "500Mbit", "limit": 1, "target_ms": 1, "classes": [VOICE]}
    gateway.configure(tunnel, qos=qos, ports={"wan": {"mtu": 576}})
    clear = [tunnel.outbound(3000), tunnel.outbound(tos=EF)] * 50
    result = gateway.replay(clear, flags=("--loop", 30), workers=workers)
    assert result.drops == {}
    assert result.stats["classes"][0]["packets"] == 1500


def test_skipped_idle_time_frees_the_link(gateway, tunnel):
    """Each packet takes the link for 12 s, and the next comes a minute later."""
    gateway.configure(tunnel, qos={"rate": "1kbit"})
    times = [pcap.START + n * 60 * pcap.SECOND for n in range(3)]
    path = pcap.write_packets(gateway.folder / "slow.pcap", [tunnel.outbound(1400)] * 3, times)
    assert gateway.replay(path, pace=["--skip-idle"]).stats["delay_us"]["max"] < 6e6
