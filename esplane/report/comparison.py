"""Several results side by side, of any kinds."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from statistics import fmean
from typing import Any

from esplane.report import account, classes, measure, tables
from esplane.report.page import Block, Figure, Section, Table, Text
from esplane.report.tables import Result
from esplane.toolkit import units

Row = tuple[str, float | str | None, Callable[[Any], str]]  # a label, a value, and how to show it

TIMINGS = {"mean": "mean", "p50": "median", "p99": "p99", "max": "max"}
# The fields that tell the items of a list apart.
NAMING = ["name", "load", "path", "row", "experiment", "measure", "label", "direction", "size"]
NAMING += ["payload", "cores", "calls", "share"]
LEFT_OUT = {"version", "kind", "warnings", "histogram", "timeline", "machine", "features"}
# Of a benchmark, all but these are details.
BENCH_FIELDS = {"setup", "hardware", "time", "throughput", "rfc2544", "stages"}
BENCH_DETAILS = {"steps", "line_share", "light_loads", "projection_1_6_1", "min", "count", "p90"}
ROWS_MAX = 400
HISTOGRAMS_MAX = 12


def whole(value: int) -> str:
    return f"{value:,}"


def two_places(value: float) -> str:
    return f"{value:.2f}"


def percent(value: float) -> str:
    return f"{value:.1%}"


def setting_rows(result: Result) -> Iterator[Row]:
    yield "proposal", result.get("proposal"), str
    yield "WAN MTU", result.get("wan_mtu"), str
    yield "design", result.get("design"), str
    yield "load", result.get("load", {}).get("name"), str
    virtual = result.get("clock") == "virtual"
    yield "workers", None if virtual else str(len(result["workers"])), str
    yield "delay is", result["delay_kind"].replace("_", " ") + ", in virtual time" * virtual, str


def packet_rows(result: Result) -> Iterator[Row]:
    yield "packets in", result["packets"]["in"], whole
    yield "packets out", tables.delivered(result), whole
    yield "packets dropped", sum(tables.drops_by_count(result, faults=True).values()), whole
    for name, count in tables.drop_counts(result).items():
        yield f"  {name}", count, whole
    if fates := result.get("account"):
        yield "bypassed in clear", fates["bypassed"]["packets"] or None, whole
        yield "fragmented", sum(fates[one]["fragmented"] for one in tables.CARRIED) or None, whole
    if cut := result.get("tcp_cut"):
        yield "TCP cut to an MSS of", " or ".join(map(str, cut["mss"])), str
    if clear := tables.total(result, "clear_bytes"):
        wire = tables.total(result, "protected_bytes")
        yield "bytes on the WAN", wire, units.volume
        yield "cost", tables.growth(clear, wire), str
        yield "cost, a packet", (wire - clear) / tables.total(result, "packets"), "{:+.1f} B".format


def rate_rows(result: Result) -> Iterator[Row]:
    yield "throughput", result.get("mbps"), account.rate
    if (pace := result.get("pace")) and not tables.is_own_pace(pace):
        for key in ("asked", "reached"):
            yield f"rate {key}", pace[key], partial(tables.pace_text, pace["unit"])
    for name, way in tables.active_directions(result).items():
        for point, label in account.POINTS.items():
            if rates := way.get("rates", {}).get(point):
                yield f"{name} {label}", rates["mean_mbps"], account.rate
        if link := (result.get("link") or {}).get(name):
            yield f"{name} link rate", link["mbps"], account.rate
            if link["mbps"] and link["used_mbps"]:
                yield f"{name} link busy", link["used_mbps"] / link["mbps"], percent
            yield f"{name} calls take", link["rtp_mbps"] or None, account.rate


def timing_rows(result: Result) -> Iterator[Row]:
    for name, way in tables.active_directions(result).items():
        for key, label in TIMINGS.items():
            yield f"{name} delay, {label}", way["delay_us"][key], units.duration
        yield f"{name} jitter, mean", way["jitter_us"]["mean"], units.duration
    for item in result.get("classes", []):
        if item["packets"]:
            yield f"class {classes.label(item)}: p99 delay", item["delay_us"]["p99"], units.duration


def call_rows(result: Result) -> Iterator[Row]:
    if not (streams := result.get("rtp_streams")):
        return
    lost, packets = (sum(one[key] for one in streams) for key in ("lost", "packets"))
    yield "RTP streams", len(streams), whole
    yield "RTP packets lost", lost / packets, percent
    yield "RTP delay, max", max(one["delay_us"]["max"] for one in streams), units.duration
    yield "RTP jitter, worst", max(one["jitter_us"]["mean"] for one in streams), units.duration
    if scores := account.call_scores(result):
        yield "MOS, mean", fmean(scores), two_places
        yield "MOS, lowest", min(scores), two_places


def walk(
    value: Any, path: tuple[str, ...], left_out: set[str]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Everything in it, by a path in which a list's items have names."""
    yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in left_out:
                yield from walk(item, (*path, key), left_out)
    elif isinstance(value, list):
        for place, item in enumerate(value, 1):
            if isinstance(item, dict):
                keys = [key for key in NAMING if isinstance(item.get(key), str | int | float)]
                words = [
                    item[key] if isinstance(item[key], str) else f"{key} {item[key]:g}"
                    for key in keys
                ]
                rest = {key: part for key, part in item.items() if key not in keys}
                yield from walk(rest, (*path, f"[{', '.join(words) or place}]"), left_out)


