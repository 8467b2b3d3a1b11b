"""The project's goals that need no peer, each measured."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from operator import itemgetter
from statistics import median

from esplane.bench import measure
from esplane.bench.gateway import Gateway, wait_until
from esplane.bench.goals import lookups, site
from esplane.bench.goals.compare import LOADS
from esplane.bench.program import Json, Program, usable_cpus
from esplane.bench.scenario import INBOUND, OUTBOUND, Scenario
from esplane.bench.session import CPU_SHARE_MIN
from esplane.bench.tester import Rig, Tester, open_tester
from esplane.captures.loads import find_load
from esplane.toolkit.outputs import scratch_folder

MANY_TUNNELS = 10_000
MANY_ROUTES = 900_000
PASSES = 4
CORE_TURNS = 41
IDLE_PORTS = ("net_null0,no-rx=1", "net_null1,no-rx=1")


def target(name: str, title: str, measured: float, unit: str, **bound: float) -> Json:
    """The bound is at_least or at_most."""
    met = bound.get("at_least", measured) <= measured <= bound.get("at_most", measured)
    return {"name": name, "title": title, "measured": measured, "unit": unit, **bound, "met": met}


def ratio(ours: Sequence[Json], base: Sequence[Json], rate: Callable[[Json], float]) -> float:
    return median(rate(one) / rate(other) for one, other in zip(ours, base, strict=True))


class Targets:
    """Each method that GROUPS names gives some of the targets."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.checked = 0
        self.round_trip_ns: float | None = None
        self.warnings: list[str] = []
        self.stages: list[Json] = []
        self.window: list[Json] = []

    def open(self, stack: ExitStack, scenario: Scenario, rig: Rig) -> Tester:
        def count() -> None:
            self.checked += tester.checked

        tester = stack.enter_context(open_tester(scenario, rig))
        stack.callback(count)
        return tester

    def in_turn(
        self, testers: Sequence[Tester], load: str, packets: int | None = None
    ) -> list[list[Json]]:
        for tester in testers:
            tester.load(find_load(load), packets)
        return measure.saturate_in_turn(testers, self.seconds)

    def cores(self) -> Iterator[Json]:
        if len(usable_cpus()) < 2:
            return
        with Program() as program:
            self.round_trip_ns = program.ask("round_trip", cpus=usable_cpus()[:2])["ns"]
        for name, esp in (("two_cores", "aes128-sha1"), ("two_cores_gcm", "aes128gcm16")):
            title = f"One {esp} tunnel on two cores against one, mix, nothing reordered"
            yield target(name, title, self.scaling(Scenario(esp=esp)), "x", at_least=1.8)

    def scaling(self, scenario: Scenario) -> float:
        """A trial fails if it reorders a packet."""
        with ExitStack() as stack:
            testers = [self.open(stack, scenario, Rig(cores)) for cores in (2, 1)]
            for tester in testers:
                tester.load(find_load("mix"))
            two, one = measure.saturate_in_turn(testers, PASSES * self.seconds, CORE_TURNS)
        if median(each["cpu_seconds"] / each["seconds"] for each in two) < 2 * CPU_SHARE_MIN:
            self.warnings.append("Other programs took part of the two cores, so that ratio is low.")
        return ratio(two, one, measure.wall_pps)

    def serial_stages(self) -> Iterator[Json]:
        """Each row is the fastest of a few passes, since a slow spell of the host lasts seconds."""
        passes: dict[tuple[str, str], list[Json]] = defaultdict(list)
        with ExitStack() as stack:
            testers = {
                direction: self.open(
                    stack, Scenario("aes128gcm16", direction=direction), Rig(profile=True)
                )
                for direction in (OUTBOUND, INBOUND)
            }
            for _, direction, load in product(range(PASSES), testers, LOADS):
                testers[direction].load(find_load(load))
                trials = measure.saturate(testers[direction], self.seconds / PASSES)
                passes[direction, load].append(measure.stage_costs(trials))
        self.stages = [
            {"direction": direction, "load": load, **max(costs, key=itemgetter("mpps"))}
            for (direction, load), costs in passes.items()
        ]
        for stage in ("rx", "tx"):
            worst = max(entry["ns_per_packet"][stage] for entry in self.stages)
            title = f"{stage.upper()} less the port, in its worst row below"
            yield target(stage, title, worst, "ns", at_most=8)

    def many_tunnels(self) -> Iterator[Json]:
        scenarios = [Scenario(engine="ipsec-mb", tunnel_count=count) for count in (MANY_TUNNELS, 1)]
        with ExitStack() as stack:
            testers = [self.open(stack, scenario, Rig()) for scenario in scenarios]
            for load in LOADS:
                many, one = self.in_turn(testers, load, MANY_TUNNELS)
                share = 100 * ratio(many, one, measure.cpu_pps)
                title = f"10,000 tunnels against one, ipsec-mb engine, load {load}"
                yield target(f"tunnels_rate_{load}", title, share, "%", at_least=60)
        (seconds, many_bytes), (_, one_bytes) = map(start_up, scenarios)
        yield target("tunnels_load", "10,000 tunnels, start until ready", seconds, "s", at_most=5)
        each = (many_bytes - one_bytes) / (MANY_TUNNELS - 1) / 1000
        yield target("tunnels_memory", "10,000 tunnels, memory for each", each, "kB", at_most=4)

    def routes(self) -> Iterator[Json]:
        with Program(usable_cpus()[:1]) as program:
            found = program.ask("routes", count=MANY_ROUTES)
        title = "900,000 routes, one lookup, each for another route"
        yield target("route_lookup", title, found["lookup_ns"], "ns", at_most=40)
        title = "900,000 routes, the slowest change from announcement to FIB"
        yield target("route_change", title, found["change_ms"], "ms", at_most=10)

    def large_tables(self) -> Iterator[Json]:
        for name, row in lookups.ROWS.items():
            with ExitStack() as stack:
                testers = []
                for setup in (row.setup(), row.base()):
                    testers.append(self.open(stack, setup.scenario, setup.rig))
                    testers[-1].load_lap(setup.packets)
                ours, base = measure.saturate_in_turn(testers, self.seconds)
            share = 100 * ratio(ours, base, measure.cpu_pps)
            yield target(f"lookup_{name}", row.title, share, "%", at_least=row.goal)

    def site_features(self) -> Iterator[Json]:
        for name, feature in site.features().items():
            share = site.share_of_plain(feature, 3 * self.seconds)
            yield target(f"site_{name}", feature.title, share, "%", at_least=feature.goal)

    def voice(self) -> Iterator[Json]:
        with ExitStack() as stack:
            tester = self.open(stack, Scenario(), Rig())
            capacity = median(map(measure.cpu_pps, *self.in_turn([tester], "voip")))
            trials = [tester.trial(self.seconds / 5, capacity / 10) for _ in range(5)]
        delay = median(trial["delay_us"]["p50"] for trial in trials)
        title = "Median delay of VoIP at 10% of one core's capacity"
        yield target("voip_delay", title, delay, "µs", at_most=2)

    def idle(self) -> Iterator[Json]:
        with idle_gateway(Scenario()) as gateway:
            before = gateway.cpu_seconds()
            time.sleep(self.seconds)
            share = 100 * (gateway.cpu_seconds() - before) / self.seconds
        yield target("idle_cpu", "An idle gateway's share of one core", share, "%", at_most=5)

    def replay_window(self) -> Iterator[Json]:
        """No target, but the comparison runs without the window, so this gives its cost."""
        with ExitStack() as stack:
            testers = [
                self.open(stack, Scenario(direction=INBOUND, replay_window=size), Rig())
                for size in (1024, 0)
            ]
            for load in LOADS:
                on, off = self.in_turn(testers, load)
                self.window.append(
                    {
                        "load": load,
                        "on_mpps": median(map(measure.cpu_pps, on)) / 1e6,
                        "off_mpps": median(map(measure.cpu_pps, off)) / 1e6,
                        "ratio": ratio(on, off, measure.cpu_pps),
                    }
                )
        yield from ()


