"""The manual gives measurements, and the benchmark would write it no goals."""

import re

import pytest

from esplane.bench import publish
from esplane.bench.goals import targets, targets_view
from support.manual import PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_page_speaks_of_goals(page):
    assert not re.findall(r"(?i)(?<!`)\bgoals?\b", page.read_text())


def test_the_benchmark_writes_a_measurement_without_its_goal():
    measured = [
        targets.target("two_cores", "Two cores", 1.5, "x", at_least=1.7),
        targets.target("rx", "RX, which the table of stages has", 24, "ns", at_most=12),
    ]
    result = {"comparison": [], "targets": measured, "round_trip_ns": None}
    assert publish.markdown(targets_view.manual(result)).split("\n\n")[1:-1] == [
        "|  | measured |\n| --- | --: |\n| Two cores | 1.5 x |"
    ]
