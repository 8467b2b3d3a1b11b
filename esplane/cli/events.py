"""esplane events"""

import contextlib
import datetime
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from esplane.cli.running import find_socket, gateway_options
from esplane.toolkit import control


def follow(socket: Path, past: bool) -> Iterator[dict[str, Any]]:
    answer = control.request(socket, {"command": "events"} | ({"from": 0} if past else {}))
    while True:
        yield from answer["events"]
        answer = control.request(socket, {"command": "events", "from": answer["next"]})
        if answer["missed"]:
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
            yield {"time": now.replace("+00:00", "Z"), "event": "missed", "count": answer["missed"]}


@click.command()
@gateway_options
@click.option("--past", is_flag=True, help="Begin with the events that the gateway still keeps.")
def events(config: Path | None, socket: Path | None, past: bool) -> None:
    """Print a line of JSON for each event, until Ctrl-C or the gateway's end."""
    with contextlib.suppress(KeyboardInterrupt):
        for event in follow(find_socket(config, socket), past):
            click.echo(json.dumps(event))
