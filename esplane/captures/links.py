"""Link headers, as in tcpdump.org's list. dataplane/ports/capture_link.c reads the same ones."""

import struct

from esplane.captures.frames import ETHERNET_HEADER, ETHERTYPE_BY_VERSION, IPV4, IPV6, LINK_ETHERNET

NOT_IP = b"\x88\xb5"  # IEEE 802's EtherType for local experiments
PPP, PPPOE, MPLS, MPLS_MULTICAST = b"\x88\x0b", b"\x88\x64", b"\x88\x47", b"\x88\x48"
BY_PPP_PROTOCOL = {b"\x21": IPV4, b"\0\x21": IPV4, b"\x57": IPV6, b"\0\x57": IPV6, b"\2\x81": MPLS}
# From after a tag's own EtherType to the end of the next one: VLANs, VN-Tag, 802.1BR and 802.1ah.
TAGS = dict.fromkeys((b"\x81\0", b"\x88\xa8", b"\x91\0", b"\x92\0", b"\x93\0"), 4)
TAGS |= {b"\x89\x26": 6, b"\x89\x3f": 8, b"\x88\xe7": 18}
PPPOE_HEADER = 6
TRAILER_MAX = 64  # Ethernet's padding, the FCS and a tap's time stamp
NFLOG_PAYLOAD = 9

# Link type: where its EtherType is, and its header's length. The last two are Linux cooked.
TYPED = {LINK_ETHERNET: (12, ETHERNET_HEADER), 113: (14, 16), 276: (0, 20)}
# Link type: its header's length. Loopback, enc and raw IP each have several numbers.
PLAIN = {0: 4, 108: 4, 13: 12, 109: 12, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
LINK_PPP, LINK_PPP_HDLC, LINK_PPPOE, LINK_PFLOG, LINK_NFLOG = 9, 50, 51, 117, 239
LINK_TYPES = {*TYPED, *PLAIN, LINK_PPP, LINK_PPP_HDLC, LINK_PPPOE, LINK_PFLOG, LINK_NFLOG}
# Those that are not read, but that people have.
OTHERS = {105: "Wi-Fi", 119: "Wi-Fi", 127: "Wi-Fi", 163: "Wi-Fi", 189: "USB", 220: "USB"}
OTHERS |= {201: "Bluetooth", 227: "CAN", 249: "USB", 253: "netlink"}

Layer = tuple[bytes, int]  # an EtherType, and where what it names starts


def by_version(data: bytes, start: int) -> bytes:
    return ETHERTYPE_BY_VERSION.get(data[start] >> 4, NOT_IP) if start < len(data) else NOT_IP


def nflog_payload(data: bytes) -> int:
    """The fields are in the byte order of the machine that logged them."""
    layout, at = ">HH" if data[6:7] == b"\0" else "<HH", 4  # the first has a small type
    while at + 4 <= len(data):
        length, field = struct.unpack_from(layout, data, at)
        if field == NFLOG_PAYLOAD:
            return at + 4
        if length < 4:
            break
        at += length + -length % 4
    return len(data)


def after_link_header(link_type: int, data: bytes) -> Layer:
    if link_type in TYPED:
        at, start = TYPED[link_type]
        return data[at : at + 2] if start <= len(data) else NOT_IP, start
    if link_type == LINK_PPPOE:
        return PPPOE, 0
    if link_type in (LINK_PPP, LINK_PPP_HDLC):  # RFC 1662 3.2: address and control are optional
        return PPP, 2 * data.startswith(b"\xff\x03")
    if link_type == LINK_PFLOG and data:
        start = data[0] + -data[0] % 4
    elif link_type == LINK_NFLOG:
        start = nflog_payload(data)
    else:
        start = PLAIN.get(link_type, len(data))
    return by_version(data, start), start


def after_ppp(data: bytes, ethertype: bytes, start: int) -> Layer:
    """PPP's own frames keep their type. A protocol may be cut to one byte (RFC 1661 6.5)."""
    at = start + PPPOE_HEADER * (ethertype == PPPOE)
    for end in (at + 1, at + 2):
        if inner := BY_PPP_PROTOCOL.get(data[at:end]):
            return inner, end
    return ethertype, start


def after_mpls(data: bytes, ethertype: bytes, start: int, wire_length: int) -> Layer:
    """No label says what follows. A pseudowire's MAC address may begin as IP does (RFC 4928 2)."""
    ends = range(start + 4, len(data) - 5, 4)
    at = next((end for end in ends if data[end - 2] & 1), len(data))
    if (inner := by_version(data, at)) != NOT_IP:
        field, header = (at + 2, 0) if inner == IPV4 else (at + 4, 40)
        stated = header + int.from_bytes(data[field : field + 2])
        if 0 <= wire_length - at - stated <= TRAILER_MAX:
            return inner, at
    return ethertype, start


def to_ethernet(link_type: int, data: bytes, wire_length: int) -> bytes:
    """The network layer behind a plain Ethernet header."""
    if link_type == LINK_ETHERNET and data[12:14] in (IPV4, IPV6):
        return data
    ethertype, start = after_link_header(link_type, data)
    while ethertype in TAGS and (end := start + TAGS[ethertype]) <= len(data):
        ethertype, start = data[end - 2 : end], end
    if ethertype in (PPP, PPPOE):
        ethertype, start = after_ppp(data, ethertype, start)
    if ethertype in (MPLS, MPLS_MULTICAST):
        ethertype, start = after_mpls(data, ethertype, start, max(wire_length, len(data)))
    return bytes(12) + ethertype + data[start:]
