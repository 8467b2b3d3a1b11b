"""Results are as docs/results.md says. Their fields can never be renamed."""

import json
import re

import pytest

from support.paths import ROOT
from support.user import esplane

PAGE = (ROOT / "docs/results.md").read_text()
VOIP = ROOT / "pcap_traces/voip.pcap"


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("replay", ["replay", "--in", VOIP, "--inside", "192.0.2.0/24", "--stats", "-"]),
        ("profile", ["traffic", "profile", VOIP, "--json"]),
        ("sim", ["sim", "--count", 5, "--stats", "-"]),
        ("sim_summary", ["sim", "--count", 5, "--json"]),
        ("sim_explore", ["sim", "explore", "--runs", 1, "--count", 5, "--json"]),
        ("bench", ["bench", "--load", 64, "--only", "throughput", "--seconds", 0.01, "--json"]),
    ],
)
def test_a_result_has_a_version_and_a_kind_and_its_fields_are_documented(kind, arguments):
    result = json.loads(esplane(*arguments).stdout)
    assert (result["version"], result["kind"]) == (1, kind)
    assert [field for field in result if not re.search(rf"`{field}[`.]", PAGE)] == []
    assert f"`{kind}`" in PAGE


def test_every_answer_of_show_has_a_version(running):
    running.start()
    for subject in ("tunnels", "policies", "ports", "routes", "stats"):
        assert running.ask(subject)["version"] == 1
