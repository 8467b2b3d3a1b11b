"""Reads what `esplane bench` measured: each stage's cost, and real runs to check against."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from esplane.bench.rates import STAGES
from esplane.captures.loads import Load, find_load
from esplane.toolkit.errors import InputError

BATCH_MAX = 128
FILE_BYTES_MAX = 1 << 24
# Two runs measure the same gateway if these agree.
GATEWAY_KEYS = ("label", "direction", "tunnels", "payload", "crypto_engine")
ONE_CORE_ONLY = (
    "The costs are from one core alone, so rates for more are upper bounds. With two "
    "CPUs and no --bench, the cost of moving packets between cores is measured too."
)
HOW_TO_MEASURE = "`esplane bench --only stages --stats FILE` writes them"


@dataclass(frozen=True)
class StageCosts:
    """Of one load, on one core."""

    load: Load
    batch_ns: dict[str, list[float]]  # by stage, for a batch of 0 to BATCH_MAX packets
    crypto_engine: str
    inbound: bool
    # What a packet costs each stage besides, as memory moves between caches. By arrangement:
    # "turns" where cores take turns at RX and TX, and "apart" where the workers have their own.
    crossing_ns: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class RealDelay:
    pps: float
    p50_us: float
    p99_us: float


@dataclass
class Benchmarks:
    label: str = ""
    costs: dict[str, StageCosts] = field(default_factory=dict)
    # By load and cores.
    real_pps: dict[tuple[str, int], float] = field(default_factory=dict)
    real_delays: dict[tuple[str, int], list[RealDelay]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    ways: int = 1


def amount(value: Any, least: float = 0.0) -> float:
    if not least <= (number := float(value)) < 1e9:
        raise ValueError(value)
    return number


def batch_costs(points: Sequence[dict[str, Any]], stage: str) -> list[float]:
    """Straight lines between the batch sizes measured, and the last cost a packet beyond them."""
    measured = sorted(
        (amount(point["mean_batch"], 1), amount(point["ns_per_packet"][stage])) for point in points
    )
    sizes = [0.0, *(size for size, _ in measured), max(BATCH_MAX, measured[-1][0]) + 1]
    each = [0.0, *(cost for _, cost in measured), measured[-1][1]]
    return list(np.interp(range(BATCH_MAX + 1), sizes, np.multiply(sizes, each)).tolist())


def read_costs(entry: dict[str, Any], setup: dict[str, Any]) -> StageCosts:
    light = [point for point in entry["light_loads"] if point["mean_batch"] < entry["mean_batch"]]
    batch_ns = {stage: batch_costs([entry, *light], stage) for stage in STAGES}
    amount(math.fsum(costs[1] for costs in batch_ns.values()), 0.01)
    inbound = setup["direction"] == "inbound"
    return StageCosts(find_load(entry["load"]), batch_ns, str(setup["crypto_engine"]), inbound)


def with_crossing(costs: StageCosts, arrangement: str, ns: dict[str, float]) -> StageCosts:
    """Adds the cost of crossing cores, from what each stage took in that arrangement."""
    extra = {s: max(ns[s] - costs.batch_ns[s][BATCH_MAX] / BATCH_MAX, 0) for s in STAGES}
    return replace(costs, crossing_ns=costs.crossing_ns | {arrangement: extra})


def both_ways(out: Benchmarks, back: Benchmarks) -> Benchmarks:
    """Half of the packets go each way, so a packet costs the mean. No real run is like that."""

    def mean(one: StageCosts, other: StageCosts) -> StageCosts:
        batch_ns = {s: np.mean([one.batch_ns[s], other.batch_ns[s]], 0).tolist() for s in STAGES}
        crossing_ns = {
            name: {stage: (ns[stage] + other.crossing_ns[name][stage]) / 2 for stage in STAGES}
            for name, ns in one.crossing_ns.items()
        }
        return replace(one, batch_ns=batch_ns, crossing_ns=crossing_ns)

    costs = {
        name: mean(one, back.costs[name]) for name, one in out.costs.items() if name in back.costs
    }
    if not costs:
        raise InputError("--both-ways needs the same load measured in each direction")
    warnings = list(dict.fromkeys(out.warnings + back.warnings))
    return Benchmarks(
        f"{out.label.rpartition(', ')[0]}, both ways", costs, warnings=warnings, ways=2
    )


def real_delays(runs: Sequence[dict[str, Any]]) -> list[RealDelay]:
    return [
        RealDelay(
            amount(run["offered_mpps"], 1e-6) * 1e6,
            *(amount(run["delay_us"][name], 1e-6) for name in ("p50", "p99")),
        )
        for run in runs
        if run["delay_us"]
    ]


def take_in(found: Benchmarks, result: dict[str, Any]) -> None:
    setup = result["setup"]
    found.label = f"{setup['label']}, {setup['direction']}"
    found.warnings += [f"The benchmark said: {sentence}" for sentence in result["warnings"]]
    for entry in result["stages"]:
        found.costs.setdefault(entry["load"], read_costs(entry, setup))
    if setup["ports"]:
        return
    for entry in result["throughput"]:
        if entry["path"] == "gateway":
            found.real_pps[entry["load"], setup["cores"]] = amount(entry["mpps"], 1e-6) * 1e6
    for entry in result["rfc2544"]:
        if entry["path"] == "gateway":
            found.real_delays[entry["load"], setup["cores"]] = real_delays(entry["delays"])


def read_benchmarks(paths: Sequence[Path], direction: str | None = None) -> Benchmarks:
    """With a direction, files of the other are passed over."""
    found, gateways = Benchmarks(), []
    for path in paths:
        with path.open("rb") as file:
            text = file.read(FILE_BYTES_MAX)
        try:
            result = json.loads(text)
            gateways.append({key: result["setup"].get(key) for key in GATEWAY_KEYS})
            if direction in (None, gateways[-1]["direction"]):
                take_in(found, result)
            if direction:
                gateways[-1]["direction"] = direction
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{path}: not a result of esplane bench; {HOW_TO_MEASURE}") from None
        if differing := [key for key in GATEWAY_KEYS if gateways[-1][key] != gateways[0][key]]:
            raise InputError(f"{path}: its {differing[0]} is not that of {paths[0]}")
    if not found.costs:
        wanted = f"{direction} stage costs" if direction else "stage costs"
        raise InputError(f"{paths[0]}: there are no {wanted} here; {HOW_TO_MEASURE}")
    found.warnings = [ONE_CORE_ONLY, *dict.fromkeys(found.warnings)]
    return found
