"""esplane reload"""

import json
from pathlib import Path

import click

from esplane.cli.running import find_socket, gateway_options
from esplane.toolkit import control, daemon
from esplane.toolkit.messages import say, warn

TIMEOUT_S = 120  # for the largest configuration, on a busy machine


@click.command()
@gateway_options
@click.option("--json", "as_json", is_flag=True, help="Print the gateway's answer as JSON.")
def reload(config: Path | None, socket: Path | None, as_json: bool) -> None:
    """Make the running gateway take the configuration, without a restart.

    With --socket alone, it reads the file that it read last. A bad file, or a change that needs
    a restart, leaves the gateway as it is.
    """
    request = {"command": "reload"}
    if config:
        request["path"] = str(config.absolute())
        socket = socket or Path(daemon.describe_config(config, "--run")["control_socket"])
    answer = control.request(find_socket(config, socket), request, TIMEOUT_S)
    if as_json:
        say(json.dumps(answer))
        return
    for warning in answer["warnings"]:
        warn(warning)
    say("Reloaded. Tunnels: {added} added, {removed} removed, {changed} changed.".format(**answer))
    for change in answer.get("changes", []):
        say(f"Changed: {change}")
