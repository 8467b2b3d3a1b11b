"""The link against queueing arithmetic, and several answers side by side."""

import json
import random
import re
import signal
import subprocess
import time
from collections import Counter
from itertools import pairwise
from statistics import fmean

import pytest

from esplane.replay import advice
from esplane.replay.fates import LINK_FULL, LINK_LOST
from esplane.replay.pair.link import Line, Link
from support import ip, pcap
from support.config import LAN, LAN_HOST, Tunnel, write_config
from support.paths import ESPLANED, ROOT
from support.user import esplane, refused, replay

MILLISECOND = 10**6
VOIP = ["--in", ROOT / "pcap_traces/voip.pcap", "--inside", LAN[4]]


def poisson(count, gap_ns):
    chance, now = random.Random(1), 0
    return [now := now + round(chance.expovariate(1 / gap_ns)) for _ in range(count)]


@pytest.mark.parametrize("use", [0.3, 0.7])
def test_the_wait_for_the_line_is_that_of_an_m_d_1_queue(use):
    line = Line(Link(mbps=8, overhead_bytes=38), "outbound")  # so 962 bytes take 1 ms
    waits = [line.carry(time, 962)[0] - time for time in poisson(200_000, MILLISECOND / use)]
    assert fmean(waits) / MILLISECOND == pytest.approx(use / 2 / (1 - use), rel=0.03)


