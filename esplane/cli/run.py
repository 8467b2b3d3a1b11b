"""esplane run, guard and clean"""

from pathlib import Path

import click

from esplane.toolkit import daemon
from esplane.toolkit.options import OUTPUT_FILE, config_option, workers_option
from esplane.toolkit.outputs import check_outputs


@click.command()
@config_option
@workers_option
@click.option("--stats", type=OUTPUT_FILE, help="On exit, write the counters here as JSON.")
def run(config: Path, workers: int | None, stats: Path | None) -> None:
    """Run the gateway until SIGTERM or SIGINT."""
    check_outputs({}, {"--stats": stats}, config)
    daemon.become("run", "-c", config, *daemon.flags(workers=workers, stats=stats))


@click.command()
@config_option
def guard(config: Path) -> None:
    """Keep protected traffic out of the clear until the gateway starts.

    Run it at boot, before the network comes up. The Debian package's service does.
    """
    daemon.become("guard", "-c", config)


@click.command()
@config_option
def clean(config: Path) -> None:
    """Remove what a stopped gateway left in Linux.

    Its guards go too, so traffic that it protected then takes Linux's own routes, in clear.
    The state directory stays.
    """
    daemon.become("clean", "-c", config)
