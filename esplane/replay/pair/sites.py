"""Mirrored configurations for the two gateways, with keys that last for one run."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import collapse_addresses, ip_network
from pathlib import Path
from typing import Any

from esplane.replay.fates import INBOUND, OUTBOUND
from esplane.replay.pair import classes
from esplane.replay.pair.link import Link
from esplane.toolkit import daemon, keys
from esplane.toolkit.configs import Config, as_yaml, mirrored, ports_of, tunnels_called
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import write_text

PROPOSAL = "aes128-sha1"
LIVE_MTU = 1500
QOS_RATE_MIN = 1000
PLAIN_TUNNEL: Config = {"name": "pair", "esp": {"proposal": [PROPOSAL]}}
EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
VOICE_CLASS: Config = {"name": "voice", "match": {"dscp": "ef"}, "priority": True}
BULK_CLASS: Config = {"name": "bulk"}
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
    wan_mtu: int | None
    has_mtu: bool  # the WAN or the tunnel
    clamps_mss: bool  # as the tunnel that it imitates would
    is_shaped: bool
    qos_mbps: float | None  # infinite if the file's QoS has no rate
    lacks_integrity: bool


@dataclass(frozen=True)
class Changes:
    """To the tunnel that is imitated."""

    proposal: str | None = None
    mtu: int | None = None
    qos: bool | None = None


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
        "clamp_mss": False,  # a capture's senders would not heed it, so mss.py cuts for them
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
    ports = ports_of(model).values()
    unwritten = LIVE_MTU if any("device" in port for port in ports) else None
    mtus = (port.get("mtu", unwritten) for port in ports if port["role"] != "lan")
    wan_mtu = min(filter(None, mtus), default=LIVE_MTU if model.get("ports") == "linux" else None)
    policies = [
        policy | {"tunnel": tunnel["name"]} if "tunnel" in policy else policy
        for policy in model.get("policies", [])
    ]
    site: Config = picked(model, GATEWAY_SETTINGS) | {"policies": policies, "tunnels": [tunnel]}
    if "qos" in site:
        site["qos"] = classes.for_tunnel(model["qos"], tunnel["name"])
    return site | ({"ports": {"wan": {"mtu": wan_mtu}}} if wan_mtu else {})


def read_model(config: Path | None, name: str | None) -> tuple[Config, list[str]]:
    """The configuration with only the tunnel to imitate, and any warning."""
    if not config:
        return {"tunnels": [PLAIN_TUNNEL]}, []
    model = daemon.describe_config(config)
    if not (tunnels := tunnels_called(name, model, config)):
        raise InputError(f"{config}: there is no tunnel to imitate")
    warning = f'The pair imitates tunnel "{tunnels[0]["name"]}"; --tunnel chooses another.'
    return model | {"tunnels": tunnels[:1]}, [warning] * (len(tunnels) > 1)


def check_proposal(proposal: str, folder: Path) -> None:
    """As IKE's, which may name a DH group too."""
    local, remote = OUTER_ADDRESSES[4]
    tunnel = {"name": "pair", "local": local, "remote": remote, "esp": {"proposal": proposal}}
    tunnel |= {
        "ike": {"psk": secrets.token_hex()},
        "local_ts": "10.1.0.0/16",
        "remote_ts": "10.2.0.0/16",
    }
    path = folder / "proposal.yaml"
    write_text(path, as_yaml({"legacy_algorithms": True, "tunnels": [tunnel]}), mode=0o600)
    try:
        daemon.describe_config(path)
    except InputError as error:
        cause = (
            str(error).rpartition('"pair": ')[2].removeprefix("esp: ").removeprefix("proposal: ")
        )
        raise InputError(f"--proposal {proposal}: {cause}") from None


def changed(model: Config, changes: Changes, folder: Path) -> Config:
    (tunnel,) = model["tunnels"]
    if changes.proposal:
        check_proposal(changes.proposal, folder)
        kept = {key: value for key, value in tunnel.items() if key != "ah" or "esp" in tunnel}
        tunnel = kept | {"esp": {"proposal": [changes.proposal]}}
        model = model | {"legacy_algorithms": True}
    if changes.mtu:
        model = model | {"ports": {"wan": {"role": "wan", "mtu": changes.mtu}}}
    if changes.qos is False:
        model, tunnel = model | {"qos": []}, tunnel | {"qos": []}
    return model | {"tunnels": [tunnel]}


def voice_first(link: Link | None) -> Config:
    if not link or not link.mbps:
        raise InputError("--qos on needs --link-rate, or -c with a qos: section")
    rate = f"{round(link.mbps * 1e6)}bit"
    return {"rate": rate, "overhead": link.overhead_bytes, "classes": [VOICE_CLASS, BULK_CLASS]}


def qos_mbps(part: Config) -> float:
    return int(part["rate"].removesuffix("bit")) / 1e6 if part.get("rate") else math.inf


def scaled(part: Any, factor: float) -> Any:
    """With each QoS rate so many times as high."""
    if isinstance(part, list):
        return [scaled(item, factor) for item in part]
    if not isinstance(part, dict):
        return part
    part = {key: scaled(value, factor) for key, value in part.items()}
    if part.get("rate"):
        part["rate"] = f"{max(round(qos_mbps(part) * 1e6 * factor), QOS_RATE_MIN)}bit"
    return part


def write_pair(
    model: Config,
    changes: Changes,
    links: Mapping[str, Link],
    inside: Sequence[Network],
    folder: Path,
) -> Pair:
    """The near gateway has `inside` behind it, and the far one all the rest."""
    model = changed(model, changes, folder)
    policies = model.get("policies", [])
    carried = not_bypassed(inside, policies)
    if not carried and not any("tunnel" in policy for policy in policies):
        raise InputError(
            "the configuration's policies send all of --inside in clear, past the tunnel"
        )
    tunnel = make_tunnel(model["tunnels"][0], carried)
    site = make_site(model, tunnel)
    near, far = folder / "near.yaml", folder / "far.yaml"
    # The file's rates were chosen for the way out. The far end would choose its own.
    out, back = (links[way].mbps if links else None for way in (OUTBOUND, INBOUND))
    far_site = scaled(mirrored(site), back / out if out and back else 1)
    for path, text, direction in ((near, site, OUTBOUND), (far, far_site, INBOUND)):
        own = (
            {"qos": voice_first(links.get(direction))} if changes.qos and "qos" not in site else {}
        )
        write_text(path, as_yaml(text | own), mode=0o600)
    proposals = [
        prefix + tunnel[name]["proposal"]
        for name, prefix in (("esp", ""), ("ah", "AH "))
        if name in tunnel
    ]
    queues = [tunnel.get("qos", {}), site.get("qos", {}), *site.get("qos", {}).get("classes", [])]
    return Pair(
        near,
        far,
        " + ".join(proposals),
        wan_mtu=site.get("ports", {}).get("wan", {}).get("mtu"),
        has_mtu="ports" in site or bool(tunnel.get("mtu")),
        clamps_mss=model["tunnels"][0].get("clamp_mss", True),
        lacks_integrity="ah" not in tunnel
        and not keys.suite_of(tunnel["esp"]["proposal"]).icv_length,
        qos_mbps=qos_mbps(site["qos"]) if "qos" in site else None,
        is_shaped=any(queue.get("rate") for queue in queues),
    )
