"""Cuts a capture's TCP to the segments that its senders would have made behind a live gateway.

Such a gateway clamps the MSS, and a sender then fills each segment. So what is left over from one
packet goes out with the next of its connection, unless the sender pushed it.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from esplane.captures import capture, frames

TCP, TCP_HEADER = 6, 20
FIN, SYN, RST, PSH, ACK, URG, CWR = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x80
HOLD_NS = 200 * 10**6  # as long as Linux's TCP_CORK keeps back a part of a segment
HELD_MAX = 4096


def checksum(data: bytes) -> bytes:
    """RFC 1071."""
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


@dataclass(frozen=True)
class Segment:
    head: bytes  # the frame up to TCP
    tcp: bytes  # its header
    payload: bytes

    @property
    def sequence(self) -> int:
        return int.from_bytes(self.tcp[4:8])

    @property
    def addresses(self) -> bytes:
        return self.head[26:34] if self.head[12:14] == frames.IPV4 else self.head[22:54]

    def frame(self, sequence: int, payload: bytes, flags: int, ident_step: int = 0) -> bytes:
        head, tcp = bytearray(self.head), bytearray(self.tcp)
        tcp[4:8], tcp[13], tcp[16:18] = (sequence % 2**32).to_bytes(4), flags, bytes(2)
        length = len(tcp) + len(payload)
        tcp[16:18] = checksum(self.addresses + TCP.to_bytes(2) + length.to_bytes(2) + tcp + payload)
        if head[12:14] == frames.IPV4:
            head[16:18] = (len(head) - frames.ETHERNET_HEADER + length).to_bytes(2)
            head[18:20] = ((int.from_bytes(head[18:20]) + ident_step) % 2**16).to_bytes(2)
            head[24:26] = bytes(2)
            head[24:26] = checksum(bytes(head[frames.ETHERNET_HEADER :]))
        else:
            head[18:20] = (len(head) - frames.ETHERNET_HEADER - 40 + length).to_bytes(2)
        return bytes(head + tcp) + payload


def read_segment(frame: bytes, wire_length: int) -> Segment | None:
    """None unless it is TCP, whole, and no fragment."""
    if not (layer := frames.upper_layer(frame)) or layer.offset or layer.more:
        return None
    protocol, start = layer.protocol, layer.start
    end = frames.ETHERNET_HEADER + frames.ip_length(frame, wire_length)
    if protocol != TCP or not 34 + TCP_HEADER <= start + TCP_HEADER <= end <= len(frame):
        return None
    data = start + 4 * (frame[start + 12] >> 4)
    if not start + TCP_HEADER <= data < end or frame[start + 13] & (SYN | RST | URG):
        return None
    return Segment(frame[:start], frame[start:data], frame[data:end])


@dataclass
class Held:
    """A frame that waits for its turn to be written. With `rest`, the next packet may take it."""

    number: int
    record: capture.Frame | None
    connection: bytes = b""
    rest: bytes = b""
    next_sequence: int = 0
    mtu: int = 0


@dataclass
class Cutter:
    packets: int = 0  # that were cut, or took another's rest
    segments: int = 0  # that they became
    sizes: set[int] = field(default_factory=set)  # each MSS
    held: deque[Held] = field(default_factory=deque)
    rests: dict[bytes, Held] = field(default_factory=dict)

    def cut(self, number: int, time_ns: int, segment: Segment, mtu: int) -> bool:
        connection = segment.addresses + segment.tcp[:4]
        before = self.rests.pop(connection, None)
        if before and before.next_sequence != segment.sequence:
            before = None
        mtu = mtu or (before.mtu if before else 0)
        room = mtu - (len(segment.head) - frames.ETHERNET_HEADER) - len(segment.tcp)
        if room <= 0:
            return False
        rest = b""
        if before:
            rest, before.record = before.rest, None
            self.segments -= 1
        data, first = rest + segment.payload, segment.sequence - len(rest)
        for index, start in enumerate(range(0, len(data), room)):
            flags = segment.tcp[13] & ~(CWR if index else 0)
            flags &= ~(FIN | PSH if start + room < len(data) else 0)
            frame = segment.frame(first + start, data[start : start + room], flags, index)
            self.held.append(Held(number, (time_ns, frame, len(frame))))
            self.segments += 1
        # Each packet keeps a segment of its own, which decides its fate.
        if len(data) > room and len(data) % room and not segment.tcp[13] & (FIN | PSH):
            last = self.rests[connection] = self.held[-1]
            last.connection, last.rest, last.mtu = connection, data[start:], mtu
            last.next_sequence = (first + len(data)) % 2**32
        self.packets += 1
        self.sizes.add(mtu - TCP_HEADER - (20 if segment.head[12:14] == frames.IPV4 else 40))
        return True

    def release(self, now_ns: float) -> Iterator[tuple[int, capture.Frame]]:
        while self.held:
            first = self.held[0]
            if first.record and self.rests.get(first.connection) is first:
                if now_ns < first.record[0] + HOLD_NS and len(self.held) < HELD_MAX:
                    return
                del self.rests[first.connection]
            self.held.popleft()
            if first.record:
                yield first.number, first.record

    def run(
        self, source: Iterable[tuple[capture.Frame, int]]
    ) -> Iterator[tuple[int, capture.Frame]]:
        """From frames, each with the MTU that it did not fit or 0, to frames with their origins."""
        for number, (record, mtu) in enumerate(source):
            time_ns, frame, wire_length = record
            yield from self.release(time_ns)
            segment = read_segment(frame, wire_length) if mtu or self.rests else None
            if not segment or not self.cut(number, time_ns, segment, mtu):
                self.held.append(Held(number, record))
        yield from self.release(float("inf"))
