"""Wires a design together on a network processor, and runs a workload through it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from esplane.sim import placement
from esplane.sim.job import Action, Code, Job, Queue, Results
from esplane.sim.machine import TASKS, Machine, Task
from esplane.sim.media import WIRE_IN, WIRE_OUT, Egress, Ingress
from esplane.sim.outcome import Fate, Outcome, Track
from esplane.sim.tasks import INBOUND_NAMES, Tasks
from esplane.sim.workload import Workload, protected_bytes
from esplane.toolkit.errors import InputError

VOLUME_MAX = 200_000_000
TRANSMIT_WAIT = "wait to transmit"


class Handoff(NamedTuple):
    queue: Queue
    room: int


class Gateway:
    def __init__(self, machine: Machine, design: str, workload: Workload, inbound: bool) -> None:
        self.design = machine.design(design)
        self.queues = machine.queues
        self.workload = workload
        self.inbound = inbound
        self.protected = protected_bytes(workload.sizes)
        self.layout = placement.lay_out(machine, self.design, int(self.protected.max()))
        self.job = job = Job(len(workload.sizes), machine.links.receive_mpackets)
        self.tasks = Tasks(job, machine, self.layout, workload.sizes)
        self.engines: list[tuple[str, str]] = []  # names and roles
        self.tracks: list[Track] = []

        # Asking for work takes a cycle, so idle threads line up across engines, not by engine.
        self.asking_ps = machine.cycle_ps
        self.ring = job.queue()
        self.ring_room = job.semaphore(self.queues.ring_slots if self.design.stages else 1)
        self.ring_monitor, self.transmit_mutex = job.semaphore(1), job.semaphore(1)
        self.ready_to_send, self.clear_to_send, self.copied = (job.semaphore() for _ in range(3))
        self.outgoing = Handoff(
            job.queue(ordered=self.queues.in_order), job.semaphore(self.queues.transmit_buffer)
        )
        self.retired = job.turnstile()

        sides = (self.protected, workload.sizes) if inbound else (workload.sizes, self.protected)
        self.ingress = Ingress(self.tasks, workload, sides[0], self.ring_room)
        self.egress = Egress(self.tasks, sides[1])
        if self.design.stages:
            self.add_engine("receive", self.receiver())
            self.add_stages()
            self.add_engine("transmit", self.transmitter())
        else:
            self.add_engine("everything", self.naive(), self.design.threads)
        turn = job.semaphore(1) if machine.links.take_turns else None
        for name, side in (("in link", self.ingress), ("out link", self.egress)):
            job.engine(side.link(turn))
            self.tracks.append(Track(name, "wire"))

    def add_engine(self, role: str, code: Code, threads: int = 1) -> None:
        name = f"ME{len(self.engines)}"
        self.engines.append((name, role))
        self.tracks += [Track(name, f"context {i}") for i in range(threads)]
        self.job.engine(code, threads)

    def shared(self, code: Code, references: int = 1) -> None:
        """Engines talk through words of scratch memory."""
        self.tasks.access(code, "scratch", count=references)

    @contextmanager
    def holding(self, code: Code, mutex: int) -> Iterator[None]:
        code.add(Action.WAIT, mutex)
        self.shared(code)
        yield
        self.shared(code)
        code.add(Action.SIGNAL, mutex)

    @contextmanager
    def in_turn(self, code: Code, turnstile: int) -> Iterator[None]:
        if self.queues.in_order:
            code.add(Action.AWAIT_TURN, turnstile)
        yield
        if self.queues.in_order:
            code.add(Action.ADVANCE, turnstile)

    def ordered(self, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        return tasks[::-1] if self.inbound else tasks

    def process(self, code: Code, tasks: tuple[Task, ...]) -> None:
        for task in self.ordered(tasks):
            # Brooker numbers a packet as he builds its header (4.4.4).
            if task == "encapsulate" and not self.queues.in_order:
                code.add(Action.NUMBER)
            self.tasks.perform(code, task, self.inbound)

    def dispatched(self, code: Code) -> None:
        code.add(Action.SIGNAL, self.ring_room)
        if self.queues.in_order:
            code.add(Action.NUMBER)

    def naive(self) -> Code:
        code = Code(self.job)
        with self.holding(code, self.ring_monitor):
            self.ingress.receive(code)
            self.dispatched(code)
        self.process(code, TASKS)
        with self.in_turn(code, self.retired), self.holding(code, self.transmit_mutex):
            self.egress.transmit(code)
        return code

    def receiver(self) -> Code:
        code = Code(self.job)
        self.ingress.receive(code)
        if not self.ingress.saturating:
            code.add(Action.ADMIT, self.ring_room)
        urgent = self.workload.sizes <= self.queues.priority_bytes
        urgent &= self.queues.ring_order == "priority"
        with self.holding(code, self.ring_monitor):
            self.shared(code)
            code.add(Action.PUT, self.ring.number, amount=urgent.astype(np.int64))
        return code

    def take_from_ring(self, code: Code) -> None:
        code.add(Action.WAIT, self.ring.items, time=self.asking_ps)
        with self.holding(code, self.ring_monitor):
            self.shared(code)
            code.add(Action.POP, self.ring.number)
            self.dispatched(code)

    def add_stages(self) -> None:
        job = self.job
        stages = self.design.stages[::-1] if self.inbound else self.design.stages
        # In-order packets keep their order at every stage. If they did not, later ones could
        # fill the last stage's threads while waiting for one that is stuck behind them.
        turnstiles = [job.turnstile() for _ in stages[1:]]
        for _ in range(self.design.pipelines):
            source = None
            for number, stage in enumerate(stages):
                code = Code(job)
                if source:
                    code.add(Action.SIGNAL, source.room)  # an idle thread is room for a packet
                    code.take(source.queue, self.asking_ps)
                    self.shared(code)
                else:
                    self.take_from_ring(code)
                self.process(code, stage.tasks)
                if number == len(turnstiles):
                    self.hand_to_transmitter(code)
                else:
                    source = Handoff(job.queue(), job.semaphore(self.queues.stage_buffer))
                    waiting = code.span(f"wait for stage {number + 2}")
                    with waiting, self.in_turn(code, turnstiles[number]):
                        self.put(code, source)
                role = ", ".join(self.task_name(task) for task in self.ordered(stage.tasks))
                for _ in range(stage.engines):
                    self.add_engine(role, code, self.design.threads)

    def task_name(self, task: Task) -> str:
        return INBOUND_NAMES[task] if self.inbound else task

    def put(self, code: Code, handoff: Handoff) -> None:
        code.add(Action.WAIT, handoff.room)
        self.shared(code)
        code.add(Action.PUT, handoff.queue.number)

    def hand_to_transmitter(self, code: Code) -> None:
        with code.span(TRANSMIT_WAIT):
            if self.queues.transmit_buffer:
                if self.queues.in_order:  # a packet's slot is given by its number
                    ahead = self.queues.transmit_buffer - 1
                    code.add(Action.AWAIT_TURN, self.retired, amount=ahead)
                self.put(code, self.outgoing)
                return
            # The worker's half of the handshake (Brooker, 4.3.2).
            with self.in_turn(code, self.retired), self.holding(code, self.transmit_mutex):
                self.shared(code)
                code.add(Action.SIGNAL, self.ready_to_send)
                code.add(Action.WAIT, self.clear_to_send)
                self.shared(code, 2)
                code.add(Action.PUT, self.outgoing.queue.number)
                code.add(Action.WAIT, self.copied)

    def transmitter(self) -> Code:
        code = Code(self.job)
        buffered = self.queues.transmit_buffer > 0
        if not buffered:
            code.add(Action.WAIT, self.ready_to_send)
            self.shared(code, 2)
            code.add(Action.SIGNAL, self.clear_to_send)
        code.take(self.outgoing.queue)
        self.shared(code)
        self.egress.transmit(code)
        self.shared(code)
        code.add(Action.SIGNAL, self.outgoing.room if buffered else self.copied)
        if buffered:
            code.add(Action.ADVANCE, self.retired)
        return code

    def use(self, results: Results) -> dict[str, Any]:
        """How busy each part was, over the whole run."""
        busy = [time / results.end_ps for time in results.engine_busy_ps]
        machine = self.tasks.machine
        buses = []
        for (name, index), bus in zip(self.tasks.buses.items(), results.buses, strict=True):
            units = self.job.buses[index][0]
            buses.append(
                {
                    "name": name if name in placement.MEMORIES else f"{name} accelerator",
                    "use": bus.busy_ps / units / results.end_ps,
                    "requests": bus.requests,
                    "mean_wait_cycles": bus.waited_ps / max(bus.requests, 1) / machine.cycle_ps,
                }
            )
        return {
            "engines": [
                {"name": name, "role": role, "use": use}
                for (name, role), use in zip(self.engines, busy, strict=False)
            ],
            "buses": buses,
            "links": [{"name": "in link", "use": busy[-2]}, {"name": "out link", "use": busy[-1]}],
            "memories": [
                {"name": name, "used_bytes": used, "bytes": machine.memory(name).bytes}
                for name, used in self.layout.used_bytes.items()
            ],
            "data_placement": self.layout.homes,
            "events": results.events,
        }


def simulate(machine: Machine, design: str, workload: Workload, inbound: bool = False) -> Outcome:
    if (volume := int(workload.sizes.sum())) > VOLUME_MAX:
        raise InputError(
            f"these packets hold {volume:,} bytes, and a simulation takes at most {VOLUME_MAX:,}: "
            "ask for fewer with --count"
        )
    gateway = Gateway(machine, design, workload, inbound)
    results = gateway.job.run()
    if np.any(results.fates == Fate.IN_FLIGHT):
        raise InputError(
            "this machine is too slow to finish within the 20 hours that can be simulated: "
            "ask for fewer packets with --count"
        )
    first_task = results.spans[gateway.task_name(gateway.ordered(TASKS)[0])]
    arrivals = workload.arrivals_ps
    return Outcome(
        workload=workload,
        inbound=inbound,
        protected_bytes=gateway.protected,
        fates=results.fates,
        sequences=results.sequences,
        arrival_ps=results.spans[WIRE_IN].start_ps if arrivals is None else arrivals,
        dispatch_ps=first_task.start_ps,
        departure_ps=results.spans[WIRE_OUT].end_ps,
        workers=first_task.track,
        spans=results.spans,
        tracks=gateway.tracks,
        end_ps=results.end_ps,
        details={
            "design": design,
            "threads": gateway.design.threads,
            "crypto_engine": "simulated AES-128-CBC and HMAC-SHA1-96",
            **gateway.use(results),
            "machine": asdict(machine),
        },
    )
