import json
import subprocess
from collections import Counter

import pytest

from support import ip, pcap
from support.paths import ROOT
from support.user import esplane, refused

TSHARK = ["tshark", "-o", "ip.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE", "-n"]
GOOD = "1"


def traffic(folder, *arguments):
    esplane("traffic", *arguments, "-o", folder / "load.pcap")
    return folder / "load.pcap"


def dissect(path, *fields):
    command = [*TSHARK, "-r", path, "--enable-heuristic", "rtp_udp", "-T", "fields"]
    text = subprocess.check_output([*command, *(f"-e{field}" for field in fields)], text=True)
    return [tuple(line.split("\t")) for line in text.splitlines()]


@pytest.mark.parametrize(
    "arguments", ["voip --count 400 --pps 200", "large --count 50", "typical --count 120"]
)
def test_the_committed_traces_match_their_seed(tmp_path, arguments):
    name, *flags = arguments.split()
    committed = ROOT / "pcap_traces" / f"{name}.pcap"
    assert traffic(tmp_path, name, *flags).read_bytes() == committed.read_bytes()


def test_tshark_finds_every_checksum_good_and_df_clear(tmp_path):
    path = traffic(tmp_path, "typical", "--count", 9000, "--two-way")
    rows = dissect(path, "ip.checksum.status", "udp.checksum.status", "ip.flags", "ip.src")
    assert {row[:3] for row in rows} == {(GOOD, GOOD, "0x00")}
    senders = Counter(row[3].rpartition(".")[0] for row in rows)
    assert senders == {"192.0.2": 4500, "198.51.100": 4500}


def test_voip_is_unbroken_rtp_streams_marked_for_voice(tmp_path):
    networks = ["--source", "2001:db8:a::/64", "--destination", "2001:db8:b::/64"]
    path = traffic(tmp_path, "voip", "--count", 600, "--pps", 150, *networks)
    rows = dissect(path, "udp.checksum.status", "ipv6.tclass.dscp", "rtp.ssrc", "rtp.seq")
    assert {row[:2] for row in rows} == {(GOOD, "46")}
    streams = {row[2] for row in rows}
    assert len(streams) == 3
    for stream in streams:
        assert [int(row[3]) for row in rows if row[2] == stream] == list(range(200))


def test_a_rate_in_mbps_counts_ip_bytes(tmp_path):
    flags = ["--size", 1250, "--mbps", 10, "--duration", 0.05, "--arrivals", "even"]
    packets, times = pcap.read_packets(traffic(tmp_path, "fixed", *flags))
    assert [len(packet) for packet in packets] == [1250] * 50
    assert [time - times[0] for time in times] == [n * 1_000_000 for n in range(50)]


@pytest.fixture
def office(tmp_path):
    """Three small packets for each large one, at 1000 packets a second."""
    packets = [ip.udp("10.0.0.1", "10.1.0.1", size) for size in (50, 50, 50, 1350)] * 25
    times = [pcap.START + n * 1_000_000 for n in range(100)]
    return pcap.write_packets(tmp_path / "office.pcap", packets, times)


def test_a_profile_shows_sizes_by_count_and_by_bytes(office):
    lines = [line.split() for line in esplane("traffic", "profile", office).stdout.splitlines()]
    assert ["0-63", "75", "75.0%", "3.75", "kB", "10.0%"] in lines
    assert ["1280-1350", "25", "25.0%", "33.8", "kB", "90.0%"] in lines


def test_a_load_like_a_capture_has_its_sizes_and_rate(tmp_path, office):
    path = traffic(tmp_path, "like", office, "--count", 20_000)
    shape = json.loads(esplane("traffic", "profile", path, "--json").stdout)
    shares = {row["size"]: row["packets"] / 20_000 for row in shape["sizes"]}
    assert shares == pytest.approx({50: 0.75, 1350: 0.25}, abs=0.01)
    assert shape["pps"] == pytest.approx(1000, rel=0.03)


def test_the_years_between_two_appended_captures_are_no_part_of_the_rate(tmp_path):
    seconds = [0, 1, 10**8, 10**8 + 1, -(10**8), 1 - 10**8]
    times = [pcap.START + second * pcap.SECOND for second in seconds]
    path = pcap.write_packets(tmp_path / "joined.pcap", [ip.udp("10.0.0.1", "10.0.0.2")] * 6, times)
    assert json.loads(esplane("traffic", "profile", path, "--json").stdout)["duration_s"] == 3


def test_a_load_never_overwrites_its_model(office):
    assert "would overwrite" in refused("traffic", "like", office, "-o", office)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--pps 1 --mbps 1", "only one"),
        ("--mbps nan", "not a number"),
        ("--count 0", "--count"),
        ("--source 2001:db8::/64", "both be IPv4"),
        ("--count 1000000 --pps 0.001", "at most a year"),
    ],
)
def test_impossible_flags_are_refused_and_write_nothing(tmp_path, flags, cause):
    assert cause in refused("traffic", "voip", "-o", tmp_path / "load.pcap", *flags.split())
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_a_failure():
    assert "No space left" in esplane("traffic", "voip", "-o", "/dev/full", status=1).stderr
