"""The rate of ipsec-mb alone on a lap's packets, by the fastest of its interfaces."""

from collections.abc import Sequence
from itertools import cycle, islice

from esplane.bench.program import Program
from esplane.bench.scenario import OUTBOUND, Scenario
from esplane.toolkit.keys import suite_of

BATCH, BATCHES = 128, 8
AH_EXTRA = 22  # AH covers two headers of 20 and 12 bytes and its ICV, where ESP adds 10


class Bare:
    """For a tunnel-mode scenario with one protocol."""

    def __init__(self, program: Program, scenario: Scenario, sizes: Sequence[int]) -> None:
        suite = suite_of(scenario.esp or scenario.ah or "", ah=not scenario.esp)
        extra = 0 if scenario.esp else AH_EXTRA + suite.icv_length
        endless = (size + extra for size in cycle(sizes))
        self.program = program
        self.work = {
            "cipher": suite.cipher.keyword if suite.cipher else "null",
            "integrity": suite.integrity and suite.integrity.keyword,
            "sealing": scenario.direction == OUTBOUND,
            # Sorting keeps the lanes of a multi-buffer hash equally busy.
            "payloads": [size for _ in range(BATCHES) for size in sorted(islice(endless, BATCH))],
        }
        self.method: str = program.ask("bare", **self.work, seconds=0)["method"]

    def measure(self, cpu_seconds: float) -> float:
        """Packets for each second of CPU time."""
        answer = self.program.ask("bare", **self.work, seconds=cpu_seconds, method=self.method)
        return float(answer["pps"])
