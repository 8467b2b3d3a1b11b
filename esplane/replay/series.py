"""Amounts over time, in slots that widen as the run gets longer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from esplane.replay.fates import Rows


@dataclass
class Series:
    """Slots widen by `factor` whenever there would be `slots_max`, until they are `widest_ns`."""

    factor: int
    slots_max: int
    widest_ns: int = 1 << 62
    width_ns: int = 1000
    sums: Counter[int] = field(default_factory=Counter)

    def widen(self) -> None:
        self.width_ns *= self.factor
        narrow, self.sums = self.sums, Counter()
        for slot, amount in narrow.items():
            self.sums[slot // self.factor] += amount

    def add(self, times_ns: Rows, amounts: Rows) -> None:
        if not len(times_ns):
            return
        while self.width_ns < self.widest_ns and times_ns.max() >= self.slots_max * self.width_ns:
            self.widen()
        slots, places = np.unique(times_ns // self.width_ns, return_inverse=True)
        sums = np.bincount(places, amounts).astype(np.int64)
        self.sums.update(dict(zip(slots.tolist(), sums.tolist(), strict=True)))


def align(several: Sequence[Series]) -> int:
    """Gives them all the widest one's slots, and returns that width."""
    width_ns = max(series.width_ns for series in several)
    for series in several:
        while series.width_ns < width_ns:
            series.widen()
    return width_ns
