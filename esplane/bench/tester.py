"""Runs trials through gateways inside esplane-bench, or over two real ports, and checks each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from esplane.bench import lap, oracle
from esplane.bench.oracle import Oracle, require
from esplane.bench.program import Json, Program, usable_cpus
from esplane.bench.scenario import INBOUND, Scenario
from esplane.captures import frames, loads
from esplane.toolkit.errors import InputError
from esplane.toolkit.outputs import scratch_folder

SIZE_MAX = 16110
OVERHEAD_MAX = 200  # more than any suite adds to a packet
MTU_MIN = 1500
PROTECT_TIMEOUT_S = 60
# A gateway drains between laps while its replay windows are rewound, which idles all cores but one.
REWOUND_LAP_PACKETS = 16384


@dataclass(frozen=True)
class Rig:
    """Where the gateway under test runs."""

    cores: int = 1  # for each gateway
    workers: int | None = None
    pair: bool = False
    profile: bool = False
    devices: Sequence[str] = ()  # to send on and to receive on, if the gateway is elsewhere
    peer_mac: bytes = lap.LINK_HEADER[:6]
    lossless: bool = True  # the gateway takes packets only as it has room
    hub: bool = False  # the first tunnel gets the outbound SAs of all, as with `remote: any`
    turns_back: bool = False  # the packets leave by the port that they came to
    settings: Json = field(default_factory=dict)  # further keys for the configuration

    def cpus(self) -> list[list[int]]:
        """Of each gateway."""
        available, count = usable_cpus(), 1 + (self.pair and not self.devices)
        if self.cores * count > len(available):
            raise InputError(
                f"this needs {self.cores * count} CPUs, and the process may use {len(available)}"
            )
        return [available[index * self.cores :][: self.cores] for index in range(count)]


def order_field(tunnel: Json | None) -> Json:
    """The output's protocol, and the place of its IP id or of its sequence number's low half."""
    if not tunnel:
        protocol, offset = lap.UDP, 4
    elif "ah" in tunnel:
        protocol, offset = oracle.AH, oracle.IP_HEADER + 10
    elif tunnel.get("udp_encap"):
        protocol, offset = lap.UDP, oracle.IP_HEADER + oracle.UDP_HEADER + 6
    else:
        protocol, offset = oracle.ESP, oracle.IP_HEADER + 6
    port = tunnel.get("remote_port", 0) if tunnel else lap.DISCARD_PORT
    return {"protocol": protocol, "udp_port": port, "order_offset": frames.ETHERNET_HEADER + offset}


def check_counters(counters: Json) -> None:
    drops = ", ".join(f"{count:,} as {name}" for name, count in counters["drops"].items() if count)
    require(not drops, f"it dropped {drops}")
    require(not counters["reordered"], f"it reordered {counters['reordered']:,} packets")


class Tester:
    """Made by open_tester()."""

    def __init__(self, scenario: Scenario, rig: Rig, program: Program, folder: Path) -> None:
        self.scenario, self.rig, self.program, self.folder = scenario, rig, program, folder
        self.oracle = Oracle(scenario.tunnels if rig.turns_back else scenario.sender_tunnels)
        self.sends_protected = scenario.protects and scenario.direction == INBOUND and not rig.pair
        self.gets_protected = scenario.protects and scenario.direction != INBOUND and not rig.pair
        self.gets_protected |= rig.turns_back
        self.rewinds = self.sends_protected and scenario.replay_window > 0
        self.about: Json = {}  # the gateway's crypto_engine, workers and threads
        self.clear: Sequence[bytes] = ()
        self.offered: Sequence[bytes] = ()
        self.checked = 0

    def open(self, largest: int) -> None:
        rig, scenario = self.rig, self.scenario
        configs = [
            str(
                scenario.write_config(
                    self.folder / f"{index}.yaml",
                    far=(index == 0) == (scenario.direction == INBOUND) and rig.pair,
                    cores=cpus,
                    busy_poll=rig.pair,
                    **({"workers": rig.workers} if rig.workers else {}),
                    **rig.settings,
                )
            )
            for index, cpus in enumerate([] if rig.devices else rig.cpus())
        ]
        self.about = self.program.ask(
            "open",
            configs=configs or None,
            devices=list(rig.devices) or None,
            from_wan=scenario.direction == INBOUND and not rig.pair,
            profile=rig.profile,
            lossless=rig.lossless,
            hub=rig.hub,
            turns_back=rig.turns_back,
            mtu=max(largest + OVERHEAD_MAX, MTU_MIN),
        )

    def load(self, load: loads.Load, packets: int | None = None, text: bool = False) -> None:
        """From now on, trials send that load."""
        usual = REWOUND_LAP_PACKETS if self.rewinds and self.rig.cores > 1 else lap.PACKETS
        self.load_lap(lap.make_lap(load, self.scenario.sender_tunnels, packets or usual, text))

    def load_lap(self, clear: Sequence[bytes]) -> None:
        self.clear = clear
        self.offered = protect(self.scenario, clear) if self.sends_protected else clear
        link_header = self.rig.peer_mac + lap.LINK_HEADER[6:]
        path = lap.write_packets(self.folder / "lap.pcap", self.offered, link_header)
        self.program.ask("load", path=str(path), rewind=self.rewinds)

    def run(self, seconds: float, **plan: Any) -> tuple[Json, list[bytes]]:
        """A trial's counts, which bench/trial.c lists, and its sample of the output, unchecked."""
        samples = self.folder / "samples.pcap"
        order = order_field(self.scenario.sender_tunnels[0] if self.gets_protected else None)
        counts = self.program.ask("trial", seconds=seconds, samples=str(samples), **order, **plan)
        counts["lost"] = counts["sent"] + counts["missed"] - counts["received"]
        return counts, lap.read_packets(samples)

    def check(self, counts: Json, samples: Sequence[bytes]) -> None:
        check_counters(counts)
        self.checked += self.oracle.check(self.clear, samples, self.gets_protected)
        if not self.rig.devices:
            require(not counts["strays"], "packets left with the wrong protocol")
        # Past a lost packet, the counter in the next one jumps too.
        if counts["received"] == counts["sent"]:
            require(not counts["out_of_order"], "packets left out of order")

    def trial(self, seconds: float, pps: float | None = None, queue: int | None = None) -> Json:
        """Saturates without a rate. Past `queue` waiting packets, more are lost."""
        counts, samples = self.run(seconds, pps=pps, queue=queue)
        self.check(counts, samples)
        return counts


@contextmanager
def open_tester(scenario: Scenario, rig: Rig, largest: int = 1500) -> Iterator[Tester]:
    """`largest` is the size of the largest clear packet that it will be given."""
    if largest > SIZE_MAX:
        raise InputError(f"the benchmark's packets have at most {SIZE_MAX:,} bytes")
    cpus = usable_cpus()[-1:] if rig.devices else [cpu for each in rig.cpus() for cpu in each]
    with scratch_folder() as folder, Program(cpus) as program:
        tester = Tester(scenario, rig, program, folder)
        tester.open(largest)
        yield tester


def protect(scenario: Scenario, clear: Sequence[bytes]) -> list[bytes]:
    """The lap as the far gateway would send it."""
    with open_tester(scenario.far_end(), Rig(), max(map(len, clear))) as far:
        far.load_lap(clear)
        counts, packets = far.run(PROTECT_TIMEOUT_S, packets=len(clear), keep_all=True)
        far.check(counts, packets[:: len(packets) // 64 + 1])
    return packets
