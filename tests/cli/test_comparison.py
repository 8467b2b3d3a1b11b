"""esplane compare"""

import json
import re
import shutil

import pytest

from support.paths import ROOT
from support.user import esplane, refused

OLD_BENCH = ROOT / "tests/stored/0.1.0/bench.json"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    esplane(
        "replay", "--calls", 1, "--duration", 1, "--link-delay", "5ms", "--stats", folder / "replay"
    )
    esplane("sim", "--count", 20, "--stats", folder / "sim")
    shutil.copy(OLD_BENCH, folder / "bench")
    return folder


def row(summary, label):
    return re.split(r" {2,}", re.search(rf"^ *{re.escape(label)}  +(.*?) *$", summary, re.M)[1])


def test_a_replay_is_set_beside_one_without_an_account_with_the_change(folder):
    old = json.loads((folder / "replay").read_text())
    for part in (old, *old["directions"].values()):  # as 0.1.0 wrote it
        for field in ("account", "rates", "pace", "clock", "link", "tcp_cut", "wan_mtu"):
            part.pop(field, None)
    for stream in old["rtp_streams"]:
        del stream["capture"]
    old["directions"]["outbound"]["delay_us"]["mean"] = 4000
    (folder / "<old>").write_text(json.dumps(old), encoding="utf-8-sig")
    summary = esplane("compare", "<old>", "replay", "--report", "page", cwd=folder).stdout
    assert row(summary, "outbound delay, mean") == ["4 ms", "5 ms", "+25.0%"]
    assert row(summary, "packets out") == ["100", "100"]
    assert "<old>" not in (folder / "page").read_text()


def test_results_of_three_kinds_share_a_table_and_histograms(folder):
    summary = esplane("compare", "replay", "sim", "bench", "--report", "page", cwd=folder).stdout
    assert row(summary, "packets in") == ["100", "20", "-"]
    assert row(summary, "throughput [mix, gateway] mpps") == ["-", "-", "0.722"]
    assert "bench: The gateway did not have its cores to itself" in summary
    chart = (folder / "page").read_text().partition('"Delay histogram"')[2].partition("</svg>")[0]
    assert all(f">{name}</text>" in chart for name in ("replay", "sim", "bench"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("table,row\n", "bad:1: not JSON"),
        ("[1]", "not a result"),
        ('{"version": 1, "kind": "replay", "directions": 3}', "not a result"),
        ('{"version": 2, "kind": "replay"}', "version 1 only"),
    ],
)
def test_what_is_no_result_is_named(folder, text, cause):
    (folder / "bad").write_text(text)
    assert cause in refused("compare", "bench", "bad", cwd=folder)


def test_the_report_may_not_replace_a_result(folder):
    assert "would overwrite" in refused("compare", "sim", "bench", "--report", "sim", cwd=folder)
