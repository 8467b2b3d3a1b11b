"""Turns an outcome into a result with the shape of a replay's (docs/results.md)."""

from collections import Counter
from typing import Any

import numpy as np

from esplane.captures.loads import Integers
from esplane.report.measure import DelayMeter
from esplane.sim.outcome import Fate, Outcome

Result = dict[str, Any]

VERSION = 1
TIMELINE_SLOTS = 50
REPLAY_WINDOWS = (32, 64, 128, 1024)
DROP_REASONS = {
    "queue_full": ("The receive ring was full.", "Offer less traffic, or choose a faster design."),
    "rx_missed": ("The receive buffer overran.", "Offer less traffic, or choose a faster design."),
    "rx_error": ("An mpacket arrived damaged.", "Lower links.mpacket_error_rate."),
}


def head(kind: str) -> Result:
    return {"version": VERSION, "kind": kind}


def lateness(numbers: Integers) -> Integers:
    """How far each number is behind the highest so far. Above 0 is reordered (RFC 4737)."""
    return np.maximum.accumulate(numbers) - numbers


def delays_us(outcome: Outcome, packets: Integers) -> Any:
    return (outcome.departure_ps[packets] - outcome.arrival_ps[packets]) / 1e6


def direction(outcome: Outcome, packets: Integers) -> Result:
    sizes = outcome.workload.sizes[packets]
    meter = DelayMeter()
    meter.add(delays_us(outcome, packets), sizes)
    return {
        "packets": len(packets),
        "clear_bytes": int(sizes.sum()),
        "protected_bytes": int(outcome.protected_bytes[packets].sum()),
        **meter.fields(),
    }


def timeline(outcome: Outcome, way: str) -> list[Result]:
    sent = outcome.departures
    width_ps = outcome.end_ps // TIMELINE_SLOTS + 1
    slots = outcome.departure_ps[sent] // width_ps
    weights = {
        "packets": None,
        "clear_bytes": outcome.workload.sizes[sent],
        "protected_bytes": outcome.protected_bytes[sent],
    }
    sums = {name: np.bincount(slots, weight, TIMELINE_SLOTS) for name, weight in weights.items()}
    idle = dict.fromkeys(sums, 0)
    return [
        {"t_s": slot * width_ps / 1e12, "width_s": width_ps / 1e12}
        | {"outbound": idle, "inbound": idle}
        | {way: {name: int(values[slot]) for name, values in sums.items()}}
        for slot in range(TIMELINE_SLOTS)
    ]


def workers(outcome: Outcome) -> list[Result]:
    tracks = np.sort(outcome.workers[outcome.workers >= 0]).tolist()
    by_engine = Counter(outcome.tracks[track].engine for track in tracks)
    batches = {part["name"]: part.get("batches", 0) for part in outcome.details["engines"]}
    return [
        {"name": name, "cpu": None, "packets": packets, "batches": batches[name]}
        for name, packets in by_engine.items()
    ]


def activities(outcome: Outcome) -> list[Result]:
    """Where the packets that were sent spent their time, in the order of their journey."""
    sent = outcome.departures
    if not len(sent):
        return []
    spans = sorted(outcome.spans.items(), key=lambda item: item[1].start_ps[sent].mean())
    return [
        {"name": name, "mean_us": float((span.end_ps - span.start_ps)[sent].mean() / 1e6)}
        for name, span in spans
    ]


def warnings(outcome: Outcome) -> list[str]:
    sentences = list(outcome.workload.warnings)
    if outcome.workload.arrivals == "saturating" and not outcome.window.steady:
        sentences.append(
            "Too few packets got through for a steady state, so the throughput includes "
            "filling and draining the machine. More packets would give a truer figure."
        )
    return sentences


def result_of(outcome: Outcome) -> Result:
    sent, workload = outcome.departures, outcome.workload
    way = "inbound" if outcome.inbound else "outbound"
    idle = direction(outcome, sent[:0])
    directions = {"outbound": idle, "inbound": idle, way: direction(outcome, sent)}
    delay, jitter = (
        {key: value for key, value in directions[way][name].items() if key != "histogram"}
        for name in ("delay_us", "jitter_us")
    )
    fates = {fate.name.lower(): int(np.count_nonzero(outcome.fates == fate)) for fate in Fate}
    drops = {name: fates[name] for name in DROP_REASONS if fates[name]}
    behind = lateness(outcome.sequences[sent])
    return {
        **head("sim"),
        "delay_kind": "scheduled",
        "duration_s": outcome.end_ps / 1e12,
        "load": {"name": workload.name, "arrivals": workload.arrivals, "seed": workload.seed},
        "mbps": outcome.mbps,
        "protected_mbps": outcome.rate(outcome.protected_bytes) * 8e-6,
        "pps": outcome.rate(np.ones_like(workload.sizes)),
        "packets": {
            **{"in": len(workload.sizes), "generated": 0, "out": len(sent), "host": 0},
            "in_flight": fates["in_flight"],
        },
        "drops": drops,
        "drop_reasons": {
            name: {"fault": True, "meaning": DROP_REASONS[name][0], "cure": DROP_REASONS[name][1]}
            for name in drops
        },
        "loss": sum(drops.values()) / len(workload.sizes),
        "reordered": int(np.count_nonzero(lateness(sent))),
        "too_late_by_window": {
            str(size): int(np.count_nonzero(behind >= size))  # RFC 4303 3.4.3
            for size in (() if outcome.inbound else REPLAY_WINDOWS)
        },
        "delay_us": delay,
        "jitter_us": jitter,
        "directions": directions,
        "activities": activities(outcome),
        "timeline": timeline(outcome, way),
        "workers": workers(outcome),
        "placement": [],
        "warnings": warnings(outcome),
        **outcome.details,
    }


def in_milliseconds(summary: Result) -> Result:
    return {key: round(value / 1000, 6) for key, value in summary.items() if key != "count"}


def brief(result: Result) -> Result:
    """What --json prints: `packets` is the number sent, and delays are also in milliseconds."""
    headline = {
        **head("sim_summary"),
        "mbps": result["mbps"],
        "packets": result["packets"]["out"],
        "packets_in": result["packets"]["in"],
        "reordered": result["reordered"],
        "delay_ms": in_milliseconds(result["delay_us"]),
        "jitter_ms": in_milliseconds(result["jitter_us"]),
    }
    bulky = ("directions", "timeline", "machine")
    return headline | {k: v for k, v in result.items() if k not in headline and k not in bulky}
