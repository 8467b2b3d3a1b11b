"""The few IP fields that the tools outside the dataplane look at, in a plain Ethernet frame."""

from typing import NamedTuple

LINK_ETHERNET = 1
ETHERNET_HEADER = 14
IPV4, IPV6 = b"\x08\x00", b"\x86\xdd"
ETHERTYPE_BY_VERSION = {4: IPV4, 6: IPV6}
IPV6_OPTIONS, IPV6_FRAGMENT = (0, 43, 60), 44

# Time in nanoseconds, an untagged Ethernet frame as captured, and its length on the wire.
Frame = tuple[int, bytes, int]


def addresses(frame: bytes) -> tuple[bytes, bytes] | None:
    """Source and destination, or None if the frame holds no whole IP header."""
    ethertype = frame[12:14]
    if ethertype == IPV4 and len(frame) >= 34:
        return frame[26:30], frame[30:34]
    if ethertype == IPV6 and len(frame) >= 54:
        return frame[22:38], frame[38:54]
    return None


def ip_length(frame: bytes, wire_length: int) -> int:
    """The IP packet's length without link padding, or 0 if the frame is not IP."""
    ethertype = frame[12:14]
    if ethertype == IPV4 and len(frame) >= 18:
        stated = frame[16] << 8 | frame[17]
    elif ethertype == IPV6 and len(frame) >= 21:
        payload = frame[18] << 8 | frame[19]
        stated = 40 + payload if payload or frame[20] == 59 else 0  # 59: no next header
    else:
        return 0
    # Segmentation offload and jumbograms leave the length field at 0.
    return stated or wire_length - ETHERNET_HEADER


def payload_of(frame: bytes) -> tuple[int, int]:
    """The protocol that the first IP header names, and where in the frame that header ends."""
    if frame[12:14] == IPV4:
        return frame[23], ETHERNET_HEADER + 4 * (frame[14] & 15)
    return frame[20], ETHERNET_HEADER + 40


class Layer(NamedTuple):
    """What follows the IP headers. The last three fields are a fragment's."""

    protocol: int
    start: int
    ident: bytes = b""
    offset: int = 0
    more: bool = False


def upper_layer(frame: bytes) -> Layer | None:
    """None if the frame holds no whole IP header."""
    if not addresses(frame):
        return None
    protocol, at = payload_of(frame)
    if frame[12:14] == IPV4:
        field = frame[20] << 8 | frame[21]
        return Layer(protocol, at, frame[18:20], 8 * (field & 0x1FFF), bool(field & 0x2000))
    while protocol in IPV6_OPTIONS and at + 2 <= len(frame):
        protocol, at = frame[at], at + 8 + 8 * frame[at + 1]
    if protocol == IPV6_FRAGMENT and at + 8 <= len(frame):
        field = frame[at + 2] << 8 | frame[at + 3]
        return Layer(frame[at], at + 8, frame[at + 4 : at + 8], field & ~7, bool(field & 1))
    return Layer(protocol, at)
