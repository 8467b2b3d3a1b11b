"""A result's ways out: the terminal, JSON, an HTML report, and tables in a Markdown page."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from esplane.bench import machine
from esplane.bench.program import Json
from esplane.report import terminal
from esplane.report.page import Block, Figure, Page, Section, Table, Text
from esplane.report.result import write_json
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import print_json
from esplane.toolkit.outputs import check_outputs, write_text

BEGIN, END = "<!-- begin measured -->\n", "<!-- end measured -->\n"

View = Callable[[Json, bool], list[Section]]
Manual = Callable[[Json], list[Block]]  # for the docs: no goals, and no figure twice


def charts(result: Json, wanted: bool) -> Mapping[str, Sequence[Figure | None]]:
    """By the field that they draw. Only a report pays for loading matplotlib."""
    drawn: dict[str, Sequence[Figure | None]] = defaultdict(list)
    if wanted:
        from esplane.bench.charts import CHARTS

        drawn |= {field: draw(result) for field, draw in CHARTS.items() if result.get(field)}
    return drawn


def without(table: Table, *columns: str) -> Table:
    """The columns must come after the table's text columns."""
    kept = [index for index, name in enumerate(table.columns) if name not in columns]
    head, *rows = ([row[index] for index in kept] for row in (table.columns, *table.rows))
    return replace(table, columns=head, rows=rows)


def markdown_table(table: Table) -> str:
    rule = ["---" if index in table.text_columns else "--:" for index in range(len(table.columns))]
    lines = ["| " + " | ".join(row) + " |" for row in (table.columns, rule, *table.rows)]
    return "\n\n".join(filter(None, [f"### {table.title}", "\n".join(lines), table.caption]))


def markdown(blocks: Iterable[Block]) -> str:
    parts = [
        markdown_table(block) if isinstance(block, Table) else block.text
        for block in blocks
        if isinstance(block, Text) or (isinstance(block, Table) and block.rows)
    ]
    return "\n" + "\n\n".join(parts) + "\n\n"


def around_markers(path: Path) -> tuple[str, str]:
    before, _, rest = path.read_text(encoding="utf-8", errors="replace").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise InputError(f"{path}: --docs needs the lines {BEGIN.strip()} and {END.strip()}")
    return before + BEGIN, END + after


def rewrite(path: Path, result: Json, blocks: Iterable[Block]) -> None:
    before, after = around_markers(path)
    head = Text(f"Measured on {machine.describe(result)}.")
    write_text(path, before + markdown([head, *blocks]) + after)


@dataclass(frozen=True)
class Outputs:
    as_json: bool = False
    stats: Path | None = None
    report: Path | None = None
    docs: Path | None = None

    def check(self, config: Path | None = None) -> None:
        """Before the minutes of measuring, not after."""
        outputs = {"--stats": self.stats, "--report": self.report, "--docs": self.docs}
        check_outputs({}, outputs, config)
        if self.docs:
            around_markers(self.docs)

    def publish(self, result: Json, title: str, view: View, manual: Manual | None = None) -> None:
        about, checked = machine.describe(result), result["packets_checked"]
        notes = [
            *[Text(f"{checked:,} packets of the output were checked, all good.")] * bool(checked),
            *(Text(sentence, warning=True) for sentence in result["warnings"]),
        ]
        if self.stats:
            write_json(self.stats, result)
        if self.report:
            parts = view(result, True)
            headline = parts.pop(0).blocks if parts and parts[0].title == "Summary" else []
            Page(title, about, [Section("Summary", [*headline, *notes]), *parts]).write(self.report)
        blocks = [block for section in view(result, False) for block in section.blocks]
        if self.docs:
            rewrite(self.docs, result, [*(manual(result) if manual else blocks), *notes])
        if self.as_json:
            print_json(result)
        else:
            terminal.show([*blocks, Text(""), Text(about), *notes])
