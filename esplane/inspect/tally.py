"""One pass over a capture, counting for each SA."""

import ipaddress
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from esplane.captures import capture, frames, survey
from esplane.inspect.rekeys import find_rekeys
from esplane.inspect.sequence import IN_ORDER, Sequence, Verdict
from esplane.toolkit import units

UDP, ESP, AH = 17, 50, 51
IKE_PORT, NAT_PORT = 500, 4500
JUMP = 65536  # more than any path reorders
SAS_MAX = 65_536
GAPS_MAX = 1_048_576  # shared among the SAs
GAPS_OF_SA_MAX = 65_536
TIMELINES_MAX = 256
SLOTS_MAX = 256
FRAGMENTED_MAX = 4096  # packets whose other fragments are awaited
WINDOWS = (32, 64, 128, 1024)
COUNTS = ("packets", "bytes", "lost", "reordered", "duplicated", "fragmented")

Result = dict[str, Any]
Slots = defaultdict[int, Counter[str]]


def new_slots() -> Slots:
    return defaultdict(Counter)


@dataclass(slots=True)
class Sa:
    protocol: str
    source: bytes
    sequence: Sequence
    first_ns: int
    last_ns: int
    slots: Slots | None
    counts: Counter[str] = field(default_factory=Counter)
    lateness: int = 0
    silence_ns: int = 0
    largest: int = 0


@dataclass(slots=True)
class Fragments:
    sa: Sa | None = None
    sizes: dict[int, int] = field(default_factory=dict)  # by offset
    length: int | None = None


def headers(frame: bytes, layer: frames.Layer, end: int, ports: Collection[int]) -> list[Any]:
    """The protocol, SPI and number of each header, or else a name for what the packet is."""
    protocol, at, name = layer.protocol, layer.start, "esp"
    found: list[Any] = []
    if protocol == UDP and at + 8 <= len(frame):
        pair = struct.unpack_from("!HH", frame, at)
        if not any(port in ports for port in pair):
            return ["ike" if IKE_PORT in pair else "other_ip"]
        protocol, at, name = ESP, at + 8, "esp-in-udp"
        if end - at < 8 or frame[at : at + 4] == bytes(4):  # RFC 3948 2.2 and 2.3
            return ["keepalives" if end - at < 8 else "ike"]
    if protocol == AH and at + 12 <= min(len(frame), end):
        found.append(("ah", *struct.unpack_from("!II", frame, at + 4)))
        protocol, at = frame[at], at + 8 + 4 * frame[at + 1]
    if protocol == ESP and at + 8 <= min(len(frame), end):
        found.append((name, *struct.unpack_from("!II", frame, at)))
    return found or ["truncated" if protocol in (ESP, AH) else "other_ip"]


