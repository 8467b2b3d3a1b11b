"""The model of our own dataplane, on stage costs whose consequences can be worked out."""

import json
import os
import re
from itertools import pairwise

import pytest

from esplane.captures import loads
from esplane.sim import workload
from esplane.sim.dataplane import model, stage_costs
from esplane.sim.dataplane.sizing import Sizing
from esplane.sim.results import result_of
from support.paths import ROOT
from support.user import check_page, esplane, refused

NS = {"port_receive": 20, "rx": 10, "worker": 20, "crypto": 340, "tx": 6, "port_transmit": 4}
SIZE = 1000


def bench_file(folder, name="bench.json", lone_ns=NS, mpps=2.0, **setup):
    """Of a gateway that takes 400 ns a packet: 30 in RX, 360 in a worker and 10 in TX."""
    stages = {"load": str(SIZE), "mean_batch": 128, "ns_per_packet": NS}
    stages["light_loads"] = [{"mean_batch": 1, "ns_per_packet": lone_ns}]
    usual = {"label": "ESP", "direction": "outbound", "crypto_engine": "x", "cores": 1, "ports": []}
    result = {"setup": usual | setup, "stages": [stages], "rfc2544": [], "warnings": []}
    result["throughput"] = [{"load": str(SIZE), "path": "gateway", "mpps": mpps}]
    (folder / name).write_text(json.dumps(result))
    return folder / name


def sizing(folder, **choices):
    return Sizing(stage_costs.read_benchmarks([bench_file(folder, **choices)]), str(SIZE), seed=1)


def mbps_of(ns):
    return SIZE * 8000 / ns


@pytest.mark.parametrize(
    ("cores", "ns"),
    [(1, 400), (2, 200), (3, 400 / 3), (4, 360 / 3), (8, 360 / 6), (20, 30)],
    ids=str,
)
def test_throughput_is_that_of_the_slowest_stage(tmp_path, cores, ns):
    result = result_of(sizing(tmp_path).run(cores, None))
    assert result["mbps"] == pytest.approx(mbps_of(ns), rel=0.02)
    assert result["reordered"] == 0 and result["drops"] == {}


def test_each_arrangement_of_cores_pays_its_own_cost_of_crossing(tmp_path):
    costs = stage_costs.with_crossing(sizing(tmp_path).costs, "turns", NS | {"rx": 50})
    costs = stage_costs.with_crossing(costs, "apart", NS | {"rx": 30, "worker": 80})
    offered = workload.synthetic(loads.fixed(SIZE), 60_000)
    rates = [model.simulate(costs, cores, offered).mbps for cores in (1, 2, 8, 20)]
    assert rates == pytest.approx([mbps_of(ns) for ns in (400, 440 / 2, 420 / 6, 50)], rel=0.03)


def test_cores_that_take_turns_are_never_in_rx_or_tx_together(tmp_path):
    outcome = sizing(tmp_path).run(3, 0.9 * mbps_of(400 / 3))
    for stage in ("rx", "tx"):
        visits = sorted(set(zip(*outcome.spans[stage], strict=True)))
        assert {core for _, _, core in visits} == {0, 1, 2}
        assert all(before[1] <= after[0] for before, after in pairwise(visits))
    assert result_of(outcome)["packets"]["out"] == len(outcome.fates)


def test_a_lone_packet_pays_the_costs_measured_at_light_load(tmp_path):
    light = sizing(tmp_path, lone_ns={stage: 5 * cost for stage, cost in NS.items()})
    offered = workload.synthetic(loads.fixed(SIZE), 200, mbps=1)
    assert result_of(model.simulate(light.costs, 8, offered))["delay_us"]["p50"] == 2.0


def test_overload_is_lost_at_the_port(tmp_path):
    result = result_of(sizing(tmp_path).run(1, 2 * mbps_of(400)))
    carried = result["packets"]["in"] / 2 + model.PORT_QUEUE_PACKETS
    assert result["packets"]["out"] == pytest.approx(carried, rel=0.02)
    assert result["packets"]["out"] + result["drops"]["rx_missed"] == result["packets"]["in"]


def test_the_cores_for_a_rate_leave_headroom(tmp_path):
    files = ("--bench", bench_file(tmp_path), "--bench", bench_file(tmp_path, "2", mpps=4, cores=2))
    command = ("sim", "dataplane", *files, "--cores", 2, "--mbps", 35_000)
    (answer,) = json.loads(esplane(*command, "--json").stdout)["loads"]
    assert answer["need"]["cores"] == 3  # two would carry it, at 88% of their capacity
    assert answer["rows"][0]["error"] == pytest.approx(5 / 4 - 1, abs=0.02)
    assert ": 2 cores." in esplane(*command, "--max-use", 95).stdout


