"""RTP streams and their MOS, classes in the reports, and esplane bench calls."""

import json
import struct

import pytest

from esplane.replay import e_model
from support import ip, pcap
from support.config import Tunnel, write_config
from support.user import esplane, refused, replay

PHONE, PBX = Tunnel().hosts()
EF, MILLISECOND = 46 << 2, 10**6
VOICE = {"name": "voice", "match": {"dscp": "ef"}, "priority": True}


def speech(number, ends=(PHONE, PBX), kind=0, port=16384, **fields):
    header = struct.pack("!BBHII", 0x80, kind, (65500 + number) % 65536, 160 * number, 0xCA11)
    return ip.udp(*ends, 220, fill=header + bytes(200), sport=port, dport=port, **fields)


def test_the_e_model_gives_the_published_figures():
    # G.107 Table B.1, and G.113's impairments at 2% of random loss.
    ratings = {90: 4.34, 80: 4.03, 70: 3.60, 60: 3.10, 50: 2.58}
    assert {r: e_model.mos(r) for r in ratings} == pytest.approx(ratings, abs=0.0065)
    losses = [round(e_model.loss_impairment(e_model.CODECS[n], 2, 1)) for n in (0, 18, 4)]
    assert losses == [7, 19, 24]
    # By hand from equation 7-27, with X = 1 and X = 2.
    delays = [e_model.delay_impairment(ms) for ms in (100, 200, 400)]
    assert delays == pytest.approx([0, 3.04, 24.07], abs=0.01)


def office(folder):
    """Two calls out and one in. The unmarked one's packets all come at once, and overflow."""
    timed = [(20 * n, speech(n, tos=EF)) for n in range(20)]
    timed += [(20 * n + 1, speech(n, (PBX, PHONE), tos=34 << 2)) for n in range(20)]
    timed += [(5, speech(n, port=20000)) for n in range(60)]
    timed.sort(key=lambda item: item[0])
    times = [pcap.START + time * MILLISECOND for time, _ in timed]
    return pcap.write_packets(folder / "office.pcap", [packet for _, packet in timed], times)


def check_calls(stats, summary, page):
    voice, _, bulk = (item for item in stats["classes"] if item.get("direction") != "inbound")
    streams = {one["source"]: one for one in stats["rtp_streams"]}
    marked, unmarked = streams[f"{PHONE}:16384"], streams[f"{PHONE}:20000"]
    assert (marked["packets"], marked["lost"], voice["packets"]) == (20, 0, 20)
    assert unmarked["lost"] == sum(bulk["drops"].values()) > 20
    assert unmarked["mos"] < 2.5 < marked["mos"]
    for text in summary, page.read_text():
        assert "Traffic classes" in text
        assert f"queue_full {bulk['drops']['queue_full']}" in text
        assert f"{unmarked['mos']:.2f}" in text
    return marked, voice


def site(folder, *more):
    classes = [VOICE | {"limit": 50}, *more, {"name": "video", "match": {"dscp": 34}, "limit": 50}]
    qos = {"rate": "1Mbit", "limit": 10, "target_ms": 1000, "classes": classes}
    return write_config(folder / "site.yaml", [Tunnel(n) for n in range(3)], qos=qos)


def test_one_gateways_report_has_classes_and_calls(tmp_path):
    page = tmp_path / "report.html"
    flags = ["-c", site(tmp_path), "--lan-in", office(tmp_path), "--report", page]
    summary, stats = replay(tmp_path, *flags)
    marked, voice = check_calls(stats, summary, page)
    assert marked["delay_us"]["mean"] == pytest.approx(voice["delay_us"]["mean"], rel=0.01)


def test_a_pair_has_them_both_ways_without_other_tunnels_classes(tmp_path):
    page = tmp_path / "report.html"
    config = site(tmp_path, {"name": "elsewhere", "match": {"tunnel": ["t1", "t2"]}})
    flags = ["--in", office(tmp_path), "--inside", "192.0.2.0/24", "-c", config, "--tunnel", "t0"]
    summary, stats = replay(tmp_path, *flags, "--report", page)
    check_calls(stats, summary, page)
    assert [one["direction"] for one in stats["rtp_streams"]] == ["outbound"] * 2 + ["inbound"]
    assert "matched no packet" not in summary  # video did, inbound


def test_a_pair_points_out_an_idle_class_and_leaves_out_one_that_it_hides(tmp_path):
    both = [{"name": f"ssh{n}", "match": {"tunnel": ["t0", f"t{n}"], "dscp": 16}} for n in (1, 2)]
    flags = ["--in", office(tmp_path), "--inside", "192.0.2.0/24", "-c", site(tmp_path, *both)]
    _, stats = replay(tmp_path, *flags)
    idle = [text for text in stats["warnings"] if "matched" in text]
    assert idle == ['class "ssh1" has matched no packet']


def test_bench_calls_stops_at_what_the_link_can_carry():
    flags = ["--rate", "2Mbit", "--seconds", 0.2, "--json"]
    result = json.loads(esplane("bench", "calls", *flags).stdout)
    # G.711 in aes128-sha1 is 264 bytes, and Ethernet's header 14 more.
    assert (result["calls"], result["limited_by"]) == (2_000_000 // (278 * 8 * 50), "link")
    assert result["steps"][0]["bulk_sent"] > 0
    # However busy this machine is, voice waits for at most one packet of bulk.
    assert result["steps"][0]["voice_delay_us"]["max"] <= 1510 * 8 / 2


def test_bench_calls_finds_none_within_an_impossible_budget():
    flags = ["--rate", "300kbit", "--delay-ms", 0.001, "--seconds", 0.05]
    assert "G.711 calls that fit: 0 " in esplane("bench", "calls", *flags).stdout


def test_bench_calls_refuses_a_rate_without_a_unit():
    assert "a number with a unit" in refused("bench", "calls", "--rate", "100")
