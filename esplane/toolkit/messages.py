"""Lines for the terminal, in which the names of files and tunnels stay text."""

import json
import re

import click

# Besides C0 and C1, those that turn the direction of the text after them.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub("?", text)


def say(text: str, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def warn(text: str) -> None:
    say(f"warning: {text}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=1))
