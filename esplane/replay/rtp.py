"""Finds the RTP streams in a replay, and tells what the capture had from what the tunnel added."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from esplane.captures import capture
from esplane.replay import e_model, fates
from esplane.report.measure import JITTER_GAIN

# As in dataplane/core/fate_log.h.
SIGHTING = np.dtype(
    [
        *(("number", "i8"), ("ends", "V37"), ("udp_length", ">u2"), ("udp_checksum", ">u2")),
        *(("first", "u1"), ("type", "u1"), ("sequence", ">u2"), ("timestamp", ">u4")),
        ("ssrc", ">u4"),
    ]
)
HEADERS_BYTES = 20
RTCP_TYPES = range(64, 96)  # RFC 5761 4
DYNAMIC_TYPES = range(96, 128)
COMFORT_NOISE = (13, 19)
EVENT_BYTES_MAX = 20  # RFC 4733's four, and SRTP's tag
NARROWBAND_TYPES = {0, 3, 4, 5, 7, 8, 9, 12, 15, 18}  # RFC 3551: their clock is 8 kHz
TICKS_A_MS = 8
PACKET_TICKS_MAX = 200 * TICKS_A_MS  # RFC 3551 4.2
MAX_DROPOUT, MAX_MISORDER = 3000, 100  # RFC 3550 A.1
STEP_MAX = 16  # of a number that counts as following the one before
PACKETS_MIN = 5
STREAMS_MAX = 32768
MISSING, LOST, HEARD = range(3)  # not in the capture; did not come out; came out

Key = tuple[bytes, int]  # the version, addresses and ports; the SSRC


class Packet(NamedTuple):
    sequence: int
    timestamp: int = 0
    payload_type: int = 0
    payload_bytes: int = 160
    lap: int = 0  # of --loop
    arrival_us: float = 0
    delay_us: float | None = 0  # None if it did not come out
    wire_bytes: int = 0
    pieces: int = 1

    def is_speech(self) -> bool:
        """Tones and comfort noise share a call's numbers, but say nothing of its codec."""
        if self.payload_type in DYNAMIC_TYPES:
            return self.payload_bytes > EVENT_BYTES_MAX
        return self.payload_type not in COMFORT_NOISE


@dataclass(slots=True)
class Jitter:
    """RFC 3550 6.4.1, sampled at every packet."""

    estimate: float = 0
    total: float = 0
    most: float = 0
    count: int = 0

    def add(self, change_us: float) -> None:
        self.estimate += (abs(change_us) - self.estimate) * JITTER_GAIN
        self.total += self.estimate
        self.count += 1
        if self.estimate > self.most:
            self.most = self.estimate

    def fields(self) -> dict[str, float]:
        return {"mean": round(self.total / max(self.count, 1), 3), "max": round(self.most, 3)}


