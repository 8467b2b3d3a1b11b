"""A replay's figures. All are sums over the packets' records (fates.py), so they agree."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from esplane.replay import fates, series
from esplane.replay.fates import DIRECTIONS, Rows
from esplane.replay.series import Series
from esplane.report import measure
from esplane.report.tables import Result

TIMELINE_SLOTS = 200
PEAK_WINDOW_NS = 10**8  # a run of under a second gets a power of ten that fits it 10 to 100 times
PIECES = ("packets", "clear_bytes", "wire_bytes", "pieces", "fragmented")


def summed(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Of counts, and of mappings of them."""
    total: dict[str, Any] = {}
    for part in parts:
        for name, value in part.items():
            if isinstance(value, Mapping):
                total[name] = summed([total.get(name, {}), value])
            else:
                total[name] = total.get(name, 0) + value
    return total


def carried(records: Rows) -> dict[str, int]:
    sums = (
        len(records),
        fates.clear_bytes(records).sum(),
        fates.wire_bytes(records).sum(),
        records["pieces"].sum(),
        np.count_nonzero((records["pieces"] > 1) & ~fates.has(records, fates.SEGMENTED)),
    )
    return dict(zip(PIECES, map(int, sums), strict=True))


def volume(lengths: Rows) -> dict[str, int]:
    return {"packets": len(lengths), "bytes": int(lengths.sum())}


def codes_in(column: Rows) -> set[int]:
    return set(np.flatnonzero(np.bincount(column)).tolist()) - {0}


def dropped(records: Rows) -> Result:
    codes = codes_in(records["drop"])
    return {
        name: volume(records["length"][records["drop"] == code])
        for name, code in (fates.drop_codes() if codes else {}).items()
        if code in codes
    }


@dataclass
class Tally:
    """Of one direction, or of one class."""

    meter: measure.DelayMeter = field(default_factory=measure.DelayMeter)
    account: Result = field(
        default_factory=lambda: (
            {name: {"packets": 0, "bytes": 0} for name in ("offered", "own")}
            | {name: dict.fromkeys(PIECES, 0) for name in ("protected", "bypassed")}
            | {"dropped": {}}
        )
    )

    def count(self, **parts: Result) -> None:
        self.account = summed([self.account, parts])

    def add(self, records: Rows) -> Rows:
        """Returns those that came out."""
        out = fates.pick(records, records["drop"] == 0)
        protected = fates.has(out, fates.PROTECTED)
        self.count(
            offered=volume(records["length"]),
            protected=carried(fates.pick(out, protected)),
            bypassed=carried(fates.pick(out, ~protected)),
            dropped=dropped(records),
        )
        self.meter.add(fates.delays_us(out), fates.clear_bytes(out), out["class"])
        return out

    def fields(self) -> Result:
        out = summed([self.account["protected"], self.account["bypassed"]])
        return {
            "packets": out["packets"],
            "clear_bytes": out["clear_bytes"],
            "protected_bytes": out["wire_bytes"],
        } | self.meter.fields()


class Flow:
    """The bytes that pass one point."""

    def __init__(self) -> None:
        self.timeline, self.windows = Series(2, TIMELINE_SLOTS), Series(10, 100, PEAK_WINDOW_NS)
        self.packets = self.bytes = 0
        self.first_ns, self.last_ns = 1 << 62, 0

    def add(self, times_ns: Rows, lengths: Rows) -> None:
        if not len(times_ns):
            return
        self.timeline.add(times_ns, lengths)
        self.windows.add(times_ns, lengths)
        self.packets += len(lengths)
        self.bytes += int(lengths.sum())
        self.first_ns = min(self.first_ns, int(times_ns.min()))
        self.last_ns = max(self.last_ns, int(times_ns.max()))


class Way:
    def __init__(self) -> None:
        self.tally = Tally()
        self.flows = {"offered": Flow(), "clear": Flow(), "wire": Flow()}
        self.packets_out = Series(2, TIMELINE_SLOTS)


