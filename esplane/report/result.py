"""One result, as a terminal summary, an HTML page, JSON and CSV."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from esplane.report import account, classes, flat, tables, terminal
from esplane.report.page import Block, Page, Section, Table, Text
from esplane.report.tables import Result
from esplane.toolkit.outputs import write_text


def section(title: str, *blocks: Block | None) -> list[Section]:
    """The section without its empty blocks, or no section if nothing is left."""
    kept = [block for block in blocks if block and (not isinstance(block, Table) or block.rows)]
    return [Section(title, kept)] if kept else []


def drop_tables(result: Result) -> list[Table]:
    return [tables.drop_table(result, faults=True), tables.drop_table(result, faults=False)]


def result_sections(result: Result, extra: Sequence[Section] = ()) -> list[Section]:
    """The extra sections come after delay and jitter."""
    from esplane.report import charts

    return [
        *section(
            "Summary",
            *tables.notices(result),
            tables.headline(result),
            *tables.comparison(result),
            *account.sentences(result),
        ),
        *section(
            "Throughput",
            charts.throughput(result),
            tables.traffic_table(result),
            account.rate_table(result),
            account.link_table(result),
        ),
        *section(
            "Delay and jitter",
            *charts.distributions(result),
            charts.delay_by_size(result),
            tables.timing_table(result),
        ),
        *section("Quality of service", charts.delay_by_class(result), classes.class_table(result)),
        *section("Calls", *classes.stream_tables(result, classes.STREAMS_ON_PAGE)),
        *extra,
        *section(
            "Drops",
            charts.drops(result) or Text("No packet was dropped."),
            *drop_tables(result),
            tables.cure_table(result),
        ),
        *section("Cores", charts.workers(result), tables.placement_table(result)),
    ]


def print_summary(result: Result, extra: Iterable[Block] = ()) -> None:
    terminal.show(
        [
            Text(f"Packets: {tables.packet_counts(result)}"),
            *tables.comparison(result),
            *account.sentences(result),
            tables.traffic_table(result),
            account.rate_table(result),
            account.link_table(result),
            tables.timing_table(result),
            classes.class_table(result),
            *classes.stream_tables(result, classes.STREAMS_IN_TERMINAL),
            *extra,
            *drop_tables(result),
            *tables.notices(result),
        ]
    )


def write_json(path: Path, result: Result) -> None:
    write_text(path, json.dumps(result, indent=1) + "\n")


def write_csv(path: Path, result: Result) -> None:
    write_text(path, flat.to_csv(result))


def write_html(
    path: Path, result: Result, title: str, subtitle: str = "", extra: Sequence[Section] = ()
) -> None:
    Page(title, subtitle, result_sections(result, extra)).write(path)
