"""The scenario of a user's own configuration: its first tunnel with manual keys."""

from ipaddress import ip_network
from pathlib import Path

from esplane.bench.program import Json
from esplane.bench.scenario import OUTBOUND, PROTOCOLS, Scenario
from esplane.toolkit.errors import InputError

KEPT = ("name", "local", "remote", "mode", "compress", "replay_window", "udp_encap")


def usable(tunnel: Json, way: str) -> Json | None:
    """What the benchmark needs of it, or None unless it has keys and is IPv4 inside and out."""
    sections = {protocol: tunnel[protocol] for protocol in PROTOCOLS if protocol in tunnel}
    selectors = {
        side: [prefix for prefix in tunnel[side] if ip_network(prefix).version == 4][:1]
        for side in ("local_ts", "remote_ts")
    }
    keyed = sections and all(way in section for section in sections.values())
    if not keyed or ":" in tunnel.get("local", ":") or not all(selectors.values()):
        return None
    ports = ("local_port", "remote_port") * tunnel["udp_encap"]
    return {
        **{key: tunnel[key] for key in KEPT + ports},
        **selectors,
        **{name: each | {"proposal": each["proposal"][0]} for name, each in sections.items()},
    }


def ports_of(described: Json, role: str) -> list[Json]:
    ports = described["ports"] if isinstance(described["ports"], dict) else {}
    return [port for port in ports.values() if port["role"] in (role, "both")]


def wan_mtu(described: Json) -> int | None:
    return min((port["mtu"] for port in ports_of(described, "wan") if "mtu" in port), default=None)


def addresses(described: Json, role: str, key: str) -> list[str]:
    """The IPv4 ones under a port's `address` or `gateway`."""
    found = [text for port in ports_of(described, role) for text in port.get(key, [])]
    return [text.partition("/")[0] for text in found if "." in text and ":" not in text]


def scenario_of(config: Path, described: Json, direction: str) -> Scenario:
    way = "out" if direction == OUTBOUND else "in"
    for tunnel in filter(None, (usable(each, way) for each in described["tunnels"])):
        esp, ah = (tunnel.get(protocol, {}).get("proposal") for protocol in PROTOCOLS)
        return Scenario(
            esp=esp,
            ah=ah,
            mode=tunnel["mode"],
            compress=tunnel["compress"],
            direction=direction,
            replay_window=tunnel["replay_window"],
            user_tunnels=[tunnel],
        )
    raise InputError(f"{config}: the benchmark needs an IPv4 tunnel with manual `{way}:` keys")
