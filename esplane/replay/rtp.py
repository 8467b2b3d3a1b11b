"""Finds the RTP streams in what was sent, and measures what the gateways did to each."""

import ipaddress
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from esplane.captures import capture, frames
from esplane.replay import e_model
from esplane.report.measure import JITTER_GAIN

UDP = 17
# The ports, then RTP's first byte, marker and payload type, sequence number, timestamp and SSRC.
HEADERS = struct.Struct("!HH4xBBHII")
RTCP_TYPES = range(64, 96)  # RFC 5761 4
PORT_MIN = 1024
PACKETS_MIN = 5
STREAMS_MAX = 32768
TICKS_A_MS = 8  # of every codec that has a rating
PACKET_TICKS_MAX = 200 * TICKS_A_MS  # RFC 3551 4.2

Key = tuple[bytes, bytes, int, int, int]  # addresses, ports, SSRC


@dataclass(slots=True)
class Numbering:
    """How many packets there were, and how many did not follow the one before."""

    packets: int = 0
    breaks: int = 0
    last: int = 0

    def add(self, sequence: int) -> bool:
        follows = self.packets > 0 and sequence == (self.last + 1) & 0xFFFF
        self.breaks += self.packets > 0 and not follows
        self.packets += 1
        self.last = sequence
        return follows


@dataclass(slots=True)
class Stream:
    payload_type: int
    sent: Numbering = field(default_factory=Numbering)
    delivered: Numbering = field(default_factory=Numbering)
    timestamp: int = 0
    packet_ticks: int = PACKET_TICKS_MAX
    delay: float = 0
    delay_sum: float = 0
    delay_max: float = 0
    jitter: float = 0
    jitter_sum: float = 0
    jitter_max: float = 0

    def is_plausible(self) -> bool:
        """Other UDP can start as RTP does, but it does not count up."""
        return self.sent.packets - 1 > 2 * self.sent.breaks

    def add_delay(self, delay_us: float) -> None:
        if self.delivered.packets:
            self.jitter += (abs(delay_us - self.delay) - self.jitter) * JITTER_GAIN
        self.delay = delay_us
        self.delay_sum += delay_us
        self.delay_max = max(self.delay_max, delay_us)
        self.jitter_sum += self.jitter
        self.jitter_max = max(self.jitter_max, self.jitter)

    def rating(self, codec: e_model.Codec) -> float:
        """The listener's buffer waits for the slowest packet, so none is lost for being late."""
        if not self.delivered.packets:
            return 0
        lost = self.sent.packets - self.delivered.packets
        share = lost / self.sent.packets
        # The capture may have gaps of its own. Random loss has runs of 1 / (1 - share) packets.
        runs = max(self.delivered.breaks - self.sent.breaks, 1)
        delay_ms = self.packet_ticks / TICKS_A_MS + self.delay_max / 1000
        return e_model.rating(codec, delay_ms, 100 * share, max(lost / runs * (1 - share), 1))

    def fields(self) -> dict[str, Any]:
        codec, count = e_model.CODECS.get(self.payload_type), max(self.delivered.packets, 1)
        return {
            "payload_type": self.payload_type,
            "codec": codec.name if codec else None,
            "packets": self.sent.packets,
            "lost": self.sent.packets - self.delivered.packets,
            "delay_us": {"mean": round(self.delay_sum / count, 3), "max": round(self.delay_max, 3)},
            "jitter_us": {
                "mean": round(self.jitter_sum / count, 3),
                "max": round(self.jitter_max, 3),
            },
            "r_factor": round(self.rating(codec), 1) if codec else None,
            "mos": round(e_model.mos(self.rating(codec)), 2) if codec else None,
        }


def read_header(frame: bytes) -> tuple[Key, int, int, int] | None:
    """The stream, payload type, sequence number and timestamp, if the frame could be RTP."""
    if not (ends := frames.addresses(frame)):
        return None
    protocol, start = frames.payload_of(frame)
    fragment = frame[12:14] == frames.IPV4 and (frame[20] & 0x3F or frame[21])
    if protocol != UDP or fragment or len(frame) < start + HEADERS.size:
        return None
    source, destination, first, kind, sequence, timestamp, ssrc = HEADERS.unpack_from(frame, start)
    if first >> 6 != 2 or kind & 0x7F in RTCP_TYPES or min(source, destination) < PORT_MIN:
        return None
    return (*ends, source, destination, ssrc), kind & 0x7F, sequence, timestamp


def endpoint(address: bytes, port: int) -> str:
    text = str(ipaddress.ip_address(address))
    return f"[{text}]:{port}" if ":" in text else f"{text}:{port}"


class StreamMeter:
    """Of one direction. Tell it of each packet as sent before telling it of its delivery."""

    def __init__(self) -> None:
        self.found: dict[Key, Stream] = {}
        self.sweep_at = STREAMS_MAX

    def admit(self, key: Key, payload_type: int) -> Stream | None:
        if len(self.found) >= self.sweep_at:
            if self.sweep_at >= 2 * STREAMS_MAX:
                return None
            self.found = {known: one for known, one in self.found.items() if one.is_plausible()}
            self.sweep_at = len(self.found) + STREAMS_MAX
        return self.found.setdefault(key, Stream(payload_type))

    def sent(self, frame: bytes) -> None:
        if not (header := read_header(frame)):
            return
        key, payload_type, sequence, timestamp = header
        if not (stream := self.found.get(key) or self.admit(key, payload_type)):
            return
        if payload_type in e_model.CODECS:  # and not the comfort noise or tones between
            stream.payload_type = payload_type
        if stream.sent.add(sequence) and (step := (timestamp - stream.timestamp) % 2**32):
            stream.packet_ticks = min(stream.packet_ticks, step)
        stream.timestamp = timestamp

    def delivered(self, frame: bytes, delay_us: float) -> None:
        header = read_header(frame)
        stream = self.found.get(header[0]) if header else None
        if header and stream and stream.delivered.packets < stream.sent.packets:
            stream.add_delay(delay_us)
            stream.delivered.add(header[2])

    def watch(self, source: Iterator[capture.Frame]) -> Iterator[capture.Frame]:
        """Passes frames on, and notes each as sent."""
        for record in source:
            self.sent(record[1])
            yield record

    def streams(self, direction: str) -> list[dict[str, Any]]:
        return [
            {
                "direction": direction,
                "source": endpoint(source, source_port),
                "destination": endpoint(destination, destination_port),
                "ssrc": ssrc,
            }
            | stream.fields()
            for (source, destination, source_port, destination_port, ssrc), stream in (
                self.found.items()
            )
            if stream.sent.packets >= PACKETS_MIN and stream.is_plausible()
        ]
