"""How a command finds the running gateway."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import yaml

from esplane.toolkit import control, daemon
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import warn
from esplane.toolkit.options import INPUT_FILE

SALVAGED_MAX = 16 << 20  # characters
SOCKET_LINE = re.compile(r"^control_socket *: .*$", re.MULTILINE)

Command = TypeVar("Command", bound=Callable[..., Any])


def gateway_options(command: Command) -> Command:
    command = click.option(
        "--socket",
        type=click.Path(path_type=Path),
        help="The gateway's control socket, in place of the configuration's.",
    )(command)
    return click.option(
        "-c", "--config", type=INPUT_FILE, help="The running gateway's configuration file."
    )(command)


def find_socket(config: Path | None, socket: Path | None) -> Path:
    if socket:
        return socket
    if not config:
        raise InputError("name the gateway with -c FILE or --socket PATH")
    try:
        return Path(daemon.describe_config(config)["control_socket"])
    except InputError as fault:
        # A file that is being edited must not hide the gateway that runs its earlier version.
        if (salvaged := salvage_socket(config)) is None:
            raise
        warn(str(fault))
        return salvaged


def config_in_force(socket: Path) -> dict[str, Any]:
    """It comes in three parts, so it is read again if a reload falls between them."""
    while True:
        head = control.request(socket, {"command": "config"})
        lists = {
            name: control.request(socket, {"command": "config", "list": name})
            for name in ("tunnels", "policies")
        }
        if all(part["generation"] == head["generation"] for part in lists.values()):
            return dict(head["config"]) | {name: part[name] for name, part in lists.items()}


def salvage_socket(config: Path) -> Path | None:
    """The socket on the control_socket line of a file that is bad elsewhere, if it exists."""
    with config.open(encoding="utf-8-sig", errors="replace") as file:
        line = SOCKET_LINE.search(file.read(SALVAGED_MAX))
    try:
        if line:
            socket = config.parent / str(yaml.safe_load(line[0])["control_socket"])
        else:
            defaults = daemon.call("check", "-c", "/dev/stdin", "--json", stdin="tunnels: []")
            socket = Path(json.loads(defaults)["control_socket"])
    except yaml.YAMLError:
        return None
    return socket if socket.is_socket() else None
