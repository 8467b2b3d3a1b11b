"""Finds, for each packet that left the far gateway, the one that entered the near gateway."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from esplane.captures import capture, frames

# Packets that were sent and have not come out. Beyond this many, the oldest count as lost.
WAITING_MAX = 1 << 18
CHECKSUM_AT = {6: 16, 17: 6}  # in TCP and UDP
MORE_FRAGMENTS, OFFSET_MASK = 0x2000, 0x1FFF
FRAGMENT = MORE_FRAGMENTS | OFFSET_MASK
NO_FRONT = b"", 0


class Sent(NamedTuple):
    number: int
    time_ns: int
    size: int


@dataclass
class Tally:
    sent: int = 0
    identical: int = 0
    altered: int = 0
    out_of_order: int = 0


def fingerprint(frame: bytes, size: int) -> int:
    """Of all that a pair of gateways must not change.

    They may change the TTL, ECN bits and checksums, and fill in a length that offload left out.
    """
    protocol, start = frames.payload_of(frame)
    end = frames.ETHERNET_HEADER + size
    if frame[12:14] == frames.IPV4:
        header = (frame[15] >> 2, frame[18:22], frame[26:start])
    else:
        header = (frame[14] << 8 | frame[15] & 0xCF, frame[16:18], frame[22:start])
    if protocol not in CHECKSUM_AT:
        return hash((protocol, header, frame[start:end]))
    check = min(start + CHECKSUM_AT[protocol], end)
    return hash((protocol, header, frame[start:check], frame[check + 2 : end]))


def fragment_field(frame: bytes) -> int:
    return frame[20] << 8 | frame[21] if frame[12:14] == frames.IPV4 else 0


def join(front: bytes, piece: bytes) -> bytes | None:
    """Two IPv4 fragments as one, if the second carries on where the first stops."""
    if not fragment_field(front) & MORE_FRAGMENTS or piece[12:14] != frames.IPV4:
        return None
    carried = len(front) - frames.payload_of(front)[1]
    offset = fragment_field(front) & OFFSET_MASK
    if (front[18:20], front[26:34]) != (piece[18:20], piece[26:34]):
        return None
    if fragment_field(piece) & OFFSET_MASK != offset + carried // 8:
        return None
    field = fragment_field(piece) & ~OFFSET_MASK | offset
    return front[:20] + field.to_bytes(2) + front[22:] + piece[frames.payload_of(piece)[1] :]


class Matcher:
    """Reads what was sent only as far ahead as it has to, so that memory stays bounded."""

    def __init__(self, sent: Iterator[capture.Frame], dropped: int, timed: bool) -> None:
        self.source, self.dropped, self.timed = sent, dropped, timed
        self.waiting: OrderedDict[int, list[Sent]] = OrderedDict()
        self.tally = Tally()
        self.read_until_ns = 0
        self.newest_match = -1
        self.arrived = 0

    def read_one(self) -> bool:
        if (record := next(self.source, None)) is None:
            return False
        self.read_until_ns, frame, wire_length = record
        self.tally.sent += 1
        if not frames.addresses(frame):
            return True
        size = frames.ip_length(frame, wire_length)
        key = fingerprint(frame, size)
        self.waiting.setdefault(key, []).append(Sent(self.tally.sent, self.read_until_ns, size))
        if len(self.waiting) > WAITING_MAX:
            self.waiting.popitem(last=False)
        return True

    def may_read(self, now_ns: int) -> bool:
        if self.timed:
            return self.read_until_ns <= now_ns
        return self.tally.sent < self.arrived + self.dropped + WAITING_MAX // 4

    def take(self, key: int, now_ns: int) -> Sent | None:
        """Of identical packets, the next in order, or failing that the one last overtaken."""
        while key not in self.waiting or self.waiting[key][-1].number < self.newest_match:
            if not self.may_read(now_ns) or not self.read_one():
                break
        copies = self.waiting.get(key, [])
        last = (
            bisect_right(copies, now_ns, key=attrgetter("time_ns")) if self.timed else len(copies)
        )
        if last == 0:
            return None
        sent = copies.pop(min(bisect_right(copies, (self.newest_match,)), last - 1))
        if not copies:
            del self.waiting[key]
        self.tally.out_of_order += sent.number < self.newest_match
        self.newest_match = max(self.newest_match, sent.number)
        return sent

    def match(self, received: Iterator[capture.Frame]) -> Iterator[tuple[Sent, int, bytes]]:
        """Each packet that came through, with when it did and its frame."""
        # Fragments that a gateway may have cut from one packet. QoS can send others between them.
        fronts: dict[bytes, tuple[bytes, int]] = {}
        for now_ns, frame, wire_length in received:
            self.arrived += 1
            frame = frame[: frames.ETHERNET_HEADER + frames.ip_length(frame, wire_length)]
            packet = frame[18:20] + frame[26:34]
            front, pieces = (
                fronts.pop(packet, NO_FRONT) if fragment_field(frame) & FRAGMENT else NO_FRONT
            )
            if pieces and (joined := join(front, frame)):
                frame = joined
            else:
                self.tally.altered += pieces
                pieces = 0
            size = len(frame) - frames.ETHERNET_HEADER
            if frames.addresses(frame) and (sent := self.take(fingerprint(frame, size), now_ns)):
                self.tally.identical += 1
                yield sent, now_ns, frame
            elif fragment_field(frame) & MORE_FRAGMENTS:
                fronts[packet] = frame, pieces + 1
            else:
                self.tally.altered += pieces + 1
        self.tally.altered += sum(pieces for _, pieces in fronts.values())
        self.tally.sent += sum(1 for _ in self.source)
