"""Brooker's experiments, as runs of the model, and the figures that he reports for them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import joblib

from esplane.captures.loads import LOADS
from esplane.sim import gateway, knobs, workload
from esplane.sim.machine import Machine, ixp2400
from esplane.sim.outcome import Outcome
from esplane.sim.workload import VOLUME_BYTES
from esplane.toolkit.errors import Failure

T = TypeVar("T")

# His sender kept to the workers' demand (5.2), so no packet waits in the ring. The rest is 4.4.2
# and 4.4.3, and what his slow links show.
AS_IN_THE_PAPER = {
    "queues.ring_slots": 1,
    "threads": 8,
    "placement.tables": "scratch",
    "links.take_turns": True,
}


def papers_machine() -> Machine:
    return knobs.turn(ixp2400(), "parallel", AS_IN_THE_PAPER)


@dataclass(frozen=True)
class Experiment:
    load: str = "typical"
    design: str = "parallel"
    changes: Mapping[str, object] = field(default_factory=dict)
    volume_bytes: int = VOLUME_BYTES

    def run(self, machine: Machine, seed: int = 1) -> Outcome:
        load = LOADS[self.load]
        packets = workload.synthetic(load, workload.packets_in(load, self.volume_bytes), seed)
        changed = knobs.turn(machine, self.design, self.changes)
        outcome = gateway.simulate(changed, self.design, packets)
        if not outcome.mbps:
            raise Failure("this machine sends nothing, so it cannot be set beside the paper")
        return outcome


def in_parallel(
    function: Callable[..., T], calls: Iterable[tuple[object, ...]], jobs: int = -1
) -> list[T]:
    """Threads are enough, since the work is done by the core's processes."""
    tasks = (joblib.delayed(function)(*arguments) for arguments in calls)
    return list(joblib.Parallel(n_jobs=jobs, prefer="threads")(tasks))


def links(in_mbps: int, out_mbps: int) -> dict[str, object]:
    return {"links.in_mbps": in_mbps, "links.out_mbps": out_mbps}


BUFFERED: dict[str, object] = {"queues.transmit_buffer": 256}
IN_ORDER: dict[str, object] = {"queues.in_order": True}
AT_ONCE: dict[str, object] = {"links.take_turns": False}
UNBUFFERED: dict[str, object] = {"links.receive_mpackets": 1, "links.transmit_mpackets": 1}
EXPERIMENTS = {
    "voip": Experiment("voip"),
    "large": Experiment("large"),
    "typical": Experiment(),
    "three threads": Experiment(changes={"threads": 3}),
    "links 100/100": Experiment(changes=links(100, 100)),
    "links 80/100": Experiment(changes=links(80, 100)),
    "links 100/100, at once": Experiment(changes=links(100, 100) | AT_ONCE),
    "links 100/100, at once, no buffers": Experiment(
        changes=links(100, 100) | AT_ONCE | UNBUFFERED
    ),
    "naive": Experiment(design="naive", volume_bytes=VOLUME_BYTES // 2),
    "pipelined": Experiment(design="pipelined", volume_bytes=VOLUME_BYTES // 2),
    "superscalar": Experiment(design="superscalar", volume_bytes=VOLUME_BYTES // 2),
    "one thread": Experiment(changes={"threads": 1}, volume_bytes=VOLUME_BYTES // 2),
    "transmit buffer": Experiment(changes=BUFFERED),
    "in order": Experiment(changes=IN_ORDER),
    "both cures": Experiment(changes=BUFFERED | IN_ORDER),
    "links 100/100, at once, transmit buffer": Experiment(
        changes=links(100, 100) | AT_ONCE | BUFFERED
    ),
}

# Mbit/s, from sections 3.7.4 and 5.2 to 5.5.
PAPER_MBPS = {
    "voip": 80,
    "large": 128,
    "typical": 104,
    "three threads": 68,
    "links 100/100": 47,
    "links 80/100": 34,
}
PAPER_EIGHT_THREADS_MBPS = 120
PAPER_THREADS = 48
PAPER_CYCLES_A_BYTE = 1830  # of a thread's time (3.7.4)
PAPER_FORMULA = (1, 0.13)  # 5.7: the delay is so many ms for 1,000 bytes, plus so many
PAPER_THREAD_RATIO = 1.78
PAPER_DELAY_MS = {
    "voip": 0.25,
    "large": 1.9,
    "typical": 0.65,
    "links 100/100": 0.89,
    "links 80/100": 0.89,
}
PAPER_JITTER_MS = {"voip": 0.25, "typical": 0.65}
# The packets that each run of chapter 5 carried, and its length in milliseconds.
PAPER_RUNS = {
    "voip": (27100, 310),
    "large": (2172, 233),
    "typical": (8134, 557),
}
# Table 3.2: the bytes sent after each 10 ms.
PAPER_BYTES_SENT = {
    "three threads": (73722, 167986, 254334, 342810, 431936),
    "typical": (140212, 298226, 463064, 616708, 776190),
}
FITTED_ON = ("voip", "large", "three threads")