@dataclass(slots=True)
class Part:
    """What a stream sent in one codec."""

    duplicates: int = 0
    reordered: int = 0
    wire_bytes: int = 0
    pieces: int = 0
    packet_ticks: int = PACKET_TICKS_MAX
    delay_us: float = 0
    delay_sum: float = 0
    delay_max: float = 0
    added: Jitter = field(default_factory=Jitter)
    captured: Jitter = field(default_factory=Jitter)

    def hear(self, delay_us: float) -> None:
        self.added.add(delay_us - self.delay_us if self.added.count else 0)
        self.delay_us = delay_us
        self.delay_sum += delay_us
        if delay_us > self.delay_max:
            self.delay_max = delay_us

    def time(self, before: Packet, packet: Packet) -> None:
        ticks = (packet.timestamp - before.timestamp + 2**31) % 2**32 - 2**31
        self.captured.add(packet.arrival_us - before.arrival_us - ticks * 1000 / TICKS_A_MS)
        if 0 < ticks < self.packet_ticks and packet.sequence == (before.sequence + 1) & 0xFFFF:
            self.packet_ticks = ticks

    def score(self, payload_type: int, silent: fates.Rows, delay_us: float) -> dict[str, Any]:
        """The listener's buffer waits for the slowest packet, so none is lost for being late."""
        if not (codec := e_model.CODECS.get(payload_type)):
            return {"r_factor": None, "mos": None}
        share = float(silent.mean())
        runs = max(int((np.diff(silent, prepend=False) & silent).sum()), 1)
        # G.107's BurstR is the mean run against that of random loss, 1 / (1 - share).
        burst_ratio = max(int(silent.sum()) / runs * (1 - share), 1)
        delay_ms = self.packet_ticks / TICKS_A_MS + delay_us / 1000
        rating = e_model.rating(codec, delay_ms, 100 * share, burst_ratio) if share < 1 else 0
        return {"r_factor": round(float(rating), 1), "mos": round(float(e_model.mos(rating)), 2)}

    def fields(self, payload_type: int, states: fates.Rows, own_timing: bool) -> dict[str, Any]:
        missing, lost, heard = np.bincount(states, minlength=3).tolist()
        codec = e_model.CODECS.get(payload_type)
        timed = own_timing and payload_type in NARROWBAND_TYPES
        mean_us = self.delay_sum / max(heard, 1)
        return {
            "payload_type": payload_type,
            "codec": codec.name if codec else None,
            "packets": lost + heard,
            "lost": lost,
            "wire_bytes": self.wire_bytes,
            "pieces": self.pieces,
            "delay_us": {"mean": round(mean_us, 3), "max": round(self.delay_max, 3)},
            "jitter_us": self.added.fields(),
            **self.score(payload_type, states != HEARD, self.delay_max),
            "capture": {
                "missing": missing,
                "duplicates": self.duplicates,
                "reordered": self.reordered,
                "jitter_us": self.captured.fields() if timed else None,
                **self.score(payload_type, states == MISSING, 0),
            },
        }


class Stream:
    """Follows the numbers as RFC 3550 A.1 does, but remembers each, so a copy hides no loss."""

    def __init__(self, first: Packet) -> None:
        self.states, self.types = bytearray(), bytearray()  # by number, with the payload type
        self.payload_type, self.has_speech = first.payload_type, False
        self.parts = {self.payload_type: Part()}
        self.steps = self.jumps = 0
        self.restart(first)

    def restart(self, packet: Packet) -> None:
        self.base, self.lap = len(self.states), packet.lap
        self.highest = (packet.sequence - 1) & 0xFFFF
        self.stray: Packet | None = None
        self.last_speech: Packet | None = None

    def is_plausible(self) -> bool:
        """Other UDP can start as RTP does, but it does not count up."""
        return self.steps - 1 > 2 * self.jumps

    def follow_codec(self, payload_type: int) -> None:
        if not self.has_speech:
            self.parts = {payload_type: self.parts[self.payload_type]}
            self.types = bytearray([payload_type]) * len(self.types)
        self.parts.setdefault(payload_type, Part())
        self.payload_type, self.has_speech = payload_type, True

    def add(self, packet: Packet) -> None:
        if packet.lap != self.lap:
            self.restart(packet)
        step = (packet.sequence - self.highest + MAX_MISORDER) % 0x10000 - MAX_MISORDER
        # What keeps jumping is no call, and its gaps would only fill the memory.
        if step >= (MAX_DROPOUT if self.jumps <= self.steps else STEP_MAX):
            self.jump(packet)
            return
        speech = packet.is_speech()
        if step > 0:
            if speech and (packet.payload_type != self.payload_type or not self.has_speech):
                self.follow_codec(packet.payload_type)
            self.steps += step < STEP_MAX
            self.jumps += step >= STEP_MAX
            self.highest = packet.sequence
            self.make_room(len(self.states), step)
        place = len(self.states) - 1 + min(step, 0)
        if place < self.base:  # overtaken by the first one
            self.make_room(self.base, self.base - place)
            place = self.base
        self.note(packet, place, speech, late=step < 0)

    def make_room(self, place: int, count: int) -> None:
        self.states[place:place] = bytes(count)
        self.types[place:place] = bytes((self.payload_type,)) * count

    def jump(self, packet: Packet) -> None:
        """Two in a row mean that the sender has started again. One alone is left out."""
        self.jumps += 1
        stray, self.stray = self.stray, packet
        if stray and packet.sequence == (stray.sequence + 1) & 0xFFFF:
            self.jumps -= 2
            self.restart(stray)
            self.add(stray)
            self.add(packet)

    def note(self, packet: Packet, place: int, speech: bool, late: bool) -> None:
        part, state = self.parts[self.types[place]], self.states[place]
        part.wire_bytes += packet.wire_bytes
        part.pieces += packet.pieces
        if state != MISSING:
            part.duplicates += 1
        else:
            part.reordered += late
            self.states[place] = LOST
            if speech:
                if self.last_speech and self.last_speech.payload_type == packet.payload_type:
                    part.time(self.last_speech, packet)
                self.last_speech = packet
        if state != HEARD and packet.delay_us is not None:
            self.states[place] = HEARD
            part.hear(packet.delay_us)

    def entries(self, own_timing: bool) -> list[dict[str, Any]]:
        states, types = np.frombuffer(self.states, np.uint8), np.frombuffer(self.types, np.uint8)
        if np.count_nonzero(states) < PACKETS_MIN or not self.is_plausible():
            return []
        return [
            part.fields(payload_type, states[types == payload_type], own_timing)
            for payload_type, part in self.parts.items()
        ]


