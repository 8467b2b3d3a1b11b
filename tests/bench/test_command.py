"""`esplane bench` as a user runs it, with very short trials. Nothing here asserts a speed."""

import json
import os
import re

import pytest

from esplane.bench.publish import BEGIN, END
from support.config import Tunnel, write_config
from support.paths import ROOT
from support.user import check_page, esplane, refused

QUICK = ("--seconds", "0.02")
CPUS = len(os.sched_getaffinity(0))
two_cpus = pytest.mark.skipif(CPUS < 2, reason="needs a CPU with two cores")


def result_of(*arguments):
    return json.loads(esplane("bench", *arguments, "--json").stdout)


@two_cpus
def test_a_whole_run_gives_tables_json_and_a_report(tmp_path):
    stats, report = tmp_path / "bench.json", tmp_path / "bench.html"
    done = esplane("bench", "--size", 64, *QUICK, "--stats", stats, "--report", report)
    for heading in ("Saturated throughput", "100 GbE", "RFC 2544", "(not measured)"):
        assert heading in done.stdout
        assert heading in report.read_text()
    assert re.match(r"Load 64: .*bit/s .*% of line rate", done.stdout)
    assert check_page(report, done.stdout) >= 4

    result = json.loads(stats.read_text())
    assert (result["version"], result["kind"]) == (1, "bench")
    assert result["hardware"]["cpu"] and result["versions"]["ipsec_mb"]
    gateway, forwarding, pair = result["throughput"]
    assert (gateway["path"], forwarding["path"], pair["path"]) == ("gateway", "forwarding", "pair")
    assert gateway["protected"]["mean_bytes"] == 20 + 8 + 16 + 80 + 12
    assert gateway["clear"]["gbps"] == pytest.approx(gateway["mpps"] * 64 * 8 / 1000)
    assert all(cost > 0 for cost in result["stages"][0]["ns_per_packet"].values())
    (search,) = result["rfc2544"]
    clean = [step["offered_mpps"] for step in search["steps"] if not step["lost"]]
    assert search["zero_loss_mpps"] == max(clean, default=0)
    assert [point["share"] for point in search["delays"]] == [0.1, 0.5, 0.9] * bool(clean)
    assert search["frame_loss"][0]["offered_mpps"] == pytest.approx(2 * gateway["mpps"])


@pytest.mark.parametrize(
    "flags",
    [
        "--proposal AES256GCM16-ESN --direction in --tunnels 300 --load imix",
        "--ah sha256 --mode transport --size 9000 --mtu 9100 --workers 6",
        "--compress --payload text --load large",
    ],
)
def test_other_setups_pass_their_check(flags):
    result = result_of(*flags.split(), "--only", "throughput", *QUICK)
    assert result["packets_checked"] > 0
    (entry,) = result["throughput"]
    shrunk = entry["protected"]["mean_bytes"] < entry["clear"]["mean_bytes"]
    assert shrunk == ("--compress" in flags)


@pytest.mark.parametrize("mode", ["tunnel", "transport"])
@pytest.mark.parametrize("direction", ["out", "in"])
def test_packets_cross_the_wan_in_fragments_of_its_mtu(mode, direction):
    flags = "--mode", mode, "--direction", direction, "--size", 1500, "--mtu", 700
    result = result_of(*flags, "--only", "throughput", *QUICK)
    [entry] = result["throughput"]
    clear, protected = entry["clear"], entry["protected"]
    assert (clear["mean_bytes"], entry["fragmented"]) == (1500, 1)
    assert protected["gbps"] / protected["mean_bytes"] == pytest.approx(3 * clear["gbps"] / 1500)
    assert 1500 / 3 < protected["mean_bytes"] <= 700
    assert "MTU of 700" in result["warnings"][0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--proposal rot13", '"rot13" has no known cipher'),
        ("--proposal aes128-rot13", 'unknown algorithm "rot13"'),
        ("matrix --proposal rot13", '"rot13" has no known cipher'),
        ("--load 20", "from 28 to 65535"),
        ("--proposal aes128gcm16-sha1", "has its own integrity check"),
        ("--plain --compress", "--compress cannot go with --plain"),
        ("--ports net_null0 net_null1", "needs the gateway's configuration"),
        ("--report /no/such/folder/x.html", "there is no folder"),
        ("--tunnels 5 matrix", "--tunnels cannot come before matrix"),
    ],
)
def test_bad_flags_get_one_message(flags, message):
    [line] = refused("bench", *flags.split()).splitlines()
    assert message in line


