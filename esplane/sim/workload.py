"""The packets that a simulation is offered."""

from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from esplane.captures import loads
from esplane.captures.loads import Integers
from esplane.toolkit.errors import InputError

PACKETS_MAX = 500_000
VOLUME_BYTES = 1_500_000  # of a default run: about 0.1 s of the parallel design
PACKETS_MIN = 500
FIXED_COST_BYTES = 64  # roughly what padding and HMAC add to a packet's work
SPAN_MAX_S = 36_000  # the core's clock runs out at 72,000 s
SILENCE_MAX_NS = 10**9
IP_HEADER_MIN = 20
AES_BLOCK = 16
ESP_HEADER_AND_IV = 8 + 16
ESP_TRAILER = 2
ICV = 12


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: Integers  # inner IP bytes
    arrivals: Literal["saturating", "poisson", "even", "capture"]
    arrivals_ps: Integers | None  # None when saturating: a packet comes whenever there is room
    seed: int = 1
    warnings: tuple[str, ...] = ()


def ciphertext_bytes(sizes: Integers) -> Integers:
    return -(-(sizes + ESP_TRAILER) // AES_BLOCK) * AES_BLOCK


def protected_bytes(sizes: Integers) -> Integers:
    """The size of the outer IPv4 packet, with AES-CBC and HMAC-SHA1-96 in tunnel mode."""
    return IP_HEADER_MIN + ESP_HEADER_AND_IV + ciphertext_bytes(sizes) + ICV


def check_span(span_ns: float, cure: str) -> None:
    if span_ns > SPAN_MAX_S * 10**9:
        raise InputError(
            f"the packets arrive over {span_ns / 1e9:,.0f} s, and a simulation covers at most "
            f"{SPAN_MAX_S:,} s: {cure}"
        )


def at_rate(workload: Workload, mbps: float, mean_size: float) -> Workload:
    count, pps = len(workload.sizes), mbps * 1e6 / (8 * mean_size)
    check_span(count / pps * 1e9, "raise --mbps or lower --count")
    times = loads.arrival_times_ns(count, pps, "poisson", workload.seed)
    return replace(workload, arrivals="poisson", arrivals_ps=times * 1000)


def synthetic(load: loads.Load, packets: int, seed: int = 1, mbps: float | None = None) -> Workload:
    """Saturating, or with Poisson arrivals at so many Mbit/s of inner IP bytes."""
    workload = Workload(load.name, load.sizes(packets, seed), "saturating", None, seed)
    return at_rate(workload, mbps, load.mean_size) if mbps else workload


def packets_in(load: loads.Load, volume_bytes: float) -> int:
    """Run time goes with bytes, so runs of equal volume take about as long."""
    return max(round(volume_bytes / (load.mean_size + FIXED_COST_BYTES)), PACKETS_MIN)


def captured(
    path: Path, packets: int | None, seed: int = 1, mbps: float | None = None, timed: bool = True
) -> Workload:
    """A capture's IP packets, or the first so many: at its own times, Poisson or saturating."""
    from esplane.captures import capture

    warnings: list[str] = []
    rows = list(islice(capture.read_sizes(path, warnings.append), packets or PACKETS_MAX + 1))
    if len(rows) > PACKETS_MAX:
        raise InputError(
            f"{path}: a simulation takes at most {PACKETS_MAX:,} packets; "
            "--count N takes the first N"
        )
    carried = [row for row in rows if IP_HEADER_MIN <= row[1] <= loads.SIZE_MAX]
    if not carried:
        raise InputError(f"{path}: this capture has no IP packets of up to 65,535 bytes")
    if left_out := len(rows) - len(carried):
        warnings.append(f"Packets left out for a length that IPv4 cannot carry: {left_out:,}.")
    sizes = np.array([size for _, size in carried], dtype=np.int64)
    workload = Workload(path.name, sizes, "saturating", None, seed, tuple(warnings))
    if mbps:
        return at_rate(workload, mbps, float(sizes.mean()))
    if not timed:
        return workload
    # File order is kept where the clock steps back.
    gaps = [max(after[0] - before[0], 0) for before, after in pairwise(carried)]
    if sum(gaps) > SPAN_MAX_S * 10**9:
        gaps = [min(gap, SILENCE_MAX_NS) for gap in gaps]
        warnings.append(
            f"The capture spans over {SPAN_MAX_S:,} s, so each silence was cut to a second. "
            "The throughput is of that shorter time."
        )
    check_span(sum(gaps), "use --topspeed, --mbps or --count")
    times = np.cumsum([0, *gaps], dtype=np.int64)
    return Workload(path.name, sizes, "capture", times * 1000, seed, tuple(warnings))
