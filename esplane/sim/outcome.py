"""What a simulation yields, whichever machine it was of."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from esplane.captures.loads import Integers
from esplane.sim.job import Span
from esplane.sim.workload import Workload

WARM_UP_SHARE = 0.1


class Fate(IntEnum):
    """The order is model.h's. In lower case, the last three are drop names."""

    IN_FLIGHT = 0
    SENT = 1
    QUEUE_FULL = 2
    RX_MISSED = 3
    RX_ERROR = 4


class Track(NamedTuple):
    """One thread of one engine."""

    engine: str
    thread: str


class Window(NamedTuple):
    start_ps: int
    end_ps: int
    steady: bool


@dataclass(frozen=True)
class Outcome:
    """The arrays are by packet, in order of arrival. A time that never came is -1."""

    workload: Workload
    inbound: bool
    protected_bytes: Integers
    fates: Integers
    sequences: Integers  # from 0
    arrival_ps: Integers
    dispatch_ps: Integers  # when a worker took it
    departure_ps: Integers
    workers: Integers  # the track that took it
    spans: dict[str, Span]
    tracks: list[Track]
    end_ps: int
    details: dict[str, Any]  # the machine's own fields of the JSON result

    @property
    def departures(self) -> Integers:
        """The packets that were sent, in the order in which they left."""
        sent = np.flatnonzero(self.fates == Fate.SENT)
        return sent[np.argsort(self.departure_ps[sent], kind="stable")]

    @property
    def window(self) -> Window:
        """When throughput is measured: after the machine has filled and before it drains.

        A timed capture has no steady state, and nor has a very short run. They count whole.
        """
        times = self.departure_ps[self.departures]
        if len(times) and self.workload.arrivals != "capture":
            start, end = times[int(len(times) * WARM_UP_SHARE)], self.dispatch_ps.max()
            covers_most = np.count_nonzero((start < times) & (times <= end)) > len(times) / 2
            # Threads that start together finish together, until a few packets have mixed them.
            longest_stay = (self.departure_ps - self.dispatch_ps)[self.departures].max()
            if covers_most and end - start > 2 * longest_stay:
                return Window(int(start), int(end), True)
        return Window(0, self.end_ps, False)

    def rate(self, amounts: Integers) -> float:
        """How much of something that each packet has leaves in a second."""
        start, end, _ = self.window
        left = (start < self.departure_ps) & (self.departure_ps <= end)
        return float(amounts[left].sum()) * 1e12 / (end - start)

    @property
    def mbps(self) -> float:
        return self.rate(self.workload.sizes) * 8e-6
