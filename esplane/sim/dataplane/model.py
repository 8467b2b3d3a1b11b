"""esplane's own dataplane as a second machine: cores that run stages on an ordered ring.

It follows dataplane/runtime/placement.c and the step functions. An event is a whole batch, so
Python is fast enough here.
"""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from esplane.bench.rates import STAGES
from esplane.sim.dataplane.stage_costs import BATCH_MAX, StageCosts
from esplane.sim.job import NONE, Span
from esplane.sim.outcome import Fate, Outcome, Track
from esplane.sim.workload import FIXED_COST_BYTES, Workload, protected_bytes

RING_SLOTS = 32
TX_BATCHES_PER_STEP = 4
PORT_QUEUE_PACKETS = 2048
WORTH_WAKING_A_HELPER = 32
USUAL_WORKERS = 6

Step = Generator[
    int, None, bool
]  # yields the picoseconds that it spends; returns whether it worked


class Clock:
    """Calls things at their times, and those of one time in the order in which they were set."""

    def __init__(self) -> None:
        self.now = 0
        self.due: list[tuple[int, int, Callable[[], None]]] = []
        self.serials = itertools.count()

    def after(self, time_ps: int, action: Callable[[], None]) -> None:
        heapq.heappush(self.due, (self.now + time_ps, next(self.serials), action))

    def run(self) -> None:
        while self.due:
            self.now, _, action = heapq.heappop(self.due)
            action()


class Place(NamedTuple):
    rx: bool
    worker: bool
    tx: bool

    @property
    def role(self) -> str:
        return ", ".join(name for name, here in self._asdict().items() if here)


def place_stages(cores: int) -> list[Place]:
    """Up to three cores all do crypto. From four RX and TX get one, and from eight one each."""
    worker = Place(False, True, False)
    if cores < USUAL_WORKERS + 2:
        return [Place(True, cores <= 3, True), *[worker] * (cores - 1)]
    return [Place(True, False, False), *[worker] * (cores - 2), Place(False, False, True)]


@dataclass
class Batch:
    packets: list[int] = field(default_factory=list)
    done: bool = False
    crossed: int = 0


@dataclass
class Core:
    number: int
    place: Place
    busy_ps: int = 0
    batches: int = 0
    idle: Callable[[], None] | None = None  # what starts it again

    def wake(self) -> None:
        if self.idle:
            self.idle()
            self.idle = None


class Port:
    """A saturating port always has more. Any other queues what arrives, up to a limit."""

    def __init__(self, workload: Workload) -> None:
        self.arrivals = workload.arrivals_ps
        self.count = len(workload.sizes)
        self.seen = 0
        self.queue: deque[int] = deque()

    def take(self, now: int, room: int) -> list[int]:
        if self.arrivals is None:
            due = min(self.seen + room, self.count)
        else:
            due = int(self.arrivals.searchsorted(now, side="right"))
        self.queue.extend(range(self.seen, due)[: PORT_QUEUE_PACKETS - len(self.queue)])
        self.seen = due
        return [self.queue.popleft() for _ in range(min(room, len(self.queue)))]

    def next_due(self, now: int) -> int | None:
        if self.arrivals is None or self.seen == self.count or self.arrivals[self.seen] <= now:
            return None
        return int(self.arrivals[self.seen])