class Tally:
    def __init__(self, ports: Collection[int]) -> None:
        self.ports = {NAT_PORT, *ports}
        self.sas: dict[tuple[int, bytes], Sa] = {}
        self.others: Counter[str] = Counter()
        self.fragments: dict[object, Fragments] = {}
        self.slots = new_slots()
        self.width_ns = 10**6
        self.start_ns: int | None = None
        self.now_ns = 0  # since the start, and never stepping back
        self.frames = 0

    def advance(self, time_ns: int) -> None:
        self.start_ns = time_ns if self.start_ns is None else self.start_ns
        self.now_ns = max(self.now_ns, min(time_ns - self.start_ns, capture.TIME_MAX_NS))
        while self.now_ns >= SLOTS_MAX * self.width_ns:
            self.width_ns *= 2
            for slots in (self.slots, *(sa.slots for sa in self.sas.values())):
                for index in sorted(slots or ()):
                    assert slots is not None
                    counts = slots.pop(index)
                    slots[index // 2].update(counts)

    def count(self, sa: Sa, name: str, amount: int, time_ns: int) -> None:
        slot = time_ns // self.width_ns
        sa.counts[name] += amount
        self.slots[slot][name] += amount
        if sa.slots is not None:
            sa.slots[slot][name] += amount

    def judge(self, sa: Sa, verdict: Verdict) -> None:
        self.count(sa, "lost", verdict.lost, verdict.lost_ns)
        self.count(sa, "reordered", verdict.lateness > 0, self.now_ns)
        self.count(sa, "duplicated", verdict.duplicated, self.now_ns)
        sa.counts["too_old"] += verdict.too_old
        sa.counts.update(str(window) for window in WINDOWS if verdict.lateness >= window)
        sa.lateness = max(sa.lateness, verdict.lateness)
        sa.sequence.forget(min(GAPS_OF_SA_MAX, GAPS_MAX // len(self.sas)))

    def take_header(self, header: tuple[str, int, int], ends: tuple[bytes, bytes]) -> Sa | None:
        protocol, spi, number = header
        if sa := self.sas.get((spi, ends[1])):
            if (verdict := sa.sequence.take(number, self.now_ns)) is not IN_ORDER:
                self.judge(sa, verdict)
            sa.silence_ns, sa.last_ns = max(sa.silence_ns, self.now_ns - sa.last_ns), self.now_ns
        elif len(self.sas) < SAS_MAX:
            slots = new_slots() if len(self.sas) < TIMELINES_MAX else None
            sa = Sa(protocol, ends[0], Sequence(number), self.now_ns, self.now_ns, slots)
            self.sas[spi, ends[1]] = sa
        return sa

    def take_fragment(self, key: object, layer: frames.Layer, size: int, sa: Sa | None) -> None:
        pieces = self.fragments.setdefault(key, Fragments())
        pieces.sa = sa or pieces.sa
        pieces.sizes[layer.offset] = size
        pieces.length = pieces.length if layer.more else layer.offset + size
        if sum(pieces.sizes.values()) == pieces.length:
            del self.fragments[key]
        elif len(self.fragments) > FRAGMENTED_MAX or len(pieces.sizes) > 64:
            self.give_up(key if len(pieces.sizes) > 64 else next(iter(self.fragments)))

    def give_up(self, key: object) -> None:
        if sa := self.fragments.pop(key).sa:
            sa.counts["incomplete"] += 1

    def take(self, time_ns: int, frame: bytes, wire_length: int) -> None:
        self.frames += 1
        self.advance(time_ns)
        ends, layer = frames.addresses(frame), frames.upper_layer(frame)
        if not ends or not layer:
            self.others["not_ip"] += 1
            return
        size, sa = frames.ip_length(frame, wire_length), None
        end = frames.ETHERNET_HEADER + size
        for header in (
            ["later_fragments"] if layer.offset else headers(frame, layer, end, self.ports)
        ):
            if isinstance(header, str):
                self.others[header] += 1
            elif sa := self.take_header(header, ends):
                self.count(sa, "packets", 1, self.now_ns)
                self.count(sa, "bytes", size, self.now_ns)
                sa.largest = max(sa.largest, size)
                if layer.more:
                    self.count(sa, "fragmented", 1, self.now_ns)
            else:
                self.others["unlisted"] += 1
        if layer.offset or (sa and layer.more):
            self.take_fragment((ends, layer.protocol, layer.ident), layer, end - layer.start, sa)

    def timeline(self, slots: Slots) -> list[Result]:
        width = self.width_ns / 1e9
        return [
            {"t_s": index * width, "width_s": width} | {name: counts[name] for name in COUNTS}
            for index, counts in sorted(slots.items())
            if any(counts.values())
        ]

    def describe(self, spi: int, destination: bytes, sa: Sa) -> Result:
        return {
            "spi": spi,
            "protocol": sa.protocol,
            "source": str(ipaddress.ip_address(sa.source)),
            "destination": str(ipaddress.ip_address(destination)),
            **{name: sa.counts[name] for name in (*COUNTS, "incomplete", "too_old")},
            "window_needed": sa.lateness + 1,
            "too_late_by_window": {str(window): sa.counts[str(window)] for window in WINDOWS},
            "lowest": sa.sequence.lowest,
            "highest": sa.sequence.highest,
            "largest_bytes": sa.largest,
            "first_s": sa.first_ns / 1e9,
            "last_s": sa.last_ns / 1e9,
            "longest_silence_s": sa.silence_ns / 1e9,
            "timeline": None if sa.slots is None else self.timeline(sa.slots),
        }


def doubts(sas: list[Result], others: Counter[str]) -> Iterator[str]:
    def total(name: str) -> int:
        return sum(sa[name] for sa in sas)

    if count := others["truncated"]:
        yield (
            f"The capture cut {units.plural(count, 'packet')} before the sequence number. "
            "Capture with `tcpdump -s 128` or more."
        )
    if count := others["unlisted"]:
        yield f"Only the first {SAS_MAX:,} SAs are listed. The rest have {count:,} packets."
    if count := total("too_old"):
        yield (
            f"{units.plural(count, 'packet')} came after too many gaps to tell a late one from a "
            "duplicate. They count as neither, so the loss may be less and the window more."
        )
    if count := sum(
        sa["window_needed"] > JUMP or sa["lost"] > JUMP + 1000 * sa["packets"] for sa in sas
    ):
        yield (
            f"The numbers of {units.plural(count, 'SA')} jump, as after a restart or a corrupt or "
            "forged packet. The loss and the window shown there are not the path's."
        )
    if sas and 5 * total("duplicated") > 2 * total("packets"):
        yield (
            "Very many packets appear twice. A capture on `any`, or a mirror of two ports, does "
            "that by itself. So does a sender that has started its numbers again."
        )


def inspect_capture(
    path: Path, ports: Collection[int] = (), tell: capture.Tell = capture.ignore
) -> Result:
    tally = Tally(ports)
    warnings: list[str] = []
    for frame in capture.read_frames(path, warnings.append, once=True):
        tally.take(*frame)
        if tally.frames % capture.PROGRESS_PACKETS == 0:
            tell(f"reading {path}: {tally.frames:,} packets")
    for key in list(tally.fragments):
        tally.give_up(key)
    sas = [tally.describe(*key, sa) for key, sa in tally.sas.items()]
    warnings += doubts(sas, tally.others)
    warnings += survey.advice(path, 2 * tally.others["not_ip"] > tally.frames)
    if not sas:
        warnings.append(
            f"{path} holds no ESP or AH. Capture on the WAN's side of the gateway. "
            f"If ESP travels in UDP on a port other than {NAT_PORT}, give --udp-port."
        )
    return {
        "version": 1,
        "kind": "inspect",
        "frames": tally.frames,
        "start_s": (tally.start_ns or 0) / 1e9,
        "duration_s": tally.now_ns / 1e9,
        "sas": sas,
        "rekeys": find_rekeys(sas),
        "others": dict(tally.others),
        "timeline": tally.timeline(tally.slots),
        "warnings": warnings,
    }