def test_an_overloaded_line_carries_its_rate_and_delays_by_its_queue():
    line = Line(Link(mbps=8, delay_ms=7, overhead_bytes=0, queue_packets=50), "outbound")
    fates = [(time, *line.carry(time, 1000)) for time in range(0, 10**10, MILLISECOND // 4)]
    assert Counter(drop for *_, drop in fates) == {0: 10_050, LINK_FULL: 29_950}
    assert max(end - time for time, _, end, _ in fates) == (50 + 1 + 7) * MILLISECOND


@pytest.mark.parametrize("gap_ns", [MILLISECOND // 4, 20 * MILLISECOND])
def test_jitter_and_loss_are_as_asked_at_any_load_and_keep_the_order(gap_ns):
    line, times = (
        Line(Link(delay_ms=40, jitter_ms=5, loss=0.02), "inbound"),
        poisson(50_000, gap_ns),
    )
    _, ends, drops = zip(*(line.carry(time, 100) for time in times), strict=True)
    delays = [(end - time) / MILLISECOND for end, time in zip(ends, times, strict=True)]
    assert all(before <= after for before, after in pairwise(ends))
    assert 35 <= min(delays) < 35.5 < 44.5 < max(delays) <= 45
    assert fmean(delays) == pytest.approx(40, abs=0.3)
    assert drops.count(LINK_LOST) == pytest.approx(1000, abs=100)


def compared(folder, *flags):
    done = esplane("replay", *flags, "--stats", folder / "both.json")
    saved = json.loads((folder / "both.json").read_text())
    assert saved["kind"] == "comparison"
    return done.stdout, {one.pop("name"): one for one in saved["results"]}


def test_twenty_calls_fit_beside_a_backup_only_with_qos(tmp_path):
    flags = "--calls 20 --backup --link-rate 10Mbit/20Mbit --link-queue 300 --duration 3"
    summary, results = compared(tmp_path, *flags.split(), "--qos", "off,on")
    without, with_qos = (
        [one for one in results[name]["rtp_streams"] if one["direction"] == "outbound"]
        for name in ("QoS off", "QoS on")
    )
    # A packet of G.711 has 264 bytes in ESP, and a full one 1496. The link adds 14.
    voice_us, bulk_us, link = 278 * 0.8, 1510 * 0.8, results["QoS on"]["link"]
    assert link["outbound"]["rtp_mbps"] == pytest.approx(20 * 50 * 278 * 8e-6, rel=0.002)
    assert link["outbound"]["used_mbps"] == pytest.approx(10, rel=0.01)
    assert link["inbound"]["used_mbps"] == pytest.approx(2.224, rel=0.002)
    assert [(one["packets"], one["lost"], one["mos"]) for one in with_qos] == [(150, 0, 4.41)] * 20
    # Cobham: a priority packet waits for the rest of the one in service, and for its own kind.
    use = 0.2224
    wait_us = (use * voice_us + (1 - use) * bulk_us) / 2 / (1 - use)
    assert fmean(one["delay_us"]["mean"] for one in with_qos) == pytest.approx(
        wait_us + voice_us, rel=0.1
    )
    # Without it, voice waits behind a full queue, in which 1,000 of 1,870 packets are its own.
    full_us = 300 * (1000 * voice_us + 870 * bulk_us) / 1870
    assert max(one["delay_us"]["max"] for one in without) == pytest.approx(full_us, rel=0.15)
    assert fmean(one["mos"] for one in without) < 3.6
    assert "2.22 Mbit/s" in summary


def test_virtual_time_gives_the_same_answer_every_time(tmp_path):
    qos = {"rate": "150kbit", "limit": 20, "classes": [{"name": "all"}]}
    site = write_config(tmp_path / "site.yaml", [Tunnel()], qos=qos)
    flags = [*VOIP, "-c", site, "--calls", 2, "--codec", "G729", "--link-rate", "200kbit/400kbit"]
    flags += ["--link-loss", "5%", "--link-jitter", "3ms", "--seed"]
    first, again, other = (replay(tmp_path, *flags, seed)[1] for seed in (1, 1, 2))
    for field in ("account", "directions", "timeline", "classes", "rtp_streams", "link"):
        assert first[field] == again[field] != other[field]
    assert first["clock"] == "virtual"
    assert {one["codec"] for one in first["rtp_streams"]} == {"G.711", "G.729"}
    # The far gateway's rate has grown with its link's.
    assert first["link"]["outbound"]["used_mbps"] == pytest.approx(0.15, rel=0.02)
    assert first["directions"]["inbound"]["account"]["dropped"].keys() == {"link_lost"}


def test_proposals_and_mtus_are_compared_on_the_same_packets(tmp_path):
    path = pcap.write_packets(tmp_path / "in.pcap", [Tunnel().outbound(1390)])
    flags = [
        "--in",
        path,
        "--inside",
        LAN[4],
        "--proposal",
        "aes128gcm16",
        "--proposal",
        "3des-md5",
    ]
    summary, results = compared(
        tmp_path, *flags, "--mtu", "1400,1500", "--report", tmp_path / "page"
    )
    wire = {name: one["account"]["protected"]["wire_bytes"] for name, one in results.items()}
    assert wire == {
        "aes128gcm16, MTU 1400": 1396 + 124,
        "aes128gcm16, MTU 1500": 1444,
        "3des-md5, MTU 1400": 1400 + 112,
        "3des-md5, MTU 1500": 1440,
    }
    assert all(
        name in summary and f">{name}</text>" in (tmp_path / "page").read_text() for name in wire
    )


def test_a_file_for_linuxs_ports_is_imitated_and_a_qos_faster_than_the_link_is_named(tmp_path):
    qos = {"rate": "95Mbit", "classes": [{"name": "all"}]}
    site = write_config(tmp_path / "site.yaml", [Tunnel()], ports="linux", qos=qos)
    summary, stats = replay(tmp_path, *VOIP, "-c", site, "--link-rate", "2Mbit")
    assert stats["wan_mtu"] == 1500
    assert "Give it a rate of at most 2 Mbit/s" in summary


def test_calls_are_not_said_to_fit_where_a_queue_or_a_drop_hides_the_load(tmp_path):
    summary, _ = replay(tmp_path, "--calls", 19, "--link-rate", "2.08Mbit", "--duration", 2)
    assert "The outbound calls do not fit" in summary
    upload = [ip.udp(LAN_HOST[4], "198.51.100.9", 1480, df=True)] * 5
    flags = "--in", pcap.write_packets(tmp_path / "in.pcap", upload), "--inside", LAN[4]
    summary, stats = replay(tmp_path, *flags, "--mtu", 1500, "--link-rate", "2Mbit", "--calls", 1)
    assert stats["drops"] == {"too_big": 5} and "never reached the link" in summary
    assert len(stats["rtp_streams"]) == 2  # though the capture is shorter than a call's frame


def test_one_gateway_compares_worker_counts(tmp_path, tunnel):
    site = write_config(tmp_path / "site.yaml", [tunnel])
    path = pcap.write_packets(tmp_path / "in.pcap", [tunnel.outbound()])
    _, results = compared(tmp_path, "-c", site, "--lan-in", path, "--workers", 1, "--workers", 3)
    assert {name: len(one["workers"]) for name, one in results.items()} == {
        "workers 1": 1,
        "workers 3": 3,
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--proposal aes128-shaa1", 'unknown algorithm "shaa1"'),
        ("--link-rate 10", "such as 10Mbit"),
        ("--link-loss 0.01", "such as 0.5%"),
        ("--link-delay 1ms/2ms/3ms", "OUT/IN"),
        ("--link-delay 1ms --topspeed", "cannot go with --topspeed"),
        ("--link-rate 1Mbit --link-rate 2Mbit", "takes one value"),
        ("--qos on", "needs --link-rate"),
        ("--backup", "needs --link-rate"),
        ("--calls 16000 --duration 600", "shorter --duration"),
        ("--mtu 1400,1500 --wan-out out.pcap", "this is a comparison"),
        ("--workers 1,2,3,4,5 --mtu 1300,1400,1500", "at most 12"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(tmp_path, flags, cause):
    assert cause in refused("replay", *VOIP, *flags.split(), cwd=tmp_path)


@pytest.mark.long
def test_a_gateway_that_was_held_up_on_the_real_clock_says_so(tmp_path, tunnel):
    site = write_config(tmp_path / "site.yaml", [tunnel])
    path = pcap.write_packets(tmp_path / "in.pcap", [tunnel.outbound()] * 20)
    flags = ["-c", site, "--lan-in", path, "--pps", "100", "--loop", "0", "--stats", tmp_path / "s"]
    with subprocess.Popen([ESPLANED, "replay", *flags], stderr=subprocess.PIPE, text=True) as child:
        progress = (line for line in child.stderr if re.search(r"progress: .* [1-9]\d* pack", line))
        next(progress)
        child.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        child.send_signal(signal.SIGCONT)
        next(progress)
        child.terminate()
        child.communicate()
    stats = json.loads((tmp_path / "s").read_text())
    assert stats["longest_stall_us"] > 100_000
    assert "held the gateway up" in advice.about_machine(stats)[0]
