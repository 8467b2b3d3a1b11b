"""The shape of a capture: its packet sizes by count and by bytes, and its rate."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from esplane.captures import capture, frames, loads
from esplane.toolkit.errors import InputError

BAND_STARTS = (0, 64, 128, 256, 512, 1024, 1280, 1501, 9001)


@dataclass
class Profile:
    name: str
    packets_by_size: Counter[int] = field(default_factory=Counter)
    not_ip: int = 0
    duration_s: float = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def packets(self) -> int:
        return self.packets_by_size.total()

    @property
    def pps(self) -> float | None:
        return (self.packets - 1) / self.duration_s if self.duration_s else None

    def load(self) -> loads.Load:
        return loads.shaped(self.name, self.packets_by_size)

    def band(self, smallest: int, largest: int) -> dict[str, int]:
        inside = [(s, n) for s, n in self.packets_by_size.items() if smallest <= s <= largest]
        return {
            "min_bytes": smallest,
            "max_bytes": largest,
            "packets": sum(packets for _, packets in inside),
            "bytes": sum(size * packets for size, packets in inside),
        }

    def to_json(self) -> dict[str, Any]:
        largest = max(self.packets_by_size)
        total = self.band(0, largest)["bytes"]
        starts = [start for start in BAND_STARTS if start <= largest]
        mean = total / self.packets
        return {
            "version": 1,
            "kind": "profile",
            "packets": self.packets,
            "bytes": total,
            "not_ip": self.not_ip,
            "duration_s": self.duration_s,
            "pps": self.pps,
            "mbps": self.pps and self.pps * mean * 8 / 1e6,
            "size": {"min": min(self.packets_by_size), "mean": mean, "max": largest},
            "bands": [self.band(start, end - 1) for start, end in pairwise([*starts, largest + 1])],
            "sizes": [
                {"size": size, "packets": packets}
                for size, packets in sorted(self.packets_by_size.items())
            ],
            "warnings": self.warnings,
        }


def profile_capture(path: Path, on_progress: capture.Tell = capture.ignore) -> Profile:
    profile = Profile(path.name)
    first, last = capture.TIME_MAX_NS, 0
    for number, (time_ns, frame, wire_length) in enumerate(
        capture.unrolled(path, warn=profile.warnings.append)
    ):
        if size := frames.ip_length(frame, wire_length):
            profile.packets_by_size[size] += 1
            first, last = min(first, time_ns), max(last, time_ns)
        else:
            profile.not_ip += 1
        if number % capture.PROGRESS_PACKETS == 0:
            on_progress(f"reading {path}: {number:,} packets")
    if not profile.packets:
        raise InputError(f"{path}: there is no IP packet in this capture")
    profile.duration_s = (last - first) / capture.NANOSECONDS
    return profile