def field_rows(result: Result) -> Iterator[Row]:
    """For the kinds that have no view of their own, under the names that results.md gives."""
    left_out = LEFT_OUT
    if result["kind"] == "bench":
        left_out = LEFT_OUT | BENCH_DETAILS | (result.keys() - BENCH_FIELDS - {"workers"})
    for path, value in walk(result, (), left_out):
        if isinstance(value, str | bool):
            yield " ".join(path), str(value), str
        elif isinstance(value, int | float):
            timed = any(word.endswith("_us") for word in path[-2:]) and path[-1] != "count"
            yield " ".join(path), value, units.duration if timed else units.figures


def rows_of(result: Result) -> dict[str, Row]:
    parts = (setting_rows, packet_rows, rate_rows, timing_rows, call_rows)
    rows = [
        row for part in (parts if "directions" in result else [field_rows]) for row in part(result)
    ]
    return {row[0]: row for row in rows if row[1] is not None}


def merged(orders: list[list[str]]) -> list[str]:
    """Every label, each after the one that it follows in its own list."""
    labels: list[str] = []
    for order in orders:
        place = len(labels) if set(order).isdisjoint(labels) else 0
        for label in order:
            if label not in labels:
                labels.insert(place, label)
            place = labels.index(label) + 1
    return labels


def change(before: Row | None, after: Row | None) -> str:
    old, new = (row[1] if row else None for row in (before, after))
    if (
        isinstance(old, int | float)
        and isinstance(new, int | float)
        and old
        and abs(new / old - 1) >= 0.0005
    ):
        return f"{new / old - 1:+,.1%}" if new < 10 * old else f"{units.figures(new / old)} times"
    return ""


def table(results: Mapping[str, Result]) -> Table:
    columns = list(map(rows_of, results.values()))
    labels = merged([list(column)[:ROWS_MAX] for column in columns])
    rows = []
    for label in labels:
        cells = [column.get(label) for column in columns]
        texts = [cell[2](cell[1]) if cell else "-" for cell in cells]
        rows.append([label, *texts, *([change(*cells)] if len(cells) == 2 else [])])
    cut = any(len(column) > ROWS_MAX for column in columns)
    caption = f"Only each result's first {ROWS_MAX} figures are shown." if cut else ""
    return Table(
        "Side by side", ["", *results, *["change"] * (len(results) == 2)], rows, caption=caption
    )


def histograms(result: Result, field: str) -> dict[str, Any]:
    """A gateway's directions make one histogram. A benchmark has one for each trial."""
    if "directions" in result:
        return {
            "": measure.combine([way[field] for way in result["directions"].values()])["histogram"]
        }
    return {
        " ".join(path[:-1]): value["histogram"]
        for path, value in walk(result, (), LEFT_OUT)
        if path and path[-1].endswith(field) and isinstance(value, dict) and "histogram" in value
    }


def overlays(results: Mapping[str, Result], field: str) -> dict[str, dict[str, Any]]:
    """By trial, each result's histogram. One that has no trials goes with every trial."""
    found = {name: histograms(result, field) for name, result in results.items()}
    trials = list(dict.fromkeys(trial for one in found.values() for trial in one if trial)) or [""]
    return {
        trial: series
        for trial in trials[:HISTOGRAMS_MAX]
        if (
            series := {
                name: buckets
                for name, one in found.items()
                if (buckets := one.get(trial) or one.get(""))
            }
        )
    }


def figures(results: Mapping[str, Result]) -> Iterator[Figure]:
    from esplane.report import plots

    for title, field, draw in (
        ("Delay histogram", "delay_us", plots.draw_histograms),
        ("Delay percentiles", "delay_us", plots.draw_percentiles),
        ("Jitter histogram", "jitter_us", partial(plots.draw_histograms, what="jitter")),
    ):
        for trial, series in overlays(results, field).items():
            yield plots.figure(title, partial(draw, series=series), trial)


def notices(results: Mapping[str, Result]) -> list[Text]:
    """Each warning once, with the results that gave it unless all did."""
    givers: dict[str, list[str]] = {}
    for name, result in results.items():
        own = tables.most_dropped(result) if "directions" in result else []
        for sentence in (*own, *result.get("warnings", [])):
            givers.setdefault(sentence, []).append(name)
    return [
        Text(sentence if len(names) == len(results) else f"{'; '.join(names)}: {sentence}", True)
        for sentence, names in givers.items()
    ]


def summary(results: Mapping[str, Result]) -> list[Block]:
    return [table(results), *notices(results)]


def sections(results: Mapping[str, Result]) -> list[Section]:
    drawn: list[Block] = [*figures(results)]
    top = Section("Comparison", [*notices(results), table(results)])
    return [top, Section("Delay and jitter", drawn)] if drawn else [top]
