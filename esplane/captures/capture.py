"""Reads pcap and pcapng, compressed or not, and writes Ethernet nanosecond pcap."""

import heapq
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from operator import itemgetter
from pathlib import Path, PosixPath
from typing import BinaryIO

from esplane.captures import frames, links, mirror, packing, records
from esplane.captures.records import Record
from esplane.toolkit.errors import InputError
from esplane.toolkit.outputs import open_output

NANOSECONDS = records.NANOSECONDS
SNAP_LENGTH = records.SNAP_LENGTH
LINKS_READ = "Ethernet, PPP, Linux's any, raw IP, loopback, enc0, pflog or NFLOG"
FILE_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, SNAP_LENGTH, frames.LINK_ETHERNET)
RECORD_HEADER = struct.Struct("<IIII")
PROGRESS_PACKETS = 16384
TIME_MAX_NS = 2**32 * NANOSECONDS - 1
DAY_NS = 86400 * NANOSECONDS
# A longer step back or forth is where another capture was appended, or the clock was set.
STEPS_NS = range(-NANOSECONDS, DAY_NS)

Frame = frames.Frame
Tell = Callable[[str], None]


def ignore(_: str) -> None:
    pass


class Mirrored(PosixPath):
    """The path of a capture that is to be read from inside a remote mirror's wrappers."""


DAMAGE = (records.Damaged, struct.error, *packing.DAMAGE)


@contextmanager
def open_stream(path: Path, once: bool = False) -> Iterator[BufferedIOBase]:
    """Damage that the caller lets through means that this is no capture at all."""
    if path.is_fifo() and not once:
        raise InputError(f"{path}: this is a pipe; save the capture to a file first")
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if (magic := packing.magic(file)) in packing.OTHERS:
                raise InputError(f"{path}: this is a {packing.OTHERS[magic]} file; unpack it first")
            yield stack.enter_context(packing.OPENERS[magic](file)) if magic else file
    except packing.DAMAGE:
        raise InputError(f"{path}: not a pcap or pcapng capture: it cannot be unpacked") from None
    except DAMAGE:
        raise InputError(f"{path}: not a pcap or pcapng capture") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def is_pcapng(path: Path) -> bool:
    with open_stream(path) as file:
        return file.read(4) == records.SECTION_MAGIC


def needs_converting(path: Path) -> bool:
    """The daemon takes off no wrappers, and unpacks only gzip."""
    if isinstance(path, Mirrored) or not path.is_file():
        return isinstance(path, Mirrored)
    with path.open("rb") as file:
        return packing.magic(file) not in (None, packing.GZIP)


def read_records(path: Path, warn: Tell, once: bool = False) -> Iterator[Record]:
    with open_stream(path, once) as file:
        count, unread = 0, records.open_records(file)
        try:
            for record in unread:
                count += 1
                yield record
        except DAMAGE:
            warn(f"{path} is cut off or damaged after {count:,} packets; the rest was left out")


def linked_frames(path: Path, warn: Tell, once: bool = False) -> Iterator[tuple[int, Frame]]:
    """Each frame with the link type that it had."""
    unknown_type, understood = None, False
    for time_ns, link_type, data, wire_length in read_records(path, warn, once):
        if link_type in links.LINK_TYPES:
            understood = True
        else:
            unknown_type = link_type
        frame = links.to_ethernet(link_type, data, wire_length)
        yield link_type, (time_ns, frame, len(frame) + max(wire_length - len(data), 0))
    if unknown_type is not None and not understood:
        name = f" ({links.OTHERS[unknown_type]})" if unknown_type in links.OTHERS else ""
        raise InputError(
            f"{path}: link type {unknown_type}{name} is not supported; capture on {LINKS_READ}"
        )


def read_frames(path: Path, warn: Tell = ignore, once: bool = False) -> Iterator[Frame]:
    """Every frame of a capture in file order, as untagged Ethernet whatever its link type.

    A caller that reads the capture only `once` can be given a pipe.
    """
    found = map(itemgetter(1), linked_frames(path, warn, once))
    return mirror.unwrapped(found) if isinstance(path, Mirrored) else found


def unrolled(path: Path, loops: int = 1, warn: Tell = ignore) -> Iterator[Frame]:
    """The frames of every loop, on one clock that never runs backwards."""
    latest: int | None = None
    shift = 0
    for loop in range(loops):
        restart = loop > 0
        for time_ns, frame, wire_length in read_frames(path, ignore if loop else warn):
            if latest is not None and (restart or time_ns + shift - latest not in STEPS_NS):
                shift, restart = latest - time_ns, False
            latest = max(latest or 0, time_ns + shift)
            yield latest, frame, wire_length
        if latest is None:
            return


def read_sizes(path: Path, warn: Tell = ignore) -> Iterator[tuple[int, int]]:
    """The time in nanoseconds and the IP length of each IP packet, even one cut by the snaplen."""
    for time_ns, frame, wire_length in read_frames(path, warn):
        if size := frames.ip_length(frame, wire_length):
            yield time_ns, size


class CaptureWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        file.write(FILE_HEADER)

    def write(self, time_ns: int, frame: bytes, wire_length: int = 0) -> None:
        seconds, nanoseconds = divmod(min(time_ns, TIME_MAX_NS), NANOSECONDS)
        wire_length = min(max(wire_length, len(frame)), 2**32 - 1)
        frame = frame[:SNAP_LENGTH]
        self.file.write(RECORD_HEADER.pack(seconds, nanoseconds, len(frame), wire_length) + frame)


def merge(sources: Sequence[Path], target: Path, mode: int = 0o666) -> None:
    with open_output(target, mode) as file:
        writer = CaptureWriter(file)
        for frame in heapq.merge(*map(read_frames, sources), key=itemgetter(0)):
            writer.write(*frame)
