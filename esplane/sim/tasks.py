"""The work on a packet, as instructions and memory references: encrypt, encapsulate and hash."""

from esplane.captures.loads import Integers
from esplane.sim.job import Action, Code, Job, Operand
from esplane.sim.machine import Machine, Task
from esplane.sim.placement import MEMORIES, Layout
from esplane.sim.workload import (
    AES_BLOCK,
    ESP_HEADER_AND_IV,
    ICV,
    IP_HEADER_MIN,
    ciphertext_bytes,
)

WORD = 4
SHA1_BLOCK = 64
SHA1_PADDING = 9
HMAC_EXTRA_BLOCKS = 3  # RFC 2104 as written: the two keyed pads, and the inner digest
INBOUND_NAMES = {"encrypt": "decrypt", "encapsulate": "decapsulate", "hash": "verify"}


def units_of(sizes: Integers, unit: int) -> Integers:
    return -(-sizes // unit)


class Tasks:
    """Owns the job's buses, and writes the steps that use them."""

    def __init__(self, job: Job, machine: Machine, layout: Layout, sizes: Integers) -> None:
        self.job = job
        self.machine = machine
        self.program = machine.program
        self.homes = layout.homes
        self.ciphertext = ciphertext_bytes(sizes)
        self.buses: dict[str, int] = {}
        cycle = machine.cycle_ps
        for name in MEMORIES[1:]:
            memory = machine.memory(name)
            self.buses[name] = job.bus(
                memory.width_bytes, memory.word_cycles * cycle, memory.latency_cycles * cycle
            )
        for name, accelerator in vars(machine.accelerators).items():
            if accelerator.units:
                word_ps = WORD * 8e6 / accelerator.mbps
                setup_ps = accelerator.setup_cycles * cycle
                self.buses[name] = job.bus(WORD, word_ps, 0, accelerator.units, setup_ps)

    def access(
        self, code: Code, bus: str, size: Operand = WORD, count: int = 1, instructions: float = 0
    ) -> None:
        """So many references, with further instructions spread among them."""
        cycles = self.program.instructions_per_reference + instructions / count
        time = cycles * self.machine.cycle_ps
        code.add(Action.ACCESS, self.buses[bus], time=time, amount=size, repeat=count)

    def use(
        self, code: Code, data: str, size: int, count: int = 1, instructions: float = 0
    ) -> None:
        """References to a thread's data. In local memory they stall it without a context swap."""
        if count and self.homes[data] != "local":
            self.access(code, self.homes[data], size, count, instructions)
            return
        local = self.machine.memories.local
        stall = local.latency_cycles + -(-size // local.width_bytes) * local.word_cycles
        cycles = count * (self.program.instructions_per_reference + stall) + instructions
        code.add(Action.RUN, time=cycles * self.machine.cycle_ps)

    def move_packet(self, code: Code, size: Operand, instructions: float = 0) -> None:
        self.access(code, self.homes["packets"], size, instructions=instructions)

    def move_mpacket(self, code: Code) -> None:
        size = self.machine.links.mpacket_bytes
        self.move_packet(code, size, self.program.instructions_per_mpacket)

    def encrypt(self, code: Code) -> None:
        size = self.ciphertext
        if "cipher" in self.buses:
            self.move_packet(code, size)
            self.access(code, "cipher", size)
            self.move_packet(code, size)
            return
        with code.loop(units_of(size, self.program.chunk_bytes)):
            self.move_packet(code, size)
            with code.loop(size // AES_BLOCK):
                self.use(code, "chunk", AES_BLOCK)
                self.use(code, "tables", WORD, self.program.table_reads_per_aes_block)
                self.use(code, "chunk", AES_BLOCK)
            self.move_packet(code, size)

    def encapsulate(self, code: Code) -> None:
        self.move_packet(code, IP_HEADER_MIN)
        headers = IP_HEADER_MIN + ESP_HEADER_AND_IV
        self.move_packet(code, headers, self.program.instructions_per_header)

    def hash(self, code: Code) -> None:
        size = self.ciphertext + ESP_HEADER_AND_IV
        if "hash" in self.buses:
            self.move_packet(code, size)
            self.access(code, "hash", size)
        else:
            blocks = units_of(size + SHA1_PADDING, SHA1_BLOCK) + HMAC_EXTRA_BLOCKS
            references = self.program.variable_references_per_sha1_block
            instructions = self.program.instructions_per_sha1_block
            with code.loop(units_of(size, self.program.chunk_bytes)):
                self.move_packet(code, size)
                with code.loop(blocks):
                    self.use(code, "chunk", SHA1_BLOCK)
                    self.use(code, "variables", WORD, references, instructions)
        self.move_packet(code, ICV)

    def perform(self, code: Code, task: Task, inbound: bool) -> None:
        """Undoing a task costs what doing it does (Brooker, 4.5)."""
        steps = {"encrypt": self.encrypt, "encapsulate": self.encapsulate, "hash": self.hash}
        with code.span(INBOUND_NAMES[task] if inbound else task):
            steps[task](code)
