"""esplane up, down and rekey"""

from collections.abc import Callable
from pathlib import Path

import click

from esplane.cli.running import find_socket, gateway_options
from esplane.toolkit import control
from esplane.toolkit.messages import say

TIMEOUT_S = 60  # the gateway gives up sooner, with a reason


def tunnel_command(function: Callable[..., None]) -> click.Command:
    return click.command()(click.argument("name")(gateway_options(function)))


def ask(command: str, name: str, config: Path | None, socket: Path | None) -> bool:
    """Returns whether the tunnel is up afterwards."""
    request = {"command": command, "name": name}
    return bool(control.request(find_socket(config, socket), request, TIMEOUT_S)["up"])


@tunnel_command
def up(name: str, config: Path | None, socket: Path | None) -> None:
    """Call the peer of an IKE tunnel, and wait until the tunnel is up or has failed."""
    if ask("up", name, config, socket):
        say(f"{name} is up.")
    else:
        say(f"{name} has `remote: any`, so it waits for its peer to call.")


@tunnel_command
def down(name: str, config: Path | None, socket: Path | None) -> None:
    """Take an IKE tunnel down, and drop its traffic until `esplane up`, even across a restart."""
    ask("down", name, config, socket)
    say(f"{name} is down, until `esplane up`.")


@tunnel_command
def rekey(name: str, config: Path | None, socket: Path | None) -> None:
    """Replace an IKE tunnel's keys now, and wait until the new ones are in use."""
    ask("rekey", name, config, socket)
    say(f"{name} has new keys.")
