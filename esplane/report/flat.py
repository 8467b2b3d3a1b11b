"""Any result as CSV: one value a line, which a spreadsheet can filter or pivot."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

COLUMNS = ("table", "row", "field", "value")
BUCKET_FIELDS = ("lower", "upper", "count")
# Some spreadsheets trim a cell, and many split a line at semicolons or tabs rather than commas.
FORMULA_START = re.compile(r"(^|[;\t\r\n](?! ))(?=\s*[=+\-@])")

Path = tuple[str, ...]


def cells(value: Any, table: Path, row: Path, field: Path) -> Iterator[tuple[str, str, str, Any]]:
    """A list's items are the rows of a table that is named by the path to the list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from cells(item, table, row, (*field, str(key)))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if field[-1:] == ("histogram",):
                item = dict(zip(BUCKET_FIELDS, item, strict=True))
            yield from cells(item, table + field, (*row, str(index)), ())
    elif row:
        yield ".".join(table), ".".join(row), ".".join(field), value
    else:
        yield ".".join(field[:-1]), "", field[-1], value


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a user's words as a formula."""
    return FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell


def to_csv(result: dict[str, Any]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows(map(as_text, line) for line in cells(result, (), (), ()))
    return text.getvalue()
