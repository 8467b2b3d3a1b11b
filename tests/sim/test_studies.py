"""The paper's experiments, the fit and the search of the design space."""

import json
import random

import numpy as np
import pytest

from esplane.sim import explore, fit
from esplane.sim.machine import ixp2400
from support.user import check_page, esplane, refused


def test_the_papers_throughputs_are_met_within_a_tenth(tmp_path):
    answer = json.loads(esplane("sim", "paper", "--json", cwd=tmp_path).stdout)
    rows = {(row["experiment"], row["measure"]): row for row in answer["rows"]}
    assert rows["voip", "Mbit/s"]["model"] == pytest.approx(80, rel=0.1)
    assert rows["large", "Mbit/s"]["model"] == pytest.approx(128, rel=0.1)
    assert 0.9 * 104 <= rows["typical", "Mbit/s, chapter 3"]["model"] <= 1.1 * 120
    assert rows["three threads", "Mbit/s"]["model"] == pytest.approx(68, rel=0.1)
    assert rows["eight against three", "ratio"]["model"] == pytest.approx(1.78, rel=0.1)
    assert answer["design_order_holds"]
    assert rows["links 100/100", "Mbit/s"]["model"] == pytest.approx(47, rel=0.1)
    assert sorted(answer["slow_links_mbps"].values())[1] > 1.5 * 47
    assert rows["section 3.7.4", "cycles a byte"]["model"] == pytest.approx(1830, rel=0.1)
    assert rows["table 3.2, eight threads", "bytes by 50 ms"]["model"] == pytest.approx(
        776_190, rel=0.1
    )
    assert all(48 <= row["model_in_flight"] < 51 for row in answer["littles_law"])
    assert {row["basis"] for row in rows.values()} == {"fitted", "predicted"}
    assert (answer["changes"], answer["warnings"]) == ({}, [])
    fitted = [name for (name, _), row in rows.items() if row["basis"] == "fitted"]
    assert fitted[:4] == ["voip", "large", "three threads", "links 100/100"]
    assert fitted[4:] == ["table 3.2, three threads"] * 5
    assert check_page(tmp_path / "sim-paper.html") == 9


def test_another_machine_is_named_on_the_page(tmp_path):
    quick = [f"--set=accelerators.{task}.units=1" for task in ("cipher", "hash")]
    said = esplane("sim", "paper", *quick, cwd=tmp_path).stdout
    assert "warning: This is not the paper's machine: accelerators.cipher.units=1," in said
    check_page(tmp_path / "sim-paper.html", said)


def test_least_squares_finds_the_constants_behind_three_figures():
    costs, truth = np.array([[70, 90], [70, 45], [72, 3]]), np.array([300, 55])
    best, errors = fit.least_squares(
        lambda point: (costs @ point / (costs @ truth)) ** 1.1 - 1, np.array([204.0, 160.0])
    )
    assert best.tolist() == [300, 55] and not errors.any()


@pytest.mark.slow
def test_the_fit_gives_the_constants_in_the_machine_file(tmp_path):
    answer = json.loads(esplane("sim", "fit", "--json", "-o", tmp_path / "fit.yaml").stdout)
    assert answer["constants"] == {name: getattr(ixp2400().program, name) for name in fit.START}
    esplane("sim", "--machine", tmp_path / "fit.yaml", "--count", 10)


def test_a_front_is_exactly_the_points_that_nothing_beats():
    draw = random.Random(1)
    points = [
        explore.Point({}, "x", draw.randrange(30), draw.randrange(30), 0, 0) for _ in range(60)
    ]
    unbeaten = {(p.mbps, p.p99_us) for p in points if not any(q.beats(p) for q in points)}
    assert [(p.mbps, p.p99_us) for p in explore.fronts(points)["x"]] == sorted(unbeaten)


SMALL_SPACE = ("--vary", "threads=1,3,8", "--vary", "placement.variables=local,sram")
SHORT_RUNS = ("--load", "voip", "--count", 300)


def test_a_small_space_is_searched_whole_and_a_point_can_be_run_again(tmp_path):
    report = tmp_path / "front.html"
    found = esplane("sim", "explore", *SMALL_SPACE, *SHORT_RUNS, "--json", "--report", report)
    answer = json.loads(found.stdout)
    assert (len(answer["points"]), answer["impossible"]) == (5, 1)
    assert "Pareto front, no accelerators" in report.read_text()
    assert check_page(report) == 1

    best = max(answer["points"], key=lambda point: point["mbps"])
    assert best["on_front"] and best["settings"]["threads"] == "8"
    flags = [f"--set={key}={value}" for key, value in best["settings"].items()]
    assert json.loads(esplane("sim", *flags, *SHORT_RUNS, "--json").stdout)["mbps"] == best["mbps"]


def test_a_large_space_is_sampled_alike_however_many_jobs_run():
    search = ("sim", "explore", "--runs", 20, "--load", "voip", "--count", 100, "--json")
    alone, together = (esplane(*search, "--jobs", jobs).stdout for jobs in (1, 3))
    assert alone == together
    assert len(json.loads(alone)["points"]) == 20


def test_a_space_with_nothing_possible_says_why():
    assert "does not fit local" in refused("sim", "explore", "--vary", "placement.tables=local")


@pytest.mark.long
def test_a_dask_cluster_finds_the_same():
    distributed = pytest.importorskip("distributed")
    search = ("sim", "explore", *SMALL_SPACE, *SHORT_RUNS, "--json")
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = esplane(*search, "--dask", cluster.scheduler_address).stdout
        assert cluster.scheduler.n_tasks > 0
    assert remote == esplane(*search).stdout
