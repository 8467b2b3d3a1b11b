"""What `esplane inspect` shows in the terminal and on its page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from esplane.inspect.tally import WINDOWS, Result
from esplane.report.page import Block, Figure, Page, Section, Table, Text, Tile, Tiles
from esplane.toolkit import units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROWS_MAX = 200
PERIODS = 10
FAULTS = ("lost", "reordered", "duplicated")
OTHERS = {
    "ike": "IKE",
    "keepalives": "NAT keepalives",
    "later_fragments": "later fragments",
    "other_ip": "other IP",
    "not_ip": "not IP",
}


def spi(number: int) -> str:
    return f"0x{number:08x}"


def seconds(value: float) -> str:
    return units.duration(value * 1e6)


def worst_first(result: Result) -> list[Result]:
    return sorted(result["sas"], key=lambda sa: (-sum(sa[name] for name in FAULTS), sa["first_s"]))


def loss(counts: list[Result]) -> str:
    """Of the numbers that were sent."""
    sent = sum(sa["highest"] - sa["lowest"] + 1 for sa in counts)
    return f"{units.figures(100 * sum(sa['lost'] for sa in counts) / sent)}%"


def headline(result: Result) -> Tiles:
    sas = result["sas"]
    total = {name: f"{sum(sa[name] for sa in sas):,}" for name in ("packets", *FAULTS)}
    span = f"{units.plural(len(sas), 'SA')} over {seconds(result['duration_s'])}"
    return Tiles(
        [
            Tile("Packets", total["packets"], span),
            Tile("Lost", total["lost"], f"{loss(sas)}, before the point of capture"),
            Tile("Reordered", total["reordered"], f"{total['duplicated']} duplicated"),
            Tile("Replay window needed", f"{max(sa['window_needed'] for sa in sas):,}", "packets"),
        ]
    )


def sa_table(result: Result) -> Table:
    rows = [
        [
            spi(sa["spi"]),
            f"{sa['source']} > {sa['destination']}",
            sa["protocol"],
            f"{sa['packets']:,}",
            f"{sa['lost']:,}",
            loss([sa]),
            *(f"{sa[name]:,}" for name in ("reordered", "duplicated", "fragmented")),
            f"{sa['window_needed']:,}",
        ]
        for sa in worst_first(result)[:ROWS_MAX]
    ]
    columns = ["SPI", "path", "as", "packets", "lost", "loss", *FAULTS[1:], "fragmented", "window"]
    caption = "A packet that the capture itself missed counts as lost too."
    if len(result["sas"]) > ROWS_MAX:
        caption += f" These are the worst {ROWS_MAX}; --json has all."
    return Table("SAs, worst first", columns, rows, (0, 1, 2), caption)


def findings(result: Result) -> Iterator[Text]:
    sas = result["sas"]
    late = {size: sum(sa["too_late_by_window"][str(size)] for sa in sas) for size in WINDOWS}
    if drops := [f"{count:,} at {size:,}" for size, count in late.items() if count]:
        yield Text(f"Packets that a receiver would drop, by its replay window: {', '.join(drops)}.")
    if count := sum(sa["incomplete"] for sa in sas):
        yield Text(
            f"Fragmented packets that lack a later fragment: {count:,}. They do not count as lost, "
            "but a receiver cannot open them. A capture filter on a port also leaves those out."
        )
    others = [
        f"{count:,} {OTHERS[key]}" for key, count in result["others"].items() if key in OTHERS
    ]
    if others:
        yield Text(f"In no SA: {', '.join(others)}.")


def rekey_table(result: Result) -> Table:
    rows = [
        [
            seconds(rekey["t_s"]),
            f"{rekey['source']} > {rekey['destination']}",
            spi(rekey["old_spi"]),
            spi(rekey["new_spi"]),
            f"{seconds(abs(rekey['gap_s']))} {'overlap' if rekey['gap_s'] < 0 else 'gap'}",
        ]
        for rekey in result["rekeys"][:ROWS_MAX]
    ]
    caption = "Judged by timing: a new SA starts its numbers as an old one falls silent."
    return Table(
        "Rekeys", ["at", "path", "old SPI", "new SPI", "between"], rows, (1, 2, 3), caption
    )


def period_table(result: Result) -> Table:
    """The timeline, in few enough rows for a terminal."""
    slots = result["timeline"]
    width = slots[0]["width_s"]
    each = round(slots[-1]["t_s"] / width) // PERIODS + 1
    periods: dict[int, list[Result]] = {}
    for slot in slots:
        periods.setdefault(round(slot["t_s"] / width) // each, []).append(slot)
    names = ["packets", *FAULTS]
    rows = [
        [seconds(index * each * width), *(f"{sum(s[name] for s in part):,}" for name in names)]
        for index, part in periods.items()
    ]
    return Table("Timeline", ["from", *names], rows, ())


def summary(result: Result) -> list[Block]:
    notices = [Text(text, warning=True) for text in result["warnings"]]
    if not result["sas"]:
        return [*findings(result), *notices]
    tables = [sa_table(result), rekey_table(result), period_table(result)]
    return [headline(result), *findings(result), *(one for one in tables if one.rows), *notices]


def charts(result: Result) -> list[Figure]:
    from esplane.report import plots

    width = result["timeline"][0]["width_s"]
    count = round(result["timeline"][-1]["t_s"] / width) + 1
    shown = [sa for sa in worst_first(result) if sa["timeline"]][: len(plots.COLOURS)]

    def stairs(axes: "Axes", slots: list[Result], name: str, label: str, scale: float = 1) -> None:
        values = [0.0] * count
        for slot in slots:
            values[round(slot["t_s"] / width)] = scale * slot[name]
        axes.stairs(values, [index * width for index in range(count + 1)], label=label, lw=1.3)
        axes.set_xlabel("time since the first packet, s")

    def rates(axes: "Axes") -> None:
        for sa in shown:
            stairs(axes, sa["timeline"], "packets", spi(sa["spi"]), 1 / width)
        axes.set_ylabel("rate, packets/s")

    def faults(axes: "Axes") -> None:
        for name in FAULTS:
            stairs(axes, result["timeline"], name, name)
        axes.set_ylabel(f"packets in {seconds(width)}")

    some = f"The worst {len(shown)} SAs." if len(shown) < len(result["sas"]) else ""
    return [
        plots.figure("Each SA over time", rates, some, wide=True),
        plots.figure(
            "Faults over time", faults, "A loss is shown where its gap opened.", wide=True
        ),
    ]


def page(result: Result, name: str) -> Page:
    blocks = summary(result)
    words = [block for block in blocks if not isinstance(block, Table)]
    sections = [Section("Summary", words)]
    if result["sas"]:
        tables = [block for block in blocks if isinstance(block, Table)]
        sections += [Section("SAs", tables[:-1]), Section("Timeline", charts(result))]
    return Page("esplane inspect", f"ESP and AH in {name}, without keys", sections)
