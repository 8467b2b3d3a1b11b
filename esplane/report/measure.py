"""Delay and jitter in a result's shape, from per-packet samples, in bounded memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p999": 0.999}
# Bucket edges in nanoseconds: every whole number below 64, then 32 to each power of two.
EDGES_NS = np.concatenate(
    [np.arange(32), *(np.arange(32, 64) << shift for shift in range(45))]
).astype(np.float64)
SIZE_EDGES = np.array(
    [*range(0, 256, 16), *range(256, 2048, 64), 2048, 4096, 8192, 16384, 32768, 1 << 20]
)
JITTER_GAIN = 1 / 16  # RFC 3550 6.4.1
SMOOTHED_RUN = 4096


class Histogram:
    """Of microseconds. As in the daemon, a percentile is the top of its bucket."""

    def __init__(self) -> None:
        self.counts = np.zeros(len(EDGES_NS) - 1, dtype=np.int64)
        self.total, self.least, self.most = 0.0, math.inf, 0.0

    def tally(self, values_us: ArrayLike, counts: ArrayLike) -> None:
        places = np.searchsorted(EDGES_NS[1:-1], np.multiply(values_us, 1000), side="right")
        np.add.at(self.counts, places, counts)

    def add(self, values_us: ArrayLike) -> None:
        values = np.asarray(values_us, dtype=np.float64)
        if values.size:
            self.tally(values, 1)
            self.note(float(values.sum()), float(values.min()), float(values.max()))

    def add_summary(self, summary: dict[str, Any]) -> None:
        """Take in all that another histogram's summary() holds."""
        if summary["count"]:
            lowers, uppers, counts = np.array(summary["histogram"]).T
            self.tally((lowers + uppers) / 2, counts.astype(np.int64))
            self.note(summary["mean"] * summary["count"], summary["min"], summary["max"])

    def note(self, total: float, least: float, most: float) -> None:
        self.total += total
        self.least, self.most = min(self.least, least), max(self.most, most)

    def summary(self, with_histogram: bool = True) -> dict[str, Any]:
        count = int(self.counts.sum())
        below = np.cumsum(self.counts)
        least = min(self.least, self.most)
        values = {"min": least, "mean": self.total / max(count, 1)}
        for name, share in PERCENTILES.items():
            place = np.searchsorted(below, math.ceil(share * count))
            values[name] = np.clip(EDGES_NS[place + 1] / 1000, least, self.most)
        values["max"] = self.most
        summary: dict[str, Any] = {"count": count}
        summary |= {name: round(float(value), 3) for name, value in values.items()}
        if with_histogram:
            summary["histogram"] = [
                [float(EDGES_NS[at]) / 1000, float(EDGES_NS[at + 1]) / 1000, int(self.counts[at])]
                for at in np.flatnonzero(self.counts)
            ]
        return summary


def combine(summaries: Sequence[dict[str, Any]], with_histogram: bool = True) -> dict[str, Any]:
    histogram = Histogram()
    for summary in summaries:
        histogram.add_summary(summary)
    return histogram.summary(with_histogram)


def smoothed(changes: NDArray[np.float64], estimate: float) -> NDArray[np.float64]:
    """J += (D - J) / 16 after each change. In closed form, over runs too short to overflow."""
    decay = (1 - JITTER_GAIN) ** np.arange(1, SMOOTHED_RUN + 1)
    estimates = np.empty(len(changes))
    for start in range(0, len(changes), SMOOTHED_RUN):
        run = changes[start : start + SMOOTHED_RUN]
        weights = decay[: len(run)]
        values = weights * (estimate + JITTER_GAIN * np.cumsum(run / weights))
        estimates[start : start + len(run)], estimate = values, values[-1]
    return estimates


class DelayMeter:
    """One direction's delay_us, jitter_us and delay_by_size. Feed it in order of departure."""

    def __init__(self) -> None:
        self.delay, self.jitter = Histogram(), Histogram()
        self.estimates: dict[int, tuple[float, float]] = {}  # by class, with the last delay
        self.packets, self.sums, self.peaks = np.zeros((3, len(SIZE_EDGES) - 1))

    def add_jitter(self, traffic_class: int, delays: NDArray[np.float64]) -> None:
        estimate, previous = self.estimates.get(traffic_class, (0.0, delays[0]))
        estimates = smoothed(np.abs(np.diff(delays, prepend=previous)), estimate)
        self.estimates[traffic_class] = estimates[-1], delays[-1]
        self.jitter.add(estimates)

    def add(self, delays_us: ArrayLike, sizes: ArrayLike, classes: ArrayLike = 0) -> None:
        """Jitter is taken within each class, since QoS means their delays to differ."""
        delays = np.asarray(delays_us, dtype=np.float64)
        if not delays.size:
            return
        self.delay.add(delays)
        kinds = np.broadcast_to(classes, delays.shape)
        for traffic_class in np.unique(classes).tolist():
            self.add_jitter(traffic_class, delays[kinds == traffic_class])
        bands = np.searchsorted(SIZE_EDGES[1:-1], np.asarray(sizes), side="right")
        np.add.at(self.packets, bands, 1)
        np.add.at(self.sums, bands, delays)
        np.maximum.at(self.peaks, bands, delays)

    def fields(self) -> dict[str, Any]:
        by_size = [
            {
                "min_bytes": int(SIZE_EDGES[band]),
                "max_bytes": min(int(SIZE_EDGES[band + 1]) - 1, 65535),
                "packets": int(self.packets[band]),
                "mean_us": round(float(self.sums[band] / self.packets[band]), 3),
                "max_us": round(float(self.peaks[band]), 3),
            }
            for band in np.flatnonzero(self.packets)
        ]
        delay, jitter = self.delay.summary(), self.jitter.summary()
        return {"delay_us": delay, "jitter_us": jitter, "delay_by_size": by_size}
