"""Shows a report's blocks, and the progress of a long job, in the terminal."""

import sys
import time
from collections.abc import Iterable

import rich.table
import rich.text
from rich.console import Console

from esplane.report.page import Block, Table, Text, Tiles
from esplane.toolkit.messages import printable, say

PIPE_WIDTH = 160


def plain(text: str, style: str = "") -> rich.text.Text:
    """Users' words can hold neither rich's markup nor the terminal's."""
    encoding = sys.stdout.encoding
    if encoding.lower() != "utf-8":
        text = text.replace("µ", "u")
    text = text.encode(encoding, "replace").decode(encoding)
    return rich.text.Text(printable(text), style)


def print_table(console: Console, table: Table) -> None:
    grid = rich.table.Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for index, name in enumerate(table.columns):
        justify = "left" if index in table.text_columns else "right"
        grid.add_column(plain(name), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in table.rows:
        grid.add_row(*map(plain, row))
    console.print()
    console.print(plain(table.title, "bold"), soft_wrap=True)
    console.print(grid)
    if table.caption:
        console.print(plain(f"  {table.caption}", "dim"), soft_wrap=True)


def show(blocks: Iterable[Block]) -> None:
    """Print all but figures and empty tables."""
    console = Console(highlight=False, width=None if sys.stdout.isatty() else PIPE_WIDTH)
    for block in blocks:
        if isinstance(block, Table) and block.rows:
            print_table(console, block)
        elif isinstance(block, Tiles):
            for tile in block.tiles:
                detail = f" ({tile.detail})" if tile.detail else ""
                console.print(plain(f"{tile.label}: {tile.value}{detail}"), soft_wrap=True)
        elif isinstance(block, Text) and block.warning:
            console.print()
            console.print(plain(f"warning: {block.text}", "yellow"), soft_wrap=True)
        elif isinstance(block, Text):
            console.print(plain(block.text), soft_wrap=True)


def table_lines(table: Table) -> list[str]:
    """One line a row, never folded, for grep. rich would take a minute over 100,000 rows."""
    rows = [table.columns, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if index in table.text_columns else ">" for index in range(len(widths))]
    layout = "".join(f"  {{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return [table.title, *(layout.format(*row).rstrip() for row in rows)]


def show_listing(blocks: Iterable[Block]) -> None:
    """As show(), for tables that may be very long."""
    parts = []
    for block in blocks:
        if isinstance(block, Text):
            parts.append(block.text)
        elif isinstance(block, Table) and block.rows:
            parts.append("\n".join(table_lines(block)))
    say("\n\n".join(parts))


class Progress:
    """Says on stderr how a job is going, once it has proved to be a long one."""

    QUIET_S = 2.0

    def __init__(self) -> None:
        self.on_terminal = sys.stderr.isatty()
        self.due = time.monotonic() + self.QUIET_S
        self.shown = False

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self.shown and self.on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def update(self, text: str) -> None:
        if time.monotonic() < self.due:
            return
        self.shown, text = True, printable(text)
        self.due = time.monotonic() + (0.2 if self.on_terminal else self.QUIET_S)
        line = f"\r{text}\x1b[K" if self.on_terminal else f"{text}\n"
        print(line, end="", file=sys.stderr, flush=True)
