"""The tables of `esplane bench compare` and `esplane bench targets`."""

from collections import defaultdict
from dataclasses import replace

from esplane.bench import rates
from esplane.bench.program import Json
from esplane.bench.publish import charts, without
from esplane.bench.session_view import STAGE_NAMES, optional
from esplane.report.page import Block, Section, Table
from esplane.report.result import section
from esplane.toolkit.units import figures

CONTENDERS = {"esplane_mpps": "esplane", "secgw_mpps": "ipsec-secgw", "bare_mpps": "bare ipsec-mb"}


def verdict(met: bool | None) -> str:
    return {True: "yes", False: "no", None: "-"}[met]


def share_of_bare(entry: Json) -> str:
    return f"{entry['esplane_mpps'] / entry['bare_mpps']:.0%}"


def headline_table(result: Json) -> Table:
    cells = defaultdict(list)
    for entry in result["comparison"]:
        if entry["row"] not in ("ipsec-mb", "cryptodev"):
            cells[entry["title"]].append(f"{entry['ratio']:.2f} ({share_of_bare(entry)})")
    title = "Multiples of ipsec-secgw, and shares of bare ipsec-mb's rate"
    rows = [[name, *row] for name, row in cells.items()]
    return Table(title, ["one core, one tunnel", "64 bytes", "1400 bytes", "mix"], rows)


def comparison_table(result: Json) -> Table:
    rows = [
        [
            entry["title"],
            entry["load"],
            *(figures(entry[key]) for key in CONTENDERS),
            share_of_bare(entry),
            f"{entry['ratio']:.2f}",
            "{:.2f}-{:.2f}".format(*entry["ratio_range"]),
            optional(entry["goal"]),
            verdict(entry["goal"] and entry["ratio"] >= entry["goal"]),
        ]
        for entry in result["comparison"]
    ]
    columns = ["", "load", *CONTENDERS.values(), "of bare", "ratio", "range", "goal", "met"]
    caption = (
        "The ratio is esplane's rate over ipsec-secgw's: the median of five windows, and their "
        f"range. esplane's crypto: {result['comparison'][0]['crypto_engine']}."
        if rows
        else ""
    )
    return Table("One core, one tunnel, in Mpps", columns, rows, (0, 1), caption)


def settings_table(result: Json) -> Table:
    rows = [
        [entry["title"], entry["load"], entry["secgw_settings"], entry["bare_method"]]
        for entry in result["comparison"]
    ]
    columns = ["", "load", "ipsec-secgw", "bare ipsec-mb"]
    return Table("The fastest settings of the others", columns, rows, range(4))


def goal_text(entry: Json) -> str:
    bound = "at_least" if "at_least" in entry else "at_most"
    return f"{bound.replace('_', ' ')} {entry[bound]:g} {entry['unit']}"


def target_table(result: Json) -> Table:
    rows = [
        [
            entry["title"],
            f"{figures(entry['measured'])} {entry['unit']}",
            goal_text(entry),
            verdict(entry["met"]),
        ]
        for entry in result.get("targets", [])
    ]
    trip = result["round_trip_ns"]
    caption = f"A cache line's round trip between the two cores took {trip:.0f} ns." if trip else ""
    return Table("The other goals", ["", "measured", "goal", "met"], rows, caption=caption)


def stage_table(result: Json) -> Table:
    rows = [
        [
            entry["direction"],
            entry["load"],
            *(f"{entry['ns_per_packet'][stage]:.1f}" for stage in rates.STAGES),
            figures(rates.project(entry["ns_per_packet"], with_port=False)["mpps"]),
        ]
        for entry in result.get("stages", [])
    ]
    columns = ["", "load", *STAGE_NAMES, "1+6+1, projected Mpps"]
    caption = (
        "Each row is the fastest of four passes. The last column is a projection from these "
        "costs less the port, not a measurement."
    )
    return Table("AES-GCM on one core, in ns a packet", columns, rows, (0, 1), caption)


def window_table(result: Json) -> Table:
    rows = [
        [
            entry["load"],
            figures(entry["on_mpps"]),
            figures(entry["off_mpps"]),
            f"{entry['ratio']:.2f}",
        ]
        for entry in result.get("replay_window", [])
    ]
    title = "CBC + SHA1, decapsulate, from the built-in tester, in Mpps"
    return Table(title, ["load", "replay window of 1024", "no window", "ratio"], rows)


def sections(result: Json, with_figures: bool) -> list[Section]:
    drawn = charts(result, with_figures)
    return [
        *section("Beside ipsec-secgw", *drawn["comparison"], comparison_table(result)),
        *section(
            "Goals",
            target_table(result),
            *drawn["stages"],
            stage_table(result),
            window_table(result),
        ),
        *section("Settings", settings_table(result)),
    ]


def manual(result: Json) -> list[Block]:
    others = [entry for entry in result.get("targets", []) if entry["name"] not in rates.STAGES]
    tables, features = (
        [entry for entry in others if entry["name"].startswith(prefix)]
        for prefix in ("lookup_", "site_")
    )
    measured, large, site = (
        without(target_table(result | part), "goal", "met")
        for part in (
            {"targets": [entry for entry in others if entry not in tables + features]},
            {"targets": tables, "round_trip_ns": None},
            {"targets": features, "round_trip_ns": None},
        )
    )
    window = without(window_table(result), "replay window of 1024", "no window")
    title = "CBC + SHA1, decapsulate: the rate with a replay window of 1024 over that with none"
    return [
        without(comparison_table(result), "goal", "met"),
        replace(
            site, title="A site's features, as shares of the plain rate: GCM, 64 bytes, outbound"
        ),
        replace(measured, title="Cores, tunnels and delay"),
        replace(large, title="Large tables, as shares of one plain flow's rate: GCM, 64 bytes"),
        stage_table(result),
        replace(window, title=title),
    ]
