"""Searches a space of designs for the Pareto front of throughput against p99 delay."""

import importlib
import itertools
import math
import random
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import joblib

from esplane.sim import gateway, knobs, placement
from esplane.sim.experiments import in_parallel
from esplane.sim.machine import TASKS, Machine
from esplane.sim.results import result_of
from esplane.sim.workload import Workload, protected_bytes
from esplane.toolkit.errors import Failure, InputError

Space = dict[str, list[str]]
Choice = tuple[str, ...]  # one value for each key of the space

VOLUME_BYTES = 500_000
GENERATIONS = 10  # the first is spread widely, and the rest are neighbours of the fronts
DRAWS_PER_RUN = 50
DASK_TIMEOUT_S = 10


@dataclass(frozen=True)
class Point:
    settings: dict[str, str]
    hardware: str
    mbps: float
    p99_us: float
    loss: float
    reordered_share: float

    def beats(self, other: "Point") -> bool:
        mine, theirs = (self.mbps, -self.p99_us), (other.mbps, -other.p99_us)
        return mine != theirs and mine[0] >= theirs[0] and mine[1] >= theirs[1]


def default_space(machine: Machine) -> Space:
    workers = max(machine.engines.count - 2, 1)
    splits: list[tuple[int, ...]] = [(workers,)]
    splits += [(first, workers - first) for first in range(1, workers)]
    splits += [(first, 1, workers - first - 1) for first in range(1, workers - 1)]
    space: dict[str, Sequence[object]] = {
        "stages": ["+".join(map(str, split)) for split in splits],
        "threads": range(1, machine.engines.contexts + 1),
        "placement.tables": ["scratch", "sram"],
        "placement.variables": ["auto", "scratch", "sram"],
        "placement.chunk": ["local", "scratch"],
        "queues.ring_slots": [2, 8, 32],
        "queues.stage_buffer": [0, 8],
        "queues.transmit_buffer": [0, 32],
        "accelerators.cipher.units": [0, 1],
        "accelerators.hash.units": [0, 1],
    }
    return {key: [str(value) for value in values] for key, values in space.items()}


def space_of(machine: Machine, vary: Sequence[str], fixed: Container[str]) -> Space:
    if not vary:
        return {key: values for key, values in default_space(machine).items() if key not in fixed}
    space: Space = {}
    for key, values in (knobs.split(text, "--vary") for text in vary):
        listed = [*space.get(key, []), *(value.strip() for value in values.split(","))]
        space[key] = list(dict.fromkeys(listed))
    return space


def hardware_of(machine: Machine) -> str:
    present = [
        f"{part.units} {name}" for name, part in vars(machine.accelerators).items() if part.units
    ]
    return f"accelerators: {', '.join(present)}" if present else "no accelerators"


def fronts(points: Sequence[Point]) -> dict[str, list[Point]]:
    """One front for each set of accelerators, since more hardware would beat all else."""
    found: dict[str, list[Point]] = {}
    for point in sorted(points, key=lambda point: (point.mbps, point.p99_us)):
        front = found.setdefault(point.hardware, [])
        while front and point.beats(front[-1]):
            front.pop()
        if not front or point.mbps > front[-1].mbps:
            front.append(point)
    return dict(sorted(found.items(), key=lambda item: item[1][-1].mbps))


def behaviour(machine: Machine, design: str, layout: placement.Layout) -> str:
    """The same for two machines that differ only in what goes unused."""
    if len(machine.design(design).stages) < 2:
        machine = replace(machine, queues=replace(machine.queues, stage_buffer=0))
    homes = [layout.homes[data] for data in sorted(placement.thread_data(machine, TASKS))]
    return repr([vars(machine) | {"placement": layout.homes["packets"]}, homes])


def measure(
    machine: Machine, design: str, workload: Workload, inbound: bool, settings: dict[str, str]
) -> Point:
    result = result_of(gateway.simulate(machine, design, workload, inbound))
    reordered = result["reordered"] / max(result["packets"]["out"], 1)
    delay = result["delay_us"]["p99"]
    return Point(settings, hardware_of(machine), result["mbps"], delay, result["loss"], reordered)


class Search:
    def __init__(
        self, machine: Machine, design: str, workload: Workload, inbound: bool, space: Space
    ) -> None:
        self.machine, self.design, self.space = machine, design, space
        self.workload, self.inbound = workload, inbound
        self.largest_packet = int(protected_bytes(workload.sizes).max())
        self.size = math.prod(len(values) for values in space.values())
        self.random = random.Random(workload.seed)
        self.seen: set[Choice] = set()
        self.behaviours: set[str] = set()
        self.points: list[Point] = []
        self.impossible: list[str] = []
        self.unchanged = {
            key: [v for v in values if knobs.turn(machine, design, {key: v}, "--vary") == machine]
            for key, values in space.items()
        }

    def possible(self, choice: Choice) -> Iterator[tuple[object, ...]]:
        """The arguments of a run, unless its like has been done or it cannot be built."""
        if choice in self.seen:
            return
        self.seen.add(choice)
        settings = dict(zip(self.space, choice, strict=True))
        machine = knobs.turn(self.machine, self.design, settings, "--vary")
        try:
            layout = placement.lay_out(machine, machine.design(self.design), self.largest_packet)
        except placement.ImpossibleMachine as error:
            self.impossible.append(str(error))
            return
        key = behaviour(machine, self.design, layout)
        if key not in self.behaviours:
            self.behaviours.add(key)
            yield machine, self.design, self.workload, self.inbound, settings

    def starting_points(self) -> Iterator[Choice]:
        """The machine as it stands, with each set of accelerators."""
        return itertools.product(
            *(
                values if key.endswith(".units") else (self.unchanged[key] or values)[:1]
                for key, values in self.space.items()
            )
        )

    def anywhere(self) -> Choice:
        return tuple(self.random.choice(values) for values in self.space.values())

    def near(self, front: list[Point]) -> Choice:
        """A point of the front with about two of its keys drawn afresh."""
        parent = self.random.choice(front).settings
        return tuple(
            self.random.choice(values) if self.random.random() < 2 / len(parent) else parent[key]
            for key, values in self.space.items()
        )

    def draws(self, runs: int) -> Iterator[Choice]:
        found = list(fronts(self.points).values())
        yield from self.starting_points()
        for _ in range(runs * DRAWS_PER_RUN):
            yield self.near(self.random.choice(found)) if found else self.anywhere()

    def evaluate(self, choices: Iterator[Choice], runs: int, jobs: int) -> None:
        calls = itertools.chain.from_iterable(map(self.possible, choices))
        points = in_parallel(measure, list(itertools.islice(calls, runs)), jobs)
        self.points += [point for point in points if point.mbps]

    def run(self, runs: int, jobs: int, tell: Callable[[str], None]) -> None:
        """Try every point if `runs` allows it, and otherwise evolve the front."""
        if self.size <= runs:
            self.evaluate(itertools.product(*self.space.values()), runs, jobs)
        else:
            for generation in range(GENERATIONS):
                share = (runs + GENERATIONS - 1 - generation) // GENERATIONS
                self.evaluate(self.draws(share), share, jobs)
                tell(f"{len(self.points)} of {runs} runs")
        if not self.points:
            raise InputError(self.impossible[0] if self.impossible else "no design sent a packet")


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Inside, joblib sends its work to a Dask scheduler, if there is an address."""
    if address is None:
        yield
        return
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise Failure("--dask needs Dask: install the Python package distributed") from None
    try:
        client = distributed.Client(address, timeout=DASK_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask: no scheduler at {address}: {error}") from None
    with client, joblib.parallel_backend("dask"):
        yield
