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
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the gateway's answer as JSON.")
def reload(config: Path | None, socket: Path | None, dry_run: bool, as_json: bool) -> None:
    """Make the running gateway take the configuration, without a restart.

    With --socket alone, it reads the file that it read last. A bad file, or a change that needs
    a restart, leaves the gateway as it is.
    """
    request = {"command": "dry_run" if dry_run else "reload"}
    if config:
        request["path"] = str(config.absolute())
        socket = socket or Path(daemon.describe_config(config, "--run")["control_socket"])
    answer = control.request(find_socket(config, socket), request, TIMEOUT_S)
    if as_json:
        say(json.dumps(answer))
        return
    for warning in answer["warnings"]:
        warn(warning)
    counts = "Tunnels: {added} added, {removed} removed, {changed} changed.".format(**answer)
    say(f"Dry run: nothing has changed. {counts}" if dry_run else f"Reloaded. {counts}")
    for fate in "added", "removed", "changed":
        names = answer["tunnels"][fate]
        if names and (dry_run or fate != "changed"):
            rest = f" and {answer[fate] - len(names)} more" * (answer[fate] > len(names))
            say(f"{'Would be ' + fate if dry_run else fate.title()}: {', '.join(names)}{rest}")
    for change in answer.get("changes", []):
        say(f"{'Would change' if dry_run else 'Changed'}: {change}")
