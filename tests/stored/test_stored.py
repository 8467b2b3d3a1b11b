"""Files that earlier releases wrote still open whole. Never edit them: add a release's folder."""

import json
from pathlib import Path

import pytest

from esplane.toolkit import daemon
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


@pytest.mark.parametrize("name", [None, "sequences-run-another.sock"])
def test_sequence_numbers_go_on_from_the_ledger(release, running, name):
    """That release had sent five packets through the fixture's tunnel."""
    running.start().stop()
    (ledger,) = running.state.iterdir()
    ledger.rename(ledger.with_name(name or ledger.name)).write_bytes(
        (release / "sequences").read_bytes()
    )
    assert running.numbers_of_a_run(running.stop, 1) == [6]
    assert running.numbers_of_a_run(running.stop, 1) == [7]
