"""Predicts our dataplane on any number of cores, and says how many a rate needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from esplane.captures import loads
from esplane.sim import workload
from esplane.sim.dataplane import model
from esplane.sim.dataplane.stage_costs import Benchmarks, RealDelay
from esplane.sim.outcome import Outcome
from esplane.sim.results import Result, result_of
from esplane.toolkit.options import CORES_MAX

USUAL_CORES = (1, 2, 3, 4, 6, 8, 12, 16)
SATURATING_PACKETS = 120_000
TIMED_PACKETS = 30_000
# On a busy machine the model has come out this much too high, since its cores never stall.
DOUBT = 0.2


class Sizing:
    """For one load. No throughput or delay that was measured goes into a prediction."""

    def __init__(self, benchmarks: Benchmarks, name: str, seed: int) -> None:
        self.benchmarks, self.name, self.seed = benchmarks, name, seed
        self.costs = benchmarks.costs[name]
        self.capacity = cache(self.saturate)

    def run(self, cores: int, mbps: float | None) -> Outcome:
        packets = TIMED_PACKETS if mbps else SATURATING_PACKETS
        offered = workload.synthetic(self.costs.load, packets, self.seed, mbps)
        return model.simulate(self.costs, cores, offered)

    def saturate(self, cores: int) -> Result:
        outcome = self.run(cores, None)
        result = result_of(outcome)
        busiest = max(result["engines"], key=lambda core: core["use"])
        real = self.benchmarks.real_pps.get((self.name, cores))
        bound = result["pps"]
        if self.costs.crossing_ns:
            free = replace(self.costs, crossing_ns={})
            bound = result_of(model.simulate(free, cores, outcome.workload))["pps"]
        return {
            "cores": cores,
            "workers": sum(place.worker for place in model.place_stages(cores)),
            "mpps": result["pps"] / 1e6,
            "mbps": result["mbps"],
            "mpps_if_crossing_were_free": bound / 1e6,
            "busiest": busiest["role"],
            "saturated_p99_us": result["delay_us"]["p99"],
            "measured_mpps": real and real / 1e6,
            "error": real and result["pps"] / real - 1,
        }

    def at_rate(self, cores: int, mbps: float) -> Result:
        """There is no steady delay beyond the capacity."""
        use = mbps / self.capacity(cores)["mbps"]
        if use >= 1:
            return {"use": use, "loss": 1 - 1 / use, "delay_us": None}
        result = result_of(self.run(cores, mbps))
        return {"use": use, "loss": result["loss"], "delay_us": result["delay_us"]}

    def cores_needed(self, mbps: float, max_use: float, p99_us: float | None) -> int | None:
        for cores in range(1, CORES_MAX + 1):
            if mbps <= max_use * self.capacity(cores)["mbps"]:
                run = self.at_rate(cores, mbps)
                if (
                    not run["loss"]
                    and run["delay_us"]
                    and run["delay_us"]["p99"] <= (p99_us or 1e9)
                ):
                    return cores
                if run["use"] < max_use / 4:  # nearly idle, so more cores would change nothing
                    break
        return None

    def cores_range(self, mbps: float, max_use: float, needed: int | None) -> list[int | None]:
        """From free crossings between cores, to the model's worst error. None is no number."""
        real = [cores for name, cores in self.benchmarks.real_pps if name == self.name]
        doubt = max([DOUBT, *(self.capacity(cores)["error"] for cores in real)])

        def fewest(first: int, gain: Callable[[Result], float]) -> int | None:
            rows = map(self.capacity, range(first, CORES_MAX + 1))
            return next((r["cores"] for r in rows if mbps <= max_use * r["mbps"] * gain(r)), None)

        least = fewest(1, lambda row: max(row["mpps_if_crossing_were_free"] / row["mpps"], 1))
        return [least, needed and fewest(needed, lambda _: 1 / (1 + doubt))]

    def shared_out(self, mbps: float, max_use: float, p99_us: float | None) -> Result | None:
        """For a rate that is too high for one gateway: equal shares, for as few as will do."""
        best = max(map(self.capacity, range(1, CORES_MAX + 1)), key=lambda row: row["mbps"])
        gateways = math.ceil(mbps / (max_use * best["mbps"]))
        if gateways < 2 or not (cores := self.cores_needed(mbps / gateways, max_use, p99_us)):
            return None
        span = self.cores_range(mbps / gateways, max_use, cores)
        return {"gateways": gateways, "cores": cores, "cores_range": span}

    def check_delay(self, cores: int, real: RealDelay) -> Result:
        """As the benchmark offers them, the packets are evenly spaced."""
        times_ns = loads.arrival_times_ns(TIMED_PACKETS, real.pps, "even")
        offered = workload.synthetic(self.costs.load, TIMED_PACKETS, self.seed)
        offered = replace(offered, arrivals="even", arrivals_ps=times_ns * 1000)
        delay = result_of(model.simulate(self.costs, cores, offered))["delay_us"]
        return {
            **{"cores": cores, "offered_mpps": real.pps / 1e6},
            **{"p50_us": delay["p50"], "measured_p50_us": real.p50_us},
            **{"p99_us": delay["p99"], "measured_p99_us": real.p99_us},
        }

    def predict(
        self, counts: Sequence[int], mbps: float | None, max_use: float, p99_us: float | None
    ) -> Result:
        answer: Result = {"load": self.name, "crossing_ns": self.costs.crossing_ns}
        shown = set(counts or USUAL_CORES)
        if mbps:
            needed = self.cores_needed(mbps, max_use, p99_us)
            answer["need"] = {
                "mbps": mbps / self.benchmarks.ways,
                "both_ways": self.benchmarks.ways == 2,
                "max_use": max_use,
                "max_p99_us": p99_us,
                "cores": needed,
                "cores_range": self.cores_range(mbps, max_use, needed),
                "shared": None if needed else self.shared_out(mbps, max_use, p99_us),
            }
            shown |= {needed} if needed and not counts else set()
        answer["rows"] = [
            self.capacity(cores) | ({"at_rate": self.at_rate(cores, mbps)} if mbps else {})
            for cores in sorted(shown)
        ]
        answer["delay_checks"] = [
            self.check_delay(cores, real)
            for cores in sorted(shown)
            for real in self.benchmarks.real_delays.get((self.name, cores), [])
        ]
        return answer
