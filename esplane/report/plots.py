"""matplotlib figures in the report's style, as inline SVG."""

import io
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
    "svg.hashsalt": "esplane",
    "text.parse_math": False,  # labels may be the user's own words
    "xtick.color": GREY,
    "ytick.color": GREY,
}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
PERCENTILES = {"0": 1, "50": 2, "90": 10, "99": 100, "99.9": 1e3, "99.99": 1e4, "99.999": 1e5}

Buckets = Sequence[Sequence[float]]  # each [lower, upper, count]


def figure(
    title: str,
    draw: Callable[[Axes], None],
    caption: str = "",
    wide: bool = False,
    height: float = 2.7,
) -> Figure:
    """Let `draw` fill one pair of axes. Whatever it gives a label gets into the legend."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # The browser sets the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = matplotlib.figure.Figure((12 if wide else 5.8, height), layout="constrained")
        axes = canvas.subplots()
        draw(axes)
        if labels := axes.get_legend_handles_labels()[1]:
            columns = 6 if wide else 3 if len(labels) != 4 else 2
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0)
        text = io.StringIO()
        canvas.savefig(text, format="svg", metadata=NO_METADATA, transparent=True)
    svg = text.getvalue()
    return Figure(title, svg[svg.index("<svg") :], caption, wide)


def label_with(axis: Axis, unit: Callable[[float], str]) -> None:
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: unit(value)))
    axis.set_minor_formatter(ticker.NullFormatter())


def log_durations(axes: Axes, which: str) -> None:
    """Make the "x" or "y" axis a logarithmic one of microseconds. Call it after plotting."""
    axis, bounds = (
        (axes.xaxis, axes.dataLim.intervalx)
        if which == "x"
        else (axes.yaxis, axes.dataLim.intervaly)
    )
    low, high = max(bounds[0], 1e-3) / 1.5, max(bounds[1], 1e-3) * 1.5
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    label_with(axis, units.duration)


def draw_histograms(axes: Axes, series: Mapping[str, Buckets]) -> None:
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
    log_durations(axes, "x")
    axes.set_ylim(bottom=0)
    axes.set_ylabel("% of packets")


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
    axes.set_xlabel("percentile")


def draw_bars(axes: Axes, counts: Mapping[str, int], colours: Sequence[str] | str = BLUE) -> None:
    """One horizontal bar for each name, with its count."""
    bars = axes.barh(range(len(counts)), list(counts.values()), color=colours, height=0.6)
    axes.bar_label(bars, [f"{count:,}" for count in counts.values()], padding=4, color=GREY)
    axes.set_yticks(range(len(counts)), list(counts))
    axes.set_ylim(len(counts) - 0.4, -0.6)
    axes.set_xlim(0, max(*counts.values(), 1) * 1.2)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
    axes.grid(False)


def bars_height(count: int) -> float:
    return 0.5 + 0.3 * count
