"""Packet sizes and arrival times of the synthetic loads. Sizes are IP bytes.

Every draw is one uniform number put through an inverse distribution, so a seed gives the same
load however it is cut into chunks, and whichever samplers a numpy release has.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from esplane.toolkit.errors import InputError

Integers = NDArray[np.int64]
Arrivals = Literal["poisson", "even"]

SIZE_MIN = 28  # an empty UDP datagram
SIZE_MAX = 65535
CHUNK_PACKETS = 8192
# One seed feeds several independent generators.
SIZE_STREAM, ARRIVAL_STREAM, PAYLOAD_STREAM = range(3)


def generator(seed: int, stream: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64([seed, stream]))


@dataclass(frozen=True)
class Load:
    """A distribution of packet sizes: each size with its weight."""

    name: str
    description: str
    weights: Mapping[int, float]
    rtp: bool = False

    @property
    def mean_size(self) -> float:
        return float(np.average(list(self.weights), weights=list(self.weights.values())))

    def pps_at(self, mbps: float) -> float:
        """The packet rate at which this load carries so many Mbit/s of IP bytes."""
        return mbps * 1e6 / (8 * self.mean_size)

    def draw(self, random: np.random.Generator, count: int) -> Integers:
        sizes = np.array(list(self.weights), dtype=np.int64)
        bounds = np.cumsum(list(self.weights.values()), dtype=np.float64)
        places = np.searchsorted(bounds[:-1], random.random(count) * bounds[-1], side="right")
        return np.asarray(sizes[places])

    def exactly(self, count: int) -> list[int]:
        """Sizes in the load's own shares, sorted. A ratio such as 7:4:1 rounds the count up."""
        bounds = np.cumsum(list(self.weights.values()))
        if bounds.dtype.kind == "i" and bounds[-1] <= count:
            count += -count % int(bounds[-1])
        places = np.searchsorted(bounds[:-1], (np.arange(count) + 0.5) * bounds[-1] / count)
        return sorted(np.array(list(self.weights))[places].tolist())

    def sizes(self, count: int, seed: int = 1) -> Integers:
        return self.draw(generator(seed, SIZE_STREAM), count)


def bands(*shares: tuple[float, int, int]) -> dict[int, float]:
    """Weights from (share, smallest, largest), uniform within each band."""
    return {
        size: share / (largest - smallest + 1)
        for share, smallest, largest in shares
        for size in range(smallest, largest + 1)
    }


def clipped(weights: Mapping[int, float], largest: int) -> dict[int, float]:
    """With each size moved into the range from SIZE_MIN to `largest`."""
    moved: dict[int, float] = {}
    for size, weight in sorted(weights.items()):
        nearest = min(max(size, SIZE_MIN), largest)
        moved[nearest] = moved.get(nearest, 0) + weight
    return moved


TYPICAL = bands((0.475, 32, 96), (0.05, 450, 550), (0.475, 1400, 1600))
LOADS = {
    load.name: load
    for load in (
        Load("voip", "RTP voice, 75-150 bytes", bands((1, 75, 150)), rtp=True),
        Load("large", "bulk transfer, 1500-2000 bytes", bands((1, 1500, 2000))),
        Load("typical", "Internet mix: 47.5% 32-96, 5% 450-550 and 47.5% 1400-1600 bytes", TYPICAL),
        Load("mix", "the typical load, cut to 1500 bytes", clipped(TYPICAL, 1500)),
        Load("imix", "simple IMIX: 40, 576 and 1500 bytes as 7:4:1", {40: 7, 576: 4, 1500: 1}),
    )
}


def fixed(size: int) -> Load:
    if not SIZE_MIN <= size <= SIZE_MAX:
        raise InputError(f"a packet size is from {SIZE_MIN} to {SIZE_MAX} IP bytes, not {size}")
    return Load(str(size), f"every packet {size} bytes", {size: 1})


def shaped(name: str, packets_by_size: Mapping[int, int]) -> Load:
    return Load(name, f"the packet sizes of {name}", clipped(packets_by_size, SIZE_MAX))


def find_load(text: str) -> Load:
    """The load of that name, or a fixed size given as a number."""
    if text.isdecimal() and len(text) < 10:
        return fixed(int(text))
    if text.lower() not in LOADS:
        raise InputError(f'no load is called "{text}": choose {", ".join(LOADS)} or a size')
    return LOADS[text.lower()]


def arrival_chunks(count: int, pps: float, arrivals: Arrivals, seed: int) -> Iterator[Integers]:
    random = generator(seed, ARRIVAL_STREAM)
    elapsed = 0.0  # in mean gaps
    for start in range(0, count, CHUNK_PACKETS):
        length = min(CHUNK_PACKETS, count - start)
        gaps = -np.log1p(-random.random(length)) if arrivals == "poisson" else np.ones(length)
        times = np.cumsum(np.concatenate(([elapsed], gaps)))
        elapsed = times[-1]
        yield np.rint(times[:-1] * (1e9 / pps)).astype(np.int64)


def arrival_times_ns(
    count: int, pps: float, arrivals: Arrivals = "poisson", seed: int = 1
) -> Integers:
    """When each packet arrives. The first does at 0."""
    return np.concatenate([np.empty(0, np.int64), *arrival_chunks(count, pps, arrivals, seed)])


def schedule(
    load: Load, count: int, pps: float, arrivals: Arrivals, seed: int
) -> Iterator[tuple[Integers, Integers]]:
    """The same arrival times and sizes as above, a chunk at a time."""
    random = generator(seed, SIZE_STREAM)
    for times in arrival_chunks(count, pps, arrivals, seed):
        yield times, load.draw(random, len(times))