@contextmanager
def idle_gateway(scenario: Scenario) -> Iterator[Gateway]:
    with (
        scratch_folder() as folder,
        Gateway(scenario, IDLE_PORTS, 1500, usable_cpus()[0], folder) as gateway,
    ):
        wait_until(gateway, gateway.stats)
        yield gateway


def start_up(scenario: Scenario) -> tuple[float, int]:
    """How long `esplane run` takes until it answers, and its resident bytes then."""
    with idle_gateway(scenario) as gateway:
        return time.monotonic() - gateway.started, gateway.resident_bytes()


GROUPS = {
    "cores": Targets.cores,
    "stages": Targets.serial_stages,
    "tunnels": Targets.many_tunnels,
    "routes": Targets.routes,
    "lookups": Targets.large_tables,
    "site": Targets.site_features,
    "voip": Targets.voice,
    "idle": Targets.idle,
    "window": Targets.replay_window,
}


def measure_targets(groups: Sequence[str], seconds: float, say: Callable[[str], None]) -> Json:
    targets = Targets(seconds)
    found: list[Json] = []
    for group in groups:
        say(group)
        found.extend(GROUPS[group](targets))
    return {
        "targets": found,
        "round_trip_ns": targets.round_trip_ns,
        "stages": targets.stages,
        "replay_window": targets.window,
        "packets_checked": targets.checked,
        "warnings": sorted(set(targets.warnings)),
    }
