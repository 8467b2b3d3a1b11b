"""esplane check: validates a configuration with the daemon's own parser."""

import json
from pathlib import Path
from typing import Any

import click

from esplane.toolkit import daemon, units
from esplane.toolkit.messages import print_json, say
from esplane.toolkit.options import config_option


def summarise(description: dict[str, Any]) -> str:
    return ", ".join(
        "Linux's ports"
        if description[many] == "linux"
        else units.plural(len(description[many]), one, many)
        for one, many in (("tunnel", "tunnels"), ("policy", "policies"), ("port", "ports"))
    )


@click.command()
@config_option
@click.option("--run", is_flag=True, help="Judge it as `esplane run` would, ports and keys.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print it with its defaults filled in, without keys."
)
def check(config: Path, run: bool, as_json: bool) -> None:
    """Validate a configuration.

    A fault exits 2, with its line and cause. Warnings, such as of a policy that never
    matches, leave the exit status at 0.
    """
    done = daemon.run("check", "-c", config, *daemon.flags(json=True, run=run))
    for warning in done.stderr.splitlines():
        say(warning, err=True)
    description = json.loads(done.stdout)
    if as_json:
        print_json(description)
    else:
        say(f"{config}: ok, {summarise(description)}")
