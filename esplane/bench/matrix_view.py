"""The tables of `esplane bench matrix`."""

from collections.abc import Sequence
from dataclasses import replace

from esplane.bench.matrix import LARGE, LINKS_MBIT, SIZES, SMALL
from esplane.bench.program import Json
from esplane.bench.publish import charts, without
from esplane.bench.scenario import INBOUND, OUTBOUND
from esplane.report.page import Block, Section, Table, Text
from esplane.report.result import section
from esplane.toolkit.units import figures

Row = dict[tuple[str, int], Json]  # by direction and size


def by_name(cells: Sequence[Json]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for cell in cells:
        name = cell["label"] + f" on {cell['payload']}" * cell["compress"]
        rows.setdefault(name, {})[cell["direction"], cell["size"]] = cell
    return rows


def rate(cell: Json, field: str) -> str:
    return "~" * bool(cell["slow_spell"]) + figures(cell[field])


def bare_share(cell: Json) -> str:
    return f"{cell['bare_share']:.0%}" if "bare_share" in cell else "-"


def suite_table(result: Json) -> Table:
    rows = [
        [
            name,
            f"{out['protected_bytes'] - LARGE:+.0f}",
            rate(row[OUTBOUND, SMALL], "mpps"),
            rate(out, "gbps"),
            rate(back, "gbps"),
            rate(out, "cpu_us_per_kb"),
            f"{100 * out['mpps'] / plain['mpps']:.3g}%",
            bare_share(out),
            bare_share(back),
        ]
        for name, row in by_name(result["suites"]).items()
        for out, back in [(row[OUTBOUND, LARGE], row[INBOUND, LARGE])]
        for plain in [by_name(result["suites"][:3])["plain forwarding"][OUTBOUND, LARGE]]
    ]
    columns = ["", "bytes", f"Mpps at {SMALL}", "Gbit/s out", "Gbit/s in", "CPU µs/kB"]
    columns += ["of plain", "of bare, out", "of bare, in"]
    return Table(f"Each suite on one core, at {LARGE} bytes", columns, rows)


def goodput_cells(cell: Json) -> list[str]:
    links = [cell["goodput"][str(mbps)] for mbps in LINKS_MBIT]
    return [*(figures(link["mbps"]) for link in links), f"{links[-1]['core_share']:.1%}"]


GOODPUT_COLUMNS = (*(f"on {mbps}" for mbps in LINKS_MBIT), f"core used on {LINKS_MBIT[-1]}")


def goodput_table(result: Json) -> Table:
    rows = [
        [name, *goodput_cells(row[OUTBOUND, LARGE]), goodput_cells(row[OUTBOUND, SMALL])[-2]]
        for name, row in by_name(result["suites"]).items()
    ]
    return Table(
        f"Goodput in Mbit/s on links of 10, 100 and 1000 Mbit/s, at {LARGE} bytes",
        ["", *GOODPUT_COLUMNS, f"on {LINKS_MBIT[-1]}, at {SMALL} bytes"],
        rows,
        caption="UDP payload, worked out from the measured packet size and the core's rate.",
    )


def size_table(result: Json) -> Table:
    rows = by_name(result["sizes"])
    cells = [
        [str(size), *(rate(row[OUTBOUND, size], "gbps") for row in rows.values())]
        for size in SIZES
        if rows
    ]
    return Table("Gbit/s on one core, by packet size", ["bytes", *rows], cells, ())


def compression_table(result: Json) -> Table:
    rows = [
        [
            name,
            f"{row[OUTBOUND, LARGE]['protected_bytes']:.0f}",
            *(rate(row[way, LARGE], "cpu_us_per_kb") for way in (OUTBOUND, INBOUND)),
            *goodput_cells(row[OUTBOUND, LARGE]),
        ]
        for name, row in by_name(result["compression"]).items()
    ]
    columns = ["", "bytes on the WAN", "CPU µs/kB out", "CPU µs/kB in", *GOODPUT_COLUMNS]
    caption = (
        "The text is Python's reference manual. Goodput is Mbit/s of UDP payload on links of 10, "
        "100 and 1000 Mbit/s, worked out from the packet size and the core's rate."
    )
    return Table(f"IPComp, at {LARGE} bytes", columns, rows, caption=caption)


def finding_table(result: Json) -> Table:
    rows = [
        [each["paper"], each["claim"], figures(each["then"]), rate(each, "now"), each["verdict"]]
        for each in result["findings"]
    ]
    caption = "Each figure is the first thing named over the second. Within 10% is a tie."
    columns = ["paper", "finding", "then", "now", ""]
    return Table("The papers' rankings", columns, rows, (0, 1, 4), caption)


def sections(result: Json, with_figures: bool) -> list[Section]:
    drawn = charts(result, with_figures)
    return [
        *section("Setup", Text(f"Crypto: {result['crypto_engine']}.")),
        *section("Suites", *drawn["suites"], suite_table(result), goodput_table(result)),
        *section("Sizes", *drawn["sizes"], size_table(result)),
        *section("IPComp", *drawn["compression"], compression_table(result)),
        *section("The papers", finding_table(result)),
    ]


def manual(result: Json) -> list[Block]:
    sizes, compression = size_table(result), compression_table(result)
    return [
        Text(f"Crypto: {result['crypto_engine']}."),
        without(suite_table(result), "CPU µs/kB", "of plain"),
        replace(sizes, rows=[row for row in sizes.rows if int(row[0]) not in (SMALL, LARGE)]),
        replace(compression, rows=[row for row in compression.rows if "IPComp" in row[0]]),
        finding_table(result),
    ]
