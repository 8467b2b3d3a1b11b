"""The charts of one result. Each is None where the result has nothing to draw."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from esplane.report import classes, plots, tables
from esplane.report.measure import combine
from esplane.report.page import Figure
from esplane.report.tables import Result


def both_directions(result: Result, measure: str) -> plots.Buckets:
    return list(combine([way[measure] for way in result["directions"].values()])["histogram"])


def throughput(result: Result) -> Figure | None:
    slots, ways = result.get("timeline"), tables.active_directions(result)
    if not slots or not ways:
        return None

    def draw(axes: Axes) -> None:
        for colour, name in zip(plots.COLOURS, ways, strict=False):
            for side, style in (("clear", "-"), ("protected", ":")):
                times, rates = [slots[0]["t_s"]], [0.0]
                for slot in slots:
                    if slot["t_s"] > times[-1] + slot["width_s"] / 2:  # idle slots may be left out
                        times.append(slot["t_s"])
                        rates.append(0)
                    times.append(slot["t_s"] + slot["width_s"])
                    rates.append(8 * slot[name][f"{side}_bytes"] / slot["width_s"])
                rates[0] = rates[1]
                label = f"{name}, {side}"
                axes.step(times, rates, style, color=colour, label=label, linewidth=1.3)
                if side == "clear":
                    axes.fill_between(times, rates, step="pre", color=colour, alpha=0.08)
        axes.margins(x=0)
        axes.set_ylim(bottom=0)
        axes.set_xlabel("time, s")
        plots.label_scaled(axes.yaxis, "throughput", plots.BIT_RATES)

    caption = "IP bytes sent: clear as on the LAN, protected as on the WAN."
    return plots.figure("Throughput over time", draw, caption, wide=True, height=2.4)


def distributions(result: Result) -> Iterator[Figure]:
    ways = tables.active_directions(result).items()
    percentiles = "The delay that each share of the packets stayed under."
    jitter = "The RFC 3550 estimate, sampled at every packet."
    for title, measure, draw, caption in (
        ("Delay histogram", "delay_us", plots.draw_histograms, tables.delay_kind(result)),
        ("Delay percentiles", "delay_us", plots.draw_percentiles, percentiles),
        ("Jitter histogram", "jitter_us", partial(plots.draw_histograms, what="jitter"), jitter),
    ):
        series = {name: way[measure].get("histogram") for name, way in ways}
        if any(series.values()):
            yield plots.figure(title, partial(draw, series=series), caption)


def delay_by_size(result: Result) -> Figure | None:
    ways = tables.active_directions(result).items()
    series = {name: way["delay_by_size"] for name, way in ways if way.get("delay_by_size")}
    if not series or not result["delay_us"]["max"]:  # in virtual time there may be no delay at all
        return None

    def draw(axes: Axes) -> None:
        for colour, (name, bands) in zip(plots.COLOURS, series.items(), strict=False):
            sizes = [(band["min_bytes"] + band["max_bytes"]) / 2 for band in bands]
            for key, marker, alpha in (("mean", "o", 1.0), ("max", "v", 0.4)):
                delays = [band[f"{key}_us"] for band in bands]
                label = f"{name} {key}"
                axes.plot(sizes, delays, marker, color=colour, alpha=alpha, label=label, ms=4)
        plots.log_durations(axes, "y")
        axes.set_xlim(left=0)
        axes.set_xlabel("inner packet, IP bytes")

    return plots.figure("Delay against packet size", draw, "Each mark is one band of sizes.")


def delay_by_class(result: Result) -> Figure | None:
    items = [item for item in result.get("classes", []) if item["delay_us"]["max"]]

    def draw(axes: Axes) -> None:
        for key, name, marker in ("p50", "median", "o"), ("p99", "p99", "D"), ("max", "max", "|"):
            delays = [item["delay_us"][key] for item in items]
            axes.plot(delays, range(len(items)), marker, label=name)
        axes.set_yticks(range(len(items)), [classes.label(item) for item in items])
        axes.set(ylim=(len(items) - 0.5, -0.5), ylabel="class")
        plots.log_durations(axes, "x")

    height = 0.4 + plots.bars_height(len(items))
    return plots.figure("Delay by class", draw, wide=True, height=height) if items else None


def drops(result: Result) -> Figure | None:
    faults, ends = tables.drops_by_count(result, True), tables.drops_by_count(result, False)
    if not faults and not ends:
        return None
    colours = [plots.RED] * len(faults) + [plots.GREY] * len(ends)
    return plots.figure(
        "Drops by reason",
        lambda axes: plots.draw_bars(axes, faults | ends, colours),
        "Faults are red. Grey packets end here by design.",
        wide=True,
        height=plots.bars_height(len(colours)),
    )


def workers(result: Result) -> Figure | None:
    counts = {str(worker["name"]): worker["packets"] for worker in result.get("workers", [])}
    if not counts:
        return None
    batches = sum(worker.get("batches", 0) for worker in result["workers"])
    mean = f", in batches of {sum(counts.values()) / batches:.1f} on average" if batches else ""
    return plots.figure(
        "Work per worker",
        lambda axes: plots.draw_bars(axes, counts, what="worker"),
        f"Packets handled{mean}.",
        height=plots.bars_height(len(counts)),
    )
