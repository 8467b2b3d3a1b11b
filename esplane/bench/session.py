"""One run of plain `esplane bench`: the chosen tests on each load, as one result."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import fmean

from esplane.bench import machine, measure, rates
from esplane.bench.program import Json, usable_cpus
from esplane.bench.scenario import Scenario
from esplane.bench.tester import Rig, Tester, open_tester
from esplane.captures.loads import Load
from esplane.toolkit.errors import Failure

TESTS = ("throughput", "baseline", "pair", "stages", "rfc2544")
LINK_TIMEOUT_S = 10
PROBE_PPS = 1000
CPU_SHARE_MIN = 0.85
LIGHT_SHARES = (0.1, 0.5)
SHARED_CORES = (
    "The gateway did not have its cores to itself, so rates are low and delays long. "
    "CPU µs per kB and the stage costs leave that time out."
)

Say = Callable[[str], None]


def wait_for_link(tester: Tester) -> None:
    deadline = time.monotonic() + LINK_TIMEOUT_S
    while not (counts := tester.run(0.02, pps=PROBE_PPS)[0])["received"]:
        if time.monotonic() > deadline or counts["strays"] >= counts["sent"] > 0:
            first, second = tester.rig.devices
            cause = (
                "frames come, but of another protocol; --pair and --plain expect cleartext"
                if counts["strays"]
                else "check the order of the two ports, --peer-mac and the gateway's policy"
            )
            raise Failure(f"nothing sent on {first} came back on {second}: {cause}")


@dataclass
class Session:
    scenario: Scenario
    rig: Rig
    loads: Sequence[Load]
    seconds: float
    say: Say
    text: bool = False
    result: Json = field(default_factory=lambda: machine.result_head("bench"))

    @contextmanager
    def tester(self, scenario: Scenario, rig: Rig) -> Iterator[Tester]:
        with open_tester(scenario, rig, max(max(load.weights) for load in self.loads)) as tester:
            yield tester
            self.result["packets_checked"] += tester.checked

    def each_load(self, tester: Tester, doing: str) -> Iterator[Json]:
        """Loads each in turn, and gives the first fields of its entry."""
        path = "pair" if tester.rig.pair else "gateway"
        for load in self.loads:
            self.say(f"{doing}, {load.name}")
            tester.load(load, text=self.text)
            if tester.rig.devices:
                wait_for_link(tester)
            yield {"load": load.name, "path": path if tester.scenario.protects else "forwarding"}

    def warn(self, sentence: str) -> None:
        if sentence not in self.result["warnings"]:
            self.result["warnings"].append(sentence)

    def throughput(self, scenario: Scenario, rig: Rig, search: bool = False) -> None:
        with self.tester(scenario, rig) as tester:
            self.result["setup"] = tester.about | self.result["setup"]
            for head in self.each_load(tester, scenario.label):
                entry = measure.throughput(tester, measure.saturate(tester, self.seconds))
                self.result["throughput"].append(head | entry)
                if entry.get("cpus_used", rig.cores) < CPU_SHARE_MIN * rig.cores:
                    self.warn(SHARED_CORES)
                if search:
                    self.search(tester, head, 1e6 * (entry.get("offered_mpps") or entry["mpps"]))

    def search(self, tester: Tester, head: Json, ceiling_pps: float) -> None:
        self.say(f"RFC 2544, {head['load']}")
        entry = measure.rfc2544(tester, ceiling_pps, self.seconds)
        self.result["rfc2544"].append(head | entry)
        if not entry["zero_loss_mpps"]:
            self.warn(f"Load {head['load']} lost packets at every rate that was tried.")

    def stages(self) -> None:
        with self.tester(self.scenario, Rig(profile=True)) as tester:
            self.result["setup"].setdefault("crypto_engine", tester.about["crypto_engine"])
            for head in self.each_load(tester, "stage costs"):
                entry = measure.stage_costs(measure.saturate(tester, self.seconds))
                ns, pps = entry["ns_per_packet"], entry["mpps"] * 1e6
                entry["mean_bytes"] = fmean(map(len, tester.clear))
                entry["projection_1_6_1"] = {
                    "with_port": rates.project(ns, with_port=True),
                    "less_port": rates.project(ns, with_port=False),
                }
                entry["light_loads"] = [
                    measure.delay(tester, share * pps, self.seconds / 3) for share in LIGHT_SHARES
                ]
                self.result["stages"].append(head | entry)

    def describe(self) -> Json:
        scenario, rig = self.scenario, self.rig
        fields = ("label", "esp", "ah", "mode", "compress", "direction", "replay_window")
        return {
            **{name: getattr(scenario, name) for name in fields},
            "tunnels": scenario.tunnel_count,
            "payload": "text" if self.text else "random",
            "cores": None if rig.devices else rig.cores,
            "ports": list(rig.devices),
            "pair": rig.pair,
            "seconds": self.seconds,
        }

    def run(self, tests: Sequence[str]) -> Json:
        scenario, rig = self.scenario, self.rig
        self.result |= {"setup": self.describe(), "packets_checked": 0}
        self.result |= {"throughput": [], "stages": [], "rfc2544": []}
        main = "throughput" in tests or "rfc2544" in tests
        if main:
            self.throughput(scenario, rig, search="rfc2544" in tests)
        if "baseline" in tests and (scenario.protects or not main):
            self.throughput(Scenario(esp=None), replace(rig, pair=False))
        if "pair" in tests and not (main and (rig.pair or not scenario.protects)):
            if main and 2 * rig.cores > len(usable_cpus()):
                self.warn(f"The pair was left out, since it needs {2 * rig.cores} CPUs.")
            else:
                self.throughput(scenario, replace(rig, pair=True))
        if "stages" in tests:
            self.stages()
        return self.result
