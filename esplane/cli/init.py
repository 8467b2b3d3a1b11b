"""esplane init: matching configurations for the two ends of a tunnel."""

import ipaddress
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from esplane.cli.config_files import Hex, OneLine, checked_text, create_secret_files
from esplane.toolkit import keys
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import say
from esplane.toolkit.outputs import make_folder

Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface
Address = ipaddress.IPv4Address | ipaddress.IPv6Address

IKE_PROPOSAL = f"{keys.DEFAULT_PROPOSAL}-ecp256"
# Manual keys must not have a counter mode (RFC 8221 3), and outlast 2^32 packets.
MANUAL_PROPOSAL = "aes256-sha256-esn"
PSK_BYTES = 32
NAMES = ("site-a", "site-b")
LANS = ("192.0.2.1/24", "198.51.100.1/24")
WANS = ("203.0.113.1/24", "203.0.113.2/24")
USUAL_PREFIX = {4: 24, 6: 64}
DPDK_DEVICE = re.compile(r"net_.+|([0-9a-f]{4,}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](,.*)?", re.I)


@dataclass
class Site:
    name: str
    lan: Interface
    wan: Interface
    gateway: Address | None
    lan_device: str
    wan_device: str


def parse_interface(text: str) -> Interface:
    """As a click type. A network stands for its first address."""
    interface = ipaddress.ip_interface(text.strip())
    if "/" not in text:
        return ipaddress.ip_interface(f"{interface.ip}/{USUAL_PREFIX[interface.version]}")
    network = interface.network
    if interface.ip == network.network_address and network.num_addresses > 2:
        return ipaddress.ip_interface(f"{interface.ip + 1}/{network.prefixlen}")
    return interface


def parse_name(text: str) -> str:
    if not text or "/" in text or not text.isprintable():
        raise ValueError("a name becomes a file's name, so it must be printable and have no /")
    return text


def device_string(device: str, index: int) -> str:
    return device if DPDK_DEVICE.fullmatch(device) else f"net_af_packet{index},iface={device}"


def ports_of(site: Site) -> dict[str, Any]:
    lan = OneLine(device=device_string(site.lan_device, 0), address=str(site.lan))
    wan = OneLine(device=device_string(site.wan_device, 1), address=str(site.wan))
    if site.gateway:
        wan["gateway"] = str(site.gateway)
    return {"lan": lan, "wan": wan}


def tunnel_between(site: Site, peer: Site) -> dict[str, Any]:
    return {
        "name": peer.name,
        "local": str(site.wan.ip),
        "remote": str(peer.wan.ip),
        "local_ts": [str(site.lan.network)],
        "remote_ts": [str(peer.lan.network)],
    }


def settings_of(site: Site, peer: Site, keying: dict[str, Any]) -> dict[str, Any]:
    return {"ports": ports_of(site), "tunnels": [tunnel_between(site, peer) | keying]}


def linux_settings_of(site: Site, peer: Site, keying: dict[str, Any]) -> dict[str, Any]:
    """A cloud machine does not have its public address, so that is only its identity."""
    tunnel: dict[str, Any] = tunnel_between(site, peer) | {"udp_encap": True} | keying
    del tunnel["local"]
    if "ike" in tunnel:
        tunnel["ike"] = tunnel["ike"] | {
            "local_id": str(site.wan.ip),
            "remote_id": str(peer.wan.ip),
        }
    return {"ports": "linux", "tunnels": [tunnel]}


def manual_keying(proposal: str) -> list[dict[str, Any]]:
    there, back = (keys.fresh_sa(proposal) for _ in range(2))
    for sa in (there, back):
        sa["spi"] = Hex(sa["spi"])
    return [
        {"esp": {"proposal": proposal, "out": there, "in": back}},
        {"esp": {"proposal": proposal, "out": back, "in": there}},
    ]


def ike_keying(proposal: str) -> list[dict[str, Any]]:
    return [{"esp": {"proposal": proposal}, "ike": {"psk": secrets.token_hex(PSK_BYTES)}}] * 2


