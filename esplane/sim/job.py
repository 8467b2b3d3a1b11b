"""Assembles programs for the compiled core (sim/), runs it, and reads back the results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from esplane.captures.loads import Integers
from esplane.toolkit import daemon
from esplane.toolkit.outputs import scratch_folder

CORE = "esplane-sim"
NONE = -1


class Action(IntEnum):
    """What a step does once it has held its engine for its time. The order is model.h's."""

    RUN = 0
    ACCESS = auto()  # move `amount` bytes over a bus, and sleep until that is done
    LOOP = auto()  # `amount` passes, at least one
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


# A constant, or a value for each packet. In a loop, the passes share a packet's value out.
Operand = float | Integers


class Job:
    def __init__(self, packets: int, receive_mpackets: int = 1) -> None:
        self.packets = packets
        self.receive_mpackets = receive_mpackets
        self.programs: list[Code] = []
        self.engines: list[tuple[int, int]] = []
        self.buses: list[list[int]] = []
        self.semaphores: list[int] = []
        self.queues: list[tuple[bool, int]] = []
        self.turnstiles = 0
        self.span_names: list[str] = []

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
        self.queues.append((ordered, items))
        return Queue(len(self.queues) - 1, items)

    def turnstile(self) -> int:
        self.turnstiles += 1
        return self.turnstiles - 1

    def engine(self, code: "Code", contexts: int = 1) -> None:
        if code not in self.programs:
            self.programs.append(code)
        self.engines.append((self.programs.index(code), contexts))

    def cells(self) -> Iterator[ArrayLike]:
        """In the order in which sim/job.c reads them."""
        yield self.packets, 2 * len(self.span_names), self.turnstiles, self.receive_mpackets
        yield len(self.programs)
        for code in self.programs:
            yield len(code.steps)
            yield from chain(*code.steps)
        yield from (len(self.engines), self.engines, len(self.buses), self.buses)
        yield from (len(self.semaphores), len(self.queues), self.semaphores, self.queues)

    def run(self) -> Results:
        with scratch_folder() as folder:
            job, results = folder / "job", folder / "results"
            with job.open("wb") as file:
                file.writelines(np.array(part, np.int64).tobytes() for part in self.cells())
            daemon.call(job, results, program=CORE)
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
        self.steps: list[list[ArrayLike]] = []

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
        cells: list[ArrayLike] = [action, target, jump, repeat]
        for operand in time, amount:
            cells += (True, operand) if isinstance(operand, np.ndarray) else (False, round(operand))
        self.steps.append(cells)

    def take(self, queue: Queue, time: float = 0) -> None:
        self.add(Action.WAIT, queue.items, time=time)
        self.add(Action.POP, queue.number)

    @contextmanager
    def loop(self, passes: Operand) -> Iterator[None]:
        self.add(Action.LOOP, amount=passes)
        body = len(self.steps)
        yield
        self.add(Action.END_LOOP, jump=body)

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        if name not in self.job.span_names:
            self.job.span_names.append(name)
        row = 2 * self.job.span_names.index(name)
        self.add(Action.STAMP, row)
        yield
        self.add(Action.STAMP, row + 1)
