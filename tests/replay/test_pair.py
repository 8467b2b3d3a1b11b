"""esplane replay --in and esplane demo: a pair of gateways."""

import csv
import json
import re
import subprocess

import pytest
from click.testing import CliRunner

from esplane.captures import capture
from esplane.cli import demo
from esplane.replay.pace import Pace
from esplane.replay.pair import crossing
from esplane.replay.pair.split import paced
from esplane.toolkit.errors import Failure
from support import ip, pcap
from support.config import Tunnel, write_config
from support.user import check_page, esplane, refused, replay

DESK, PRINTER, SERVER = "10.1.1.1", "10.2.2.2", "198.51.100.7"
MILLISECOND = 10**6


def office(folder, packets, gap_ns=MILLISECOND):
    times = [pcap.START + n * gap_ns for n in range(len(packets))]
    path = pcap.write_packets(folder / "office.pcap", packets, times)
    return ["--in", path, "--inside", "10.0.0.0/8"]


def test_an_hour_of_traffic_crosses_both_ways_and_its_cost_is_reported(tmp_path):
    crossing_packets = [ip.udp(DESK, SERVER, 100), ip.udp(SERVER, DESK, 1400)] * 3
    flags = office(tmp_path, [*crossing_packets, ip.udp(DESK, PRINTER)], gap_ns=600 * pcap.SECOND)
    summary, stats = replay(tmp_path, *flags, "--lan-out", tmp_path / "out.pcap")
    arrived, times = pcap.read_packets(tmp_path / "out.pcap")
    assert arrived == [ip.forwarded(packet, hops=2) for packet in crossing_packets]
    delays_us = [(time - pcap.START) % (600 * pcap.SECOND) / 1000 for time in times]
    assert stats["delay_kind"] == "end_to_end"
    assert stats["delay_us"]["mean"] == pytest.approx(sum(delays_us) / 6, abs=0.002)
    costs = {name: way["protected_bytes"] for name, way in stats["directions"].items()}
    assert costs == {"outbound": 3 * 168, "inbound": 3 * 1464}
    assert sum(slot["inbound"]["protected_bytes"] for slot in stats["timeline"]) == 3 * 1464
    assert "7 in, 6 out, 0 dropped, 1 ended by design" in summary


def test_a_configuration_lends_its_proposal_mtu_and_policies_but_not_its_keys(tmp_path):
    lender = Tunnel(1, esp="aes128gcm16")
    site = write_config(
        tmp_path / "site.yaml",
        [Tunnel(0), lender],
        ports={"wan": {"mtu": 1500}},
        policies=[{"action": "discard", "protocol": "udp", "remote_port": 23}],
    )
    fits, too_big, cut_up = (ip.udp(DESK, SERVER, 1446 + n, df=n < 2) for n in range(3))
    telnet = ip.udp(SERVER, DESK, sport=23)
    flags = [*office(tmp_path, [fits, too_big, cut_up, telnet]), "-c", site, "--tunnel", "T1"]
    _, stats = replay(tmp_path, *flags, "--wan-out", tmp_path / "link.pcap")
    link, _ = pcap.read_packets(tmp_path / "link.pcap")
    assert [len(link[0]), len(link)] == [1500, 3]
    assert int.from_bytes(link[0][20:24]) != lender.sas["esp", "out"].spi
    assert stats["drops"] == {"too_big": 1, "policy_discard": 1}
    assert stats["comparison"] == {"sent": 4, "identical": 2, "altered": 0, "out_of_order": 0}
    assert "no tunnel called" in refused("replay", *flags[:-1], "t9")


@pytest.mark.parametrize(
    "settings",
    [
        {"esp": None, "ike": {"psk": "a long and well kept secret"}},
        {"ah": "sha256", "outer": 6, "compress": True},
        {"esp": "3des-md5", "udp_encap": True},
        {"mode": "transport"},
    ],
    ids=["ike", "ah", "nat", "transport"],
)
def test_every_kind_of_tunnel_can_be_imitated(tmp_path, settings):
    site = write_config(tmp_path / "site.yaml", [Tunnel(**settings)])
    flags = office(tmp_path, [ip.udp(DESK, SERVER, 500, fill=b"text")])
    _, stats = replay(tmp_path, *flags, "-c", site, "--topspeed", "--loop", 2)
    assert (stats["comparison"]["identical"], stats["drops"]) == (2, {})


