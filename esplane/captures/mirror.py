"""What is inside the packets that a remote mirror sends to its collector."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from esplane.captures import frames, links
from esplane.captures.frames import ETHERNET_HEADER, LINK_ETHERNET, Frame

LINK_RAW = 101
IPIP, IPV6_IN_IP, UDP, GRE = 4, 41, 17, 47
GRE_OPTIONS, GRE_SEQUENCE = 0xB0, 0x10  # checksum, key and sequence number: four bytes each
ERSPAN_II, ERSPAN_III, BRIDGING = b"\x88\xbe", b"\x22\xeb", b"\x65\x58"
VXLAN_PORTS, TZSP_PORT = (4789, 8472), 37008  # Linux's VXLAN is older than IANA's number
TZSP_PADDING, TZSP_END = 0, 1
WAITING_MAX = 1024  # packets in pieces
PIECES_MAX = 64
WAIT_NS = 10**9


class Wrapper(NamedTuple):
    name: str
    link_type: int
    length: int


def in_gre(data: bytes) -> Wrapper | None:
    """RFC 2784, RFC 2890 and draft-foschiano-erspan."""
    if len(data) < 4 or data[0] & ~GRE_OPTIONS or data[1] & 7:
        return None
    kind, at = data[2:4], 4 + 4 * data[0].bit_count()
    if kind == ERSPAN_II:  # type I has no sequence number, and no header
        return Wrapper("ERSPAN", LINK_ETHERNET, at + 8 * bool(data[0] & GRE_SEQUENCE))
    if kind == ERSPAN_III and len(data) >= at + 12:
        holds_ip, has_subheader = data[at + 10] >> 2 & 31 == 2, data[at + 11] & 1
        link_type = LINK_RAW if holds_ip else LINK_ETHERNET
        return Wrapper("ERSPAN", link_type, at + 12 + 8 * has_subheader)
    if kind == BRIDGING:
        return Wrapper("GRE", LINK_ETHERNET, at)
    return Wrapper("GRE", LINK_RAW, at) if kind in (frames.IPV4, frames.IPV6) else None


def in_udp(data: bytes) -> Wrapper | None:
    port = int.from_bytes(data[2:4])
    if port in VXLAN_PORTS and len(data) >= 16 + ETHERNET_HEADER and data[8] & 0x77 == 0:
        return Wrapper("VXLAN", LINK_ETHERNET, 16) if data[8] & 8 else None  # RFC 7348 5
    # Version 1, a packet received or one to send, and Ethernet.
    if port == TZSP_PORT and data[8:12] in (b"\1\0\0\1", b"\1\1\0\1"):
        at = 12
        while at + 1 < len(data) and data[at] != TZSP_END:
            at += 1 if data[at] == TZSP_PADDING else 2 + data[at + 1]
        return Wrapper("TZSP", LINK_ETHERNET, at + 1)
    return None


def find_wrapper(protocol: int, payload: bytes) -> Wrapper | None:
    if protocol in (IPIP, IPV6_IN_IP):  # as enc0 shows a tunnel's packets
        return Wrapper("IP in IP", LINK_RAW, 0)
    wrapper = in_gre(payload) if protocol == GRE else in_udp(payload) if protocol == UDP else None
    return wrapper if wrapper and wrapper.length < len(payload) else None


def wrapper_of(frame: bytes) -> Wrapper | None:
    layer = frames.upper_layer(frame)
    if not layer or layer.offset:
        return None
    return find_wrapper(layer.protocol, frame[layer.start :])


def opened(time_ns: int, wrapper: Wrapper, payload: bytes, missing: int) -> Frame:
    inside = payload[wrapper.length :]
    frame = links.to_ethernet(wrapper.link_type, inside, len(inside) + missing)
    return time_ns, frame, len(frame) + missing


@dataclass
class Pieces:
    """A full-size frame and its wrapper are too big for the way to the collector."""

    since_ns: int
    protocol: int
    by_offset: dict[int, bytes] = field(default_factory=dict)
    length: int | None = None

    def joined(self) -> bytes:
        """As far as there is no hole."""
        payload = b""
        while piece := self.by_offset.get(len(payload)):
            payload += piece
        return payload

    def frame(self, time_ns: int) -> Iterator[Frame]:
        """With a piece missing it is a frame cut short. Without the first, it is not known."""
        payload = self.joined()
        if wrapper := find_wrapper(self.protocol, payload):
            yield opened(time_ns, wrapper, payload, max((self.length or 0) - len(payload), 0))
        else:
            yield time_ns, bytes(12) + frames.IPV4, ETHERNET_HEADER + (self.length or 0)


def unwrapped(source: Iterator[Frame]) -> Iterator[Frame]:
    """One wrapper comes off, since a second is the mirrored traffic's own."""
    waiting: dict[object, Pieces] = {}
    sender: object = None  # of the latest wrapper, whose later pieces may overtake the first
    time_ns = 0
    for time_ns, frame, wire_length in source:
        while waiting and (
            len(waiting) > WAITING_MAX or time_ns - next(iter(waiting.values())).since_ns > WAIT_NS
        ):
            yield from waiting.pop(next(iter(waiting))).frame(time_ns)
        if not (layer := frames.upper_layer(frame)):
            yield time_ns, frame, wire_length
            continue
        end = ETHERNET_HEADER + frames.ip_length(frame, wire_length)
        payload, path = frame[layer.start : end], (frames.addresses(frame), layer.protocol)
        wrapper = None if layer.offset else find_wrapper(layer.protocol, payload)
        sender, key = path if wrapper else sender, (path, layer.ident)
        if wrapper and not layer.more:
            yield opened(time_ns, wrapper, payload, max(end - len(frame), 0))
        elif wrapper or (layer.offset and (key in waiting or path == sender)):
            pieces = waiting.setdefault(key, Pieces(time_ns, layer.protocol))
            pieces.by_offset[layer.offset] = payload
            if not layer.more:
                pieces.length = layer.offset + end - layer.start
            if len(pieces.joined()) == pieces.length or len(pieces.by_offset) > PIECES_MAX:
                yield from waiting.pop(key).frame(time_ns)
        else:
            yield time_ns, frame, wire_length
    for pieces in waiting.values():
        yield from pieces.frame(time_ns)
