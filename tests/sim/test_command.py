"""esplane sim as a user runs it."""

import csv
import json
from collections import defaultdict
from itertools import pairwise

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import ARP, Ether

from support import pcap
from support.config import Tunnel
from support.peer import Peer
from support.user import esplane, refused


def simulate(*arguments):
    return json.loads(esplane("sim", "--json", *arguments).stdout)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Every output of one overloaded run."""
    folder = tmp_path_factory.mktemp("sim")
    outputs = ("--stats", "--report", "--packet-csv", "--timeline")
    paths = {flag: folder / flag[2:] for flag in outputs}
    flags = [word for pair in paths.items() for word in pair]
    summary = esplane("sim", "--mbps", 300, "--count", 250, *flags).stdout
    return {flag: path.read_text() for flag, path in paths.items()} | {"summary": summary}


def test_json_has_the_promised_fields():
    result = simulate("--design", "Pipelined", "--load", "VoIP", "--threads", 3, "--count", 200)
    assert (result["packets"], result["design"], result["threads"]) == (200, "pipelined", 3)
    assert result["mbps"] > 0 and result["reordered"] > 0
    assert result["delay_ms"]["mean"] == pytest.approx(result["delay_us"]["mean"] / 1000)


def test_the_csv_bears_out_the_statistics(files):
    stats = json.loads(files["--stats"])
    rows = list(csv.DictReader(files["--packet-csv"].splitlines()))
    sent = [row for row in rows if row["fate"] == "sent"]
    sent.sort(key=lambda row: float(row["departure_us"]))
    delays = [float(row["delay_us"]) for row in sent]
    numbers = [int(row["packet"]) for row in sent]
    jitters = [0.0]
    for before, after in pairwise(delays):
        jitters.append(jitters[-1] + (abs(after - before) - jitters[-1]) / 16)

    assert stats["drops"] == {"queue_full": len(rows) - len(sent)}
    assert stats["delay_us"]["mean"] == pytest.approx(sum(delays) / len(sent))
    assert stats["jitter_us"]["mean"] == pytest.approx(sum(jitters) / len(sent))
    assert stats["reordered"] == sum(n < max(numbers[: i + 1]) for i, n in enumerate(numbers))
    clear_bytes = sum(slot["outbound"]["clear_bytes"] for slot in stats["timeline"])
    assert clear_bytes == sum(int(row["bytes"]) for row in sent)


def test_the_timeline_has_named_tracks_whose_slices_never_overlap(files):
    events = json.loads(files["--timeline"])["traceEvents"]
    named = {(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            start, length = round(event["ts"] * 1000), round(event["dur"] * 1000)
            tracks[event["pid"], event["tid"]].append((start, start + length))
    assert set(tracks) <= named and len(tracks) == 48 + 3
    for slices in tracks.values():
        assert all(before[1] <= after[0] for before, after in pairwise(sorted(slices)))


def test_the_summary_and_the_report_show_the_machine(files):
    for text in ("Throughput", "queue_full", "ME7", "scratch", "out link"):
        assert text in files["summary"] and text in files["--report"]
    assert "Delay histogram" in files["--report"]


def test_a_capture_keeps_its_sizes_and_gaps_when_its_clock_steps_back(tmp_path):
    frames = [bytes(Ether() / IP(len=size) / UDP() / bytes(size - 28)) for size in (100, 900, 28)]
    frames.insert(1, bytes(Ether(dst="ff:ff:ff:ff:ff:ff") / ARP()))
    times = [pcap.START + ms * 10**6 for ms in (0, 1, 50, 20)]
    capture = pcap.write_frames(tmp_path / "in.pcap", frames, times)
    simulate("--in", capture, "--packet-csv", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    arrivals = [(int(row["bytes"]), float(row["arrival_us"])) for row in rows]
    assert arrivals == [(100, 0), (900, 50_000), (28, 50_000)]


def test_a_capture_whose_clock_jumps_a_year_is_still_simulated(tmp_path):
    times = [pcap.START, pcap.START + 365 * 86400 * pcap.SECOND]
    capture = pcap.write_packets(tmp_path / "in.pcap", [IP() / UDP()] * 2, times)
    result = simulate("--in", capture)
    assert result["packets"] == 2 and result["duration_s"] == pytest.approx(1, abs=0.01)
    assert "each silence was cut" in result["warnings"][0]


def test_the_printed_machine_file_can_be_edited(tmp_path):
    text = esplane("sim", "machine").stdout.replace("clock_mhz: 600", "Clock_MHz: 1.2e3")
    (tmp_path / "fast.yaml").write_text("\ufeff" + text, newline="\r\n")
    run = ("--design", "naive", "--count", 30)
    faster = simulate(*run, "--machine", tmp_path / "fast.yaml")
    assert faster["mbps"] == pytest.approx(2 * simulate(*run)["mbps"], rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set placement.variables=local", "does not fit local memory: variables 8 x 384 + chunk"),
        ("--threads 9", "engines.contexts is 8"),
        ("--design wide", "choose naive, pipelined, superscalar, parallel"),
        ("--load 65535 --count 5000", "at most 200,000,000"),
        ("--load large --mbps 0.001 --count 5000", "raise --mbps"),
        ("--wan-out x.pcap", "--wan-out and -c go together"),
        ("--stats x --report ./x", "would overwrite"),
        ("--load voip paper", "--load is for a single run"),
    ],
)
def test_bad_flags_are_refused(arguments, message, tmp_path):
    assert message in refused("sim", *arguments.split(), cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_real_receiver_drops_what_the_model_says_it_would(gateway, tmp_path):
    tunnel = Tunnel()
    gateway.configure(tunnel, ports={"wan": {"device": "net_null0", "mtu": 1400}})
    esp, rows = tmp_path / "esp.pcap", tmp_path / "packets.csv"
    flags = ("--wan-out", esp, "-c", gateway.config, "--packet-csv", rows)
    result = simulate("--count", 500, *flags)

    packets, times = pcap.read_packets(esp)
    rows = list(csv.DictReader(rows.read_text().splitlines()))
    rows.sort(key=lambda row: float(row["departure_us"]))
    assert [int.from_bytes(p[24:28]) for p in packets] == [int(row["sequence"]) for row in rows]
    assert [len(p) for p in packets] == [int(row["protected_bytes"]) for row in rows]
    assert [len(Peer(tunnel).unprotect(p)) for p in packets] == [int(row["bytes"]) for row in rows]
    departures_ns = [float(row["departure_us"]) * 1000 for row in rows]
    assert [time - pcap.START for time in times] == pytest.approx(departures_ns, abs=1.5)

    gateway.configure(tunnel.far_end(replay_window=32))
    late = result["too_late_by_window"]["32"]
    assert late > 0
    assert gateway.replay(wan=esp).drops == {"too_late": late}


def test_packets_that_outgrow_ip_once_protected_are_refused(gateway, tmp_path):
    flags = ("--load", 65535, "--count", 1, "-c", gateway.config, "--wan-out", tmp_path / "esp")
    assert "cannot carry each packet whole" in refused("sim", *flags)
    assert not (tmp_path / "esp").exists()
