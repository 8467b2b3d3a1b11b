"""esplane show"""

import contextlib
import json
import shutil
import sys
import time
from pathlib import Path

import click
import yaml

from esplane.cli import listings
from esplane.cli.listings import LISTINGS, Answer
from esplane.cli.running import config_in_force, find_socket, gateway_options
from esplane.cli.watch import TunnelView
from esplane.report import result, terminal
from esplane.toolkit import control
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import say
from esplane.toolkit.options import FiniteRange


def print_stats(stats: Answer, earlier: Answer | None) -> None:
    result.print_summary(stats, [listings.rates(stats, earlier)] if earlier else [])


def rows_on_screen() -> int | None:
    """So that the top of a long list stays in sight, though some rows wrap."""
    return max(1, shutil.get_terminal_size().lines * 2 // 3 - 4) if sys.stdout.isatty() else None


@click.command()
@click.argument("subject", type=click.Choice([*LISTINGS, "stats", "config"], case_sensitive=False))
@click.argument("name", required=False)
@gateway_options
@click.option("--json", "as_json", is_flag=True, help="Print the gateway's answer as JSON.")
@click.option("-w", "--watch", is_flag=True, help="A live view, until Ctrl-C.")
@click.option(
    "--interval",
    type=FiniteRange(0.1, 86400),
    default=1.0,
    show_default=True,
    metavar="SECONDS",
    help="Between the readings of --watch.",
)
def show(
    subject: str,
    name: str | None,
    config: Path | None,
    socket: Path | None,
    as_json: bool,
    watch: bool,
    interval: float,
) -> None:
    """Show the state of the running gateway. `tunnels` and `flows` take a tunnel's NAME."""
    if name is not None and subject not in ("tunnels", "flows"):
        raise InputError(f"show {subject} takes no name")
    socket, earlier, view = find_socket(config, socket), None, TunnelView()
    request = {"command": subject} | ({} if name is None else {"name": name})
    with contextlib.suppress(*[KeyboardInterrupt] * watch):
        while True:
            asked = time.monotonic()
            answer = (
                config_in_force(socket) if subject == "config" else control.request(socket, request)
            )
            if watch and not as_json:
                click.clear()
            if as_json:
                click.echo(json.dumps(answer))
            elif subject == "config":
                say(yaml.safe_dump(answer, sort_keys=False, allow_unicode=True).rstrip())
            elif subject == "tunnels" and watch:
                terminal.show_listing(view.draw(answer, asked, rows_on_screen()))
            elif subject == "stats":
                print_stats(answer, earlier)
            else:
                terminal.show_listing(LISTINGS[subject](answer))
            if not watch:
                return
            earlier = answer
            time.sleep(interval)