def test_both_ways_is_twice_the_packets_and_the_answer_has_a_range(tmp_path):
    back = bench_file(tmp_path, "back.json", direction="inbound")
    command = ("sim", "dataplane", "--bench", bench_file(tmp_path), "--both-ways", "--cores", 2)
    assert "no inbound stage costs" in refused(*command)
    page = tmp_path / "page.html"
    said = esplane(*command, "--bench", back, "--mbps", 15_000, "--report", page).stdout
    # Two cores carry 40 Gbit/s, which less the headroom is 32, and less the doubt as well 26.7.
    assert "15 Gbit/s each way" in said and ": 2 cores. The range is 2 to 3," in said
    assert "warning: " in said and check_page(page, said)


def test_a_rate_that_rx_cannot_take_is_shared_among_gateways(tmp_path, monkeypatch):
    monkeypatch.setattr("esplane.sim.dataplane.sizing.SATURATING_PACKETS", 30_000)
    monkeypatch.setattr("esplane.sim.dataplane.sizing.TIMED_PACKETS", 3000)
    need = sizing(tmp_path).predict([1], mbps_of(30), 0.8, None)["need"]
    # Each half is a packet in 60 ns, and so 48 with the headroom: 360 / 48 workers, RX and TX.
    assert (need["cores"], need["shared"]["gateways"], need["shared"]["cores"]) == (None, 2, 10)


def test_results_of_other_things_are_refused(tmp_path):
    command = ("sim", "dataplane", "--bench", bench_file(tmp_path), "--bench")
    other = bench_file(tmp_path, "other.json", direction="inbound")
    assert "other.json: its direction is not that of" in refused(*command, other)
    other.write_text('{"setup": []}')
    assert "other.json: not a result of esplane bench" in refused(*command, other)


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("crypto/crypto.h", "CRYPTO_BATCH_MAX", stage_costs.BATCH_MAX),
        ("ring/ordered_ring.h", "ORDERED_RING_SLOTS", model.RING_SLOTS),
        ("dataplane/tx/tx.c", "BATCHES_PER_STEP", model.TX_BATCHES_PER_STEP),
        ("dataplane/rx/rx.c", "WORTH_WAKING_A_HELPER", model.WORTH_WAKING_A_HELPER),
        ("dataplane/runtime/placement.c", "USUAL_WORKERS", model.USUAL_WORKERS),
    ],
)
def test_the_model_has_the_real_dataplanes_sizes(path, name, value):
    assert re.findall(rf"#define {name} (\d+)", (ROOT / path).read_text()) == [str(value)]


def test_the_model_places_stages_as_the_real_dataplane_does(gateway, tunnel):
    cpus = sorted(os.sched_getaffinity(0))[:8]
    gateway.configure(tunnel, cores=cpus)
    threads = gateway.replay(lan=[tunnel.outbound()]).stats["placement"]
    real = [re.findall("rx|worker|tx", str(thread["stages"]).lower()) for thread in threads]
    assert real == [place.role.split(", ") for place in model.place_stages(len(cpus))]


def test_what_the_real_benchmark_writes_can_be_used(tmp_path):
    measured, stats = tmp_path / "bench.json", tmp_path / "stats.json"
    tests = ("--only", "stages", "--only", "throughput")
    esplane("bench", "--load", "mix", *tests, "--seconds", 0.05, "--stats", measured)
    flags = ("--bench", measured, "--cores", 1, "--stats", stats, "--json")
    (answer,) = json.loads(esplane("sim", "dataplane", *flags).stdout)["loads"]
    bench = json.loads(measured.read_text())
    all_stages_ns = sum(bench["stages"][0]["ns_per_packet"].values())
    assert answer["rows"][0]["mpps"] == pytest.approx(1000 / all_stages_ns, rel=0.03)
    assert answer["rows"][0]["measured_mpps"] == pytest.approx(bench["throughput"][0]["mpps"])
    assert json.loads(stats.read_text())["kind"] == "sim"


@pytest.mark.slow
def test_with_no_file_it_measures_this_machine():
    found = esplane("sim", "dataplane", "--load", 512, "--cores", 1, "--json")
    (answer,) = json.loads(found.stdout)["loads"]
    assert answer["rows"][0]["measured_mpps"] > 0
    assert bool(answer["crossing_ns"]) == (len(os.sched_getaffinity(0)) > 1)
