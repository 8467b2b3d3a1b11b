"""The cost matrix: each protocol, mode and algorithm on one core, against plain forwarding."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from operator import truediv
from statistics import median, quantiles
from typing import NamedTuple

from esplane.bench import lap, machine, measure, papers, rates
from esplane.bench.bare import Bare
from esplane.bench.program import Json, Program, usable_cpus
from esplane.bench.scenario import INBOUND, Scenario
from esplane.bench.tester import Rig, Tester, open_tester
from esplane.captures import loads
from esplane.toolkit import keys

PARTS = ("suites", "sizes", "compression")
SMALL, LARGE = 64, 1400
SIZES = (64, 128, 256, 512, 1024, 1400, 2048, 4096, 9000, 16110)
LINKS_MBIT = (10, 100, 1000)
LAP_PACKETS = 128
ROUNDS = 5
SLOW_SPELL = 0.88  # of the yardstick's upper quartile
REPEATS = 3
TIME_WITH_REPEATS = 1.6  # times that of the first pass
PLAIN = Scenario(esp=None)

ESP_PROPOSALS = (
    *("aes128gcm16", "aes256gcm16", "aes128gcm16-esn", "chacha20poly1305"),
    *("aes128ccm16", "aes256ccm16"),
    *("aes128-sha1", "aes192-sha1", "aes256-sha1", "aes128-sha256", "aes256-sha256"),
    *("aes256-sha384", "aes256-sha512", "aes128-aesxcbc", "aes128ctr-sha256", "aes256ctr-sha256"),
    *("aes128gmac", "null-sha1", "null-sha256", "null-md5"),
    *("aes128", "des", "3des", "aes128-md5", "des-md5", "des-sha1", "3des-md5", "3des-sha1"),
)
SUITES = (
    *(Scenario(esp=proposal) for proposal in ESP_PROPOSALS),
    *(Scenario(esp=None, ah=proposal) for proposal in ("sha256", "sha1", "md5")),
    Scenario(esp="aes128", ah="sha1"),
    Scenario(esp="aes128gcm16", mode="transport"),
    Scenario(esp="aes128-sha1", mode="transport"),
    Scenario(esp=None, ah="sha1", mode="transport"),
)
SIZED = (
    *(Scenario(esp=proposal) for proposal in ("aes128gcm16", "aes128-sha1", "chacha20poly1305")),
    Scenario(esp=None, ah="sha1"),
)


def goodput(pps: float, clear_size: int, wire_size: float) -> Json:
    """Worked out, not measured: UDP payload through a link, at the pace of the link or the core."""
    return {
        str(mbps): {
            "mbps": min(pps, link) * (clear_size - loads.SIZE_MIN) * 8 / 1e6,
            "core_share": min(link / pps, 1),
        }
        for mbps in LINKS_MBIT
        for link in [rates.link_pps(mbps, wire_size)]
    }


def has_bare_rate(scenario: Scenario) -> bool:
    one_protocol = bool(scenario.esp) != bool(scenario.ah)
    return one_protocol and scenario.mode == "tunnel" and not scenario.compress


class Job(NamedTuple):
    """The cells that one gateway gives."""

    scenario: Scenario
    sizes: Sequence[int] = (LARGE,)
    beside_bare: bool = False
    text: bool = False

    def both_ways(self) -> tuple["Job", "Job"]:
        inbound = replace(self.scenario, direction=INBOUND)
        return self, self._replace(scenario=inbound, sizes=(LARGE,))


def plan(proposals: Sequence[str]) -> dict[str, list[Job]]:
    chosen = [Scenario(esp=proposal.lower()) for proposal in dict.fromkeys(proposals)]
    for proposal in proposals:
        keys.suite_of(proposal)  # refuses a misspelt one before the measuring, not in its turn
    base = chosen[0] if chosen else Scenario()
    squeezed = replace(base, compress=True)
    suites = [
        Job(each, (SMALL, LARGE), has_bare_rate(each)) for each in (PLAIN, *(chosen or SUITES))
    ]
    compression = [Job(PLAIN), Job(base), Job(squeezed, text=True), Job(squeezed)]
    return {
        "suites": [each for job in suites for each in job.both_ways()],
        "sizes": [Job(each, SIZES) for each in (PLAIN, *(chosen or SIZED))],
        "compression": [each for job in compression for each in job.both_ways()],
    }


def host_speed(cell: Json) -> float:
    return float(cell["yardstick_mpps"])


class Matrix:
    def __init__(self, seconds: float, say: Callable[[str], None]) -> None:
        self.seconds, self.say = seconds, say
        self.result: Json = machine.result_head("bench_matrix") | {"packets_checked": 0}
        self.yardstick: Bare | None = None

    def rounds(self, tester: Tester, size: int, with_bare: bool) -> tuple[list[Json], Json]:
        """The gateway, the yardstick and bare ipsec-mb take short turns on the same core."""
        assert self.yardstick
        turn = self.seconds / ROUNDS
        bare = Bare(tester.program, tester.scenario, [size]) if with_bare else None
        trials, speeds, ceilings = [], [], []
        tester.trial(turn / 4)
        for _ in range(ROUNDS):
            trials.append(tester.trial(turn))
            speeds.append(self.yardstick.measure(turn / 10))
            if bare:
                ceilings.append(bare.measure(turn / 2))
        fields = {"yardstick_mpps": median(speeds) / 1e6}
        if bare:
            fields["bare_mpps"] = median(ceilings) / 1e6
            fields["bare_share"] = median(
                map(truediv, map(measure.pps_less_port, trials), ceilings)
            )
        return trials, fields

    def cell(self, tester: Tester, job: Job, size: int) -> Json:
        tester.load(loads.fixed(size), lap.PACKETS if job.text else LAP_PACKETS, job.text)
        trials, beside = self.rounds(tester, size, job.beside_bare and size == LARGE)
        pps = median(map(measure.cpu_pps, trials))
        wire_size = measure.sides(tester, trials[-1], pps)["protected"]["mean_bytes"]
        names = ("label", "esp", "ah", "mode", "compress", "direction")
        return {
            **{name: getattr(job.scenario, name) for name in names},
            "payload": "text" if job.text else "random",
            "size": size,
            "protected_bytes": wire_size,
            "mpps": pps / 1e6,
            "gbps": pps * size * 8 / 1e9,
            "cpu_us_per_kb": 1e9 / pps / size,
            "goodput": goodput(pps, size, wire_size),
            **beside,
        }

    def cells(self, job: Job, sizes: Sequence[int]) -> dict[int, Json]:
        self.say(f"{job.scenario.label}, {job.scenario.direction}")
        with open_tester(job.scenario, Rig(), max(job.sizes)) as tester:
            cells = {size: self.cell(tester, job, size) for size in sizes}
            self.result["packets_checked"] += tester.checked
            self.result["crypto_engine"] = tester.about["crypto_engine"]
        return cells

    def measure(self, jobs: Sequence[Job]) -> list[dict[int, Json]]:
        """A host's speed drifts, so cells that met it in a slow spell are measured again."""
        start = time.monotonic()
        found = [self.cells(job, job.sizes) for job in jobs]
        deadline = start + (time.monotonic() - start) * TIME_WITH_REPEATS
        speeds = [host_speed(cell) for cells in found for cell in cells.values()]
        floor = SLOW_SPELL * quantiles(speeds, n=4, method="inclusive")[-1]
        for job, cells in list(zip(jobs, found, strict=True)) * REPEATS:
            slow = [size for size, cell in cells.items() if host_speed(cell) < floor]
            if slow and time.monotonic() < deadline:
                for size, cell in self.cells(job, slow).items():
                    cells[size] = max(cells[size], cell, key=host_speed)
        self.mark_slow([cell for cells in found for cell in cells.values()], floor)
        return found

    def mark_slow(self, cells: Sequence[Json], floor: float) -> None:
        for cell in cells:
            cell["slow_spell"] = host_speed(cell) < floor
        if count := sum(cell["slow_spell"] for cell in cells):
            self.result["warnings"].append(
                f"The host ran slow for {count} of the {len(cells)} measurements, so their rates "
                "are low. The tables mark them with ~."
            )

    def run(self, parts: Sequence[str], proposals: Sequence[str] = ()) -> Json:
        jobs = [
            (part, job) for part, each in plan(proposals).items() if part in parts for job in each
        ]
        with Program(usable_cpus()[:1]) as program:
            self.yardstick = Bare(program, Scenario(), [SMALL])
            found = self.measure([job for _, job in jobs])
        cells: dict[str, list[Json]] = {part: [] for part in PARTS}
        for (part, _), by_size in zip(jobs, found, strict=True):
            cells[part] += by_size.values()
        return self.result | cells | {"findings": papers.judge(list(chain(*cells.values())))}
