"""A machine as its files describe it, and what a check makes of that. Nothing here writes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    verdict: Literal["ok", "warning", "fault"]  # only a fault stops a start
    subject: str
    text: str
    cure: str = ""  # a command for root, or after a # something else to do


@dataclass(frozen=True)
class Needs:
    """What `esplaned needs` says of a configuration."""

    megabytes: int
    cpus: list[int]  # of the threads, RX's first
    cores_fault: str
    driver_folder: str


def parse_cpus(text: str) -> set[int]:
    """From Linux's form, such as 0-3,8."""
    ranges = [part.split("-") for part in text.split(",") if part[:1].isdigit()]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def format_cpus(cpus: set[int]) -> str:
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


@dataclass(frozen=True)
class Machine:
    root: Path = Path("/")

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def has(self, name: str) -> bool:
        return os.path.exists(self.path(name))

    def read(self, name: str) -> str:
        """Empty if there is no such file."""
        try:
            return self.path(name).read_text(errors="replace").strip()
        except OSError:
            return ""

    def number(self, name: str, default: int = 0) -> int:
        return int(text, 0) if (text := self.read(name)) else default

    def field(self, name: str, key: str) -> list[str]:
        """The words after `key:` in a file such as /proc/meminfo."""
        lines = (line.partition(":") for line in self.read(name).splitlines())
        return next((value.split() for found, _, value in lines if found.strip() == key), [])

    def link(self, name: str) -> str:
        """The last part of its target, or empty."""
        return self.path(name).readlink().name if os.path.islink(self.path(name)) else ""

    def names(self, folder: str, pattern: str = "*") -> list[str]:
        return sorted(path.name for path in self.path(folder).glob(pattern))

    def nodes(self) -> dict[int, set[int]]:
        """Each NUMA node's CPUs."""
        folder = "/sys/devices/system/node"
        return {
            int(name.removeprefix("node")): parse_cpus(self.read(f"{folder}/{name}/cpulist"))
            for name in self.names(folder, "node[0-9]*")
        }
