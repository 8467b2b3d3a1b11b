"""What a result says in figures and words. The terminal and the page both show these."""

from typing import Any

from esplane.report.page import Table, Text, Tile, Tiles
from esplane.toolkit import units

Result = dict[str, Any]

DELAY_KINDS = {
    "scheduled": "Delay runs from each packet's scheduled arrival until it is sent, "
    "so a stall cannot hide.",
    "residence": "Delay is residence time in one gateway: from the moment RX took a packet "
    "until it is sent. Any wait before that is not counted.",
    "end_to_end": "Delay is end to end: from each packet's scheduled arrival at one gateway until "
    "the other sends it on. The link between them takes no time.",
}
CARRIED = ("protected", "bypassed")
STATISTICS = {"mean": "mean", "p50": "median", "p99": "p99", "p999": "p99.9", "max": "max"}


def delay_kind(result: Result) -> str:
    text = DELAY_KINDS.get(result.get("delay_kind", ""), "")
    if result.get("link"):
        text = text.replace("takes no time", "counts")
    if result.get("clock") == "virtual":
        text += " Time is virtual: it passes in queues and on the link, and the crypto is instant."
    return text


def active_directions(result: Result) -> dict[str, Result]:
    return {name: way for name, way in result.get("directions", {}).items() if way["packets"]}


def is_fault(result: Result, drop: str) -> bool:
    return bool(result.get("drop_reasons", {}).get(drop, {}).get("fault", True))


def drop_counts(result: Result) -> dict[str, int]:
    """A replay's are of its input packets, however many pieces each had."""
    if "account" not in result:
        return dict(result["drops"])
    return {name: one["packets"] for name, one in result["account"]["dropped"].items()}


def drops_by_count(result: Result, faults: bool) -> dict[str, int]:
    ranked = sorted(drop_counts(result).items(), key=lambda item: -item[1])
    return {name: count for name, count in ranked if count and is_fault(result, name) == faults}


def offered(result: Result) -> int:
    own = 0 if "account" in result else result["packets"].get("generated", 0)
    return int(result["packets"]["in"] + own)


def delivered(result: Result) -> int:
    if "account" not in result:
        return int(result["packets"]["out"])
    return sum(result["account"][fate]["packets"] for fate in CARRIED)


def total(result: Result, field: str) -> int:
    return sum(way[field] for way in active_directions(result).values())


def growth(clear_bytes: int, protected_bytes: int) -> str:
    return f"{protected_bytes / clear_bytes - 1:+.1%}" if clear_bytes else "-"


def packet_counts(result: Result) -> str:
    packets, account = result["packets"], result.get("account")
    counts = {
        "in": packets["in"],
        "generated": None if account else packets.get("generated") or None,
        "out": delivered(result),
        "to the host": packets.get("host") or None,
        "dropped": sum(drops_by_count(result, faults=True).values()),
        "ended by design": sum(drops_by_count(result, faults=False).values()) or None,
        "reordered": result["reordered"],
    }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count is not None)


def comparison(result: Result) -> list[Text]:
    if not (counts := result.get("comparison")):
        return []
    overtaken = counts["out_of_order"]
    order = f"{overtaken:,} of them were overtaken" if overtaken else "in order"
    sent = units.plural(counts["sent"], "packet") + " and segments" * bool(result.get("tcp_cut"))
    way = f"through the {result['proposal']} tunnel"
    if result.get("account", {}).get("bypassed", {}).get("packets"):
        way = f"out, by the {result['proposal']} tunnel or in clear,"
    return [Text(f"Compared: {counts['identical']:,} of {sent} came {way} intact, {order}.")]


def is_own_pace(pace: Result) -> bool:
    return (pace["unit"], pace["asked"]) == ("multiplier", 1)


def pace_text(unit: str, rate: float) -> str:
    if unit == "mbps":
        return f"{units.bit_rate(rate * 1e6)} of frames"
    if unit == "pps":
        return f"{units.figures(rate)} packets a second"
    return (
        "the capture's own speed"
        if rate == 1
        else f"{units.figures(rate)} times the capture's speed"
    )


def traffic(result: Result) -> dict[str, tuple[int, int, int]]:
    """Packets, clear bytes and bytes on the WAN, by direction. Bypassed ones come apart."""
    rows = {}
    for name, way in active_directions(result).items():
        if "account" not in way:
            rows[name] = way["packets"], way["clear_bytes"], way["protected_bytes"]
        for fate, label in zip(CARRIED, (name, f"{name}, bypassed"), strict=True):
            if (one := way.get("account", {}).get(fate)) and one["packets"]:
                rows[label] = one["packets"], one["clear_bytes"], one["wire_bytes"]
    return rows


