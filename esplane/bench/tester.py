"""Runs trials through gateways inside esplane-bench, and checks each."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from esplane.bench import fragments, lap, oracle
from esplane.bench.oracle import Oracle, require
from esplane.bench.program import Json, Program, usable_cpus
from esplane.bench.scenario import INBOUND, Scenario
from esplane.captures import frames, loads
from esplane.toolkit.errors import InputError
from esplane.toolkit.outputs import scratch_folder

SIZE_MAX = 16110
OVERHEAD_MAX = 200  # more than any suite adds to a packet
MTU = 1500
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
    mtu: int | None = None  # the WAN's; without one, every packet fits
    flows: int = 1  # by source port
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
        self.pieces: list[int] | None = None  # as in bench/tester.h
        self.fragmented = 0.0  # the share of the clear packets
        self.peer_mac = lap.LINK_HEADER[:6]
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
        roomy = max(largest + OVERHEAD_MAX * (not rig.devices), rig.mtu or 0, MTU)
        self.about = self.program.ask(
            "open",
            configs=configs or None,
            devices=list(rig.devices) or None,
            from_wan=scenario.direction == INBOUND and not rig.pair,
            profile=rig.profile,
            lossless=rig.lossless,
            hub=rig.hub,
            turns_back=rig.turns_back,
            mtus=[roomy, roomy if rig.devices else rig.mtu or roomy],
        )

    def load(self, load: loads.Load, packets: int | None = None, text: bool = False) -> None:
        """From now on, trials send that load."""
        usual = REWOUND_LAP_PACKETS if self.rewinds and self.rig.cores > 1 else lap.PACKETS
        tunnels = self.scenario.sender_tunnels
        self.load_lap(lap.make_lap(load, tunnels, packets or usual, text, ports=self.rig.flows))

    def load_lap(self, clear: Sequence[bytes]) -> None:
        rig, scenario = self.rig, self.scenario
        self.clear = self.offered = wan = clear
        self.pieces, self.fragmented = None, 0
        may_not_fit = rig.mtu and max(map(len, clear)) + OVERHEAD_MAX * scenario.protects > rig.mtu
        if self.sends_protected or (may_not_fit and not rig.devices):
            wan = protect(scenario, clear, rig.mtu)
        inbound = scenario.direction == INBOUND and not rig.pair
        self.offered = wan if inbound else clear
        if len(wan) > len(clear) and not rig.devices:
            out, back, through = fragments.pieces(
                wan, self.oracle.open if scenario.protects else None
            )
            self.pieces = through if rig.pair else back if inbound else out
            self.fragmented = sum(count > 1 for count in out) / len(clear)
        link_header = self.peer_mac + lap.LINK_HEADER[6:]
        path = lap.write_packets(self.folder / "lap.pcap", self.offered, link_header)
        self.program.ask("load", path=str(path), rewind=self.rewinds, pieces=self.pieces)

    def run(self, seconds: float, **plan: Any) -> tuple[Json, list[bytes]]:
        """A trial's counts, which bench/trial.c lists, and its sample of the output, unchecked."""
        samples = self.folder / "samples.pcap"
        order = order_field(self.scenario.sender_tunnels[0] if self.gets_protected else None)
        # The program counts the frames that it offers, and some of those may be fragments.
        each = len(self.offered) / len(self.clear)
        if plan.get("pps"):
            plan["pps"] *= each
        counts = self.program.ask("trial", seconds=seconds, samples=str(samples), **order, **plan)
        counts["lost"] = counts["sent"] + counts["missed"] - counts["received"]
        if each > 1:
            for name in ("sent", "missed", "received", "received_in_time", "lost"):
                counts[name] = math.ceil(counts[name] / each)
        return counts, lap.read_packets(samples)

    def check(self, counts: Json, samples: Sequence[bytes]) -> None:
        check_counters(counts)
        check = self.oracle.check_pieces if self.pieces else self.oracle.check
        self.checked += check(self.clear, samples, self.gets_protected)
        require(not counts["strays"], "packets left with the wrong protocol")
        require(not counts["out_of_order"], "packets left out of order")

    def trial(self, seconds: float, pps: float | None = None, queue: int | None = None) -> Json:
        """Saturates without a rate. Past `queue` waiting packets, more are lost."""
        counts, samples = self.run(seconds, pps=pps, queue=queue)
        self.check(counts, samples)
        return counts

    def flood(self, seconds: float, pps: float, queue: int | None = None) -> Json:
        """A trial at a rate that is meant to be too high."""
        return self.trial(seconds, pps, queue)


Kind = TypeVar("Kind", bound=Tester)


@contextmanager
def opened(kind: type[Kind], scenario: Scenario, rig: Rig, largest: int) -> Iterator[Kind]:
    """`largest` is the size of the largest clear packet that it will be given."""
    if largest > SIZE_MAX:
        raise InputError(f"the benchmark's packets have at most {SIZE_MAX:,} bytes")
    cpus = usable_cpus()[-1:] if rig.devices else [cpu for each in rig.cpus() for cpu in each]
    with scratch_folder() as folder, Program(cpus) as program:
        tester = kind(scenario, rig, program, folder)
        tester.open(largest)
        yield tester


def open_tester(scenario: Scenario, rig: Rig, largest: int = MTU) -> AbstractContextManager[Tester]:
    return opened(Tester, scenario, rig, largest)


def protect(scenario: Scenario, clear: Sequence[bytes], mtu: int | None = None) -> list[bytes]:
    """The lap as it crosses the WAN."""
    sender = scenario.far_end() if scenario.direction == INBOUND else scenario
    with open_tester(sender, Rig(mtu=mtu), max(map(len, clear))) as near:
        near.clear = near.offered = clear
        path = lap.write_packets(near.folder / "lap.pcap", clear)
        near.program.ask("load", path=str(path), rewind=False)
        counts, packets = near.run(PROTECT_TIMEOUT_S, packets=len(clear), keep_all=True)
        check_counters(counts)
        if len(packets) == len(clear):  # any others are all opened, to count their pieces
            near.check(counts, packets[:: len(packets) // 64 + 1])
    return packets
