"""Packets and bytes over time, in slots that widen as the run gets longer."""

from collections import Counter
from typing import Any

from esplane.replay.pair.split import DIRECTIONS

SLOTS_MAX = 200
FIELDS = ("packets", "clear_bytes", "protected_bytes")


class Timeline:
    def __init__(self, start_ns: int) -> None:
        self.start_ns = start_ns
        self.width_ns = 1000
        self.counts: Counter[tuple[int, str, str]] = Counter()

    def widen(self) -> None:
        self.width_ns *= 2
        narrow, self.counts = self.counts, Counter()
        for (slot, direction, field), count in narrow.items():
            self.counts[slot // 2, direction, field] += count

    def add(self, time_ns: int, direction: str, field: str, count: int) -> None:
        elapsed = max(time_ns - self.start_ns, 0)
        while elapsed >= SLOTS_MAX * self.width_ns:
            self.widen()
        self.counts[elapsed // self.width_ns, direction, field] += count

    def slots(self) -> list[dict[str, Any]]:
        used = max((slot + 1 for slot, _, _ in self.counts), default=0)
        return [
            {"t_s": slot * self.width_ns / 1e9, "width_s": self.width_ns / 1e9}
            | {way: {name: self.counts[slot, way, name] for name in FIELDS} for way in DIRECTIONS}
            for slot in range(used)
        ]
