"""The part of a report that shows traffic classes and RTP streams."""

from esplane.report.page import Table
from esplane.report.tables import Result
from esplane.toolkit import units

STREAMS_ON_PAGE, STREAMS_IN_TERMINAL = 20, 5
JITTER_SHOWN_US = 1000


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
    caption = "Delay includes the queues."
    return Table("Traffic classes", [*columns, "drops"], rows, (0, 8), caption)


def worst_first(stream: Result) -> tuple[float, ...]:
    silent = stream["lost"] + stream["capture"]["missing"]
    share = silent / max(stream["packets"] + stream["capture"]["missing"], 1)
    # One that has no MOS comes first if it has any loss.
    return stream["mos"] or (0 if share else 5), -share, -stream["jitter_us"]["mean"]


def stream_name(stream: Result) -> list[str]:
    codec = stream["codec"] or f"type {stream['payload_type']}"
    return [f"{stream['source']} > {stream['destination']}", codec]


def score(part: Result) -> str:
    return f"{part['mos']:.2f}" if part["mos"] else "-"


def stream_row(stream: Result) -> list[str]:
    timings = (stream["delay_us"]["mean"], stream["delay_us"]["max"], stream["jitter_us"]["mean"])
    heard = stream["lost"] < stream["packets"]
    return [
        *stream_name(stream),
        f"{stream['packets']:,}",
        f"{stream['lost']:,} ({units.share(stream['lost'], stream['packets'])})",
        *(units.duration(value) if heard else "-" for value in timings),
        score(stream),
    ]


def capture_row(stream: Result) -> list[str]:
    had = stream["capture"]
    return [
        *stream_name(stream),
        f"{had['missing']:,} ({units.share(had['missing'], stream['packets'] + had['missing'])})",
        f"{had['duplicates']:,}",
        f"{had['reordered']:,}",
        units.duration(had["jitter_us"]["mean"]) if had["jitter_us"] else "-",
        score(had),
    ]


def has_faults(stream: Result) -> bool:
    had = stream["capture"]
    uneven = had["jitter_us"] and had["jitter_us"]["mean"] >= JITTER_SHOWN_US
    return bool(had["missing"] or had["duplicates"] or had["reordered"] or uneven)


def worst(streams: list[Result], shown: int) -> tuple[str, list[Result]]:
    note = f": the worst {shown} of {len(streams):,}" if len(streams) > shown else ""
    return note, sorted(streams, key=worst_first)[:shown]


def stream_tables(result: Result, shown: int) -> list[Table]:
    streams = result.get("rtp_streams", [])
    note, rows = worst(streams, shown)
    columns = ["stream", "codec", "packets", "lost", "mean delay", "max", "jitter", "MOS"]
    caption = (
        "Loss, delay and jitter are what the replay added. MOS counts the capture's own loss too. "
        "It is by ITU-T G.107, and at best 4.41."
    )
    added = Table(f"RTP streams{note}", columns, list(map(stream_row, rows)), (0, 1), caption)
    note, rows = worst(list(filter(has_faults, streams)), shown)
    columns = ["stream", "codec", "missing", "duplicates", "reordered", "jitter", "MOS before"]
    title, caption = f"Already in the capture{note}", "By the numbers and timestamps of RFC 3550."
    return [added, Table(title, columns, list(map(capture_row, rows)), (0, 1), caption)]
