"""The two links and the media interface, through which frames pass as mpackets."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from esplane.captures import loads
from esplane.captures.loads import Integers
from esplane.sim.job import NONE, Action, Code
from esplane.sim.tasks import Tasks, units_of
from esplane.sim.workload import Workload

ETHERNET_HEADER_AND_FCS = 18
FRAME_MIN = 64
PREAMBLE_AND_GAP = 20
ERROR_STREAM = 16  # clear of the streams that the loads use
WIRE_IN, WIRE_OUT = "on the in link", "on the out link"


def frame_bytes(ip_bytes: Integers) -> Integers:
    return np.maximum(ip_bytes + ETHERNET_HEADER_AND_FCS, FRAME_MIN)


def wire_ps(frames: Integers, mbps: float) -> Integers:
    times: Integers = np.rint((frames + PREAMBLE_AND_GAP) * (8e6 / mbps)).astype(np.int64)
    return times


def first_damaged(mpackets: Integers, error_rate: float, seed: int) -> Integers:
    """For each packet, its first bad mpacket: a geometric draw, most often past its end."""
    if error_rate in (0, 1):
        return np.full_like(mpackets, 0 if error_rate else NONE)
    draws = np.log1p(-loads.generator(seed, ERROR_STREAM).random(len(mpackets)))
    with np.errstate(over="ignore"):
        first: Integers = np.minimum(draws / np.log1p(-error_rate), mpackets).astype(np.int64)
    return first


@contextmanager
def on_the_wire(code: Code, turn: int | None) -> Iterator[None]:
    """A turn is an mpacket in, or a packet out. So it is the workers that go short (5.7)."""
    if turn is not None:
        code.add(Action.WAIT, turn)
    yield
    if turn is not None:
        code.add(Action.SIGNAL, turn)


class Ingress:
    """A saturating sender waits for a unit of `room`, and for space in the receive buffer.

    Any other sender keeps to its own clock, and an mpacket that finds the buffer full is lost.
    """

    def __init__(self, tasks: Tasks, workload: Workload, ip_bytes: Integers, room: int) -> None:
        self.tasks = tasks
        self.links = tasks.machine.links
        self.workload = workload
        self.frames = frame_bytes(ip_bytes)
        self.saturating = workload.arrivals_ps is None
        self.room = room
        self.stored = tasks.job.semaphore()
        self.free = tasks.job.semaphore(self.links.receive_mpackets)

    def link(self, turn: int | None) -> Code:
        links, arrivals = self.links, self.workload.arrivals_ps
        mpackets = units_of(self.frames, links.mpacket_bytes)
        damaged = first_damaged(mpackets, links.mpacket_error_rate, self.workload.seed)
        code = Code(self.tasks.job)
        if self.saturating:
            code.add(Action.WAIT, self.room)
        code.add(Action.ARRIVE, amount=0 if arrivals is None else arrivals)
        with code.span(WIRE_IN), code.loop(mpackets):
            if self.saturating:
                code.add(Action.WAIT, self.free)
            time = wire_ps(self.frames, links.in_mbps)
            with on_the_wire(code, turn):
                code.add(Action.DELIVER, self.stored, time=time, amount=damaged)
        return code

    def receive(self, code: Code) -> None:
        """Copy mpackets to memory until a whole, sound packet is there."""
        start = len(code.steps)
        code.add(Action.WAIT, self.stored)
        self.tasks.move_mpacket(code)
        code.add(Action.SIGNAL, self.free)
        code.add(Action.REASSEMBLE, self.room if self.saturating else NONE, jump=start)


class Egress:
    """The link drains the transmit buffer by itself, while the next packet is copied in."""

    def __init__(self, tasks: Tasks, ip_bytes: Integers) -> None:
        job = tasks.job
        self.tasks = tasks
        self.links = tasks.machine.links
        self.frames = frame_bytes(ip_bytes)
        self.mpackets = units_of(self.frames, self.links.mpacket_bytes)
        self.started = job.queue()
        self.stored = job.semaphore()
        self.free = job.semaphore(self.links.transmit_mpackets)

    def transmit(self, code: Code) -> None:
        with code.span("transmit"):
            code.add(Action.PUT, self.started.number)
            with code.loop(self.mpackets):
                code.add(Action.WAIT, self.free)
                self.tasks.move_mpacket(code)
                code.add(Action.SIGNAL, self.stored)

    def link(self, turn: int | None) -> Code:
        code = Code(self.tasks.job)
        code.take(self.started)
        with on_the_wire(code, turn), code.span(WIRE_OUT), code.loop(self.mpackets):
            code.add(Action.WAIT, self.stored)
            time = wire_ps(self.frames, self.links.out_mbps)
            code.add(Action.SIGNAL, self.free, time=time)
        code.add(Action.DEPART)
        return code
