"""The part of a report that shows traffic classes and RTP streams."""

from esplane.report.page import Table
from esplane.report.tables import Result
from esplane.toolkit import units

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
