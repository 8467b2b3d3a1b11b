"""esplane clean"""

from pathlib import Path

import click

from esplane.toolkit import daemon
from esplane.toolkit.options import config_option


@click.command()
@config_option
def clean(config: Path) -> None:
    """Remove what a stopped gateway left in Linux.

    Its guards go too, so traffic that it protected then takes Linux's own routes, in clear.
    The state directory stays.
    """
    daemon.become("clean", "-c", config)
