"""Flags and flag types that several commands share."""

import ipaddress
import math
import sys
from collections import Counter
from collections.abc import Container
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from esplane.toolkit.errors import InputError
from esplane.toolkit.outputs import STDOUT, is_stdout

WORKERS_MAX = 32
CORES_MAX = WORKERS_MAX + 2

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class InputFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert("/dev/stdin" if value == "-" else value, param, ctx)


class OutputFile(click.Path):
    """If it is standard output, whatever else the command prints goes to standard error."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).endswith("/"):
            self.fail(f"{value!r} names a folder, not a file.", param, ctx)
        path = STDOUT if value == "-" else Path(value)
        if ctx and is_stdout(path):
            ctx.with_resource(redirect_stdout(sys.stderr))
        return path


class WholeRange(click.IntRange):
    name = "integer"  # as in "'1e3' is not a valid integer"


class FiniteRange(click.FloatRange):
    """click's own range lets "nan" through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


class NoRepeats(click.Command):
    """Beside flags that may be repeated, it would be a surprise that another's last value wins."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(order).items():
            if count > 1 and isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
                raise click.UsageError(f"{flag.opts[-1]} takes one value, not {count}.", ctx)
        return super().parse_args(ctx, args)


class NoRepeatsGroup(NoRepeats, click.Group):
    pass


def at_most_one(**flags: object) -> None:
    given = [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} contradict each other: give only one")


def refuse_flags(reason: str, names: Container[str] | None = None) -> None:
    """Those of them that were typed. Without names, that is any flag of the command."""
    context = click.get_current_context()
    for flag in context.command.params:
        typed = context.get_parameter_source(str(flag.name)) == ParameterSource.COMMANDLINE
        if typed and (names is None or flag.name in names):
            raise InputError(f"{flag.opts[-1]} {reason}")


def parse_network(text: str) -> Network:
    """As a click type: an address or a prefix, whose host bits are ignored."""
    return ipaddress.ip_network(text.strip(), strict=False)


INPUT_FILE = InputFile(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = OutputFile(dir_okay=False)
MBPS = FiniteRange(1e-6, 1e6)
PPS = FiniteRange(1e-3, 1e9)

config_option = click.option(
    "-c", "--config", type=INPUT_FILE, required=True, help="The configuration file."
)
workers_option = click.option(
    "--workers",
    type=WholeRange(1, WORKERS_MAX),
    metavar="N",
    help="Worker threads. By default, as many as the cores suggest.",
)
unwrap_option = click.option(
    "--unwrap",
    is_flag=True,
    help="Use what is inside a remote mirror's packets: ERSPAN, GRE, VXLAN or TZSP.",
)
