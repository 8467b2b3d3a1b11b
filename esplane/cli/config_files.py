"""Writes new configurations. Reading one is the daemon's job."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from esplane.toolkit import daemon
from esplane.toolkit.errors import Failure, InputError
from esplane.toolkit.outputs import OWNER_ONLY, STDOUT, write_text

PLACE = re.compile(r"^/dev/stdin:\d+: ")


class Hex(int):
    """A number that people know in hex, such as an SPI."""


class OneLine(dict[str, Any]):
    """A mapping that reads best as {a: 1, b: 2}."""


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        of_words = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=of_words)

    def represent_hex(self, data: Hex) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:int", f"{data:#010x}")

    def represent_one_line(self, data: OneLine) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=True)


Dumper.add_representer(list, Dumper.represent_list)
Dumper.add_representer(Hex, Dumper.represent_hex)
Dumper.add_representer(OneLine, Dumper.represent_one_line)


def as_text(comment: str, settings: dict[str, Any]) -> str:
    body = yaml.dump(settings, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=200)
    return "".join(f"# {line}\n" for line in comment.splitlines()) + body


def checked_text(comment: str, settings: dict[str, Any], source: str) -> str:
    """The text of a file that the daemon accepts. `source` is what to blame if it does not."""
    text = as_text(comment, settings)
    try:
        daemon.call("check", "-c", "/dev/stdin", stdin=text)
    except InputError as error:
        raise InputError(f"{source}: {PLACE.sub('', str(error))}") from None
    return text


def create_secret_files(texts: dict[Path, str]) -> None:
    """Write all of the files or none, for their owner alone, and never over another."""
    created: list[Path] = []
    try:
        for path, text in texts.items():
            create_secret_file(path, text, created)
    except BaseException:
        for path in created:
            path.unlink()
        raise


def create_secret_file(path: Path, text: str, created: list[Path]) -> None:
    if path == STDOUT:
        write_text(path, text, OWNER_ONLY)
        return
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, OWNER_ONLY)
    except FileExistsError:
        raise InputError(f"{path}: already exists, and may hold keys in use; move it") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    created.append(path)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Failure(f"{path}: cannot write: {error.strerror}") from None
