"""Measures this machine's stage costs, and the real runs to check the model against.

The gateways take short turns, since a shared host changes speed by more than the model errs.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

from esplane.bench import measure, session
from esplane.bench.program import Json, usable_cpus
from esplane.bench.scenario import Scenario
from esplane.bench.tester import MTU, Rig, Tester, open_tester
from esplane.captures.loads import Load, find_load
from esplane.sim.dataplane.stage_costs import (
    ONE_CORE_ONLY,
    Benchmarks,
    read_costs,
    real_delays,
    with_crossing,
)

APART_WORKERS = 3
CHECKED_CORES = (1, 2, 4, 8)
PASSES = 3
PASS_SECONDS = 0.12
KEPT_TRIALS = 5  # the fastest, which other programs disturbed least
DELAY_SECONDS = 0.05
SHARED_CORES = "Other programs shared the cores, so the measured figures are poor."


def light_loads(tester: Tester, trials: Sequence[Json]) -> list[Json]:
    pps = median(map(measure.wall_pps, trials))
    return [measure.delay(tester, share * pps, DELAY_SECONDS) for share in session.LIGHT_SHARES]


def take_in(found: Benchmarks, name: str, tester: Tester, trials: Sequence[Json]) -> None:
    cores = tester.rig.cores
    if not tester.rig.profile:
        found.real_pps[name, cores] = median(map(measure.wall_pps, trials))
        found.real_delays[name, cores] = real_delays(light_loads(tester, trials))
    elif cores == 1:
        entry = measure.stage_costs(trials) | {"light_loads": light_loads(tester, trials)}
        setup = tester.about | {"direction": tester.scenario.direction}
        found.costs[name] = read_costs(entry | {"load": name}, setup)
    else:
        # stage_costs() scales by the CPUs that were in use, which here should be all of them.
        scaled = measure.stage_costs(trials)["ns_per_packet"]
        arrangement = "apart" if tester.rig.workers else "turns"
        shared_ns = {stage: ns / cores for stage, ns in scaled.items()}
        found.costs[name] = with_crossing(found.costs[name], arrangement, shared_ns)
    cpus_used = median(trial["cpu_seconds"] / trial["seconds"] for trial in trials)
    if cpus_used < session.CPU_SHARE_MIN * cores and SHARED_CORES not in found.warnings:
        found.warnings.append(SHARED_CORES)


def measure_load(found: Benchmarks, load: Load, testers: Sequence[Tester]) -> None:
    for tester in testers:
        tester.load(load)
    passes = [measure.saturate_in_turn(testers, PASS_SECONDS) for _ in range(PASSES)]
    for tester, *runs in zip(testers, *passes, strict=True):
        trials = sorted((trial for run in runs for trial in run), key=measure.wall_pps)
        take_in(found, load.name, tester, trials[-KEPT_TRIALS:])


def measure_now(
    scenario: Scenario, names: Sequence[str], tell: Callable[[str], None]
) -> Benchmarks:
    loads = [find_load(name) for name in names]
    cpus = len(usable_cpus())
    found = Benchmarks(f"{scenario.label}, WAN MTU {MTU}, {scenario.direction}")
    found.warnings = [ONE_CORE_ONLY] if cpus == 1 else []
    largest = max(max(load.weights) for load in loads)
    # Three workers are apart from RX on four CPUs. On two, most of their packets still cross.
    apart = Rig(APART_WORKERS + 1 if cpus > APART_WORKERS else 2, APART_WORKERS, profile=True)
    rigs = [Rig(profile=True), Rig(2, profile=True), apart]
    rigs += [Rig(cores) for cores in CHECKED_CORES]
    with ExitStack() as stack:
        testers = [
            stack.enter_context(open_tester(scenario, replace(rig, mtu=MTU), largest))
            for rig in rigs
            if rig.cores <= cpus
        ]
        for load in loads:
            tell(f"measuring load {load.name}")
            measure_load(found, load, testers)
    return found