class Dataplane:
    def __init__(self, costs: StageCosts, cores: int, workload: Workload) -> None:
        self.clock = Clock()
        self.costs = costs.batch_ns
        self.crossed_buffers = 0  # freed, and still in another core's cache when RX fills them
        self.port = Port(workload)
        self.cores = [Core(*entry) for entry in enumerate(place_stages(cores))]
        self.workers = [core for core in self.cores if core.place.worker]
        self.rx_core, self.tx_core = self.cores[0], next(c for c in self.cores if c.place.tx)
        self.folded = self.rx_core.place.worker
        self.taken: set[Callable[[Core], Step]] = set()  # the stages whose turn some core has
        self.pressed = False
        arrangement = "turns" if self.folded else "apart"
        self.crossing = costs.crossing_ns.get(arrangement, dict.fromkeys(STAGES, 0.0))
        self.lead = 1 if self.folded else min(len(self.workers) + 1, RING_SLOTS // 2)
        self.open: Batch | None = None
        self.ring: deque[Batch] = deque()
        self.unclaimed: deque[Batch] = deque()
        self.alarm_ps: int | None = None
        # The costs are means over the load. A batch of large packets takes more of the crypto.
        weights = workload.sizes + FIXED_COST_BYTES
        self.weights = (weights / weights.mean()).tolist()
        self.visits: dict[str, list[tuple[list[int], int, int, int]]] = {
            stage: [] for stage in Place._fields
        }

    @property
    def now(self) -> int:
        return self.clock.now

    def cost(self, stages: tuple[str, ...], count: int, crossed: int) -> float:
        """For so many packets, of which so many cross cores."""
        return sum(self.costs[stage][count] + crossed * self.crossing[stage] for stage in stages)

    def spend(self, core: Core, stage: str, packets: list[int], time_ns: float) -> int:
        time_ps = round(time_ns * 1000)
        core.busy_ps += time_ps
        self.visits[stage].append((packets, self.now, self.now + time_ps, core.number))
        return time_ps

    def rx(self, core: Core) -> Step:
        worked, largest = False, 0
        for _ in range(self.lead):
            if not self.open and len(self.ring) == RING_SLOTS:
                break
            batch = self.open = self.open or Batch()
            if taken := self.port.take(self.now, BATCH_MAX - len(batch.packets)):
                crossed = min(self.crossed_buffers, len(taken))
                self.crossed_buffers -= crossed
                cost = self.cost(("port_receive", "rx"), len(taken), crossed)
                yield self.spend(core, "rx", taken, cost)
                batch.packets += taken
                worked = True
            # A batch goes on filling only while the workers have others to take.
            full = len(batch.packets) == BATCH_MAX
            if not batch.packets or len(self.unclaimed) >= (self.lead if full else 1):
                break
            self.publish(batch)
            worked, largest = True, max(largest, len(batch.packets))
            if not full:
                break
        self.pressed = largest >= WORTH_WAKING_A_HELPER
        return worked

    def publish(self, batch: Batch) -> None:
        self.open = None
        self.ring.append(batch)
        self.unclaimed.append(batch)
        if not self.folded and (helper := next((c for c in self.workers if c.idle), None)):
            helper.wake()

    def work(self, core: Core) -> Step:
        if not self.unclaimed:
            return False
        batch = self.unclaimed.popleft()
        self.rx_core.wake()
        count = len(batch.packets)
        weight = sum(self.weights[packet] for packet in batch.packets) / count
        helped = self.pressed and len(self.cores) > 1
        batch.crossed = count if helped or not self.folded else 0
        cost = self.cost(("worker",), count, batch.crossed)
        cost += self.cost(("crypto",), count, batch.crossed) * weight
        yield self.spend(core, "worker", batch.packets, cost)
        batch.done = True
        core.batches += 1
        self.tx_core.wake()
        return True

    def tx(self, core: Core) -> Step:
        retired = 0
        while retired < TX_BATCHES_PER_STEP and self.ring and self.ring[0].done:
            batch = self.ring[0]
            cost = self.cost(("tx", "port_transmit"), len(batch.packets), batch.crossed)
            yield self.spend(core, "tx", batch.packets, cost)
            self.crossed_buffers += self.ring.popleft().crossed
            self.rx_core.wake()
            retired += 1
        return retired > 0

    def set_alarm(self) -> None:
        due = self.port.next_due(self.now)
        if due is not None and due != self.alarm_ps:
            self.alarm_ps = due
            self.clock.after(due - self.now, self.rx_core.wake)

    def step(self, core: Core) -> Step:
        worked = False
        for stage, here in zip((self.rx, self.work, self.tx), core.place, strict=True):
            if here:
                worked |= yield from stage(core)
        return worked

    def in_turn(self, core: Core, stage: Callable[[Core], Step]) -> Step:
        self.taken.add(stage)
        worked = yield from stage(core)
        self.taken.remove(stage)
        if worked:
            for other in self.cores if self.pressed else [self.rx_core]:
                other.wake()
        return worked

    def step_in_turns(self, core: Core) -> Step:
        """Under load every core receives, works and sends, so its packets stay in its cache."""
        if self.rx in self.taken or not (core.place.rx or self.pressed):
            return False
        worked = yield from self.in_turn(core, self.rx)
        worked |= yield from self.work(core)
        if (core.place.tx or worked) and self.tx not in self.taken:
            worked |= yield from self.in_turn(core, self.tx)
        return worked

    def loop(self, core: Core) -> Generator[int | None, None, None]:
        """A real core polls. This one sleeps, and is woken by whatever it would have seen."""
        step = self.step_in_turns if self.folded else self.step
        while True:
            if not (yield from step(core)):
                if core.place.rx:
                    self.set_alarm()
                yield None

    def start(self, core: Core) -> None:
        loop = self.loop(core)

        def resume() -> None:
            if (time_ps := next(loop)) is None:
                core.idle = lambda: self.clock.after(0, resume)
            else:
                self.clock.after(time_ps, resume)

        self.clock.after(0, resume)

    def run(self) -> dict[str, Span]:
        for core in self.cores:
            self.start(core)
        self.clock.run()
        spans = {}
        for stage, visits in self.visits.items():
            cells = np.full((self.port.count, 3), NONE, dtype=np.int64)
            packets = [packet for visit in visits for packet in visit[0]]
            counts = [len(visit[0]) for visit in visits]
            cells[packets] = np.repeat([visit[1:] for visit in visits], counts, axis=0)
            spans[stage] = Span(*cells.T)
        return spans


def simulate(costs: StageCosts, cores: int, workload: Workload) -> Outcome:
    model = Dataplane(costs, cores, workload)
    spans = model.run()
    taken = spans["rx"].start_ps >= 0
    engines = [
        {
            "name": f"core {core.number}",
            "role": (model.rx_core if model.folded else core).place.role,
            "use": core.busy_ps / model.now,
            "batches": core.batches,
        }
        for core in model.cores
    ]
    return Outcome(
        workload=workload,
        inbound=costs.inbound,
        protected_bytes=protected_bytes(workload.sizes),
        fates=np.where(taken, np.where(spans["tx"].end_ps >= 0, Fate.SENT, 0), Fate.RX_MISSED),
        sequences=np.where(taken, np.cumsum(taken) - 1, NONE),
        arrival_ps=spans["rx"].start_ps if workload.arrivals_ps is None else workload.arrivals_ps,
        dispatch_ps=spans["worker"].start_ps,
        departure_ps=spans["tx"].end_ps,
        workers=spans["worker"].track,
        spans=spans,
        tracks=[Track(f"core {core.number}", "thread") for core in model.cores],
        end_ps=model.now,
        details={
            "design": f"esplane on {cores} of these cores",
            "crypto_engine": costs.crypto_engine,
            "engines": engines,
        },
    )
