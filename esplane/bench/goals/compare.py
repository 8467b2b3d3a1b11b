"""`esplane run`, ipsec-secgw and bare ipsec-mb, side by side on one core.

A host's speed drifts, even in CPU time. So the programs share the core during the same seconds,
and each one's packets are divided by its own CPU clock.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from esplane.bench import lap
from esplane.bench.bare import Bare
from esplane.bench.gateway import PCAP_MACS, Gateway, Site, wait_until
from esplane.bench.goals import secgw
from esplane.bench.goals.secgw import Secgw, Settings
from esplane.bench.oracle import Oracle, require
from esplane.bench.program import Json, Program, usable_cpus
from esplane.bench.scenario import CRYPTO_DRIVER, INBOUND, OUTBOUND, Scenario
from esplane.bench.tester import protect
from esplane.captures import frames
from esplane.captures.loads import find_load
from esplane.toolkit.outputs import scratch_folder

LOADS = ("64", "1400", "mix")
MTU = 1600
FLOWS = 1024
WINDOWS = 5
TRYOUT_S = 0.15
SINK = "net_null0,no-rx=1"

Contender = Gateway | Secgw


@dataclass(frozen=True)
class Row:
    title: str
    scenario: Scenario
    goals: tuple[float, float, float]  # multiples of ipsec-secgw, for LOADS


# A looped ESP capture repeats its numbers, so neither gateway checks for replays.
ROWS = {
    "encap": Row("CBC + SHA1, encapsulate", Scenario(), (2.4, 1.4, 1.7)),
    "decap": Row(
        "CBC + SHA1, decapsulate", Scenario(direction=INBOUND, replay_window=0), (2.3, 1.3, 1.55)
    ),
    "ipsec-mb": Row(
        "CBC + SHA1, encapsulate, ipsec-mb engine", Scenario(engine="ipsec-mb"), (1.35, 1.1, 1.25)
    ),
    "cryptodev": Row(
        f"CBC + SHA1, encapsulate, both on {CRYPTO_DRIVER}", Scenario(engine="cryptodev"), (1, 1, 1)
    ),
    "gcm": Row("AES-GCM, encapsulate", Scenario(esp="aes128gcm16"), (2.0, 1.25, 1.4)),
    "gcm-decap": Row(
        "AES-GCM, decapsulate",
        Scenario(esp="aes128gcm16", direction=INBOUND, replay_window=0),
        (1.9, 1.3, 1.45),
    ),
    "sha256": Row(
        "AES-256-CBC + SHA-256, encapsulate", Scenario(esp="aes256-sha256"), (2.0, 1.15, 1.35)
    ),
}


class CpuMeter:
    """Each contender's packets for each second of its own CPU time, since the meter was made."""

    def __init__(self, contenders: Sequence[Contender]) -> None:
        self.contenders = contenders
        self.start = [self.read(contender) for contender in contenders]

    @staticmethod
    def read(contender: Contender) -> tuple[int, float]:
        before, sent, after = contender.cpu_seconds(), contender.sent(), contender.cpu_seconds()
        return sent, (before + after) / 2

    def rates(self) -> list[float]:
        return [
            (end[0] - start[0]) / (end[1] - start[1])
            for start, end in zip(self.start, map(self.read, self.contenders), strict=True)
        ]


class Contest:
    """One scenario on one load."""

    def __init__(self, scenario: Scenario, load: str, folder: Path, deployed: bool) -> None:
        self.scenario, self.folder, self.cpu = scenario, folder, usable_cpus()[0]
        self.site = Site() if deployed else None
        self.clear = lap.make_lap(find_load(load), scenario.sender_tunnels, flows=FLOWS)
        offered = protect(scenario, self.clear) if scenario.direction == INBOUND else self.clear
        capture = lap.write_packets(folder / "in.pcap", offered, PCAP_MACS + frames.IPV4)
        self.source = f"net_pcap0,rx_pcap={capture}"

    def start(self, settings: Settings | None, devices: Sequence[str]) -> Contender:
        """ipsec-secgw with those settings, or esplane for None."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        if settings:
            return Secgw(self.scenario, settings, devices, MTU, self.cpu, folder)
        return Gateway(self.scenario, devices, MTU, self.cpu, folder, self.site)

    def loop(self, stack: ExitStack, entrants: Sequence[Settings | None]) -> list[Contender]:
        devices = (f"{self.source},infinite_rx=1", SINK)
        contenders: list[Contender] = []
        for entrant in entrants:
            contenders.append(self.start(entrant, devices))
            stack.push(contenders[-1])
        for contender in contenders:
            wait_until(contender, contender.sent)
        return contenders

    def best_settings(self) -> Settings:
        drivers = secgw.DRIVERS[self.scenario.esp or ""]
        if self.scenario.engine == "cryptodev":
            drivers = [CRYPTO_DRIVER]
        candidates = [Settings(driver, *action) for driver in drivers for action in secgw.ACTIONS]
        with ExitStack() as stack:
            meter = CpuMeter(self.loop(stack, candidates))
            time.sleep(TRYOUT_S * len(candidates))
            rates = meter.rates()
        return candidates[rates.index(max(rates))]

    def check(self, settings: Settings | None) -> int:
        """The timed run's sink keeps nothing, so one more lap goes to a file, and is opened."""
        output = self.folder / "out.pcap"
        with self.start(settings, (self.source, f"net_pcap1,tx_pcap={output}")) as contender:
            wait_until(contender, lambda: contender.sent() >= len(self.clear))
        packets = lap.read_packets(output)
        require(len(packets) == len(self.clear), f"{contender.name} lost packets")
        oracle = Oracle(self.scenario.sender_tunnels)
        return oracle.check(self.clear, packets, self.scenario.direction == OUTBOUND)

    def race(self, settings: Settings, seconds: float) -> Json:
        windows = []
        with ExitStack() as stack:
            program = stack.enter_context(Program([self.cpu]))
            bare = Bare(program, self.scenario, [len(packet) for packet in self.clear])
            contenders = self.loop(stack, (None, settings))
            assert isinstance(contenders[0], Gateway)
            engine = contenders[0].stats()["crypto_engine"]
            for _ in range(WINDOWS):
                meter = CpuMeter(contenders)
                ceiling = bare.measure(seconds / WINDOWS / 3)
                windows.append((*meter.rates(), ceiling))
        ratios = [ours / theirs for ours, theirs, _ in windows]
        medians = [statistics.median(column) / 1e6 for column in zip(*windows, strict=True)]
        return {
            **dict(zip(("esplane_mpps", "secgw_mpps", "bare_mpps"), medians, strict=True)),
            "ratio": statistics.median(ratios),
            "ratio_range": [min(ratios), max(ratios)],
            "crypto_engine": engine,
            "secgw_settings": str(settings),
            "bare_method": bare.method,
        }


def compare(
    rows: Sequence[str],
    loads: Sequence[str],
    seconds: float,
    deployed: bool,
    say: Callable[[str], None],
) -> Iterator[Json]:
    for name in rows:
        say(f"building {secgw.NAME}")
        secgw.build()
        row = ROWS[name]
        for load in loads:
            say(f"{row.title}, {load}")
            with scratch_folder() as folder:
                contest = Contest(row.scenario, load, folder, deployed)
                settings = contest.best_settings()
                checked = contest.check(None) + contest.check(settings)
                yield {
                    "row": name,
                    "title": row.title,
                    "load": load,
                    "deployed": deployed,
                    "goal": row.goals[LOADS.index(load)],
                    **contest.race(settings, seconds),
                    "packets_checked": checked,
                }
