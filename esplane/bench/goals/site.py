"""What a site's features cost: `esplane run` with each of them, beside a plain one on one core."""

import struct
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from ipaddress import IPv6Address
from pathlib import Path
from statistics import median

from esplane.bench import lap
from esplane.bench.gateway import PCAP_MACS, Gateway, Site, wait_until
from esplane.bench.goals.compare import FLOWS, MTU, SINK, WINDOWS, CpuMeter
from esplane.bench.program import usable_cpus
from esplane.bench.scenario import Scenario
from esplane.captures import frames
from esplane.captures.loads import find_load
from esplane.toolkit.outputs import scratch_folder

PLAIN = Scenario(esp="aes128gcm16")
VLAN = 7
NEAR, FAR = IPv6Address("2001:db8:a::"), IPv6Address("2001:db8:b::")
IPV6_ENDS = {
    "local": "2001:db8::1",
    "remote": "2001:db8::2",
    "local_ts": [f"{NEAR}/64"],
    "remote_ts": [f"{FAR}/64"],
}
IPV6_PORTS = {
    "lan": {"address": f"{NEAR + 1}/64"},
    "wan": {"address": "2001:db8::1/64", "gateway": "2001:db8::fe"},
}
QOS = {
    "rate": "100Gbit",
    "classes": [
        {"name": "voice", "match": {"dscp": "ef"}, "priority": True, "rate": "1Gbit"},
        {"name": "bulk", "weight": 1},
    ],
}


def ipv4_lap(scenario: Scenario) -> list[bytes]:
    return lap.make_lap(find_load("64"), scenario.tunnels, flows=FLOWS)


def ipv6_lap(_: Scenario) -> list[bytes]:
    header = struct.pack("!IHBB", 6 << 28, 24, lap.UDP, lap.TTL)
    udp = struct.pack("!HHHH", lap.FIRST_PORT, lap.DISCARD_PORT, 24, 1) + bytes(16)
    return [
        header + (NEAR + 10 + i % 50).packed + (FAR + 10 + i % FLOWS).packed + udp
        for i in range(lap.PACKETS)
    ]


@dataclass(frozen=True)
class Feature:
    title: str
    goal: float  # per cent of the plain rate
    scenario: Scenario = PLAIN
    site: Site = field(default_factory=Site)
    link: bytes = frames.IPV4  # what follows the MAC addresses
    packets: Callable[[Scenario], Sequence[bytes]] = ipv4_lap

    def start(self, parent: Path) -> Gateway:
        folder = Path(tempfile.mkdtemp(dir=parent))
        capture = lap.write_packets(
            folder / "in.pcap", self.packets(self.scenario), PCAP_MACS + self.link
        )
        devices = (f"net_pcap0,rx_pcap={capture},infinite_rx=1", SINK)
        return Gateway(self.scenario, devices, MTU, usable_cpus()[0], folder, self.site)


def with_keys(**keys: object) -> Scenario:
    return replace(PLAIN, user_tunnels=[PLAIN.tunnel(0) | keys])


def features() -> dict[str, Feature]:
    tagged = Site({role: keys | {"vlan": VLAN} for role, keys in Site().ports.items()})
    return {
        "vlan": Feature(
            "a VLAN tag on both ports",
            92,
            site=tagged,
            link=struct.pack("!HH", 0x8100, VLAN) + frames.IPV4,
        ),
        "udp": Feature("UDP encapsulation", 92, with_keys(udp_encap=True)),
        "ipv6": Feature(
            "IPv6 in IPv6", 92, with_keys(**IPV6_ENDS), Site(IPV6_PORTS), frames.IPV6, ipv6_lap
        ),
        "qos": Feature("QoS with two classes", 75, site=Site(settings={"qos": QOS})),
        "tunnels": Feature("250 tunnels", 80, replace(PLAIN, tunnel_count=250)),
    }


def share_of_plain(feature: Feature, seconds: float) -> float:
    """In per cent. A drop or a reordering fails the run."""
    with scratch_folder() as folder, ExitStack() as stack:
        gateways = [stack.enter_context(each.start(folder)) for each in (feature, Feature("", 0))]
        for gateway in gateways:
            wait_until(gateway, gateway.sent)
        shares = []
        for _ in range(WINDOWS):
            meter = CpuMeter(gateways)
            time.sleep(seconds / WINDOWS)
            ours, plain = meter.rates()
            shares.append(100 * ours / plain)
    return median(shares)
