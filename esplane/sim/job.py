"""Assembles programs for the compiled core (sim/), runs it, and reads back the results."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from esplane.captures.loads import Integers
from esplane.toolkit import daemon
from esplane.toolkit.outputs import scratch_folder

CORE = "esplane-sim"
NONE = -1


class Action(IntEnum):
    """What a step does once it has held its engine for its time. The order is model.h's."""

    RUN = 0
    ACCESS = auto()  # move `amount` bytes over a bus, and sleep until that is done
    LOOP = auto()  # `amount` passes
    END_LOOP = auto()
    WAIT = auto()  # on a semaphore
    SIGNAL = auto()
    ADMIT = auto()  # as WAIT, but rather than wait, drop the packet and start over
    PUT = auto()  # into a queue, with priority `amount`
    POP = auto()
    NUMBER = auto()  # give the packet the next sequence number
    AWAIT_TURN = auto()  # until at most `amount` lower numbers have yet to pass a turnstile
    ADVANCE = auto()
    STAMP = auto()  # note the time and the context
    ARRIVE = auto()  # take the next packet of the load, and sleep until time `amount`
    DELIVER = auto()  # store an mpacket, damaged if it is number `amount`, and signal
    REASSEMBLE = auto()  # consume an mpacket, signal if it spoils a packet, jump unless complete
    DEPART = auto()


class Column(NamedTuple):
    """An operand with one value for each packet. In a loop, the passes share the value out."""

    number: int


class Queue(NamedTuple):
    number: int
    items: int


class BusUse(NamedTuple):
    busy_ps: int
    waited_ps: int
    requests: int


class Span(NamedTuple):
    """When each packet began and ended an activity, and where. NONE if it never did."""

    start_ps: Integers
    end_ps: Integers
    track: Integers


@dataclass(frozen=True)
class Results:
    end_ps: int
    events: int
    engine_busy_ps: list[int]
    buses: list[BusUse]
    fates: Integers
    sequences: Integers
    spans: dict[str, Span]


Operand = float | Column


@dataclass
class Step:
    action: Action
    target: int
    time: Operand
    amount: Operand
    repeat: int
    jump: int


class Job:
    def __init__(self, packets: int, receive_mpackets: int = 1) -> None:
        self.packets = packets
        self.receive_mpackets = receive_mpackets
        self.columns: list[Integers] = []
        self.programs: list[Code] = []
        self.engines: list[list[int]] = []
        self.buses: list[list[int]] = []
        self.semaphores: list[int] = []
        self.queues: list[tuple[int, bool]] = []
        self.turnstiles = 0
        self.span_names: list[str] = []

    def column(self, values: Integers) -> Column:
        self.columns.append(values)
        return Column(len(self.columns) - 1)

    def bus(
        self,
        word_bytes: int,
        word_ps: float,
        latency_ps: float,
        units: int = 1,
        setup_ps: float = 0,
    ) -> int:
        self.buses.append([round(x) for x in (units, setup_ps, word_bytes, word_ps, latency_ps)])
        return len(self.buses) - 1

    def semaphore(self, count: int = 0) -> int:
        self.semaphores.append(count)
        return len(self.semaphores) - 1

    def queue(self, ordered: bool = False) -> Queue:
        """An ordered queue gives packets up only by sequence number, with no gaps."""
        items = self.semaphore()
        self.queues.append((items, ordered))
        return Queue(len(self.queues) - 1, items)

    def turnstile(self) -> int:
        self.turnstiles += 1
        return self.turnstiles - 1

    def engine(self, code: "Code", contexts: int = 1) -> None:
        if code not in self.programs:
            self.programs.append(code)
        self.engines.append([self.programs.index(code)] * contexts)

    def describe(self) -> dict[str, object]:
        return {
            "packets": self.packets,
            "columns": len(self.columns),
            "stamps": 2 * len(self.span_names),
            "turnstiles": self.turnstiles,
            "receive_mpackets": self.receive_mpackets,
            "programs": [code.describe() for code in self.programs],
            "engines": self.engines,
            "buses": self.buses,
            "semaphores": self.semaphores,
            "queues": self.queues,
        }

    def run(self) -> Results:
        with scratch_folder() as folder:
            job, columns, results = (folder / name for name in ("job", "columns", "results"))
            job.write_text(json.dumps(self.describe()))
            np.array(self.columns, dtype=np.int64).tofile(columns)
            daemon.call(job, columns, results, program=CORE)
            cells = np.fromfile(results, dtype=np.int64)
        lengths = [2, len(self.engines), 3 * len(self.buses), self.packets, self.packets]
        totals, engines, buses, fates, sequences, stamps = np.split(cells, np.cumsum(lengths))
        times, tracks = stamps.reshape(2, len(self.span_names), 2, self.packets)
        return Results(
            end_ps=int(totals[0]),
            events=int(totals[1]),
            engine_busy_ps=engines.tolist(),
            buses=[BusUse(*row) for row in buses.reshape(-1, 3).tolist()],
            fates=fates,
            sequences=sequences,
            spans={
                name: Span(times[i, 0], times[i, 1], tracks[i, 0])
                for i, name in enumerate(self.span_names)
            },
        )


class Code:
    """A program, which a context runs over and over."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.steps: list[Step] = []

    def add(
        self,
        action: Action,
        target: int = NONE,
        *,
        time: Operand = 0,
        amount: Operand = 0,
        repeat: int = 1,
        jump: int = 0,
    ) -> None:
        if repeat:
            self.steps.append(Step(action, target, time, amount, repeat, jump))

    def take(self, queue: Queue, time: float = 0) -> None:
        self.add(Action.WAIT, queue.items, time=time)
        self.add(Action.POP, queue.number)

    @contextmanager
    def loop(self, passes: Operand) -> Iterator[None]:
        self.add(Action.LOOP, amount=passes)
        body = len(self.steps)
        yield
        self.add(Action.END_LOOP, jump=body)
        self.steps[body - 1].jump = len(self.steps)

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        if name not in self.job.span_names:
            self.job.span_names.append(name)
        row = 2 * self.job.span_names.index(name)
        self.add(Action.STAMP, row)
        yield
        self.add(Action.STAMP, row + 1)

    def describe(self) -> list[list[object]]:
        def operand(value: Operand) -> list[int]:
            return [0, value.number] if isinstance(value, Column) else [round(value), NONE]

        return [
            [
                *(step.action, step.target, step.jump % len(self.steps), step.repeat),
                *(operand(step.time), operand(step.amount)),
            ]
            for step in self.steps
        ]
