"""esplane replay through one gateway."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ip, pcap
from support.config import Tunnel, write_config
from support.paths import ESPLANE
from support.user import esplane, refused, replay


@pytest.fixture
def site(tmp_path, tunnel):
    return write_config(tmp_path / "site.yaml", [tunnel])


@pytest.fixture
def clear(tmp_path, tunnel):
    packets = [tunnel.outbound(100, number=n) for n in range(20)]
    return pcap.write_packets(tmp_path / "clear.pcap", packets)


def test_one_run_gives_packets_a_summary_json_csv_and_a_page(tmp_path, site, clear, tunnel, peer):
    outputs = {flag: tmp_path / flag[2:] for flag in ("--wan-out", "--csv", "--report")}
    flags = [word for pair in outputs.items() for word in pair]
    summary, stats = replay(tmp_path, "-c", site, "--lan-in", clear, *flags)
    opened = [peer.unprotect(packet) for packet in pcap.read_packets(outputs["--wan-out"])[0]]
    assert opened == [tunnel.carried(packet) for packet in pcap.read_packets(clear)[0]]
    assert "20 in, 20 out, 0 dropped" in summary
    assert "+68.0 B" in summary  # 20 of IP, 8 of ESP, 16 of IV, 12 of trailer and 12 of ICV
    assert stats["delay_kind"] == "scheduled"
    assert "packets,,out,20" in outputs["--csv"].read_text()
    assert outputs["--report"].read_text().count("<svg") == 2 * 6  # each also for a phone
    key = tunnel.sas["esp", "out"].cipher_key.hex()
    assert key not in summary + json.dumps(stats) + outputs["--report"].read_text()


def test_cleartext_given_to_the_wan_is_pointed_to_the_lan(tmp_path, site, clear):
    summary, _ = replay(tmp_path, "-c", site, "--wan-in", clear, "--report", tmp_path / "page")
    assert "Most packets were dropped" in summary
    assert "give it as --lan-in" in summary


def test_esp_given_to_the_lan_is_pointed_to_the_wan(tmp_path, site, tunnel, peer):
    path = pcap.write_packets(tmp_path / "esp.pcap", [peer.protect(tunnel.inbound(), sequence=1)])
    assert "give it as --wan-in" in replay(tmp_path, "-c", site, "--lan-in", path)[0]


def test_selectors_that_miss_the_capture_are_explained_with_its_addresses(tmp_path, site):
    path = pcap.write_packets(tmp_path / "other.pcap", [ip.udp("172.16.0.5", "172.17.0.9")])
    summary, _ = replay(tmp_path, "-c", site, "--lan-in", path)
    assert "from 172.16.0.5 to 172.17.0.9" in summary


def test_a_few_packets_cut_by_the_snap_length_are_explained(tmp_path, site, tunnel):
    packets = [tunnel.outbound(), tunnel.outbound(), tunnel.outbound(1000)[:96]]
    path = pcap.write_packets(tmp_path / "cut.pcap", packets)
    assert "tcpdump -s 0" in replay(tmp_path, "-c", site, "--lan-in", path)[0]


@pytest.mark.parametrize("join", ["mergecap -a -w - {0} {1}", "cat {0} {1}"])
def test_a_pcapng_with_mixed_link_types_keeps_its_packets_and_drop_names(
    tmp_path, site, tunnel, join
):
    arp, cut = pcap.MACS + b"\x08\x06" + bytes(28), pcap.ethernet(tunnel.outbound(1000)[:96])
    parts = [
        pcap.write_frames(tmp_path / "ethernet", [pcap.ethernet(tunnel.outbound()), arp, cut]),
        pcap.write_frames(tmp_path / "raw", [tunnel.outbound(version=6)], link_type=101),
    ]
    for part in parts:
        subprocess.run(["editcap", "-F", "pcapng", part, f"{part}.ng"], check=True)
    mixed = tmp_path / "mixed.pcapng"
    mixed.write_bytes(subprocess.check_output(join.format(*(f"{p}.ng" for p in parts)).split()))
    _, stats = replay(tmp_path, "-c", site, "--lan-in", mixed, "--topspeed")
    assert (stats["packets"]["out"], stats["drops"]) == (2, {"not_ip": 1, "truncated": 1})


def test_two_replays_run_at_once(tmp_path, site, clear):
    def run(_):
        return esplane("replay", "-c", site, "--lan-in", clear, "--pps", 40).stdout

    with ThreadPoolExecutor() as pool:
        assert all("20 in, 20 out" in summary for summary in pool.map(run, range(2)))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-c site.yaml", "nothing to replay"),
        ("--lan-in clear.pcap", "need -c"),
        ("--in clear.pcap", "try --inside"),
        ("--in clear.pcap --inside 10.0.0.0/33", "10.0.0.0/33"),
        ("--in site.yaml --inside 10.0.0.0/8", "site.yaml: not a pcap"),
        ("-c site.yaml --lan-in site.yaml", "site.yaml"),
        ("-c clear.pcap --lan-in clear.pcap", "clear.pcap"),
        ("-c site.yaml --lan-in nowhere.pcap", "nowhere.pcap"),
        ("-c site.yaml --lan-in clear.pcap --topspeed --pps 5", "only one"),
        ("-c site.yaml --lan-in clear.pcap --wan-out ./clear.pcap", "would overwrite --lan-in"),
        ("-c site.yaml --lan-in clear.pcap --report site.yaml", "would overwrite --config"),
        ("-c site.yaml --lan-in clear.pcap --wan-out link", "would overwrite --lan-in"),
        ("-c site.yaml --lan-in clear.pcap --lan-out a --stats ./a", "would overwrite --lan-out"),
        ("-c site.yaml --lan-in clear.pcap --stats no/stats.json", "there is no folder"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(tmp_path, site, clear, flags, cause):
    (tmp_path / "link").hardlink_to(clear)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in refused("replay", *flags.split(), cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("flag", ["--wan-out", "--stats"])
def test_a_full_disk_is_a_failure(site, clear, flag):
    done = esplane("replay", "-c", site, "--lan-in", clear, flag, "/dev/full", status=1)
    assert "No space left" in done.stderr


def test_run_passes_on_the_daemon_s_verdict_on_a_configuration(site):
    assert "site.yaml:" in refused("run", "-c", site)


@pytest.mark.slow
def test_ten_million_packets_take_no_more_memory_than_one(tmp_path):
    site = write_config(tmp_path / "site.yaml", [Tunnel(remote_ts="198.51.100.0/24")])
    peaks = []
    for count in (10**6, 10**7):
        esplane("traffic", "voip", "--count", count, "-o", tmp_path / "big.pcap")
        command = [ESPLANE, "replay", "-c", site, "--lan-in", tmp_path / "big.pcap", "--topspeed"]
        _, status, usage = os.wait4(os.posix_spawn(ESPLANE, command, os.environ), 0)
        assert status == 0
        peaks.append(usage.ru_maxrss)
    assert peaks[1] < 1.1 * peaks[0] < 512 * 1024
