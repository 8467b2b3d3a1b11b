"""One run of plain `esplane bench`: the chosen tests on each load, as one result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import fmean

from esplane.bench import machine, measure, rates, wire_rates
from esplane.bench.program import Json, usable_cpus
from esplane.bench.scenario import Scenario
from esplane.bench.tester import Rig, Tester, open_tester, opened
from esplane.bench.wire import Neighbours, WireTester
from esplane.captures.loads import Load
from esplane.toolkit import units

TESTS = ("throughput", "baseline", "pair", "stages", "rfc2544")
CURVE_TOP = 2  # times the saturated rate
CURVE_SENT_MIN = 0.9
SLIP_MAX = 0.03
CPU_SHARE_MIN = 0.85
LIGHT_SHARES = (0.1, 0.5)
SHARED_CORES = (
    "The gateway did not have its cores to itself, so rates are low and delays long. "
    "CPU µs per kB and the stage costs leave that time out."
)

Say = Callable[[str], None]


@dataclass
class Session:
    scenario: Scenario
    rig: Rig
    loads: Sequence[Load]
    seconds: float
    say: Say
    text: bool = False
    result: Json = field(default_factory=lambda: machine.result_head("bench"))

    @property
    def largest(self) -> int:
        return max(max(load.weights) for load in self.loads)

    @contextmanager
    def tester(self, scenario: Scenario, rig: Rig) -> Iterator[Tester]:
        with open_tester(scenario, rig, self.largest) as tester:
            yield tester
            self.result["packets_checked"] += tester.checked

    def each_load(self, tester: Tester, doing: str) -> Iterator[Json]:
        """Loads each in turn, and gives the first fields of its entry."""
        path = "pair" if tester.rig.pair else "gateway"
        for load in self.loads:
            self.say(f"{doing}, {load.name}")
            tester.load(load, text=self.text)
            if tester.fragmented:
                self.warn(
                    f"{tester.fragmented:.0%} of load {load.name} is too large for the WAN's MTU "
                    f"of {tester.rig.mtu}, and crossed in fragments. --mtu gives another."
                )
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
                    pps = 1e6 * entry["mpps"]
                    self.search(tester, head, pps, CURVE_TOP * pps, self.seconds / 2)

    def search(self, tester: Tester, head: Json, pps: float, top: float, curve_s: float) -> Json:
        """A rate above the saturated one passes only until some queue is full."""
        self.say(f"RFC 2544, {head['load']}")
        entry = head | measure.rfc2544(tester, pps, self.seconds)
        entry["frame_loss"] = measure.frame_loss(tester, top, curve_s)
        self.result["rfc2544"].append(entry)
        if not entry["zero_loss_mpps"]:
            self.warn(f"Load {head['load']} lost packets at every rate that was tried.")
        return entry

    def search_wire(self, tester: WireTester, head: Json, top: Json) -> None:
        pps, by_tester = 1e6 * top["mpps"], top["limited_by"] == "tester"
        seconds = wire_rates.curve_seconds(self.seconds, top)
        entry = self.search(tester, head, pps, pps if by_tester else CURVE_TOP * pps, seconds)
        failed = [step for step in entry["steps"] if step["lost"]]
        passed = [step for step in entry["steps"] if not step["lost"]]
        if failed:
            by_tester = 2 * failed[-1]["tester_dropped"] > failed[-1]["lost"]
        entry["limited_by"] = "tester" if by_tester else "device"
        if failed and by_tester:
            self.warn(f"The tester's own port lost the packets that limit load {head['load']}.")
        sent = min(
            p["packets"] / p["seconds"] / p["offered_mpps"] / 1e6 for p in entry["frame_loss"]
        )
        if sent < CURVE_SENT_MIN:
            self.warn(
                f"The tester sent as little as {sent:.0%} of a rate on the frame-loss curve of "
                f"load {head['load']}, so the curve is too low."
            )
        if passed and (slip := passed[-1]["slipped_seconds"] / passed[-1]["seconds"]) > SLIP_MAX:
            self.warn(
                f"The tester stalled for {slip:.0%} of the trial that load {head['load']} passed, "
                "so that rate is less sure. Give the tester a core of its own."
            )

    def run_on_wire(self, tests: Sequence[str], neighbours: Neighbours, keyless: bool) -> Json:
        self.begin()
        with opened(WireTester, self.scenario, self.rig, self.largest) as tester:
            tester.meet(neighbours, keyless)
            for head in self.each_load(tester, "saturating"):
                head |= {"path": "gateway"} if keyless else {}
                entry = wire_rates.throughput(tester, self.seconds)
                self.result["throughput"].append(head | entry)
                if entry["limited_by"] == "tester":
                    self.warn(
                        f"The limit for load {head['load']} was the tester's own, or its link's. "
                        "The device may be faster."
                    )
                if "rfc2544" in tests:
                    self.search_wire(tester, head, entry)
        setup = self.result["setup"] | {"link_mbps": tester.link_mbps or None}
        if not (tester.gets_protected or tester.sends_protected):
            setup |= dict.fromkeys(("esp", "ah", "mode", "compress", "replay_window"))
            setup["label"] = f"cleartext in, {tester.seen} out" + " (not opened)" * keyless
        for name in ("reordered", "duplicated"):
            if count := tester.totals[name]:
                share = units.figures(100 * count / tester.totals["sent"])
                self.warn(f"{units.plural(count, 'packet')} came back {name}: {share}% of all.")
        counts = {name: tester.totals[name] for name in ("reordered", "duplicated")}
        return self.result | counts | {"setup": setup, "packets_checked": tester.checked}

    def stages(self) -> None:
        with self.tester(
            self.scenario, Rig(profile=True, mtu=self.rig.mtu, flows=self.rig.flows)
        ) as tester:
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
            "mtu": rig.mtu,
            "flows": rig.flows,
            "seconds": self.seconds,
        }

    def begin(self) -> None:
        self.result |= {"setup": self.describe(), "packets_checked": 0}
        self.result |= {"throughput": [], "stages": [], "rfc2544": []}

    def run(self, tests: Sequence[str]) -> Json:
        scenario, rig = self.scenario, self.rig
        self.begin()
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
