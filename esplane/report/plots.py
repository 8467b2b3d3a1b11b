"""matplotlib figures in the report's style, as inline SVG."""

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.rcsetup import cycler

from esplane.report.page import Figure
from esplane.toolkit import units

COLOURS = ("#2563c9", "#e07b1a", "#199473", "#8b4fc7", "#d23f57", "#5b6678")
BLUE, ORANGE, _, _, RED, GREY = COLOURS
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#b8c0cc",
    "axes.grid": True,
    "axes.labelcolor": GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e9ecf1",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "svg.fonttype": "none",
    "text.parse_math": False,  # labels may be the user's own words
    "xtick.color": GREY,
    "ytick.color": GREY,
}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
PERCENTILES = {"0": 1, "50": 2, "90": 10, "99": 100, "99.9": 1e3, "99.99": 1e4, "99.999": 1e5}
# In inches. A page shows the narrow drawing wherever the other's text would be too small.
WIDE, HALF, NARROW = 12, 5.8, 3.9
NARROW_LETTERS = 17  # of a bar's name, and of a column of the legend
BIT_RATES = ("bit/s", "kbit/s", "Mbit/s", "Gbit/s")
PACKET_RATES = ("packets/s", "kpps", "Mpps")

Buckets = Sequence[Sequence[float]]  # each [lower, upper, count]


def make_narrow(axes: Axes, height: float) -> None:
    """Long names go on two lines or more, and the axis gets fewer numbers."""
    names = [label.get_text() for label in axes.get_yticklabels()]
    if isinstance(axes.yaxis.get_major_locator(), ticker.FixedLocator):
        lines = [textwrap.wrap(name, NARROW_LETTERS, max_lines=4) for name in names]
        axes.set_yticks(axes.get_yticks(), ["\n".join(each) for each in lines])
        height = max(height, 1 + 0.16 * len(lines) * max(map(len, lines), default=0))
    if isinstance(locator := axes.xaxis.get_major_locator(), ticker.LogLocator):
        low, high = axes.get_xlim()
        locator.set_params(subs=[1, 2, 5] if high < 30 * low else [1], numticks=6)
    axes.figure.set_figheight(height)  # type: ignore[union-attr]


def as_svg(draw: Callable[[Axes], None], width: float, height: float) -> str:
    # The salt keeps the two drawings' ids apart, since a hidden one's cannot be used.
    with matplotlib.rc_context(STYLE | {"svg.hashsalt": str(width)}), warnings.catch_warnings():
        # The browser sets the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = matplotlib.figure.Figure((width, height), layout="constrained")
        axes = canvas.subplots()
        draw(axes)
        axes.xaxis.label.set_gid("x-label")
        axes.yaxis.label.set_gid("y-label")
        labels = axes.get_legend_handles_labels()[1]
        letters = max(map(len, labels), default=0) + 7
        columns = max(1, int(width * 13.5 / letters))
        if width == NARROW:
            make_narrow(axes, height + 0.18 * len(labels) / columns)
        if labels:
            canvas.legend(loc="upper left", ncols=columns, columnspacing=1, borderaxespad=0)
            room = 0.08 + 0.19 * -(-len(labels) // columns)
            canvas.set_layout_engine(
                "constrained", rect=(0, 0, 1, 1 - room / canvas.get_figheight())
            )
        text = io.StringIO()
        canvas.savefig(text, format="svg", metadata=NO_METADATA, transparent=True)
    svg = text.getvalue()
    return svg[svg.index("<svg") :]


def figure(
    title: str,
    draw: Callable[[Axes], None],
    caption: str = "",
    wide: bool = False,
    height: float = 2.7,
) -> Figure:
    """Let `draw` fill one pair of axes, twice. Whatever it gives a label gets into the legend."""
    full, narrow = (as_svg(draw, width, height) for width in (WIDE if wide else HALF, NARROW))
    return Figure(title, full, caption, wide, narrow)


def label_with(axis: Axis, unit: Callable[[float], str]) -> None:
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: unit(value)))
    axis.set_minor_formatter(ticker.NullFormatter())


