"""Traffic selectors, and the order in which Linux would apply them: the narrowest first."""

import ipaddress
import itertools
import re
import socket
from dataclasses import dataclass
from typing import Any

from esplane.cli.config_files import OneLine
from esplane.cli.swan.settings import Setting

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

SELECTOR = re.compile(r"([^\[\]]+?)\s*(?:\[([^/\]]*)(?:/([^\]]*))?\])?")
ANY = ("", "0", "%any", "0-65535")
ICMP = (1, 58)
PROTOCOL_NAMES = {1: "icmp", 6: "tcp", 17: "udp", 47: "gre", 58: "icmpv6"}


@dataclass(frozen=True)
class Selector:
    network: Network
    protocol: int = 0
    ports: str = ""


def networks_of(text: str) -> list[Network]:
    first, dash, last = text.partition("-")
    if dash:
        ends = ipaddress.ip_address(first.strip()), ipaddress.ip_address(last.strip())
        return list(ipaddress.summarize_address_range(*ends))
    return [ipaddress.ip_network(text, strict=False)]


def protocol_of(text: str) -> int:
    return 0 if text in ANY else int(text) if text.isdecimal() else socket.getprotobyname(text)


def ports_of(text: str) -> str:
    if text in ANY:
        return ""
    return text if re.fullmatch(r"\d+(-\d+)?", text) else str(socket.getservbyname(text))


def parse_selectors(setting: Setting, own_address: str | None) -> list[Selector]:
    """Where it says "dynamic", a selector is the address of its end of the tunnel."""
    selectors = []
    for item in setting.items:
        match = SELECTOR.fullmatch(item.lower())
        addresses = match[1] if match else ""
        if addresses in ("dynamic", "%dynamic") and not own_address:
            raise setting.error(
                "stands for a gateway's address, which is not fixed; name the network, or give "
                "--local if it is ours"
            )
        try:
            networks = networks_of(own_address or "" if "dynamic" in addresses else addresses)
            assert match
            protocol, ports = protocol_of(match[2] or ""), ports_of(match[3] or "")
        except (ValueError, TypeError, OSError):
            raise setting.error(f"{item} is not like 192.0.2.0/24 or 192.0.2.1[tcp/80]") from None
        selectors += [Selector(network, protocol, ports) for network in networks]
    return selectors


@dataclass(frozen=True)
class Rule:
    """The packets between two selectors, and what happens to them."""

    local: Selector
    remote: Selector
    action: str
    tunnel: str = ""

    @property
    def protocol(self) -> int:
        return self.local.protocol or self.remote.protocol

    @property
    def is_plain(self) -> bool:
        return not (self.protocol or self.local.ports or self.remote.ports)

    @property
    def narrowness(self) -> tuple[int, int, bool, bool]:
        ends = self.local, self.remote
        lengths = sum(end.network.prefixlen for end in ends)
        ports = sum(bool(end.ports) for end in ends)
        return lengths, ports, bool(self.protocol), self.action != "protect"

    def overlaps(self, other: "Rule") -> bool:
        pairs = (self.local, other.local), (self.remote, other.remote)
        return all(
            a.network.version == b.network.version and a.network.overlaps(b.network)
            for a, b in pairs
        )

    def as_policy(self) -> OneLine:
        policy: dict[str, Any] = {
            "action": self.action,
            "tunnel": self.tunnel,
            "local": str(self.local.network),
            "remote": str(self.remote.network),
            "protocol": PROTOCOL_NAMES.get(self.protocol, self.protocol),
        }
        if self.protocol in ICMP:
            kind = self.local.ports or self.remote.ports
            policy["icmp_type"] = kind
            if kind.isdecimal() and int(kind) > 255:  # charon's way to write a code too
                policy["icmp_type"], policy["icmp_code"] = map(str, divmod(int(kind), 256))
        else:
            policy |= {"local_port": self.local.ports, "remote_port": self.remote.ports}
        return OneLine({key: value for key, value in policy.items() if value})


def pair_up(local: list[Selector], remote: list[Selector], action: str, tunnel: str) -> list[Rule]:
    return [
        Rule(ours, theirs, action, tunnel)
        for ours, theirs in itertools.product(local, remote)
        if ours.network.version == theirs.network.version
        and (ours.protocol == theirs.protocol or not (ours.protocol and theirs.protocol))
    ]


def as_policies(rules: list[Rule]) -> list[Rule]:
    """Those that must be policies, in order. The others can be their tunnels' own selectors.

    Policies come before tunnels, so a tunnel that beats one in Linux must be a policy too.
    """
    policies = [rule for rule in rules if rule.action != "protect" or not rule.is_plain]
    named = {rule.tunnel for rule in policies}
    for rule in sorted(rules, key=lambda rule: rule.narrowness):
        if rule.tunnel not in named and any(
            rule.narrowness > other.narrowness and rule.overlaps(other) for other in policies
        ):
            named.add(rule.tunnel)
            policies += [each for each in rules if each.tunnel == rule.tunnel]
    chosen = (rule for rule in rules if rule.tunnel in named)
    return sorted(chosen, key=lambda rule: rule.narrowness, reverse=True)