def test_an_inside_that_matches_nothing_gets_a_better_one(tmp_path):
    summary, stats = replay(tmp_path, *office(tmp_path, [ip.udp(SERVER, "192.168.1.9")]))
    assert stats["drops"] == {"no_policy": 1}
    assert "--inside matches no packet" in summary
    assert "try --inside 192.168.0.0/16" in summary


def test_an_inside_that_holds_everything_still_gets_an_answer(tmp_path):
    summary, stats = replay(tmp_path, *office(tmp_path, [ip.udp(DESK, PRINTER)]))
    assert stats["packets"]["out"] == 1
    assert "try --inside 10.1.1.0/24" in summary


def test_an_empty_capture_gives_an_empty_report(tmp_path):
    summary, _ = replay(tmp_path, *office(tmp_path, []), "--report", tmp_path / "page.html")
    assert "0 in, 0 out" in summary


@pytest.mark.parametrize(
    ("pace", "expected_ms"),
    [
        (Pace(), [0, 8, 8, 12]),
        (Pace(multiplier=2), [0, 4, 4, 6]),
        (Pace(pps=100), [0, 10, 20, 30]),
        (Pace(mbps=1), [0, 1, 2, 3]),
        (Pace(loop=2), [0, 8, 8, 12, 12, 20, 20, 24]),
    ],
)
def test_arrivals_follow_the_pace_and_never_step_back(tmp_path, pace, expected_ms):
    times = [pcap.START + ms * MILLISECOND for ms in (0, 8, 6, 12)]
    path = pcap.write_packets(tmp_path / "in.pcap", [ip.udp(DESK, SERVER, 111)] * 4, times)
    arrivals = paced(capture.unrolled(path, pace.loop or 1, capture.ignore), pace)
    assert [(time - pcap.START) / MILLISECOND for time, _, _ in arrivals] == expected_ms


def test_no_public_capture_comes_out_altered(tmp_path, shared):
    with (shared / "captures/INDEX.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    files = [shared / "captures" / row["file"] for row in rows]
    subprocess.run(["mergecap", "-a", "-w", tmp_path / "all.pcapng", *files], check=True)
    _, stats = replay(tmp_path, "--in", tmp_path / "all.pcapng", "--inside", "0.0.0.0/0,::/0")
    frames, not_ip = (sum(int(row[column]) for row in rows) for column in ("frames", "non_ip"))
    assert (stats["packets"]["in"], stats["drops"]["not_ip"]) == (frames, not_ip)
    assert stats["comparison"]["identical"] == frames - sum(stats["drops"].values())
    assert stats["comparison"]["altered"] == 0


@pytest.mark.long
def test_the_demo_compares_three_loads_and_writes_one_report(tmp_path):
    summary = esplane("demo", cwd=tmp_path).stdout
    assert "All 120,000 packets came out of the far gateway intact and in order." in summary
    page = (tmp_path / "esplane-demo/report.html").read_text()
    assert "Voice delay beside bulk traffic" in page
    assert check_page(tmp_path / "esplane-demo/report.html", summary)
    shares = re.findall(r"^  worker\S* .* ([\d.]+)% *$", summary, re.M)
    assert len(shares) == 6 and sum(map(float, shares)) == pytest.approx(100, abs=0.5)
    assert "8 threads on" in summary and "Order held: 0 of 40,000" in summary
    without, with_qos = map(float, re.findall(r"with\w* QoS .* ([\d.]+) *\n", summary))
    assert without < with_qos
    for name in ("voip", "large", "typical"):
        stats = json.loads((tmp_path / f"esplane-demo/{name}.json").read_text())
        assert [way["packets"] for way in stats["directions"].values()] == [20_000, 20_000]
        assert f"The {name} load" in page


def test_the_demo_fails_when_a_packet_comes_out_changed(tmp_path, monkeypatch):
    real_run = crossing.Crossing.run

    def run_and_damage(self, *arguments, **flags):
        real_run(self, *arguments, **flags)
        self.received.write_bytes(ip.flip_last_bit(self.received.read_bytes()))

    monkeypatch.setattr(crossing.Crossing, "run", run_and_damage)
    monkeypatch.setattr(demo, "PACKETS", 200)
    monkeypatch.setattr(demo, "RATES", {"voip": 10})
    with pytest.raises(Failure, match="voip: 2 missing, 2 altered"):
        CliRunner().invoke(demo.demo, ["-o", str(tmp_path)], catch_exceptions=False)
