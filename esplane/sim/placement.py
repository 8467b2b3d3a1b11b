"""Decides where a design's data lives, and refuses a machine that cannot hold it."""

from dataclasses import dataclass

from esplane.sim.machine import TASKS, Design, Machine, Stage, Task
from esplane.toolkit.errors import InputError

MEMORIES = ("local", "scratch", "sram", "dram")


class ImpossibleMachine(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"impossible machine: {cause}")


@dataclass(frozen=True)
class Layout:
    homes: dict[str, str]  # the memory of each kind of data
    used_bytes: dict[str, int]  # by memory; for local, on the fullest engine


def stages_of(design: Design) -> tuple[Stage, ...]:
    return design.stages or (Stage(TASKS, 1),)


def thread_data(machine: Machine, tasks: tuple[Task, ...]) -> set[str]:
    """A task that an accelerator does needs no working set."""
    data = set()
    if "encrypt" in tasks and not machine.accelerators.cipher.units:
        data |= {"tables", "chunk"}
    if "hash" in tasks and not machine.accelerators.hash.units:
        data |= {"variables", "chunk"}
    return data


def demands(
    machine: Machine, design: Design, largest_packet: int, homes: dict[str, str], memory: str
) -> dict[str, tuple[int, int]]:
    """For each kind of data in a memory, how many copies and of how many bytes."""
    program, queues = machine.program, machine.queues
    sizes = {
        "tables": program.table_bytes,
        "variables": program.variable_bytes,
        "chunk": program.chunk_bytes,
    }
    by_stage = []
    for stage in stages_of(design):
        threads = design.threads * (1 if memory == "local" else stage.engines * design.pipelines)
        here = [name for name in sizes if name in thread_data(machine, stage.tasks)]
        by_stage.append({name: 1 if name == "tables" else threads for name in here})
    by_stage = [{k: n for k, n in stage.items() if homes[k] == memory} for stage in by_stage]
    if memory == "local":
        by_stage = [max(by_stage, key=lambda stage: sum(n * sizes[k] for k, n in stage.items()))]
    needed = {name: (sum(stage.get(name, 0) for stage in by_stage), sizes[name]) for name in sizes}
    if homes["packets"] == memory:
        buffers = design.threads * design.pipelines * sum(s.engines for s in stages_of(design))
        if design.stages:
            between = queues.stage_buffer * design.pipelines * (len(design.stages) - 1)
            buffers += queues.ring_slots + between + queues.transmit_buffer
        needed["packets"] = (buffers, largest_packet)
    return {name: need for name, need in needed.items() if need[0]}


def total(needed: dict[str, tuple[int, int]]) -> int:
    return sum(copies * size for copies, size in needed.values())


def check_engines(machine: Machine, design: Design) -> None:
    if design.engines > machine.engines.count:
        raise ImpossibleMachine(
            f"the design needs {design.engines} engines, receive and transmit included, "
            f"and engines.count is {machine.engines.count}"
        )
    if design.threads > machine.engines.contexts:
        raise ImpossibleMachine(
            f"{design.threads} threads need as many contexts, "
            f"and engines.contexts is {machine.engines.contexts}"
        )


def lay_out(machine: Machine, design: Design, largest_packet: int) -> Layout:
    check_engines(machine, design)
    homes = dict(vars(machine.placement))
    if homes["variables"] == "auto":
        homes["variables"] = "local"
        local = total(demands(machine, design, largest_packet, homes, "local"))
        if local > machine.memories.local.bytes:
            homes["variables"] = "sram"
    used = {}
    for memory in MEMORIES:
        needed = demands(machine, design, largest_packet, homes, memory)
        used[memory] = total(needed)
        if used[memory] > machine.memory(memory).bytes:
            parts = " + ".join(f"{name} {n} x {size:,}" for name, (n, size) in needed.items())
            raise ImpossibleMachine(
                f"the working set does not fit {memory} memory: {parts} = {used[memory]:,} bytes, "
                f"and it has {machine.memory(memory).bytes:,}. Change "
                f"{' or '.join(f'placement.{name}' for name in needed)}, or run fewer threads"
            )
    return Layout(homes, used)
