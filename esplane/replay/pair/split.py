"""Splits one capture by direction, and gives each packet its time of arrival."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from pathlib import Path

from esplane.captures import capture, frames, synthesis
from esplane.replay.fates import DIRECTIONS, INBOUND, OUTBOUND
from esplane.replay.pace import Pace
from esplane.replay.pair.load import SECONDS_DEFAULT, SECONDS_MIN, Load
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import open_output

STAYS_INSIDE, STAYS_OUTSIDE = "stays_inside", "stays_outside"
# By whether the source, and the destination, are inside.
COURSES = {
    (True, False): OUTBOUND,
    (False, True): INBOUND,
    (True, True): STAYS_INSIDE,
    (False, False): STAYS_OUTSIDE,
}
NOT_IP = "not_ip"


@dataclass
class Split:
    files: dict[str, Path]
    courses: Counter[str] = field(default_factory=Counter)
    written: Counter[str] = field(default_factory=Counter)
    local_bytes: int = 0  # of the packets that go neither way
    start_ns: int = synthesis.START_NS
    end_ns: int = synthesis.START_NS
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
    path: Path | None,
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
    source = (
        paced(capture.unrolled(path, pace.loop or 1, split.warnings.append), pace) if path else ()
    )
    with ExitStack() as files:
        writers = {
            name: capture.CaptureWriter(files.enter_context(open_output(file)))
            for name, file in split.files.items()
        }
        for number, (time_ns, frame, wire_length) in enumerate(source):
            if number % capture.PROGRESS_PACKETS == 0:
                split.start_ns = split.start_ns if number else time_ns
                tell(f"splitting {path}: {number:,} packets")
            course, split.end_ns = course_of(frame), time_ns
            split.courses[course] += 1
            if course in ways:
                writers[ways[course]].write(time_ns, frame, wire_length)
            else:
                split.local_bytes += frames.ip_length(frame, wire_length)
    for course, way in ways.items():
        split.written[way] += split.courses[course]
    return split


def add_load(split: Split, load: Load, near: Network, folder: Path, tell: capture.Tell) -> None:
    seconds = load.seconds or (split.end_ns - split.start_ns) / 1e9 or SECONDS_DEFAULT
    if not load.seconds and seconds < SECONDS_MIN:
        seconds = SECONDS_MIN
        split.warnings.append(
            f"The capture lasts under {SECONDS_MIN} s, so the added load runs on without it."
        )
    load.check(seconds, folder)
    shift_ns = split.start_ns - synthesis.START_NS
    for direction, path in split.files.items():
        made = heapq.merge(*load.sources(direction, near, seconds, folder), key=itemgetter(0))
        shifted = ((time_ns + shift_ns, frame, length) for time_ns, frame, length in made)
        number = 0
        with open_output(path) as file:
            writer = capture.CaptureWriter(file)
            for record in heapq.merge(capture.read_frames(path), shifted, key=itemgetter(0)):
                writer.write(*record)
                if (number := number + 1) % capture.PROGRESS_PACKETS == 0:
                    tell(f"making the {direction} load: {number:,} packets")
        split.courses[direction] += number - split.written[direction]
        split.written[direction] = number
