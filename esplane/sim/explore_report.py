"""Shows what a search of the design space found."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from esplane.report.page import Block, Page, Section, Table, Text
from esplane.sim.explore import Search, fronts
from esplane.sim.results import Result, head
from esplane.toolkit import units

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def summary(search: Search) -> str:
    return (
        f"Simulated {len(search.points):,} of {search.size:,} designs, each on "
        f"{len(search.workload.sizes):,} packets of {search.workload.name}, "
        f"and passed over {len(search.impossible):,} that cannot be built."
    )


def notices(search: Search) -> list[Text]:
    return [Text(sentence, warning=True) for sentence in search.workload.warnings]


def tables(search: Search) -> list[Block]:
    keys = [key for key in search.space if not key.endswith(".units")]  # those are in the titles
    columns = ["Mbit/s", "p99 delay", "loss", "reordered"]
    columns += [key.removeprefix("placement.").removeprefix("queues.") for key in keys]
    return [
        Table(
            f"Pareto front, {hardware}",
            columns,
            [
                [
                    units.figures(point.mbps),
                    units.duration(point.p99_us),
                    f"{point.loss:.1%}",
                    f"{point.reordered_share:.0%}",
                    *(point.settings[key] for key in keys),
                ]
                for point in front
            ],
            text_columns=(),
        )
        for hardware, front in fronts(search.points).items()
    ]


def as_json(search: Search) -> Result:
    best = {id(point) for front in fronts(search.points).values() for point in front}
    return {
        **head("sim_explore"),
        "space": search.space,
        "impossible": len(search.impossible),
        "points": [asdict(point) | {"on_front": id(point) in best} for point in search.points],
        "warnings": search.workload.warnings,
    }


def write(path: Path, search: Search) -> None:
    from esplane.report import plots

    def draw(axes: "Axes") -> None:
        for hardware, front in fronts(search.points).items():
            rates, delays = [p.mbps for p in front], [p.p99_us for p in front]
            (line,) = axes.step(rates, delays, "o-", where="pre", label=hardware, ms=4)
            cloud = [(p.mbps, p.p99_us) for p in search.points if p.hardware == hardware]
            axes.plot(*zip(*cloud, strict=True), ".", color=line.get_color(), alpha=0.35)
        plots.log_durations(axes, "y", "p99 delay")
        axes.set(xscale="log", xlabel="throughput, Mbit/s")
        plots.label_with(axes.xaxis, units.figures)

    caption = "Each dot is a design. Lines join those that no other beats on both counts."
    chart = plots.figure("Throughput against p99 delay", draw, caption, wide=True, height=4.5)
    blocks = [Text(summary(search)), *notices(search), chart, *tables(search)]
    Page("The design space", "esplane sim explore", [Section("Pareto fronts", blocks)]).write(path)
