"""The live view of the tunnels: their rates and faults, the sickest first."""

import collections
from typing import NamedTuple

from esplane.cli.listings import Answer, describe_state, round_trip, table
from esplane.report.page import Block, Text
from esplane.toolkit import units

FAULTS_SPAN_S = 10  # one second of a quiet tunnel is too few packets to judge it by
NUMBERS = "sent/s,out,received/s,in,lost,reordered,duplicated,pings lost,RTT,jitter"


class Reading(NamedTuple):
    time: float
    counts: dict[str, collections.Counter[str]]


def counts_of(tunnel: Answer) -> collections.Counter[str]:
    counts = collections.Counter[str](tunnel["path"])
    for way in "outbound", "inbound":
        counts.update({f"{way} {unit}": count for unit, count in tunnel[way].items()})
    counts.update({f"drop {name}": count for name, count in tunnel["drops"].items()})
    if monitor := tunnel["monitor"]:
        counts.update({"pings lost": monitor["lost"], "pings answered": monitor["answered"]})
    return counts


def fault_shares(counts: collections.Counter[str]) -> dict[str, float]:
    expected = counts["inbound packets"] + counts["lost"]
    wholes = dict.fromkeys(("lost", "reordered", "duplicated"), expected)
    wholes["pings lost"] = counts["pings lost"] + counts["pings answered"]
    return {name: counts[name] / whole if whole else 0 for name, whole in wholes.items()}


def drops_of(counts: collections.Counter[str]) -> dict[str, int]:
    drops = {name[5:]: count for name, count in counts.items() if name.startswith("drop ")}
    return {name: count for name, count in drops.items() if name != "dummy"}


def sickness(tunnel: Answer, counts: collections.Counter[str]) -> tuple[float, ...]:
    """Down, then up with a complaint, then by loss, by disorder and by delay. Idle is well."""
    shares = fault_shares(counts)
    dropped = sum(drops_of(counts).values()) - counts["drop replayed"]  # a copy is no loss
    carried = counts["inbound packets"] + counts["outbound packets"]
    return (
        bool(tunnel["reason"]) * (1 if tunnel["up"] else 2),
        max(shares["lost"], shares["pings lost"], dropped / (dropped + carried or 1)),
        shares["reordered"] + shares["duplicated"],
        round_trip(tunnel, "rtt_us", "last") or 0,
    )


def row(tunnel: Answer, rates: dict[str, float], counts: collections.Counter[str]) -> Answer:
    cells: Answer = {"tunnel": tunnel["name"], "state": describe_state(tunnel)}
    for way, packets, bits in ("outbound", "sent/s", "out"), ("inbound", "received/s", "in"):
        cells[packets] = round(rates[f"{way} packets"]) if rates else None
        cells[bits] = units.bit_rate(8 * rates[f"{way} bytes"]) if rates else None
    cells |= {name: f"{part:.1%}" if part else None for name, part in fault_shares(counts).items()}
    for heading, key in ("RTT", "rtt_us"), ("jitter", "jitter_us"):
        time = round_trip(tunnel, key, "last")
        cells[heading] = None if time is None else units.duration(time)
    return cells | {"drops": drops_of(counts), "reason": tunnel["reason"]}


class TunnelView:
    """Rates are since the last reading, and faults over the last few seconds' readings."""

    def __init__(self) -> None:
        self.readings: collections.deque[Reading] = collections.deque()

    def gain(self, name: str, since: int) -> collections.Counter[str]:
        """All of a tunnel's counts, if there is no such earlier reading of it."""
        earlier = self.readings[since].counts if len(self.readings) > 1 else {}
        return self.readings[-1].counts[name] - earlier.get(name, collections.Counter())

    def rates(self, name: str) -> dict[str, float]:
        if len(self.readings) < 2:
            return {}
        seconds, gain = self.readings[-1].time - self.readings[-2].time, self.gain(name, -2)
        keys = (f"{way} {unit}" for way in ("outbound", "inbound") for unit in ("packets", "bytes"))
        return {key: gain[key] / seconds for key in keys}

    def draw(self, answer: Answer, now: float, room: int | None = None) -> list[Block]:
        """With at most `room` tunnels."""
        tunnels = answer["tunnels"]
        self.readings.append(Reading(now, {each["name"]: counts_of(each) for each in tunnels}))
        while len(self.readings) > 2 and self.readings[1].time <= now - FAULTS_SPAN_S:
            self.readings.popleft()
        faults = {each["name"]: self.gain(each["name"], 0) for each in tunnels}
        ranked = sorted(tunnels, key=lambda t: sickness(t, faults[t["name"]]), reverse=True)
        rows = [row(t, self.rates(t["name"]), faults[t["name"]]) for t in ranked[:room]]
        span = (
            f"of the last {now - self.readings[0].time:.0f} s"
            if len(self.readings) > 1
            else "so far"
        )
        blocks: list[Block] = [
            table(f"Tunnels, the sickest first, with the faults {span}", rows, NUMBERS)
        ]
        if not tunnels or len(rows) < len(tunnels):
            blocks.append(Text(f"The gateway has {units.plural(len(tunnels), 'tunnel')}."))
        return blocks
