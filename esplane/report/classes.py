"""The part of a report that shows traffic classes and RTP streams."""

from typing import TYPE_CHECKING

from esplane.report.page import Block, Figure, Section, Table
from esplane.report.tables import Result
from esplane.toolkit import units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STREAMS_ON_PAGE, STREAMS_IN_TERMINAL = 20, 5


def label(item: Result) -> str:
    """A pair has each class twice."""
    return f"{item['name']}, {item['direction']}" if "direction" in item else str(item["name"])


def class_row(item: Result, link_bytes: int) -> list[str]:
    timings = [*(item["delay_us"][key] for key in ("p50", "p99", "max")), item["jitter_us"]["mean"]]
    drops = ", ".join(f"{name} {count:,}" for name, count in item["drops"].items())
    return [
        label(item),
        f"{item['packets']:,}",
        units.share(item["protected_bytes"], link_bytes),
        *(units.duration(value) if item["packets"] else "-" for value in timings),
        f"{item['marked']:,}",
        drops or "none",
    ]


def class_table(result: Result) -> Table:
    items = result.get("classes", [])

    def link_bytes(direction: str | None) -> int:
        return sum(item["protected_bytes"] for item in items if item.get("direction") == direction)

    rows = [class_row(item, link_bytes(item.get("direction"))) for item in items]
    columns = ["class", "packets", "of bytes", "median delay", "p99", "max", "jitter", "ECN marks"]
    caption = "Delay is in the gateway that protects, its queues included."
    return Table("Traffic classes", [*columns, "drops"], rows, (0, 8), caption)


def class_figure(result: Result) -> list[Figure]:
    from esplane.report import plots

    items = [item for item in result["classes"] if item["packets"]]

    def draw(axes: "Axes") -> None:
        for key, name, marker in ("p50", "median", "o"), ("p99", "p99", "D"), ("max", "max", "|"):
            delays = [item["delay_us"][key] for item in items]
            axes.plot(delays, range(len(items)), marker, label=name)
        axes.set_yticks(range(len(items)), [label(item) for item in items])
        axes.set_ylim(len(items) - 0.5, -0.5)
        plots.log_durations(axes, "x")

    height = 0.4 + plots.bars_height(len(items))
    return [plots.figure("Delay by class", draw, wide=True, height=height)] if items else []


def worst_first(stream: Result) -> tuple[float, ...]:
    return -stream["lost"] / stream["packets"], stream["mos"] or 5, -stream["jitter_us"]["mean"]


def stream_row(stream: Result) -> list[str]:
    timings = (stream["delay_us"]["mean"], stream["delay_us"]["max"], stream["jitter_us"]["mean"])
    return [
        f"{stream['source']} > {stream['destination']}",
        stream["codec"] or f"type {stream['payload_type']}",
        f"{stream['packets']:,}",
        f"{stream['lost']:,} ({units.share(stream['lost'], stream['packets'])})",
        *(units.duration(value) if value else "-" for value in timings),
        f"{stream['mos']:.2f}" if stream["mos"] else "-",
    ]


def stream_table(result: Result, shown: int) -> Table:
    streams = sorted(result.get("rtp_streams", []), key=worst_first)
    title = f": the worst {shown} of {len(streams):,}" if len(streams) > shown else ""
    columns = ["stream", "codec", "packets", "lost", "mean delay", "max", "jitter", "MOS"]
    caption = "What the replay added to the capture. MOS is by ITU-T G.107, and at best 4.41."
    rows = [stream_row(stream) for stream in streams[:shown]]
    return Table(f"RTP streams{title}", columns, rows, (0, 1), caption)


def sections(result: Result) -> list[Section]:
    """For the page."""
    found = []
    if result.get("classes"):
        found.append(Section("Quality of service", [*class_figure(result), class_table(result)]))
    if result.get("rtp_streams"):
        found.append(Section("Calls", [stream_table(result, STREAMS_ON_PAGE)]))
    return found


def summary(result: Result) -> list[Block]:
    """For the terminal."""
    return [class_table(result), stream_table(result, STREAMS_IN_TERMINAL)]
