"""The tester on two real ports, for a device that may lose and reorder, and is of any make."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from statistics import fmean
from typing import Any

from esplane.bench import lap, oracle
from esplane.bench.program import Json
from esplane.bench.scenario import INBOUND
from esplane.bench.tester import Tester, order_field
from esplane.captures import loads
from esplane.toolkit.errors import Failure, InputError

LAP_PACKETS = 16384  # a longer run of losses could be taken for reordering
LINK_TIMEOUT_S = 10
ARP_TIMEOUT_S = 3
GUESS_TIMEOUT_S = 0.5
PROBE_PPS, PROBE_S = 50, 0.08
QUIET_S = 0.2
HOPS_MAX = 32
NAT_PORT = 4500
# What a gateway whose keys we lack may send, as a tunnel's keys that order_field() reads.
KEYLESS: dict[str, Json] = {
    "ESP": {"esp": {}},
    "ESP in UDP": {"udp_encap": True},
    "AH": {"ah": {}},
}


@dataclass(frozen=True)
class Neighbours:
    """Who is on the two links."""

    mac: bytes | None = None  # the device's, on the link that we send to
    address: str | None = None  # or its address there
    answered: Sequence[str] = ()  # further addresses to stand in for, where we receive


def kind_of(packet: bytes) -> str:
    ports = {int.from_bytes(packet[at : at + 2]) for at in (20, 22)}
    if packet[9] == lap.UDP and NAT_PORT in ports and any(packet[28:32]) and len(packet) > 36:
        return "ESP in UDP"
    if packet[9] == lap.UDP and int.from_bytes(packet[22:24]) == lap.DISCARD_PORT:
        return "cleartext"
    return {oracle.ESP: "ESP", oracle.AH: "AH"}.get(packet[9], "")


class WireTester(Tester):
    """Without a tunnel in the scenario, `keyless` expects ESP or AH, and does not open it."""

    keyless = False
    seen = ""  # what has come back
    quiet_s = 1.0
    link_mbps = 0
    overhead = 0.0  # the bytes that a packet gains

    def meet(self, neighbours: Neighbours, keyless: bool) -> None:
        self.keyless = keyless
        self.totals: Counter[str] = Counter()
        tunnel = self.scenario.sender_tunnels[0]
        source, target = (str(IPv4Address(lap.host(tunnel, side))) for side in ("local", "remote"))
        far = [target, *[tunnel["remote"]] * (self.scenario.direction != INBOUND)]
        near = tunnel["local"] if self.sends_protected else source
        self.own = [[near], [*far, *neighbours.answered]]
        if neighbours.mac:
            self.peer_mac = neighbours.mac
            self.program.ask("arp", own=self.own)
            return
        # A router most often has its network's first address.
        first = str(IPv4Network((source, 24), strict=False)[1])
        ask = neighbours.address or (tunnel["remote"] if self.sends_protected else first)
        seconds = ARP_TIMEOUT_S if neighbours.address else GUESS_TIMEOUT_S
        if mac := self.program.ask("arp", own=self.own, ask=ask, seconds=seconds)["mac"]:
            self.peer_mac = bytes.fromhex(mac.replace(":", ""))
        elif neighbours.address:
            raise Failure(
                f"{ask} does not answer ARP on {self.rig.devices[0]}: check the order of the two "
                "ports, or give --peer-mac"
            )

    def load(self, load: loads.Load, packets: int | None = None, text: bool = False) -> None:
        super().load(load, LAP_PACKETS, text)
        if len(self.offered) > len(self.clear):
            raise InputError(f"load {load.name} does not fit the WAN's MTU once it is protected")
        self.wait_for_link()

    def run(self, seconds: float, **plan: Any) -> tuple[Json, list[bytes]]:
        """The counts are those that bench/wire.c lists."""
        path = self.folder / "samples.pcap"
        tunnel = self.scenario.sender_tunnels[0] if self.gets_protected else KEYLESS.get(self.seen)
        plan |= order_field(tunnel) | {"quiet": self.quiet_s, "samples": str(path)}
        counts = self.program.ask("wire", seconds=seconds, **plan)
        # Fragments inside ESP show only as more packets than were sent.
        if counts["fragments"] or (tunnel and counts["received"] > 1.02 * counts["sent"] + 1):
            raise Failure(oracle.FRAGMENTED)
        counts["lost"] = max(counts["sent"] - counts["received"], 0)
        return counts, lap.read_packets(path)

    def check(self, counts: Json, samples: Sequence[bytes]) -> None:
        self.totals.update({name: counts[name] for name in ("sent", "reordered", "duplicated")})
        if not counts["received"] or self.keyless:
            return
        opened = [self.oracle.open(one) for one in samples] if self.gets_protected else samples
        for packet in opened:
            oracle.refuse_fragment(packet)
            oracle.check_clear(self.clear, packet, HOPS_MAX)
        self.checked += len(samples)

    def trial(self, seconds: float, pps: float | None = None, queue: int | None = None) -> Json:
        """Without a `queue`, it is for the delay."""
        return self.checked_run(seconds, pps=pps, timed=queue is None)

    def flood(self, seconds: float, pps: float, queue: int | None = None) -> Json:
        return self.checked_run(seconds, pps=pps, flood=True)

    def checked_run(self, seconds: float, **plan: Any) -> Json:
        counts, samples = self.run(seconds, **plan)
        self.check(counts, samples)
        return counts

    def wait_for_link(self) -> None:
        """Also learns what comes back, how long it takes, and how much larger it is."""
        deadline = time.monotonic() + LINK_TIMEOUT_S
        while True:
            counts, samples = self.run(PROBE_S, pps=PROBE_PPS)
            kind = kind_of(samples[0]) if samples else ""
            if self.keyless and kind in KEYLESS and kind != self.seen:
                self.seen = kind
            elif counts["received"] and (kind != "cleartext" or not self.keyless):
                if not counts["lost"] or time.monotonic() > deadline - LINK_TIMEOUT_S / 2:
                    break
            elif kind or time.monotonic() > deadline:
                raise Failure(self.why_nothing(kind))
        self.check(counts, samples)
        self.seen = kind or ("ESP in UDP" if self.gets_protected else "cleartext")
        self.link_mbps = counts["link_mbps"]
        if not counts["lost"]:
            self.quiet_s = QUIET_S + 2 * counts["delay_us"]["min"] / 1e6
        if self.seen != "cleartext":  # the probe's first packet is the lap's
            self.overhead = len(samples[0]) - len(self.clear[0])
        if self.gets_protected:
            self.overhead = fmean(len(one) - len(self.oracle.open(one)) for one in samples)

    def why_nothing(self, kind: str) -> str:
        first, second = self.rig.devices
        if kind:
            cures = {"cleartext": "say --pair or --plain"}
            cure = cures.get(kind, "give -c with the gateway's manual keys, or say --keyless")
            return f"what was sent on {first} came back on {second} as {kind}: {cure}"
        cure = "check the order of the two ports, --gateway or --peer-mac, and the gateway's policy"
        if address := self.program.ask("arp", own=self.own)["unanswered"]:
            cure = f"ARP there asks for {address}: if it is the next hop, give it as --answer-arp"
        return f"nothing sent on {first} came back on {second}: {cure}"
