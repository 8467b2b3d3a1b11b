"""The plots of the benchmarks' reports."""

from collections.abc import Callable, Sequence

from matplotlib.axes import Axes

from esplane.bench import rates
from esplane.bench.matrix import LARGE, SIZES
from esplane.bench.matrix_view import by_name
from esplane.bench.program import Json
from esplane.bench.scenario import INBOUND, OUTBOUND
from esplane.bench.session_view import PATHS, STAGE_NAMES
from esplane.report import plots
from esplane.report.page import Figure
from esplane.toolkit.units import figures


def throughput_figure(result: Json, in_bits: bool) -> Figure:
    units = plots.BIT_RATES if in_bits else plots.PACKET_RATES

    def draw(axes: Axes) -> None:
        paths = list(dict.fromkeys(entry["path"] for entry in result["throughput"]))
        for place, path in enumerate(paths):
            entries = [entry for entry in result["throughput"] if entry["path"] == path]
            values = [
                1e9 * each["clear"]["gbps"] if in_bits else 1e6 * each["mpps"] for each in entries
            ]
            shift = (place - (len(paths) - 1) / 2) * 0.27
            axes.bar([x + shift for x in range(len(entries))], values, 0.25, label=PATHS[path])
            axes.set_xticks(range(len(entries)), [entry["load"] for entry in entries])
        axes.set_xlabel("load, by name or in IP bytes")
        plots.label_scaled(axes.yaxis, "throughput", units)

    return plots.figure(f"Throughput in {'bits' if in_bits else 'packets'}", draw)


def stage_figure(result: Json) -> Figure:
    def draw(axes: Axes) -> None:
        entries, starts = result["stages"], [0.0] * len(result["stages"])
        names = [f"{entry.get('direction', '')} {entry['load']}".strip() for entry in entries]
        for stage, name in zip(rates.STAGES, STAGE_NAMES, strict=True):
            costs = [entry["ns_per_packet"][stage] for entry in entries]
            axes.barh(names, costs, left=starts, label=name)
            starts = [start + cost for start, cost in zip(starts, costs, strict=True)]
        axes.invert_yaxis()
        axes.set(xlabel="time, ns a packet", ylabel="load")

    return plots.figure("Where the time goes", draw, wide=True)


def delay_figure(entry: Json) -> Figure | None:
    series = {
        f"at {point['share']:.0%}": point["delay_us"]["histogram"]
        for point in entry["delays"]
        if not point["lost"]
    }
    if not series:
        return None
    return plots.figure(
        f"Delay, load {entry['load']}", lambda ax: plots.draw_percentiles(ax, series)
    )


def loss_figure(entry: Json) -> Figure:
    def draw(axes: Axes) -> None:
        points = entry["frame_loss"]
        offered = [1e6 * point["offered_mpps"] for point in points]
        axes.plot(offered, [100 * point["loss"] for point in points], "o-", clip_on=False)
        axes.axvline(1e6 * entry["zero_loss_mpps"], color=plots.ORANGE, label="zero-loss rate")
        axes.set(ylabel="frames lost, %", ylim=(0, 100))
        plots.label_scaled(axes.xaxis, "offered", plots.PACKET_RATES)

    return plots.figure(f"Frame loss, load {entry['load']}", draw)


def comparison_figure(result: Json) -> Figure:
    entries = result["comparison"]

    def draw(axes: Axes) -> None:
        places = range(len(entries))
        bars = axes.barh(places, [entry["ratio"] for entry in entries], 0.6, label="esplane")
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
        ceilings = [entry["bare_mpps"] / entry["secgw_mpps"] for entry in entries]
        axes.plot(ceilings, places, "o", color=plots.GREY, label="bare ipsec-mb, without I/O")
        axes.plot(
            [entry["goal"] for entry in entries], places, "D", color=plots.ORANGE, label="goal"
        )
        axes.axvline(1, color=plots.RED, label="ipsec-secgw")
        axes.set_yticks(places, [f"{entry['title']}, {entry['load']}" for entry in entries])
        axes.invert_yaxis()
        axes.set(xlabel="packet rate, times ipsec-secgw's", ylabel="suite and load")

    height = 0.6 + plots.bars_height(len(entries))
    return plots.figure("As multiples of ipsec-secgw", draw, wide=True, height=height)


def cost_figure(title: str, cells: Sequence[Json]) -> Figure:
    rows = by_name(cells)

    def draw(axes: Axes) -> None:
        for shift, way in ((-0.2, OUTBOUND), (0.2, INBOUND)):
            costs = [row[way, LARGE]["cpu_us_per_kb"] for row in rows.values()]
            axes.barh([place + shift for place in range(len(rows))], costs, 0.38, label=way)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(
            xscale="log", xlabel="CPU time, µs per kB", ylabel="suite", ylim=(len(rows) - 0.4, -0.6)
        )
        plots.label_with(axes.xaxis, figures)

    return plots.figure(title, draw, wide=True, height=0.7 + plots.bars_height(len(rows)))


def size_figure(title: str, cells: Sequence[Json]) -> Figure:
    def draw(axes: Axes) -> None:
        for name, row in by_name(cells).items():
            axes.loglog(SIZES, [cell["gbps"] for cell in row.values()], "o-", label=name)
        axes.set(xlabel="packet size, IP bytes", ylabel="throughput, Gbit/s", xticks=SIZES)
        for axis in (axes.xaxis, axes.yaxis):
            plots.label_with(axis, figures)

    return plots.figure(title, draw, wide=True, height=3.6)


# By the field of the result that they draw.
CHARTS: dict[str, Callable[[Json], Sequence[Figure | None]]] = {
    "throughput": lambda result: [throughput_figure(result, in_bits) for in_bits in (False, True)],
    "stages": lambda result: [stage_figure(result)],
    "rfc2544": lambda result: [
        draw(entry) for entry in result["rfc2544"] for draw in (loss_figure, delay_figure)
    ],
    "comparison": lambda result: [comparison_figure(result)],
    "suites": lambda result: [
        cost_figure(f"Cost of each suite at {LARGE} bytes", result["suites"])
    ],
    "sizes": lambda result: [size_figure("Throughput by size", result["sizes"])],
    "compression": lambda result: [cost_figure("Cost of IPComp", result["compression"])],
}
