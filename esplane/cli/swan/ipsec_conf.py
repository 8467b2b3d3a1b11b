"""The syntax of ipsec.conf, which strongSwan and libreswan share: sections, also and includes."""

import re
from dataclasses import dataclass, field

from esplane.cli.swan.settings import INCLUDE_DEPTH_MAX, Reader, Section, Setting, join_words
from esplane.toolkit.errors import InputError

DEFAULT = "%default"
# Up to a comment. "@#" begins an identity in hex.
LINE = re.compile(r'((?:"(?:[^"\\]|\\.)*"|\\\n|@#|[^"#\n])*)(?:#[^\n]*)?(?:\n|\Z)', re.S)
HEADING = re.compile(r"(conn|ca|config)\s+([^=]+)", re.I)
SETTING = re.compile(r"([\w-]+)\s*=(.*)", re.S)


@dataclass
class Part:
    section: Section
    also: list[Setting] = field(default_factory=list)


class Parser:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.parts: dict[tuple[str, str], Part] = {}  # by kind and name
        self.templates: set[str] = set()  # the names that an also has used
        self._current: Part | None = None
        self._inherited: dict[tuple[str, str], dict[str, Setting]] = {}

    def parse(self, name: str, text: str, depth: int = 0) -> None:
        at, number = 0, 1
        while at < len(text):
            place = f"{name}:{number}"
            if not (match := LINE.match(text, at)):
                raise InputError(f"{place}: a quote is not closed")
            at, number = match.end(), number + match[0].count("\n")
            line = match[1].replace("\\\n", "").strip()
            if include := re.fullmatch(r"include\s+([^=]+)", line):
                for each in self.reader.included(join_words(include[1]), name, place, depth):
                    self.parse(each, self.reader.read(each), depth + 1)
            elif line and not re.fullmatch(r"version\s+[\d.]+", line):
                self.add(line, place)

    def add(self, line: str, place: str) -> None:
        if heading := HEADING.fullmatch(line):
            name = join_words(heading[2])
            self._current = self.parts.setdefault(
                (heading[1].lower(), name), Part(Section(name, place))
            )
        elif self._current and (match := SETTING.fullmatch(line)):
            setting = Setting(match[1], join_words(match[2]), place)
            key = setting.key.lower().replace("-", "_")
            if key == "also":
                self._current.also += map(setting.meaning, re.findall(r"[^\s,]+", setting.value))
            else:
                self._current.section.settings[key] = setting
        else:
            raise InputError(f'{place}: expected "conn NAME", or a "key=value" below one')

    def inherited(self, kind: str, name: str, depth: int = 0) -> dict[str, Setting]:
        """A section's own settings win, then those of its last also."""
        if (kind, name) not in self._inherited:
            part, settings = self.parts[kind, name], dict[str, Setting]()
            for also in part.also:
                if (kind, also.value) not in self.parts:
                    raise also.error(f"there is no such {kind}")
                if depth >= INCLUDE_DEPTH_MAX:
                    raise also.error(f"is in a loop, or nests more than {INCLUDE_DEPTH_MAX} deep")
                self.templates.add(also.value)
                settings |= self.inherited(kind, also.value, depth + 1)
            self._inherited[kind, name] = settings | part.section.settings
        return self._inherited[kind, name]

    def sections(self, kind: str) -> list[Section]:
        defaults = self.inherited(kind, DEFAULT) if (kind, DEFAULT) in self.parts else {}
        return [
            Section(name, part.section.place, defaults | self.inherited(kind, name))
            for (its_kind, name), part in self.parts.items()
            if its_kind == kind and name != DEFAULT
        ]