def label_scaled(axis: Axis, what: str, names: Sequence[str], size: float | None = None) -> None:
    """Label it in the unit that suits its values, or that size. Each is 1,000 of the last."""
    size = axis.get_view_interval()[1] if size is None else size
    power = sum(size >= 1000**power for power in range(1, len(names)))
    axis.set_label_text(f"{what}, {names[power]}")
    label_with(axis, lambda value: units.figures(value / 1000**power))


def log_durations(axes: Axes, which: str, what: str = "delay") -> None:
    """Make the "x" or "y" axis a logarithmic one of microseconds. Call it after plotting."""
    axis, bounds = (
        (axes.xaxis, axes.dataLim.intervalx)
        if which == "x"
        else (axes.yaxis, axes.dataLim.intervaly)
    )
    low, high = max(bounds[0], 1e-3) / 1.5, max(bounds[1], 1e-3) * 1.5
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    label_scaled(axis, what, ("µs", "ms", "s"), 3 * (low * high) ** 0.5)


def draw_histograms(axes: Axes, series: Mapping[str, Buckets], what: str = "delay") -> None:
    """Histograms of microseconds, regrouped into common bins that are equal on a log scale."""
    tables = {name: np.array(buckets, dtype=float) for name, buckets in series.items() if buckets}
    # The first bin takes in the lowest 0.5%: jitter starts from 0, which would squeeze the rest.
    starts = [t[np.searchsorted(t[:, 2].cumsum(), t[:, 2].sum() / 200), 1] for t in tables.values()]
    low = max(min(starts), 1e-3) / 1.5
    high = max(table[-1, 1] for table in tables.values()) * 1.1
    edges = np.geomspace(low, max(high, 4 * low), 61)
    for name, table in tables.items():
        # A bucket's packets are spread evenly over it, or the two grids would beat.
        after = np.cumsum(table[:, 2]) / table[:, 2].sum() * 100
        before = np.concatenate(([0], after[:-1]))
        below = np.interp(edges, table[:, :2].ravel(), np.column_stack((before, after)).ravel())
        shares = np.diff(np.concatenate(([0], below[1:])))
        (line,) = axes.step(edges, [*shares, 0], where="post", label=name, linewidth=1.2)
        axes.fill_between(edges, [*shares, 0], step="post", color=line.get_color(), alpha=0.18)
    log_durations(axes, "x", what)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("share of packets, %")


def draw_percentiles(axes: Axes, series: Mapping[str, Buckets]) -> None:
    """The value that each share of the packets stayed under, with the tail stretched out."""
    reach = 10.0
    for name, buckets in series.items():
        if buckets:
            _, uppers, counts = np.array(buckets, dtype=float).T
            stretch = counts.sum() / np.maximum(counts.sum() - np.cumsum(counts), 1)
            axes.step([1, *stretch], [uppers[0], *uppers], where="pre", label=name)
            reach = max(reach, counts.sum())
    log_durations(axes, "y")
    axes.set_xscale("log")
    axes.set_xticks(list(PERCENTILES.values()), list(PERCENTILES))
    axes.set_xticks([], minor=True)
    axes.set_xlim(1, reach)
    axes.set_xlabel("percentile, %")


def draw_bars(
    axes: Axes, counts: Mapping[str, int], colours: Sequence[str] | str = BLUE, what: str = "reason"
) -> None:
    """One horizontal bar for each name, with its count."""
    bars = axes.barh(range(len(counts)), list(counts.values()), color=colours, height=0.6)
    axes.bar_label(bars, [f"{count:,}" for count in counts.values()], padding=4, color=GREY)
    axes.set_yticks(range(len(counts)), list(counts))
    axes.set_ylim(len(counts) - 0.4, -0.6)
    axes.set_xlim(0, max(*counts.values(), 1) * 1.3)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
    label_with(axes.xaxis, units.figures)
    axes.set(xlabel="packets", ylabel=what)
    axes.grid(False)


def bars_height(count: int) -> float:
    return 0.9 + 0.3 * count
