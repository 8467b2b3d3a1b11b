"""An outcome packet by packet: as CSV, and as a timeline in Chrome's Trace Event Format."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esplane.sim.outcome import Fate, Outcome
from esplane.toolkit.outputs import open_output

TIMELINE_PACKETS_MAX = 50_000
CSV_HEADER = (
    "packet,bytes,protected_bytes,fate,sequence,engine,thread,"
    "arrival_us,dispatch_us,departure_us,delay_us"
)


def microseconds(time_ps: int) -> str:
    return f"{time_ps / 1e6:.3f}"


def csv_lines(outcome: Outcome) -> Iterator[str]:
    yield CSV_HEADER
    columns = (
        *(outcome.workload.sizes, outcome.protected_bytes, outcome.fates, outcome.sequences),
        *(outcome.workers, outcome.arrival_ps, outcome.dispatch_ps, outcome.departure_ps),
    )
    for packet, row in enumerate(zip(*(column.tolist() for column in columns), strict=True), 1):
        size, protected, fate, sequence, track, arrival, dispatch, departure = row
        start = f"{packet},{size},{protected},{Fate(fate).name.lower()}"
        if fate == Fate.SENT:
            times = map(microseconds, (arrival, dispatch, departure, departure - arrival))
            yield ",".join((start, str(sequence + 1), *outcome.tracks[track], *times))
        else:
            yield f"{start},,,,{microseconds(arrival)},,,"


def write_packet_csv(path: Path, outcome: Outcome) -> None:
    with open_output(path) as file:
        file.writelines(f"{line}\n".encode() for line in csv_lines(outcome))


def trace_events(outcome: Outcome) -> Iterator[dict[str, Any]]:
    """An engine is shown as a process, and its contexts as threads."""
    engines = list(dict.fromkeys(track.engine for track in outcome.tracks))
    roles = {engine["name"]: f": {engine['role']}" for engine in outcome.details["engines"]}
    for pid, engine in enumerate(engines, 1):
        name = engine + roles.get(engine, "")
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
    # Perfetto takes a thread whose number is its process's for the main one.
    places = [
        {"pid": engines.index(track.engine) + 1, "tid": len(engines) + number}
        for number, track in enumerate(outcome.tracks, 1)
    ]
    for place, track in zip(places, outcome.tracks, strict=True):
        yield {"ph": "M", "name": "thread_name", **place, "args": {"name": track.thread}}
    for name, span in outcome.spans.items():
        shown = (
            column[:TIMELINE_PACKETS_MAX].tolist() for column in (*span, outcome.workload.sizes)
        )
        for packet, (start, end, thread, size) in enumerate(zip(*shown, strict=True), 1):
            if end >= 0:
                # Whole nanoseconds, which Perfetto keeps, so that neighbours never overlap.
                times = {"ts": start // 1000 / 1000, "dur": (end // 1000 - start // 1000) / 1000}
                about = {"packet": packet, "bytes": size}
                yield {"ph": "X", "name": name, **places[thread], **times, "args": about}


def write_timeline(path: Path, outcome: Outcome) -> None:
    with open_output(path) as file:
        separator = b'{"displayTimeUnit": "ns", "traceEvents": [\n'
        for event in trace_events(outcome):
            file.write(separator + json.dumps(event, separators=(",", ":")).encode())
            separator = b",\n"
        file.write(b"\n]}\n")