def test_a_pair_needs_two_cpus():
    one_cpu = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    assert "needs 2 CPUs" in refused("bench", "--only", "pair", **one_cpu)


def test_a_configuration_gives_its_own_tunnel(tmp_path):
    tunnel = Tunnel(esp="chacha20poly1305", udp_encap=True, remote_port=4501, sent=5000)
    config = write_config(
        tmp_path / "site.yaml", [Tunnel(1, outer=6), tunnel], ports={"wan": {"mtu": 1400}}
    )
    result = result_of("-c", config, "--size", 102, "--only", "throughput", *QUICK)
    assert result["setup"]["mtu"] == 1400
    assert result["throughput"][0]["protected"]["mean_bytes"] == 20 + 8 + 8 + 8 + 104 + 16


def test_matrix_rewrites_only_its_part_of_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{BEGIN}stale\n{END}after\n")
    parts = ("--only", "suites", "--proposal", "aes128-sha1")
    result = result_of("matrix", *parts, *QUICK, "--docs", page, "--report", tmp_path / "r.html")
    shares = [cell["bare_share"] for cell in result["suites"] if "bare_share" in cell]
    assert len(shares) == 2
    assert [finding["paper"] for finding in result["findings"]] == ["Iatrou"]
    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
    assert "| ESP aes128-sha1 | +64 |" in text


@pytest.mark.parametrize("name", ["performance.md", "algorithms.md"])
def test_the_docs_have_a_place_for_the_tables(name):
    text = (ROOT / "docs" / name).read_text()
    assert text.index(BEGIN) < text.index(END)


def start_on_memif(running):
    """Gives the devices that reach its LAN and its WAN."""
    devices = [
        f"net_memif{n},socket={running.socket}{n},socket-abstract=no,role=" for n in range(2)
    ]
    for port, device in zip(running.settings["ports"].values(), devices, strict=True):
        port["device"] = device + "server"
    running.settings["cores"] = [max(os.sched_getaffinity(0))]
    running.start()
    return [device + "client" for device in devices]


def test_the_tester_measures_a_gateway_over_memif(running):
    running.tunnels = [Tunnel(replay_window=0)]
    lan, wan = start_on_memif(running)
    common = ("-c", running.config, "--size", 200, *QUICK)
    out = result_of(*common, "--ports", lan, wan)
    back = result_of(*common, "--ports", wan, lan, "--direction", "in", "--only", "throughput")
    for result in (out, back):
        assert result["packets_checked"] > 0
        assert result["throughput"][0]["protected"]["mean_bytes"] == 20 + 8 + 16 + 208 + 12
    assert out["rfc2544"][0]["steps"]


def test_a_gateway_with_other_keys_fails_the_run_and_reports_no_speed(running, tmp_path):
    other = Tunnel()
    other.sas["esp", "out"].cipher_key = bytes(16)
    claimed = write_config(tmp_path / "claimed.yaml", [other])
    flags = ("-c", claimed, "--ports", *start_on_memif(running), "--stats", tmp_path / "out")
    done = esplane("bench", *flags, *QUICK, status=1)
    assert "output is wrong" in done.stderr
    assert not done.stdout and not (tmp_path / "out").exists()


def test_routes_are_measured_without_a_gateway():
    found = result_of("targets", "--only", "routes")["targets"]
    assert [entry["unit"] for entry in found] == ["ns", "ms"]


@two_cpus
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_goal_is_measured():
    """Builds ipsec-secgw, so it needs the packages that `make bench` installs."""
    result = result_of("targets", "--deployed", "--seconds", 0.3)
    assert len(result["comparison"]) == 18
    assert all(entry["packets_checked"] == 2048 for entry in result["comparison"])
    assert {entry["name"] for entry in result["targets"]} >= {"two_cores", "rx", "voip_delay"}
