"""The tables of plain `esplane bench`."""

from esplane.bench import rates
from esplane.bench.program import Json
from esplane.bench.publish import charts
from esplane.report.page import Section, Table, Text
from esplane.report.result import section
from esplane.toolkit import units
from esplane.toolkit.units import figures

PATHS = {"gateway": "one gateway", "forwarding": "plain forwarding", "pair": "two, back to back"}
STAGE_NAMES = ("port in", "RX", "worker", "crypto", "TX", "port out")


def optional(value: float | None) -> str:
    return "-" if value is None else figures(value)


def setup_text(result: Json) -> Text:
    setup = result["setup"]
    parts = [setup["label"], setup["direction"], units.plural(setup["tunnels"], "tunnel")]
    if setup["ports"]:
        parts.append("sent on {} and received on {}".format(*setup["ports"]))
    else:
        parts += [units.plural(setup["cores"], "core"), f"crypto: {setup['crypto_engine']}"]
    return Text(f"{', '.join(parts)}.")


def throughput_table(result: Json) -> Table:
    rows = [
        [
            PATHS[entry["path"]],
            entry["load"],
            figures(entry["mpps"]),
            figures(entry["clear"]["gbps"]),
            optional((entry["protected"] or {}).get("gbps")),
            optional(entry.get("cpu_us_per_kb")),
        ]
        for entry in result["throughput"]
    ]
    columns = ["through", "load", "Mpps", "clear Gbit/s", "protected Gbit/s", "CPU µs/kB"]
    caption = "Loads and rates are in IP bytes. The tester's own work is part of the cost."
    return Table("Saturated throughput", columns, rows, (0, 1), caption)


def line_table(result: Json) -> Table:
    rows = [
        [
            entry["load"],
            side,
            figures(entry[side]["line_gbps"]),
            *(f"{min(share, 1):.0%}" for share in entry[side]["line_share"].values()),
        ]
        for entry in result["throughput"]
        if entry["path"] == result["throughput"][0]["path"]
        for side in ("clear", "protected")
        if entry[side]
    ]
    columns = ["load", "side", "line Gbit/s", *(f"{line} GbE" for line in rates.LINES_GBIT)]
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
        "An upper bound from one core's costs: it leaves out moving packets between cores.",
    )


def loss_table(result: Json) -> Table:
    saturated = {(entry["path"], entry["load"]): entry for entry in result["throughput"]}
    rows = [
        [
            entry["load"],
            figures(entry["zero_loss_mpps"]),
            figures(entry["zero_loss_mpps"] * top["clear"]["mean_bytes"] * 8 / 1000),
            units.share(entry["zero_loss_mpps"], top["mpps"]),
        ]
        for entry in result["rfc2544"]
        for top in [saturated[entry["path"], entry["load"]]]
    ]
    caption = f"Trials of {result['setup']['seconds']:g} s. The RFC's own are 60 s: see --seconds."
    columns = ["load", "Mpps", "clear Gbit/s", "of saturated"]
    return Table("Zero-loss rate (RFC 2544)", columns, rows, caption=caption)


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
            figures(point["offered_mpps"]),
            *delay_cells(point),
        ]
        for entry in result["rfc2544"]
        for point in entry["delays"]
    ]
    columns = ["load", "at", "Mpps", "mean", "median", "p99", "p99.9", "max", "jitter"]
    caption = "From the moment each packet was due, so a stall cannot hide. Jitter is RFC 3550's."
    return Table("Delay, at shares of the zero-loss rate", columns, rows, caption=caption)


def sections(result: Json, with_figures: bool) -> list[Section]:
    drawn = charts(result, with_figures)
    return [
        *section("Setup", setup_text(result)),
        *section("Throughput", *drawn["throughput"], throughput_table(result), line_table(result)),
        *section("Loss and delay", loss_table(result), delay_table(result), *drawn["rfc2544"]),
        *section("Stages", *drawn["stages"], stage_table(result), projection_table(result)),
    ]
