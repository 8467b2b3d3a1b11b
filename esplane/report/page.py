"""The parts of a report, and the self-contained HTML page that shows them.

All text is escaped. Only a Figure's SVG, which matplotlib wrote, goes in as it is.
"""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import resources
from pathlib import Path

from esplane.toolkit.messages import printable
from esplane.toolkit.outputs import write_text


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Tiles:
    """A row of headline figures."""

    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Table:
    """Cells are ready to show. Columns are numbers, set to the right, unless named as text."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    caption: str = ""
    wide: bool = True


@dataclass(frozen=True)
class Figure:
    """Made by plots.figure()."""

    title: str
    svg: str
    caption: str = ""
    wide: bool = False
    narrow_svg: str = ""


Block = Text | Tiles | Table | Figure


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]

    def html(self) -> str:
        import jinja2

        source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        return environment.from_string(source).render(
            page=self,
            kind=lambda block: type(block).__name__,
            made=datetime.now().astimezone(),
            command=printable(shlex.join(["esplane", *sys.argv[1:]])),
        )

    def write(self, path: Path) -> None:
        write_text(path, self.html())
