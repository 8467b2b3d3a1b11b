"""Writes Ethernet frames as pcapng, each with its interface, direction and comment."""

import struct
from typing import BinaryIO

SECTION, INTERFACE, PACKET = 0x0A0D0D0A, 1, 6
COMMENT, NAME, FLAGS, RESOLUTION = 1, 2, 2, 9
ETHERNET, NANOSECONDS = 1, b"\x09"
NEITHER, INBOUND, OUTBOUND = range(3)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


class PcapngWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.interfaces: dict[str, int] = {}
        self.block(SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1), {})
        self.interface("host")  # a reader refuses a file with none

    def block(self, kind: int, body: bytes, options: dict[int, bytes]) -> None:
        body = padded(body)
        for code, value in (options | {0: b""}).items():
            body += struct.pack("<HH", code, len(value)) + padded(value)
        size = struct.pack("<I", len(body) + 12)
        self.file.write(struct.pack("<I", kind) + size + body + size)
        self.file.flush()

    def interface(self, name: str) -> int:
        if name not in self.interfaces:
            self.interfaces[name] = len(self.interfaces)
            options = {NAME: name.encode(), RESOLUTION: NANOSECONDS}
            self.block(INTERFACE, struct.pack("<HHI", ETHERNET, 0, 0), options)
        return self.interfaces[name]

    def write(
        self, interface: str, direction: int, time_ns: int, frame: bytes, length: int, comment: str
    ) -> None:
        fields = self.interface(interface), *divmod(time_ns, 1 << 32), len(frame), length
        options = {COMMENT: comment.encode(), FLAGS: struct.pack("<I", direction)}
        self.block(PACKET, struct.pack("<5I", *fields) + frame, options)
