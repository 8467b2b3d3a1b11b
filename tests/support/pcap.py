"""Ethernet pcap files, with times in nanoseconds."""

import contextlib
import struct
from pathlib import Path

from scapy.utils import RawPcapReader

from support.ip import version_of

NANOSECOND_MAGIC = 0xA1B23C4D
ETHERNET = 1
SECOND = 10**9
START = 1_700_000_000 * SECOND
MACS = bytes.fromhex("020000000001020000000002")


def ethernet(packet, macs=MACS):
    return macs + (b"\x86\xdd" if packet and version_of(packet) == 6 else b"\x08\x00") + packet


def write_frames(path, frames, times=None, link_type=ETHERNET):
    """Without `times`, the frames are a microsecond apart."""
    if times is None:
        times = range(START, START + 1000 * len(frames), 1000)
    with Path(path).open("wb") as file:
        file.write(struct.pack("<IHHiIII", NANOSECOND_MAGIC, 2, 4, 0, 0, 262144, link_type))
        for frame, time in zip(frames, times, strict=True):
            file.write(struct.pack("<IIII", *divmod(time, SECOND), len(frame), len(frame)) + frame)
    return path


def write_packets(path, packets, times=None):
    return write_frames(path, [ethernet(bytes(packet)) for packet in packets], times)


def records(reader):
    """scapy's public methods cut frames at 65,535 bytes."""
    with contextlib.suppress(EOFError):
        while True:
            yield reader._read_packet(size=262144)


def read_packets(path):
    """The IP packets of an output file, and their times."""
    with RawPcapReader(str(path)) as reader:
        assert (reader.linktype, reader.nano) == (ETHERNET, True), path
        found = list(records(reader))
    assert all(frame == ethernet(frame[14:], frame[:12]) for frame, _ in found), "an EtherType"
    return [frame[14:] for frame, _ in found], [at.sec * SECOND + at.usec for _, at in found]