def endpoints(ends: bytes) -> dict[str, str]:
    size = 4 if ends[0] == 4 else 16
    texts = {}
    for name, address, port in (
        ("source", ends[1:], ends[33:35]),
        ("destination", ends[17:], ends[35:]),
    ):
        text = str(ipaddress.ip_address(address[:size]))
        texts[name] = f"{text if size == 4 else f'[{text}]'}:{int.from_bytes(port)}"
    return texts


class StreamMeter:
    """Of one direction."""

    def __init__(self) -> None:
        self.found: dict[Key, Stream] = {}
        self.sweep_at = STREAMS_MAX

    def admit(self, key: Key, packet: Packet) -> Stream | None:
        if len(self.found) >= self.sweep_at:
            if self.sweep_at >= 2 * STREAMS_MAX:
                return None
            self.found = {known: one for known, one in self.found.items() if one.is_plausible()}
            self.sweep_at = len(self.found) + STREAMS_MAX
        return self.found.setdefault(key, Stream(packet))

    def add(self, key: Key, packet: Packet) -> None:
        if packet.payload_type in RTCP_TYPES:
            return
        if stream := self.found.get(key) or self.admit(key, packet):
            stream.add(packet)

    def streams(self, direction: str, own_timing: bool = True) -> list[dict[str, Any]]:
        return [
            {"direction": direction, **endpoints(ends), "ssrc": ssrc} | entry
            for (ends, ssrc), stream in self.found.items()
            for entry in stream.entries(own_timing)
        ]


def sightings(log: Path, table: fates.Fates, loops: int) -> Iterator[tuple[bool, Key, Packet]]:
    """Whether each came from the WAN, its stream, and what became of it."""
    lap_packets = max(len(table) // loops, 1)
    for seen in fates.blocks(log, SIGHTING):
        records = table[seen["number"]]
        columns = (
            seen["sequence"],
            seen["timestamp"],
            seen["type"] & 0x7F,
            seen["udp_length"].astype(int) - HEADERS_BYTES,
            seen["number"] // lap_packets,
            records["arrival"] / 1000,
            np.where(records["drop"] == 0, fates.delays_us(records).astype(object), np.array(None)),
            fates.wire_bytes(records),
            records["pieces"],
        )
        yield from zip(
            fates.has(records, fates.FROM_WAN).tolist(),
            zip(seen["ends"].tolist(), seen["ssrc"].tolist(), strict=True),
            map(Packet._make, zip(*(column.tolist() for column in columns), strict=True)),
            strict=True,
        )


def measure(
    log: Path, table: fates.Fates, loops: int = 1, tell: capture.Tell = capture.ignore
) -> tuple[StreamMeter, StreamMeter]:
    """The streams that came from the LAN, and those from the WAN."""
    meters = StreamMeter(), StreamMeter()
    for number, (from_wan, key, packet) in enumerate(sightings(log, table, loops)):
        meters[from_wan].add(key, packet)
        if number % capture.PROGRESS_PACKETS == 0:
            tell(f"following RTP streams: {number:,} packets")
    return meters
