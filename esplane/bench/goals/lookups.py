"""Tables that make a packet's lookups hard, each with a lap of 1,000 flows or more."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv4Network

from esplane.bench import lap
from esplane.bench.program import Json
from esplane.bench.scenario import INBOUND, Scenario
from esplane.bench.tester import Rig
from esplane.captures.loads import find_load

FLOWS = 1000
LOAD = "64"
PLAIN = Scenario(esp="aes128gcm16")
NEAR, FAR = IPv4Network("10.0.0.0/9"), IPv4Network("10.128.0.0/9")
FIRST_RULE_PORT = 10_000


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    packets: Sequence[bytes]
    rig: Rig = field(default_factory=Rig)


def packet(index: int, source: IPv4Network, destination: IPv4Network, **fields: int) -> bytes:
    """Between two hosts of these networks."""
    chance = random.Random(index)
    hosts = (each[chance.randrange(each.num_addresses)] for each in (source, destination))
    payload = chance.randbytes(int(LOAD) - 28)
    return lap.udp_packet(index, b"".join(host.packed for host in hosts), payload, **fields)


def tunnel(index: int, local: Sequence[IPv4Network], remote: Sequence[IPv4Network]) -> Json:
    networks = {"local_ts": list(map(str, local)), "remote_ts": list(map(str, remote))}
    return PLAIN.tunnel(index) | networks


def with_rules(rules: Sequence[Json], packets: Sequence[bytes]) -> Setup:
    scenario = replace(PLAIN, user_tunnels=[tunnel(0, [NEAR], [FAR])])
    return Setup(scenario, packets, Rig(settings={"policies": list(rules)}))


def protect(**match: object) -> Json:
    return {"action": "protect", "tunnel": "t0", **match}


def tunnels(count: int, direction: str = PLAIN.direction, hub: bool = False) -> Setup:
    """One flow for each."""
    scenario = replace(PLAIN, tunnel_count=count, direction=direction)
    packets = lap.make_lap(find_load(LOAD), scenario.sender_tunnels, FLOWS)
    return Setup(scenario, packets, Rig(hub=hub))


def port_rules(count: int, fragments: int = 0) -> Setup:
    """Every other rule discards, and the flows meet the rest. No first fragment comes."""
    chance = random.Random(1)
    rules = [
        (protect() if n % 2 else {"action": "discard"})
        | {"protocol": "udp", "remote_port": FIRST_RULE_PORT + n}
        for n in range(count)
    ]
    later = set(chance.sample(range(FLOWS), fragments))
    ports = [FIRST_RULE_PORT + chance.randrange(1, count, 2) for _ in range(FLOWS)]
    packets = [
        packet(n, NEAR, FAR, port=port, offset=185 * (n in later)) for n, port in enumerate(ports)
    ]
    return with_rules(rules, packets)


def prefix_rules() -> Setup:
    """Each side of a rule has a length from 12 to 32, and each rule has a flow."""
    chance = random.Random(1)

    def inside(network: IPv4Network) -> IPv4Network:
        address = network[chance.randrange(network.num_addresses)]
        return IPv4Network((address, chance.randint(12, 32)), strict=False)

    pairs = [(inside(NEAR), inside(FAR)) for _ in range(FLOWS)]
    rules = [protect(local=str(local), remote=str(remote)) for local, remote in pairs]
    chance.shuffle(pairs)
    return with_rules(rules, [packet(n, *pair) for n, pair in enumerate(pairs)])


def subnets() -> Setup:
    def apart(first: IPv4Address, count: int) -> list[IPv4Network]:
        return [IPv4Network((first + 768 * n, 24)) for n in range(count)]

    local, remote = apart(NEAR[0], 10), apart(FAR[0], 100)
    pairs = [(far, near) for near in local for far in remote]
    random.Random(1).shuffle(pairs)
    scenario = replace(PLAIN, direction=INBOUND, user_tunnels=[tunnel(0, local, remote)])
    return Setup(scenario, [packet(n, *pair) for n, pair in enumerate(pairs)])


def spoke_to_spoke() -> Setup:
    spokes = [tunnel(0, [NEAR], [FAR]), tunnel(1, [FAR], [NEAR])]
    scenario = replace(PLAIN, direction=INBOUND, user_tunnels=spokes)
    return Setup(scenario, [packet(n, FAR, NEAR) for n in range(FLOWS)], Rig(turns_back=True))


@dataclass(frozen=True)
class Row:
    title: str
    goal: float  # percent of the base's rate
    setup: Callable[[], Setup]
    base: Callable[[], Setup] = lambda: tunnels(1)


ROWS = {
    "ports": Row("10,000 rules that differ in ports", 60, lambda: port_rules(10_000)),
    "fragments": Row(
        "1,000 such rules, and a tenth of the packets later fragments",
        50,
        lambda: port_rules(1000, FLOWS // 10),
    ),
    "prefixes": Row("1,000 rules of many prefix lengths", 60, prefix_rules),
    "subnets": Row(
        "Inbound, one tunnel with 10 by 100 subnets", 70, subnets, lambda: tunnels(1, INBOUND)
    ),
    "spokes": Row("Spoke to spoke, which is two crypto passes", 36, spoke_to_spoke),
    "tunnels": Row("10,000 tunnels", 45, lambda: tunnels(10_000)),
    "hub": Row(
        "One tunnel with an SA for each of 1,000 spokes, against 1,000 tunnels",
        100,
        lambda: tunnels(FLOWS, hub=True),
        lambda: tunnels(FLOWS),
    ),
}
