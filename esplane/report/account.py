"""The part of a report that only a replay has: its packets' fates, its rates and its link."""

from collections.abc import Iterator

from esplane.report import tables
from esplane.report.page import Table, Text
from esplane.report.tables import Result
from esplane.toolkit import units

POINTS = {"offered": "offered", "clear": "delivered", "wire": "on the WAN"}
GOOD_MOS = 4.03  # G.107 Annex B: from R = 80, users are satisfied


def rate(mbps: float | None) -> str:
    return "-" if mbps is None else units.bit_rate(mbps * 1e6)


def about_fates(result: Result) -> Iterator[str]:
    protected, bypassed, own = (result["account"][key] for key in (*tables.CARRIED, "own"))
    if bypassed["packets"]:
        yield (
            f"Bypassed: {units.plural(bypassed['packets'], 'packet')} crossed the WAN in clear, "
            f"and {protected['packets']:,} in a tunnel."
        )
    if fragmented := protected["fragmented"] + bypassed["fragmented"]:
        yield f"Fragmented: {units.plural(fragmented, 'packet')}, with all headers in the cost."
    if cut := result.get("tcp_cut"):
        yield (
            f"TCP: {units.plural(cut['packets'], 'packet')} went as "
            f"{units.plural(cut['segments'], 'segment')}, cut to the MSS of "
            f"{' or '.join(map(str, cut['mss']))} that a live gateway would have left the senders."
        )
    if own["packets"]:
        yield (
            f"Made by the gateway, and not counted above: "
            f"{units.plural(own['packets'], 'ICMP error')}, {units.volume(own['bytes'])}."
        )


def call_scores(result: Result) -> list[float]:
    return [one["mos"] for one in result.get("rtp_streams", []) if one["mos"]]


def about_calls(result: Result) -> Iterator[str]:
    if scores := call_scores(result):
        yield (
            f"Calls: the MOS is {GOOD_MOS} or more, which G.107 calls satisfied, in "
            f"{sum(mos >= GOOD_MOS for mos in scores):,} of the {len(scores):,} rated RTP "
            f"streams. The lowest is {min(scores):.2f}."
        )


def sentences(result: Result) -> list[Text]:
    if "account" not in result:
        return []
    return [Text(sentence) for sentence in (*about_fates(result), *about_calls(result))]


def rate_table(result: Result) -> Table:
    ways = {
        name: way["rates"]
        for name, way in result.get("directions", {}).items()
        if "rates" in way and way["account"]["offered"]["packets"] and way["rates"]["offered"]
    }
    rows = [
        [name, *(rate(rates[point][key]) for point in POINTS for key in ("mean_mbps", "peak_mbps"))]
        for name, rates in ways.items()
    ]
    window = units.duration(
        max((rates["peak_window_s"] for rates in ways.values()), default=0) * 1e6
    )
    caption = f"A peak is over {window}."
    if (pace := result.get("pace")) and pace["reached"] and not tables.is_own_pace(pace):
        asked, reached = (tables.pace_text(pace["unit"], pace[key]) for key in ("asked", "reached"))
        caption = f"Asked for {asked}, and reached {reached}. {caption}"
    columns = ["", *(word for label in POINTS.values() for word in (label, "peak"))]
    return Table("Mean and peak rates, in IP bytes", columns, rows, caption=caption)


def link_row(name: str, link: Result) -> list[str]:
    share = link["mbps"] and link["used_mbps"] is not None
    return [
        name,
        rate(link["mbps"]) if link["mbps"] else "no limit",
        units.duration(link["delay_ms"] * 1000),
        units.duration(link["jitter_ms"] * 1000),
        f"{units.figures(100 * link['loss'])}%",
        rate(link["used_mbps"]),
        units.share(link["used_mbps"], link["mbps"]) if share else "-",
        rate(link["rtp_mbps"] or None),
    ]


def link_table(result: Result) -> Table:
    links = result.get("link") or {}
    columns = ["", "rate", "delay", "jitter", "loss", "carried", "busy", "calls take"]
    caption = "".join(
        f"These rates count {one['overhead_bytes']} bytes of framing a packet. Its queue holds "
        f"{units.plural(one['queue_packets'], 'packet')}, and the seed is {one['seed']}."
        for one in list(links.values())[:1]
    )
    return Table("The link", columns, [link_row(*item) for item in links.items()], caption=caption)
