"""Another gateway's settings, each with its place, and the reading of files that include others."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

from esplane.toolkit.errors import InputError

IMPORT_BYTES_MAX = 128 << 20
INCLUDE_DEPTH_MAX = 10
SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
FLAGS = dict.fromkeys(("yes", "true", "enabled", "on", "1"), True)
FLAGS |= dict.fromkeys(("no", "false", "disabled", "off", "0"), False)


@dataclass(frozen=True)
class Setting:
    """The key is as the file spells it, whatever name the setting is kept under."""

    key: str
    value: str
    place: str

    def __str__(self) -> str:
        """One line only: after a stray quote, a value may run on into a secret."""
        first, more, _ = self.value.partition("\n")
        return f"{self.place}: {self.key} = {first}{more and '...'}"

    def meaning(self, value: object) -> "Setting":
        return Setting(self.key, str(value), self.place)

    def error(self, cause: str) -> InputError:
        return InputError(f"{self}: {cause}")

    @property
    def word(self) -> str:
        return self.value.lower()

    @property
    def items(self) -> list[str]:
        return [item.strip() for item in self.value.split(",") if item.strip()]

    @property
    def flag(self) -> bool:
        if self.word not in FLAGS:
            raise self.error("must be yes or no")
        return FLAGS[self.word]

    def number(self, units: dict[str, int] | None = None) -> int:
        units = units or {"": 1}
        match = re.fullmatch(r"([0-9]{1,20}) ?([a-z]?)(?:ib)?", self.word)  # as in 2GiB
        if not match or match[2] not in units:
            suffixes = ", ".join(filter(None, units))
            raise self.error("must be a number" + (suffixes and f", which may end in {suffixes}"))
        return int(match[1]) * units[match[2]]


@dataclass
class Section:
    """What is carried over is taken out, so what remains was not."""

    name: str
    place: str
    settings: dict[str, Setting] = field(default_factory=dict)
    sections: dict[str, "Section"] = field(default_factory=dict)

    def take(self, key: str) -> Setting | None:
        """An empty value stands for the default."""
        setting = self.settings.pop(key, None)
        return setting if setting and setting.value else None

    def take_word(self, key: str, default: str = "") -> str:
        return setting.word if (setting := self.take(key)) else default

    def take_flag(self, key: str, default: bool = False) -> bool:
        return setting.flag if (setting := self.take(key)) else default

    def take_number(self, key: str, units: dict[str, int] | None = None) -> int | None:
        return setting.number(units) if (setting := self.take(key)) else None

    def section(self, name: str, place: str = "") -> "Section":
        return self.sections.setdefault(name, Section(name, place or self.place))

    def starting(self, prefix: str) -> list["Section"]:
        return [each for name, each in self.sections.items() if name.lower().startswith(prefix)]

    def remaining(self) -> Iterator[tuple[str, Setting]]:
        yield from ((key, each) for key, each in self.settings.items() if each.value)
        for inner in self.sections.values():
            yield from inner.remaining()


class Reader:
    """Reads files, within one limit for all, and gathers what the user should be told."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._room = IMPORT_BYTES_MAX

    def note(self, text: str) -> None:
        self.notes.append(text)

    def read_bytes(self, name: str | Path) -> bytes:
        try:
            with click.open_file(str(name), "rb") as file:
                data: bytes = file.read(self._room + 1)
        except OSError as error:
            raise InputError(f"{name}: cannot be read: {error.strerror}") from None
        self._room -= len(data)
        if self._room < 0:
            raise InputError(f"{name}: passes the limit of {IMPORT_BYTES_MAX >> 20} MiB")
        return data

    def read(self, name: str | Path) -> str:
        """A key may be in any encoding, so bytes that are no UTF-8 are kept."""
        text = self.read_bytes(name).decode("utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise InputError(f"{name}: is not text in UTF-8")
        return re.sub(r"\r\n?", "\n", text)

    def included(self, pattern: str, parent: str, place: str, depth: int) -> list[str]:
        if depth >= INCLUDE_DEPTH_MAX:
            raise InputError(f"{place}: includes nest more than {INCLUDE_DEPTH_MAX} deep")
        folder = Path(parent).parent
        found = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder)))
        names = [str(path) for path in found if path.is_file()]
        if not names:
            self.note(f"{place}: include {pattern}: there is no such file")
        return names


def unquote(text: str) -> str:
    """The inside of a string in double quotes, as strongSwan reads it."""
    escapes = {"n": "\n", "r": "\r", "t": "\t", "\n": ""}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), text, flags=re.S)


def join_words(text: str) -> str:
    """A value is words and quoted strings, with one space between them."""
    parts = re.finditer(r'"((?:[^"\\]|\\.)*)"|[^" \t]+', text, re.S)
    return " ".join(part[0] if part[1] is None else unquote(part[1]) for part in parts)
