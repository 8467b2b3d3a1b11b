"""Files that earlier releases wrote still open whole. Never edit them: add a release's folder."""

import json
from pathlib import Path

import pytest

from esplane.toolkit import daemon
from support import pcap
from support.peer import Peer
from support.user import esplane

RELEASES = [path.parent for path in sorted(Path(__file__).parent.glob("*/site.yaml"))]
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def without_new_keys(now, then):
    if isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then}
    if isinstance(then, list):
        return [without_new_keys(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_a_configuration_means_what_it_meant(release):
    """`esplane init` wrote site.yaml, and site.json is how that release read it."""
    then = json.loads((release / "site.json").read_text())
    now = daemon.describe_config(release / "site.yaml", "--with-keys")
    assert without_new_keys(now, then) == then


def test_a_benchmarks_result_still_feeds_the_simulator(release):
    bench = json.loads((release / "bench.json").read_text())
    done = esplane("sim", "dataplane", "--bench", release / "bench.json", "--cores", 1, "--json")
    row = json.loads(done.stdout)["loads"][0]["rows"][0]
    all_stages_ns = sum(bench["stages"][0]["ns_per_packet"].values())
    assert row["mpps"] == pytest.approx(1000 / all_stages_ns, rel=0.03)
    assert row["measured_mpps"] == pytest.approx(bench["throughput"][0]["mpps"])


def test_sequence_numbers_go_on_from_the_ledger(release, running):
    """That release had sent five packets through the fixture's tunnel."""
    running.start().stop()
    (ledger,) = running.state.iterdir()
    ledger.write_bytes((release / "sequences").read_bytes())

    tunnel, sent = running.tunnels[0], running.folder / "wan-out.pcap"
    running.feed("lan", [tunnel.outbound()]).feed("wan", output=sent).start()
    running.wait_for_packets(1)
    running.stop()
    assert [Peer(tunnel).open(packet).sequence for packet in pcap.read_packets(sent)[0]] == [6]