def headline(result: Result) -> Tiles:
    packets, delay = result["packets"], result["delay_us"]
    dropped = sum(drops_by_count(result, faults=True).values())
    tiles = [
        Tile("Packets out", f"{delivered(result):,}", f"of {packets['in']:,} in"),
        Tile("Dropped", f"{dropped:,}", f"{result['reordered']:,} reordered"),
    ]
    if delivered(result):
        tiles += [
            Tile(
                "Median delay", units.duration(delay["p50"]), f"p99 {units.duration(delay['p99'])}"
            ),
            Tile("Mean jitter", units.duration(result["jitter_us"]["mean"]), "RFC 3550"),
        ]
    if clear := total(result, "clear_bytes"):
        protected = total(result, "protected_bytes")
        each = f"{(protected - clear) / total(result, 'packets'):+.1f} bytes a packet"
        tiles.append(Tile("Bytes on the WAN", growth(clear, protected), each))
    return Tiles(tiles)


def traffic_table(result: Result) -> Table:
    rows = [
        [
            name,
            f"{packets:,}",
            units.volume(clear),
            units.volume(wire),
            growth(clear, wire),
            f"{(wire - clear) / packets:+.1f} B",
        ]
        for name, (packets, clear, wire) in traffic(result).items()
    ]
    columns = ["", "packets", "clear", "on the WAN", "cost", "a packet"]
    return Table("Traffic, in IP bytes", columns, rows)


def timing_table(result: Result) -> Table:
    ways = active_directions(result) or ({"all": result} if delivered(result) else {})
    rows = [
        [
            f"{name} {measure}",
            *(units.duration(summary[key]) if key in summary else "-" for key in STATISTICS),
        ]
        for measure in ("delay", "jitter")
        for name, way in ways.items()
        for summary in [way[f"{measure}_us"]]
    ]
    return Table("Delay and jitter", ["", *STATISTICS.values()], rows, caption=delay_kind(result))


def byte_share(result: Result, drop: str) -> list[str]:
    """Only a replay knows the bytes of what it dropped."""
    if not (account := result.get("account")):
        return []
    return [units.share(account["dropped"][drop]["bytes"], account["offered"]["bytes"])]


def drop_table(result: Result, faults: bool) -> Table:
    reasons = result.get("drop_reasons", {})
    rows = [
        [
            name,
            f"{count:,}",
            units.share(count, offered(result)),
            *byte_share(result, name),
            reasons.get(name, {}).get("meaning", ""),
        ]
        for name, count in drops_by_count(result, faults).items()
    ]
    title = "Dropped" if faults else "Ended here by design"
    columns = ["reason", "packets", "share", *["of bytes"] * ("account" in result), "meaning"]
    return Table(title, columns, rows, text_columns=(0, len(columns) - 1))


def cure_table(result: Result) -> Table:
    reasons = result.get("drop_reasons", {})
    cures = {name: reasons.get(name, {}).get("cure") for name in drops_by_count(result, True)}
    rows = [[name, cure] for name, cure in cures.items() if cure]
    return Table("What to change", ["reason", "cure"], rows, text_columns=(0, 1))


def placement_table(result: Result) -> Table:
    rows = [
        [", ".join(thread["stages"]), str(thread["cpu"]), "yes" if thread["pinned"] else "no"]
        for thread in result.get("placement", [])
    ]
    engine = result.get("crypto_engine")
    caption = f"Crypto: {engine}." if engine else ""
    columns = ["stages", "CPU", "pinned"]
    return Table("Where the stages ran", columns, rows, (0, 1, 2), caption, wide=False)


def most_dropped(result: Result) -> list[str]:
    """Why, and what to change, when under half of the packets got through."""
    faults = drops_by_count(result, faults=True)
    if 2 * sum(faults.values()) <= offered(result):
        return []
    name, count = next(iter(faults.items()))
    reason = result.get("drop_reasons", {}).get(name, {})
    sentences = [
        f"Most packets were dropped, {units.share(count, offered(result))} of them as {name}",
        reason.get("meaning"),
        reason.get("cure") and f"What to change: {reason['cure']}",
    ]
    return [" ".join(text[0].upper() + text[1:].rstrip(".") + "." for text in sentences if text)]


def notices(result: Result) -> list[Text]:
    sentences = [*most_dropped(result), *result.get("warnings", [])]
    return [Text(sentence, warning=True) for sentence in sentences]