def check_sites(one: Site, other: Site) -> None:
    if one.name.casefold() == other.name.casefold():
        raise InputError("--names: the two sites need different names")
    if one.wan.ip == other.wan.ip:
        raise InputError("--wan: the two sites need different addresses")
    for flag, a, b in (("--wan", one.wan, other.wan), ("--lan", one.lan, other.lan)):
        if a.version != b.version:
            raise InputError(f"{flag}: {a} and {b} must be of one IP version")
    for site in (one, other):
        if site.gateway and site.gateway.version != site.wan.version:
            raise InputError(f"--gateway: {site.gateway} and {site.wan} must be of one IP version")
    if one.lan.ip in other.lan.network or other.lan.ip in one.lan.network:
        raise InputError(f"--lan: {one.lan.network} and {other.lan.network} overlap")


def refuse_port_flags() -> None:
    for name in "gateway", "lan_device", "wan_device":
        if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
            raise InputError(f"--{name.replace('_', '-')}: with --ports linux, Linux sees to that")


def per_site(
    flag: str, kind: Callable[[str], object], default: tuple[str, str] | None, text: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    shown = " ".join(default) if default else False
    return click.option(
        flag, nargs=2, type=kind, default=default, metavar="A B", show_default=shown, help=text
    )


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder to write to. By default, the current one.",
)
@click.option(
    "--ports",
    type=click.Choice(["dpdk", "linux"], case_sensitive=False),
    default="dpdk",
    show_default=True,
    help="With linux, Linux keeps its interfaces, and --wan takes the public addresses.",
)
@per_site("--names", parse_name, NAMES, "The sites, which name the files.")
@per_site("--lan", parse_interface, LANS, "LAN address/prefix.")
@per_site("--wan", parse_interface, WANS, "WAN address/prefix.")
@per_site("--gateway", ipaddress.ip_address, None, "The router on each WAN.")
@per_site("--lan-device", str, ("lan0", "lan0"), "A Linux interface, PCI address or DPDK vdev.")
@per_site("--wan-device", str, ("wan0", "wan0"), "The same for the WAN.")
@click.option(
    "--proposal",
    help=f"ESP's algorithms. By default {keys.DEFAULT_PROPOSAL}, or with --manual "
    f"{MANUAL_PROPOSAL}.",
)
@click.option("--manual", is_flag=True, help="Write fixed keys, and do not use IKE.")
@click.option("--legacy-algorithms", is_flag=True, help="Allow a proposal with DES, 3DES or MD5.")
def init(
    output: Path,
    ports: str,
    proposal: str | None,
    manual: bool,
    legacy_algorithms: bool,
    **pairs: Any,
) -> None:
    """Write matching configurations for two sites, with fresh keys.

    Flags marked A B take one value for each site. The tunnel is keyed by IKEv2 with a random
    pre-shared key. Only you can read the files, and none is ever overwritten.
    """
    if ports == "linux":
        refuse_port_flags()
    pairs["name"] = pairs.pop("names")
    pairs["gateway"] = pairs["gateway"] or (None, None)
    sites = [Site(**{field: pair[side] for field, pair in pairs.items()}) for side in range(2)]
    check_sites(*sites)
    if manual:
        keyings = manual_keying(proposal or MANUAL_PROPOSAL)
    else:
        keyings = ike_keying(proposal or IKE_PROPOSAL)
    texts = {}
    for site, peer, keying in zip(sites, reversed(sites), keyings, strict=True):
        settings: dict[str, Any] = {"legacy_algorithms": True} if legacy_algorithms else {}
        settings |= (linux_settings_of if ports == "linux" else settings_of)(site, peer, keying)
        comment = f"{site.name}, whose peer runs {peer.name}.yaml. Keep this file secret."
        texts[output / f"{site.name}.yaml"] = checked_text(comment, settings, "esplane init")
    make_folder(output)
    create_secret_files(texts)
    say(f"Wrote {' and '.join(map(str, texts))}. They hold keys: copy them only by ssh.")
    if ports == "linux":
        say("Start each site with `esplane run -c FILE`, and let UDP ports 500 and 4500 reach it.")
        return
    for site, peer in zip(sites, reversed(sites), strict=True):
        if not site.gateway and peer.wan.ip not in site.wan.network:
            say(f"{site.name} needs a route to {peer.wan.ip}: set its WAN port's gateway.")
    say("Check each file's ports, then start each site with `esplane run -c FILE`.")