class Account:
    def __init__(self) -> None:
        self.ways = {name: Way() for name in DIRECTIONS}
        self.classes: defaultdict[tuple[str | None, int], Tally] = defaultdict(Tally)
        self.last_sent_ns = 0

    def add(self, direction: str, records: Rows, gateway: str | None = None) -> None:
        """Records, in the order of their packets. Each gateway of a pair has its own classes."""
        way = self.ways[direction]
        out = way.tally.add(records)
        way.flows["offered"].add(records["arrival"], records["length"])
        way.flows["clear"].add(out["departure"], fates.clear_bytes(out))
        way.packets_out.add(out["departure"], np.ones(len(out)))
        for number in codes_in(records["class"]):
            self.classes[gateway, number - 1].add(fates.pick(records, records["class"] == number))

    def add_wire(self, direction: str, times_ns: Rows, lengths: Rows) -> None:
        """Piece by piece, since a large packet's pieces can take long on a slow link."""
        self.ways[direction].flows["wire"].add(times_ns, lengths)

    def add_own(self, direction: str, entries: Rows) -> None:
        """Of a log's entries, those that the gateway made in answer to this direction's packets."""
        own = entries[entries["number"] == fates.OWN]
        self.ways[direction].tally.count(own=volume(own["sent_length"]))

    def note_sent(self, times_ns: Rows) -> None:
        self.last_sent_ns = max(self.last_sent_ns, int(times_ns.max(initial=0)))

    def offered_ns(self) -> int:
        """From the first packet's arrival to the last one's."""
        offered = [way.flows["offered"] for way in self.ways.values()]
        return max(max(one.last_ns for one in offered) - min(one.first_ns for one in offered), 0)

    def late_ns(self) -> int:
        """How long after the last packet came the last one was sent."""
        came_ns = max(way.flows["offered"].last_ns for way in self.ways.values())
        return max(self.last_sent_ns - came_ns, 0)

    def mean_mbps(self, flow: Flow, count: int) -> float | None:
        """Of so many bytes, over the whole capture or as much longer as this flow took."""
        packets = sum(way.flows["offered"].packets for way in self.ways.values())
        if not (span_ns := self.offered_ns()):
            return None
        # One mean gap is the last packet's own time.
        return 8e3 * count / max(span_ns, flow.last_ns - flow.first_ns) * (packets - 1) / packets

    def rates(self, way: Way) -> Result:
        flows = [flow for each in self.ways.values() for flow in each.flows.values()]
        window_s = series.align([flow.windows for flow in flows]) / 1e9
        rates: Result = {"peak_window_s": window_s}
        for point, flow in way.flows.items():
            rates[point] = None
            if (mean := self.mean_mbps(flow, flow.bytes)) is not None:
                peak = 8e-6 * max(flow.windows.sums.values(), default=0) / window_s
                rates[point] = {"mean_mbps": mean, "peak_mbps": max(mean, peak)}
        return rates

    def timeline(self) -> list[Result]:
        columns = {
            name: {
                "packets": way.packets_out,
                "clear_bytes": way.flows["clear"].timeline,
                "protected_bytes": way.flows["wire"].timeline,
            }
            for name, way in self.ways.items()
        }
        every = [one for way in columns.values() for one in way.values()]
        width_s = series.align(every) / 1e9
        return [
            {"t_s": slot * width_s, "width_s": width_s}
            | {name: {key: way[key].sums[slot] for key in way} for name, way in columns.items()}
            for slot in range(max(max(one.sums, default=-1) for one in every) + 1)
        ]

    def class_fields(self, item: Result) -> Result:
        """The daemon names a class, and counts its marks."""
        tally = self.classes[item.get("direction"), item["id"]]
        drops = {name: one["packets"] for name, one in tally.account["dropped"].items()}
        fields = tally.fields()
        del fields["delay_by_size"]
        return item | fields | {"drops": drops}

    def fields(self, classes: Sequence[Result]) -> Result:
        ways = {
            name: way.tally.fields() | {"account": way.tally.account, "rates": self.rates(way)}
            for name, way in self.ways.items()
        }
        both = {
            name: measure.combine([way[name] for way in ways.values()], with_histogram=False)
            for name in ("delay_us", "jitter_us")
        }
        return (
            both
            | {
                "account": summed([way["account"] for way in ways.values()]),
                "directions": ways,
                "timeline": self.timeline(),
            }
            | ({"classes": list(map(self.class_fields, classes))} if classes else {})
        )
