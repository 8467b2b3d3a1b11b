"""The tables of plain `esplane bench`."""

from esplane.bench import rates
from esplane.bench.program import Json
from esplane.bench.publish import charts
from esplane.report.page import Section, Table, Text, Tile, Tiles
from esplane.report.result import section
from esplane.toolkit import units
from esplane.toolkit.units import figures

PATHS = {"gateway": "one gateway", "forwarding": "plain forwarding", "pair": "two, back to back"}
STAGE_NAMES = ("port in", "RX", "worker", "crypto", "TX", "port out")


def optional(value: float | None) -> str:
    return "-" if value is None else figures(value)


def packet_rate(mpps: float) -> str:
    return units.scaled(mpps * 1e6, ("pps", "kpps", "Mpps"))


def of_line(entry: Json, link_mbps: int | None) -> str:
    """On the fuller side. Without a link, the slowest Ethernet that could carry it stands in."""
    gbps = max(side["line_gbps"] for side in (entry["clear"], entry["protected"]) if side)
    fitting = (line for line in rates.LINES_GBIT if line >= gbps)
    line = link_mbps / 1000 if link_mbps else next(fitting, rates.LINES_GBIT[-1])
    return f"{figures(100 * gbps / line)}% of line rate at {units.bit_rate(line * 1e9)}"


def headline(result: Json) -> Tiles | None:
    tiles = [
        Tile(
            f"Load {entry['load']}",
            "at least " * (entry.get("limited_by") == "tester")
            + units.bit_rate(entry["clear"]["gbps"] * 1e9),
            f"{packet_rate(entry['mpps'])}, {of_line(entry, result['setup'].get('link_mbps'))}",
        )
        for entry in result["throughput"]
        if entry["path"] == result["throughput"][0]["path"]
    ]
    return Tiles(tiles) if tiles else None


def setup_text(result: Json) -> Text:
    setup = result["setup"]
    parts = [setup["label"], units.plural(setup["flows"], "flow")]
    if setup["ports"]:
        parts.append("sent on {} and received on {}".format(*setup["ports"]))
    else:
        parts += [setup["direction"], units.plural(setup["tunnels"], "tunnel")]
        parts += [f"WAN MTU {setup['mtu']}", units.plural(setup["cores"], "core")]
        parts.append(f"crypto: {setup['crypto_engine']}")
    return Text(f"{', '.join(parts)}.")


def throughput_table(result: Json) -> Table:
    rows = [
        [
            PATHS[entry["path"]],
            entry["load"],
            packet_rate(entry["mpps"]),
            *(
                units.bit_rate(entry[side]["gbps"] * 1e9) if entry[side] else "-"
                for side in ("clear", "protected")
            ),
            entry.get("limited_by") or figures(entry["cpu_us_per_kb"]),
        ]
        for entry in result["throughput"]
    ]
    on_wire = bool(result["setup"]["ports"])
    columns = ["through", "load", "packets", "clear", "protected"]
    columns.append("limited by" if on_wire else "CPU µs/kB")
    caption = "Loads and rates are in IP bytes."
    caption += " The tester's own work is part of the cost." * (not on_wire)
    return Table("Saturated throughput", columns, rows, (0, 1), caption)


def line_table(result: Json) -> Table:
    rows = [
        [
            entry["load"],
            side,
            units.bit_rate(entry[side]["line_gbps"] * 1e9),
            *(f"{figures(100 * min(share, 1))}%" for share in entry[side]["line_share"].values()),
        ]
        for entry in result["throughput"]
        if entry["path"] == result["throughput"][0]["path"]
        for side in ("clear", "protected")
        if entry[side]
    ]
    columns = ["load", "side", "on the line", *(f"{line} GbE" for line in rates.LINES_GBIT)]
    caption = "With Ethernet's header, FCS, preamble and gap."
    return Table("Share of line rate", columns, rows, (0, 1), caption)


