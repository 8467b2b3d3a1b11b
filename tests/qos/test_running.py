"""QoS in a running gateway whose link is saturated."""

import re

import pytest

from esplane.toolkit.errors import Failure
from support.netns import wait_until
from support.running import scrape
from support.user import esplane

VOICE = {"name": "voice", "match": {"dscp": "ef"}, "priority": True}
VIDEO = {"name": "video", "match": {"dscp": "af41"}}


def classes(gateway):
    return {item["name"]: item for item in gateway.ask("stats")["classes"]}


def test_classes_are_shown_and_keep_their_counts_through_a_reload(running):
    tunnel, address = running.tunnels[0], running.serve_metrics()
    running.settings["qos"] = {"rate": "100Mbit", "target_ms": 10000, "classes": [VOICE, VIDEO]}
    running.feed("lan", [tunnel.outbound(tos=46 << 2)] * 3 + [tunnel.outbound()] * 7)
    running.start().wait_for_packets(10)
    running.settings["qos"]["classes"] = [VIDEO, VOICE]
    running.reload()
    shown, metrics = esplane("show", "stats", "-c", running.config).stdout, scrape(address)
    assert re.search(r"voice +3 +[\d.]+% +[\d.]+ .?s ", shown)
    assert re.search(r'class "video" \(line \d+\) has matched no packet', shown)
    for name, count in ("video", 0), ("voice", 3), ("default", 7):
        for metric in "packets_total", "delay_seconds_count", "jitter_seconds_count":
            assert metrics[f'class_{metric}{{class="{name}"}}'] == count
        assert metrics[f'class_drops_total{{class="{name}"}}'] == 0


def test_reloads_with_full_queues_leak_nothing(running):
    tunnel, stats = running.tunnels[0], running.folder / "stats.json"
    policies = [
        {"rate": "50Mbit", "limit": 100, "classes": [VOICE | {"rate": "10Mbit"}]},
        {"rate": "20Mbit", "limit": 10, "classes": [VIDEO, VOICE | {"rate": "1Mbit"}]},
        None,
    ]
    running.settings["qos"] = policies[0]
    running.feed("lan", [tunnel.outbound(tos=46 << 2), tunnel.outbound(1000)] * 16, forever=True)
    running.start("--workers", 2, "--stats", stats)
    for turn in range(1, 13):
        running.settings.pop("qos", None)
        running.settings |= {"qos": policies[turn % 3]} if policies[turn % 3] else {}
        tunnel.extra = {"qos": {"rate": "30Mbit"}} if turn % 2 else {}
        running.reload()
    before = classes(running)["default"]["packets"]
    wait_until(lambda: classes(running)["default"]["packets"] > before + 100, "more bulk")
    result = running.final_stats()
    assert {"queue_full"} <= set(result["drops"]) <= {"queue_full", "queue_delay"}
    assert [item["queued"] for item in result["classes"]] == [0, 0]


def test_a_reload_past_the_limit_of_names_is_refused(running):
    def named(prefix):
        return {"classes": [{"name": f"{prefix}{n}", "match": {"dscp": n}} for n in range(15)]}

    running.settings["qos"] = named("a")
    running.start().settings["qos"] = named("b")
    with pytest.raises(Failure, match="16 class names"):
        running.reload()
    assert "a0" in classes(running)
