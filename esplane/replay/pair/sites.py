"""Mirrored configurations for the two gateways, with keys that last for one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import collapse_addresses, ip_network
from pathlib import Path

from esplane.replay.pair import classes
from esplane.toolkit import daemon, keys
from esplane.toolkit.configs import Config, as_yaml, mirrored, tunnels_called
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import write_text

PROPOSAL = "aes128-sha1"
LIVE_MTU = 1500
PLAIN_TUNNEL: Config = {"name": "pair", "esp": {"proposal": [PROPOSAL]}}
EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
OUTER_ADDRESSES = {4: ("203.0.113.1", "203.0.113.2"), 6: ("2001:db8:ffff::1", "2001:db8:ffff::2")}
GATEWAY_SETTINGS = (
    "legacy_algorithms",
    "crypto_engine",
    "crypto_devices",
    "cores",
    "workers",
    "qos",
)
TUNNEL_SETTINGS = ("name", "mode", "udp_encap", "replay_window", "compress", "mtu", "qos")


@dataclass(frozen=True)
class Pair:
    near: Path
    far: Path
    proposal: str
    warnings: list[str]


def picked(part: Config, names: Sequence[str]) -> Config:
    return {name: part[name] for name in names if part.get(name, []) != []}


def keyed(model: Config, ah: bool) -> Config:
    first, *_ = model.get("proposal") or ["sha256" if ah else keys.DEFAULT_PROPOSAL]
    proposal = keys.manual_proposal(first, ah)
    return {"proposal": proposal} | {way: keys.fresh_sa(proposal, ah) for way in ("in", "out")}


def make_tunnel(model: Config, inside: Sequence[Network]) -> Config:
    local, remote = OUTER_ADDRESSES[6 if ":" in model.get("local", "") else 4]
    tunnel = picked(model, TUNNEL_SETTINGS) | {
        "local": local,
        "remote": remote,
        "local_ts": [str(network) for network in inside],
        "remote_ts": sorted({EVERYWHERE[network.version] for network in inside}),
        "clamp_mss": False,  # a capture's senders would not heed it
    }
    return tunnel | {
        name: keyed(model[name], name == "ah") for name in ("esp", "ah") if name in model
    }


def not_bypassed(inside: Sequence[Network], policies: Sequence[Config]) -> list[Network]:
    """The networks that are left for the tunnel's own selectors, which no bypass may hide."""
    left = []
    for network in inside:
        everywhere = EVERYWHERE[network.version]
        bypassed = [
            ip_network(text)
            for policy in policies
            if policy["action"] == "bypass"
            and set(policy) <= {"action", "local", "remote"}
            and everywhere in policy.get("remote", [everywhere])
            for text in policy.get("local", [everywhere])
        ]
        wholes = collapse_addresses(each for each in bypassed if each.version == network.version)  # type: ignore[type-var]
        if not any(network[0] in whole and network[-1] in whole for whole in wholes):
            left.append(network)
    return left


def make_site(model: Config, tunnel: Config) -> Config:
    ports = model.get("ports", {}).values()
    unwritten = LIVE_MTU if any("device" in port for port in ports) else None
    mtus = (port.get("mtu", unwritten) for port in ports if port["role"] != "lan")
    wan_mtu = min(filter(None, mtus), default=None)
    policies = [
        policy | {"tunnel": tunnel["name"]} if "tunnel" in policy else policy
        for policy in model.get("policies", [])
    ]
    site: Config = picked(model, GATEWAY_SETTINGS) | {"policies": policies, "tunnels": [tunnel]}
    if "qos" in site:
        site["qos"] = classes.for_tunnel(model["qos"], tunnel["name"])
    return site | ({"ports": {"wan": {"mtu": wan_mtu}}} if wan_mtu else {})


def write_pair(
    config: Path | None, tunnel_name: str | None, inside: Sequence[Network], folder: Path
) -> Pair:
    """The near gateway has `inside` behind it, and the far one all the rest."""
    model: Config = {}
    model_tunnel = PLAIN_TUNNEL
    warnings = []
    if config:
        model = daemon.describe_config(config)
        if not (tunnels := tunnels_called(tunnel_name, model, config)):
            raise InputError(f"{config}: there is no tunnel to imitate")
        model_tunnel = tunnels[0]
        if len(tunnels) > 1:
            name = model_tunnel["name"]
            warnings.append(f'The pair imitates tunnel "{name}"; --tunnel chooses another.')
    policies = model.get("policies", [])
    carried = not_bypassed(inside, policies)
    if not carried and not any("tunnel" in policy for policy in policies):
        raise InputError(f"{config}: its policies send all of --inside in clear, past the tunnel")
    tunnel = make_tunnel(model_tunnel, carried)
    site = make_site(model, tunnel)
    near, far = folder / "near.yaml", folder / "far.yaml"
    for path, text in ((near, site), (far, mirrored(site))):
        write_text(path, as_yaml(text), mode=0o600)
    proposals = [
        prefix + tunnel[name]["proposal"]
        for name, prefix in (("esp", ""), ("ah", "AH "))
        if name in tunnel
    ]
    return Pair(near, far, " + ".join(proposals), warnings)
