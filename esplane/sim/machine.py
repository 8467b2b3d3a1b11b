"""The machine file: its keys and their limits. ixp2400.yaml explains them."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from esplane.sim import settings
from esplane.sim.settings import Range
from esplane.toolkit.daemon import LIBEXEC
from esplane.toolkit.errors import InputError

ENGINES_MAX = 62  # the core has 64, and each link takes one
THREADS_MAX = 64
REFERENCES_MAX = 2000

EngineCount = Annotated[int, Range(1, ENGINES_MAX)]
ThreadCount = Annotated[int, Range(1, THREADS_MAX)]
Cycles = Annotated[float, Range(0, 1_000_000)]
Bytes = Annotated[int, Range(0, 1 << 40)]
Mbps = Annotated[float, Range(0.1, 1_000_000)]
Slots = Annotated[int, Range(1, 65536)]
BufferSlots = Annotated[int, Range(0, 65536)]
References = Annotated[int, Range(0, REFERENCES_MAX)]
MemoryName = Literal["local", "scratch", "sram", "dram"]
Task = Literal["encrypt", "encapsulate", "hash"]

TASKS: tuple[Task, ...] = ("encrypt", "encapsulate", "hash")


@dataclass(frozen=True)
class Engines:
    count: EngineCount
    clock_mhz: Annotated[float, Range(1, 10_000)]
    contexts: ThreadCount


@dataclass(frozen=True)
class Memory:
    bytes: Bytes
    latency_cycles: Cycles
    width_bytes: Annotated[int, Range(1, 1024)]
    word_cycles: Annotated[float, Range(0, 1000)]


@dataclass(frozen=True)
class Memories:
    local: Memory
    scratch: Memory
    sram: Memory
    dram: Memory


@dataclass(frozen=True)
class Links:
    in_mbps: Mbps
    out_mbps: Mbps
    take_turns: bool
    mpacket_bytes: Annotated[int, Range(32, 2048)]
    receive_mpackets: Slots
    transmit_mpackets: Slots
    mpacket_error_rate: Annotated[float, Range(0, 1)]


@dataclass(frozen=True)
class Accelerator:
    units: Annotated[int, Range(0, 64)]
    setup_cycles: Cycles
    mbps: Mbps


@dataclass(frozen=True)
class Accelerators:
    cipher: Accelerator
    hash: Accelerator


@dataclass(frozen=True)
class Stage:
    tasks: tuple[Task, ...]
    engines: EngineCount


@dataclass(frozen=True)
class Design:
    threads: ThreadCount
    pipelines: EngineCount
    stages: tuple[Stage, ...]

    def __post_init__(self) -> None:
        tasks = tuple(task for stage in self.stages for task in stage.tasks)
        if self.stages and (tasks != TASKS or not all(stage.tasks for stage in self.stages)):
            raise ValueError(f"must share out {', '.join(TASKS)} among its stages, in that order")
        if not self.stages and self.pipelines > 1:
            raise ValueError("has no stages, so it can have only one pipeline")

    @property
    def engines(self) -> int:
        workers = self.pipelines * sum(stage.engines for stage in self.stages)
        return workers + 2 if self.stages else 1


@dataclass(frozen=True)
class Queues:
    ring_slots: Slots
    ring_order: Literal["fifo", "priority"]
    priority_bytes: Annotated[int, Range(0, 65535)]
    stage_buffer: BufferSlots
    transmit_buffer: BufferSlots
    in_order: bool


@dataclass(frozen=True)
class Placement:
    tables: MemoryName
    variables: Literal["auto", "local", "scratch", "sram", "dram"]
    chunk: MemoryName
    packets: Literal["scratch", "sram", "dram"]


@dataclass(frozen=True)
class Program:
    table_bytes: Bytes
    variable_bytes: Bytes
    chunk_bytes: Annotated[int, Range(64, 65536)]
    instructions_per_reference: Annotated[float, Range(0, 1000)]
    instructions_per_sha1_block: Cycles
    instructions_per_header: Cycles
    instructions_per_mpacket: Cycles
    table_reads_per_aes_block: References
    variable_references_per_sha1_block: References


@dataclass(frozen=True)
class Machine:
    engines: Engines
    memories: Memories
    links: Links
    accelerators: Accelerators
    designs: dict[str, Design]
    queues: Queues
    placement: Placement
    program: Program

    @property
    def cycle_ps(self) -> float:
        return 1e6 / self.engines.clock_mhz

    def memory(self, name: str) -> Memory:
        found: Memory = getattr(self.memories, name)
        return found

    def design(self, name: str) -> Design:
        if name not in self.designs:
            raise InputError(f'no design is called "{name}": choose {", ".join(self.designs)}')
        return self.designs[name]


def ixp2400_text() -> str:
    return (LIBEXEC / "ixp2400.yaml").read_text(encoding="utf-8")


@cache
def ixp2400() -> Machine:
    node = settings.parse(ixp2400_text().encode(), "ixp2400.yaml")
    assert node is not None
    machine: Machine = settings.read(node, Machine)
    return machine
