"""Splits one capture by direction, and gives each packet its time of arrival."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from esplane.captures import capture, frames
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import open_output

OUTBOUND, INBOUND = DIRECTIONS = ("outbound", "inbound")
STAYS_INSIDE, STAYS_OUTSIDE = "stays_inside", "stays_outside"
# By whether the source, and the destination, are inside.
COURSES = {
    (True, False): OUTBOUND,
    (False, True): INBOUND,
    (True, True): STAYS_INSIDE,
    (False, False): STAYS_OUTSIDE,
}
NOT_IP = "not_ip"


@dataclass(frozen=True)
class Pace:
    """tcpreplay's flags. With none of them, the capture's own timing."""

    topspeed: bool = False
    multiplier: float | None = None
    mbps: float | None = None
    pps: float | None = None
    loop: int | None = None


@dataclass
class Split:
    files: dict[str, Path]
    courses: Counter[str] = field(default_factory=Counter)
    written: Counter[str] = field(default_factory=Counter)
    start_ns: int = 0
    warnings: list[str] = field(default_factory=list)


def paced(source: Iterator[capture.Frame], pace: Pace) -> Iterator[capture.Frame]:
    """Each time is worked out from the start, so that nothing drifts."""
    start = bits = 0
    for number, (time_ns, frame, wire_length) in enumerate(source):
        if number == 0:
            start = time_ns
        if pace.topspeed:
            time_ns = start
        elif pace.pps:
            time_ns = start + round(number * 1e9 / pace.pps)
        elif pace.mbps:
            time_ns = start + round(bits * 1e3 / pace.mbps)
            bits += 8 * wire_length
        elif pace.multiplier:
            time_ns = start + round((time_ns - start) / pace.multiplier)
        if time_ns > capture.TIME_MAX_NS - capture.DAY_NS:
            raise InputError("the replay would run past 2106, where pcap's clock ends; use --pps")
        yield time_ns, frame, wire_length


def course_finder(inside: Sequence[Network]) -> Callable[[bytes], str]:
    ranges = [(net.network_address.packed, net.broadcast_address.packed) for net in inside]

    @lru_cache(maxsize=65536)
    def is_inside(address: bytes) -> bool:
        return any(len(low) == len(address) and low <= address <= high for low, high in ranges)

    def course(frame: bytes) -> str:
        ends = frames.addresses(frame)
        return COURSES[is_inside(ends[0]), is_inside(ends[1])] if ends else NOT_IP

    return course


def split_capture(
    path: Path,
    inside: Sequence[Network],
    pace: Pace,
    folder: Path,
    tell: capture.Tell,
    send_local: bool = False,
) -> Split:
    """Frames that fit neither direction go outbound too, so that the gateway names their drop."""
    split = Split({name: folder / f"{name}-sent.pcap" for name in DIRECTIONS})
    ways = {OUTBOUND: OUTBOUND, INBOUND: INBOUND, STAYS_OUTSIDE: OUTBOUND, NOT_IP: OUTBOUND}
    if send_local:
        ways[STAYS_INSIDE] = OUTBOUND
    course_of = course_finder(inside)
    source = paced(capture.unrolled(path, pace.loop or 1, split.warnings.append), pace)
    with ExitStack() as files:
        writers = {
            name: capture.CaptureWriter(files.enter_context(open_output(file)))
            for name, file in split.files.items()
        }
        for number, (time_ns, frame, wire_length) in enumerate(source):
            if number % capture.PROGRESS_PACKETS == 0:
                split.start_ns = split.start_ns if number else time_ns
                tell(f"splitting {path}: {number:,} packets")
            course = course_of(frame)
            split.courses[course] += 1
            if course in ways:
                writers[ways[course]].write(time_ns, frame, wire_length)
    for course, way in ways.items():
        split.written[way] += split.courses[course]
    return split
