"""The measurements that one tester can make, on the lap that it has loaded."""

from collections.abc import Callable, Sequence
from statistics import fmean, median

from esplane.bench import rates
from esplane.bench.program import Json
from esplane.bench.tester import Tester

WARM_UP_S = 0.02
ROUNDS = 7
QUEUE_PACKETS = 2048  # as many as a port's receive ring holds
RESOLUTION, LOWEST_SHARE = 0.01, 0.001
CURVE_STEPS = 10
ATTEMPTS = 2
DELAY_SHARES = (0.1, 0.5, 0.9)
WIRE_COUNTS = ("reordered", "duplicated", "tester_dropped", "seconds", "slipped_seconds")


def saturate_in_turn(
    testers: Sequence[Tester], seconds: float, turns: int = ROUNDS
) -> list[list[Json]]:
    """Each one's trials. Short turns let a drift in the host's speed reach all alike."""
    for tester in testers:
        tester.trial(WARM_UP_S)
    rounds = [[tester.trial(seconds / turns) for tester in testers] for _ in range(turns)]
    return [list(trials) for trials in zip(*rounds, strict=True)]


def saturate(tester: Tester, seconds: float) -> list[Json]:
    return saturate_in_turn([tester], seconds)[0]


def wall_pps(trial: Json) -> float:
    return float(trial["received_in_time"] / trial["seconds"])


def cpu_pps(trial: Json) -> float:
    """Packets for each second of CPU time: one core's rate, had nothing else run on it."""
    return float(trial["received_in_time"] / trial["cpu_seconds"])


def pps_less_port(trial: Json) -> float:
    """For one core."""
    return cpu_pps(trial) / float(1 - trial["port_seconds"] / trial["seconds"])


def sides(tester: Tester, trial: Json, pps: float) -> Json:
    """The link inside a pair is not seen, so its protected side is None."""
    protected: Sequence[float] = [len(packet) for packet in tester.offered]
    each = len(tester.offered) / len(tester.clear)
    if tester.gets_protected:
        protected = [trial["received_bytes"] / trial["received_frames"]]
        each = fmean(tester.pieces or [1])
    return {
        "clear": rates.side(pps, [len(packet) for packet in tester.clear]),
        "protected": None if tester.rig.pair else rates.side(pps * each, protected),
    }


def throughput(tester: Tester, trials: Sequence[Json]) -> Json:
    pps = median(map(wall_pps, trials))
    result = {"mpps": pps / 1e6, **sides(tester, trials[-1], pps), "fragmented": tester.fragmented}
    if not tester.scenario.protects:
        result["protected"] = None
    kilobytes = fmean(map(len, tester.clear)) / 1000
    return result | {
        "cpu_us_per_kb": 1e6 / median(map(cpu_pps, trials)) / kilobytes,
        "cpus_used": median(trial["cpu_seconds"] / trial["seconds"] for trial in trials),
    }


def stage_costs(trials: Sequence[Json]) -> Json:
    """For one core, with profiling on. Time that the core spent on other programs is left out."""
    ns = {
        stage: median(
            trial["stage_ns"][stage] / trial["sent"] * trial["cpu_seconds"] / trial["seconds"]
            for trial in trials
        )
        for stage in rates.STAGES
    }
    return {
        "mpps": median(map(cpu_pps, trials)) / 1e6,
        "mean_batch": median(trial["sent"] / trial["bursts"] for trial in trials),
        "ns_per_packet": ns,
    }


def search(ceiling: float, passes: Callable[[float], bool]) -> float:
    """RFC 2544 26.1: the highest rate that passes, to within 1% of itself. 0 if none does."""
    if passes(ceiling):
        return ceiling
    low, high = 0.0, ceiling
    while high - low > RESOLUTION * high and high > LOWEST_SHARE * ceiling:
        middle = (low + high) / 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return low


def delay(tester: Tester, pps: float, seconds: float) -> Json:
    """Packets are told apart by their order, so a trial that loses any has no delay to give."""
    for _ in range(ATTEMPTS):
        trial = tester.trial(seconds, pps)
        if not trial["lost"]:
            break
    result = {
        "offered_mpps": pps / 1e6,
        "lost": trial["lost"],
        "mean_batch": trial["sent"] / trial["bursts"],
        "delay_us": None if trial["lost"] else trial["delay_us"],
        "jitter_us": None if trial["lost"] else trial["jitter_us"],
    }
    if tester.rig.profile:
        result["ns_per_packet"] = {
            stage: time / trial["sent"] for stage, time in trial["stage_ns"].items()
        }
    return result


def step(tester: Tester, pps: float, trial: Json) -> Json:
    counts = {name: trial[name] for name in WIRE_COUNTS if tester.rig.devices}
    offered = trial["sent"] + trial.get("missed", 0)
    return {"offered_mpps": pps / 1e6, "packets": offered, "lost": trial["lost"], **counts}


def frame_loss(tester: Tester, top_pps: float, seconds: float) -> list[Json]:
    """RFC 2544 26.3: down in tenths of the top rate, until two trials in a row lose nothing."""
    points: list[Json] = []
    for tenths in range(CURVE_STEPS, 0, -1):
        pps = top_pps * tenths / CURVE_STEPS
        point = step(tester, pps, tester.flood(seconds, pps, QUEUE_PACKETS))
        points.append(point | {"loss": point["lost"] / max(point["packets"], 1)})
        if len(points) > 1 and not (points[-1]["lost"] or points[-2]["lost"]):
            break
    return points


def rfc2544(tester: Tester, ceiling_pps: float, seconds: float) -> Json:
    """A rate that loses is tried again: one visit of another program to the core is enough."""
    steps = []

    def loses(pps: float) -> bool:
        steps.append(step(tester, pps, tester.trial(seconds, pps, QUEUE_PACKETS)))
        return bool(steps[-1]["lost"])

    pps = search(ceiling_pps, lambda pps: not all(loses(pps) for _ in range(ATTEMPTS)))
    delays = [
        {"share": share, **delay(tester, share * pps, seconds)} for share in DELAY_SHARES if pps
    ]
    return {"zero_loss_mpps": pps / 1e6, "steps": steps, "delays": delays}
