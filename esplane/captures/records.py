"""The records of a pcap or pcapng stream. No length in it is believed past libpcap's limits."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase

NANOSECONDS = 10**9
SNAP_LENGTH = 262144
BLOCK_BYTES_MAX = 16 << 20
INTERFACES_MAX = 65536  # in a section

PCAP_MAGICS = {  # to the byte order, and the nanoseconds in a tick
    struct.pack(order + "I", magic): (order, tick_ns)
    for order in "<>"
    for magic, tick_ns in ((0xA1B2C3D4, 1000), (0xA1B23C4D, 1))
}
SECTION_MAGIC = b"\n\r\r\n"
SECTION_ORDERS = {struct.pack(order + "I", 0x1A2B3C4D): order for order in "<>"}
SECTION, INTERFACE, OLD_PACKET, SIMPLE_PACKET, ENHANCED_PACKET = 0x0A0D0D0A, 1, 2, 3, 6
# The interface, the time's two halves, and the captured and the original length.
PACKET_HEADERS = {OLD_PACKET: "H2x4I", ENHANCED_PACKET: "5I"}
PACKET_HEADER_BYTES = 20
OPTION_END, OPTION_RESOLUTION = 0, 9

# Time in nanoseconds, link type, the captured bytes, and the length on the wire.
Record = tuple[int, int, bytes, int]
Block = tuple[str, int, bytes]  # byte order, type, body


class Damaged(Exception):
    """The stream ends, or stops making sense, in the middle of a record."""


@dataclass
class Interface:
    link_type: int
    snap_length: int
    ticks_a_second: int = 10**6


def read_exactly(file: BufferedIOBase, length: int, limit: int) -> bytes:
    if not 0 <= length <= limit or len(data := file.read(length)) < length:
        raise Damaged
    return data


def pcap_records(
    file: BufferedIOBase, order: str, tick_ns: int, link_type: int
) -> Iterator[Record]:
    layout = struct.Struct(order + "4I")
    while header := file.read(layout.size):
        if not any(header):  # space that was set aside and never written, which gzip hides well
            raise Damaged
        seconds, ticks, captured, wire_length = layout.unpack(header)
        data = read_exactly(file, captured, SNAP_LENGTH)
        yield seconds * NANOSECONDS + ticks * tick_ns, link_type, data, wire_length


def read_block(file: BufferedIOBase, start: bytes, order: str) -> Block:
    """start holds its first twelve bytes, which is the least that a block has."""
    if start.startswith(SECTION_MAGIC) and not (order := SECTION_ORDERS.get(start[8:], "")):
        raise Damaged
    kind, length, _ = struct.unpack(order + "3I", start)
    rest = start[8:] + read_exactly(file, length + -length % 4 - len(start), BLOCK_BYTES_MAX)
    if rest[-4:] != start[4:8]:
        raise Damaged
    if kind == SECTION and struct.unpack_from(order + "H", rest, 4) != (1,):  # the major version
        raise Damaged
    return order, kind, rest[:-4]


def parse_interface(order: str, body: bytes) -> Interface:
    interface, at = Interface(*struct.unpack_from(order + "H2xI", body)), 8
    while at + 4 < len(body):
        code, length, value = struct.unpack_from(order + "HHB", body, at)
        if code == OPTION_END:
            break
        if code == OPTION_RESOLUTION:
            interface.ticks_a_second = (2 if value & 0x80 else 10) ** (value & 0x7F)
        at += 4 + length + -length % 4
    return interface


def pcapng_records(file: BufferedIOBase, order: str) -> Iterator[Record]:
    interfaces: list[Interface] = []
    time_ns = 0
    while start := file.read(12):
        order, kind, body = read_block(file, start, order)
        if kind == SECTION:
            interfaces.clear()
        elif kind == INTERFACE and len(interfaces) < INTERFACES_MAX:
            interfaces.append(parse_interface(order, body))
        elif kind in PACKET_HEADERS:
            index, high, low, captured, wire_length = struct.unpack_from(
                order + PACKET_HEADERS[kind], body
            )
            if index >= len(interfaces) or PACKET_HEADER_BYTES + captured > len(body):
                raise Damaged
            time_ns = (high << 32 | low) * NANOSECONDS // interfaces[index].ticks_a_second
            data = body[PACKET_HEADER_BYTES : PACKET_HEADER_BYTES + min(captured, SNAP_LENGTH)]
            yield time_ns, interfaces[index].link_type, data, wire_length
        elif kind == SIMPLE_PACKET and interfaces:  # it has no time of its own
            (wire_length,) = struct.unpack_from(order + "I", body)
            captured = min(wire_length, interfaces[0].snap_length or SNAP_LENGTH, SNAP_LENGTH)
            yield time_ns, interfaces[0].link_type, body[4 : 4 + captured], wire_length
        elif kind in (INTERFACE, SIMPLE_PACKET):
            raise Damaged


def open_records(file: BufferedIOBase) -> Iterator[Record]:
    """Reads the file's header at once, and the records as they are asked for."""
    start = file.read(12)
    if start.startswith(SECTION_MAGIC):
        return pcapng_records(file, read_block(file, start, "")[0])
    if start[:4] not in PCAP_MAGICS:
        raise Damaged
    order, tick_ns = PCAP_MAGICS[start[:4]]
    (link_type,) = struct.unpack(order + "8xI", file.read(12))
    return pcap_records(file, order, tick_ns, link_type & 0xFFFF)  # the rest describes the FCS
