"""esplane import: a configuration from another gateway's files, or from Linux's IPsec state."""

import ipaddress
import re
import sys
from pathlib import Path

import click

from esplane.cli.config_files import checked_text, create_secret_files
from esplane.cli.swan.conns import read_ipsec_conf
from esplane.cli.swan.result import final_text
from esplane.cli.swan.settings import Reader
from esplane.cli.swan.swanctl import read_swanctl
from esplane.cli.swan.tunnels import Translation
from esplane.cli.xfrm.dump import Address
from esplane.cli.xfrm.settings import COMMENT, translate_dumps
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import warn
from esplane.toolkit.options import OUTPUT_FILE

SWANCTL = re.compile(r"^\s*(connections|secrets|pools|authorities)\s*(:[^{}=]*)?\{", re.M)
IPSEC_CONF = re.compile(r"^[ \t]*(conn[ \t]+[^\s={]|config[ \t]+setup)", re.M | re.I)


def kind_of(name: str, text: str) -> str:
    """By its content, or by its name if it only includes others."""
    if SWANCTL.search(text):
        return "swanctl"
    if IPSEC_CONF.search(text):
        return "ipsec.conf"
    if name.endswith(".secrets"):
        raise InputError(f"{name}: give the ipsec.conf as the file, and this as --secrets")
    if name.endswith(".conf") or re.search(r"^\s*include\s", text, re.M):
        return "ipsec.conf" if "ipsec" in Path(name).name else "swanctl"
    return "xfrm"


def refuse_flags(kind: str, **flags: object) -> None:
    for name in (name for name, value in flags.items() if value):
        raise InputError(f"--{name} has no meaning for {kind}")


@click.command("import")
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "-o",
    "--output",
    type=OUTPUT_FILE,
    default="-",
    help="A new file. By default, standard output.",
)
@click.option(
    "--local",
    type=ipaddress.ip_address,
    multiple=True,
    metavar="ADDRESS",
    help="The old gateway's outer address, where its files do not show it.",
)
@click.option("--peer", is_flag=True, help="Write the other end, which decrypts what Linux sent.")
@click.option(
    "--resume",
    is_flag=True,
    help="Refuse packets that Linux has already received, to take over a live tunnel.",
)
@click.option(
    "--secrets",
    type=click.Path(exists=True, dir_okay=False),
    help="The ipsec.secrets. By default, the one beside ipsec.conf.",
)
@click.option(
    "--dialect",
    type=click.Choice(["strongswan", "libreswan"], case_sensitive=False),
    help="Whose ipsec.conf it is. By default, its keys tell.",
)
@click.option("--skip", multiple=True, metavar="NAME", help="Leave this connection out.")
def import_(
    files: tuple[str, ...],
    output: Path,
    local: tuple[Address, ...],
    peer: bool,
    resume: bool,
    secrets: str | None,
    dialect: str | None,
    skip: tuple[str, ...],
) -> None:
    """Make a configuration from swanctl.conf, ipsec.conf, or the output of `ip xfrm`.

    What cannot be carried over is listed. If a tunnel would be weaker without it, nothing is
    written. Linux's states and policies may be in separate FILES or in one.

    \b
      esplane import /etc/swanctl/swanctl.conf -o site.yaml
      esplane import /etc/ipsec.conf --secrets /etc/ipsec.secrets -o site.yaml
      (ip xfrm state; ip xfrm policy) | esplane import -o site.yaml
    """
    if not files and sys.stdin.isatty():
        raise InputError("nothing to import: give FILES, or pipe in the output of `ip xfrm`")
    reader = Reader()
    texts = {name: reader.read(name) for name in files or ("-",)}
    kinds = {kind_of(*each) for each in texts.items()}
    source = ", ".join(texts)
    if kinds == {"xfrm"}:
        refuse_flags("Linux's state", secrets=secrets, dialect=dialect, skip=skip)
        settings, reader.notes = translate_dumps(texts, local, peer, resume)
        text = checked_text(COMMENT, settings, source)
    elif len(texts) > 1:
        raise InputError(f"{source}: give one swanctl.conf or ipsec.conf, which includes the rest")
    else:
        refuse_flags(source, peer=peer, resume=resume)
        if kinds == {"swanctl"}:
            refuse_flags("swanctl.conf", secrets=secrets, dialect=dialect)
            site = read_swanctl(reader, source, texts[source])
        else:
            site = read_ipsec_conf(reader, source, texts[source], secrets, dialect, list(local))
        text = final_text(reader, Translation(site, list(local)).translate(set(skip)), source)
    create_secret_files({output: text})
    for note in dict.fromkeys(reader.notes):
        warn(note)
