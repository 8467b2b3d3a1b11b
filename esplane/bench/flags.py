"""The flags that the benchmark's commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from esplane.bench.publish import Outputs
from esplane.toolkit.options import INPUT_FILE, OUTPUT_FILE, FiniteRange

SECONDS_MAX = 120

Command = Callable[..., None]


def choice(*words: str) -> Any:
    return click.Choice(words, case_sensitive=False)


def seconds_option(default: float, what: str) -> Callable[[Command], Command]:
    kind = FiniteRange(0.01, SECONDS_MAX)
    return click.option("--seconds", type=kind, default=default, show_default=True, help=what)


def output_options(command: Command) -> Command:
    """Hands the command one argument for them all: `outputs`."""

    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @click.option("--stats", type=OUTPUT_FILE, help="Write the result to this file as JSON.")
    @click.option("--report", type=OUTPUT_FILE, help="Write an HTML report with plots.")
    @click.option("--docs", type=INPUT_FILE, hidden=True)
    @functools.wraps(command)
    def wrapper(**flags: Any) -> None:
        outputs = Outputs(*(flags.pop(name) for name in ("as_json", "stats", "report", "docs")))
        outputs.check(flags.get("config"))
        command(outputs=outputs, **flags)

    return wrapper
