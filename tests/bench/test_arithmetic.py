"""Rates, the search and the verdicts, against figures that are known."""

from collections import Counter
from itertools import chain

import pytest

from esplane.bench import lap, matrix, measure, papers, rates
from esplane.bench.goals import targets
from esplane.bench.scenario import Scenario
from esplane.captures.loads import LOADS


def test_smallest_frames_fill_ten_gigabits_at_the_known_rate():
    assert rates.side(14_880_952, [46])["line_share"]["10"] == pytest.approx(1)
    assert rates.side(14_880_952, [28])["line_share"]["100"] == pytest.approx(0.1)
    assert rates.link_pps(1000, 1500) == pytest.approx(81_274, abs=1)


def test_projection_follows_the_slowest_stage():
    ns = {"port_receive": 30, "rx": 10, "worker": 20, "crypto": 100, "tx": 5, "port_transmit": 5}
    assert rates.project(ns, with_port=False) == {"mpps": 50, "limit": "workers"}
    assert rates.project(ns, with_port=True) == {"mpps": 25, "limit": "rx"}


@pytest.mark.parametrize("capacity", [0, 9, 333, 995, 1000, 5000])
def test_search_ends_just_under_the_capacity(capacity):
    found = measure.search(1000, lambda rate: rate <= capacity)
    assert 0.99 * min(capacity, 1000) <= found <= min(capacity, 1000)


def test_a_lap_has_its_load_s_own_sizes():
    sizes = {name: list(map(len, lap.make_lap(LOADS[name], Scenario().tunnels))) for name in LOADS}
    assert Counter(sizes["imix"]) == {40: 7 * 86, 576: 4 * 86, 1500: 86}
    assert set(sizes["voip"]) == set(range(75, 151))
    for name, load in LOADS.items():
        assert sum(sizes[name]) / len(sizes[name]) == pytest.approx(load.mean_size, rel=0.001)


def test_goodput_is_held_by_the_link_or_by_the_core():
    links = matrix.goodput(50_000, 1500, 1500)
    assert links["100"]["mbps"] == pytest.approx(95.7, abs=0.05)  # UDP's known best
    assert links["1000"] == {"mbps": pytest.approx(50_000 * 1472 * 8 / 1e6), "core_share": 1}


@pytest.mark.parametrize(
    ("then", "now", "verdict"),
    [
        (1.4, 3, "holds"),
        (1.4, 0.5, "reversed"),
        (0.3, 0.96, "now a tie"),
        (1.05, 0.95, "holds"),
        (1, 1.5, "no longer a tie"),
    ],
)
def test_verdict_on_a_ranking(then, now, verdict):
    assert papers.verdict(then, now) == verdict


def test_every_finding_has_its_cells_in_the_matrix():
    labels = {scenario.label for scenario in (matrix.PLAIN, *matrix.SUITES)}
    for finding in chain(*papers.FINDINGS.values()):
        for pick in (finding.first, finding.second):
            assert pick.label.removesuffix(", IPComp") in labels
            assert pick.size in matrix.SIZES


def test_a_goal_can_be_missed_on_either_side():
    assert targets.target("", "", 1.7, "x", at_least=1.7)["met"]
    assert not targets.target("", "", 1.6, "x", at_least=1.7)["met"]
    assert not targets.target("", "", 13, "ns", at_most=12)["met"]