def stage_table(result: Json) -> Table:
    rows = [
        [
            entry["load"],
            *(f"{entry['ns_per_packet'][stage]:.1f}" for stage in rates.STAGES),
            f"{entry['mean_batch']:.0f}",
        ]
        for entry in result["stages"]
    ]
    return Table("Nanoseconds a packet, on one core", ["load", *STAGE_NAMES, "batch"], rows)


def projection_table(result: Json) -> Table:
    rows = [
        [
            entry["load"],
            port.replace("_", " the "),
            figures(projected["mpps"]),
            figures(projected["mpps"] * entry["mean_bytes"] * 8 / 1000),
            projected["limit"],
        ]
        for entry in result["stages"]
        for port, projected in entry["projection_1_6_1"].items()
    ]
    return Table(
        "Projection for 1 RX + 6 workers + 1 TX (not measured)",
        ["load", "", "Mpps", "clear Gbit/s", "limited by"],
        rows,
        (0, 1, 4),
        "An upper bound from one core's costs: it leaves out moving packets between cores. "
        "For the cores that a rate needs, see `esplane sim dataplane --mbps`.",
    )


def loss_table(result: Json) -> Table:
    saturated = {(entry["path"], entry["load"]): entry for entry in result["throughput"]}
    rows = [
        [
            entry["load"],
            packet_rate(entry["zero_loss_mpps"]),
            units.bit_rate(entry["zero_loss_mpps"] * top["clear"]["mean_bytes"] * 8e6),
            units.share(entry["zero_loss_mpps"], top["mpps"]),
        ]
        for entry in result["rfc2544"]
        for top in [saturated[entry["path"], entry["load"]]]
    ]
    caption = f"Trials of {result['setup']['seconds']:g} s. The RFC's own are 60 s: see --seconds."
    columns = ["load", "packets", "clear", "of saturated"]
    return Table("Zero-loss rate (RFC 2544)", columns, rows, caption=caption)


def curve_table(result: Json) -> Table:
    curves = {entry["load"]: entry["frame_loss"] for entry in result["rfc2544"]}
    steps = max(map(len, curves.values()), default=0)
    rows = [
        [load, packet_rate(points[0]["offered_mpps"])]
        + [f"{point['loss']:.1%}" for point in points]
        + ["-"] * (steps - len(points))
        for load, points in curves.items()
    ]
    columns = ["load", "top rate", *(f"at {100 - 10 * step}%" for step in range(steps))]
    caption = "A queue can hide a little overload for the length of a trial."
    return Table("Frame loss (RFC 2544)", columns, rows, caption=caption)


def delay_cells(point: Json) -> list[str]:
    if point["lost"]:
        return [f"{point['lost']:,} lost", *"-----"]
    delays = [point["delay_us"][key] for key in ("mean", "p50", "p99", "p999", "max")]
    return [units.duration(value) for value in (*delays, point["jitter_us"]["mean"])]


def delay_table(result: Json) -> Table:
    rows = [
        [
            entry["load"],
            f"{point['share']:.0%}",
            packet_rate(point["offered_mpps"]),
            *delay_cells(point),
        ]
        for entry in result["rfc2544"]
        for point in entry["delays"]
    ]
    columns = ["load", "at", "offered", "mean", "median", "p99", "p99.9", "max", "jitter"]
    caption = "From the moment each packet was due, so a stall cannot hide. Jitter is RFC 3550's."
    if result["setup"]["ports"]:
        caption = "Taken in software, so it includes the tester's ports. Jitter is RFC 3550's."
    return Table("Delay, at shares of the zero-loss rate", columns, rows, caption=caption)


def sections(result: Json, with_figures: bool) -> list[Section]:
    drawn = charts(result, with_figures)
    return [
        *section("Summary", headline(result), setup_text(result)),
        *section("Throughput", *drawn["throughput"], throughput_table(result), line_table(result)),
        *section(
            "Loss and delay",
            loss_table(result),
            curve_table(result),
            delay_table(result),
            *drawn["rfc2544"],
        ),
        *section("Stages", *drawn["stages"], stage_table(result), projection_table(result)),
    ]
