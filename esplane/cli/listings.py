"""The running gateway's answers, as tables."""

from collections.abc import Callable, Iterable
from typing import Any

from esplane.cli.flow_text import describe_flow
from esplane.report.page import Block, Table, Text
from esplane.toolkit import units

Answer = dict[str, Any]

TUNNEL_NUMBERS = "MTU,sent,received,lost,reordered,duplicated,RTT,jitter,pings lost,rekey in"


def cell(value: object) -> str:
    """A dash for nothing, a list or the counts of an object joined with commas."""
    if value is None or value in ([], {}, ""):
        return "-"
    if isinstance(value, dict):
        return ", ".join(f"{name} {cell(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    return f"{value:,}" if type(value) is int else str(value)


def table(title: str, rows: Iterable[Answer], numbers: str = "") -> Table:
    """Each row maps headings to values. A column that is empty throughout is left out."""
    cells = [{heading: cell(value) for heading, value in row.items()} for row in rows]
    columns = [name for name in (cells or [{}])[0] if any(row[name] != "-" for row in cells)]
    text = [index for index, name in enumerate(columns) if name not in numbers.split(",")]
    return Table(title, columns, [[row[name] for name in columns] for row in cells], text)


def span(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def digits(number: int | None) -> str | None:
    """For a number that names something, and so takes no separators."""
    return None if number is None else str(number)


def describe_state(tunnel: Answer) -> str:
    if tunnel["silent_s"]:
        return f"{tunnel['state']}, silent"
    stands_by = tunnel["up"] and tunnel["carrier"] not in (None, tunnel["name"])
    return f"{tunnel['state']}, standby" if stands_by else str(tunnel["state"])


def round_trip(tunnel: Answer, measure: str, figure: str) -> float | None:
    """A figure of the monitor's, in microseconds, once it has had answers."""
    figures = tunnel["monitor"] and tunnel["monitor"][measure]
    return float(figures[figure]) if figures else None


def path_cells(tunnel: Answer) -> Answer:
    cells = {name: count or None for name, count in tunnel["path"].items()}
    if lost := cells["lost"]:
        cells["lost"] = f"{lost:,} ({units.share(lost, lost + tunnel['inbound']['packets'])})"
    for heading, measure in ("RTT", "rtt_us"), ("jitter", "jitter_us"):
        mean = round_trip(tunnel, measure, "mean")
        cells[heading] = None if mean is None else units.duration(mean)
    monitor = tunnel["monitor"]
    settled = monitor and monitor["lost"] + monitor["answered"]
    return cells | {"pings lost": monitor and f"{monitor['lost']:,} of {settled:,}"}


def tunnel_row(tunnel: Answer) -> Answer:
    return {
        "tunnel": tunnel["name"],
        "state": describe_state(tunnel),
        "local": tunnel["local"],
        "remote": tunnel["remote"] or "any",
        "interface": tunnel["interface"],
        "MTU": digits(tunnel["mtu"]),
        "sent": tunnel["outbound"]["packets"],
        "received": tunnel["inbound"]["packets"],
        **path_cells(tunnel),
        "rekey in": span(tunnel.get("rekey_in_s")),
        "drops": tunnel["drops"],
    }


def sa_row(tunnel: Answer, sa: Answer) -> Answer:
    protocols = [f"{name.upper()} {sa[name]['proposal']}" for name in ("esp", "ah") if sa[name]]
    protocols += ["IPComp"] if sa["compress"] else []
    protocols += [f"UDP {sa['remote']} port {sa['remote_port']}"] if sa["remote_port"] else []
    return {
        "tunnel": tunnel["name"],
        "direction": sa["direction"],
        "SPI": sa["spi"],
        "state": sa["state"],
        "protection": protocols,
        "sequence": sa["sequence"],
        "packets": sa["packets"],
        "bytes": units.volume(sa["bytes"]),
        "age": span(sa["age_s"]),
        "drops": sa["drops"],
    }


def tunnels(answer: Answer) -> list[Block]:
    listed = answer["tunnels"]
    if not listed:
        return [Text("The gateway has no tunnels.")]
    sas = (sa_row(tunnel, sa) for tunnel in listed for sa in tunnel["sas"])
    negotiations = (
        {"tunnel": tunnel["name"], "reason": tunnel.get("reason"), "IKE SA": tunnel.get("ike")}
        for tunnel in listed
        if tunnel.get("reason") or tunnel.get("ike")
    )
    return [
        table("Tunnels", map(tunnel_row, listed), TUNNEL_NUMBERS),
        table("SAs", sas, "sequence,packets,bytes,age"),
        table("Reasons and IKE", negotiations),
    ]


def flows(answer: Answer) -> list[Block]:
    rows = [
        {
            "tunnel": flow["tunnel"],
            "direction": flow["direction"],
            "share": f"{flow['share']:.1%}",
            "rate": units.bit_rate(8 * flow["bytes"] / flow["seconds"]),
            "packets/s": round(flow["packets"] / flow["seconds"]),
            "flow": describe_flow(flow),
        }
        for flow in answer["flows"]
    ]
    if not rows:
        return [Text("Nothing has been carried in the last 10 seconds.")]
    return [
        table("The largest flows of late, estimated from samples", rows, "share,rate,packets/s")
    ]


def policies(answer: Answer) -> list[Block]:
    has_includes = len({rule["file"] for rule in answer["policies"] if rule["file"]}) > 1
    rows = (
        ({"file": rule["file"]} if has_includes else {})
        | {
            "line": digits(rule["line"]),
            "action": rule["action"],
            "tunnel": rule["tunnel"],
            "local <-> remote": rule["selector"] or "everything else",
        }
        for rule in answer["policies"]
    )
    return [table("Policies, in the order that they are tried", rows, "line")]


def port_row(port: Answer) -> Answer:
    speed = f", {units.bit_rate(port['link_mbps'] * 1e6)}" if port["link_mbps"] else ""
    return {
        "port": port["name"],
        "role": port["role"],
        "link": f"up{speed}" if port["link_up"] else "down",
        "MAC": port["mac"],
        "addresses": port["addresses"],
        "VLAN": digits(port["vlan"]),
        "MTU": digits(port["mtu"]),
        "received": port["received"],
        "sent": port["sent"],
        "missed": port["missed"],
        "drops": port["drops"],
        "device": port["device"],
    }


def ports(answer: Answer) -> list[Block]:
    return [table("Ports", map(port_row, answer["ports"]), "VLAN,MTU,received,sent,missed")]


def routes(answer: Answer) -> list[Block]:
    if not answer["routes"]:
        return [Text("The gateway has no routes: a port without an address sends to its peer_mac.")]
    rows = (route | {"mtu": digits(route["mtu"])} for route in answer["routes"])
    blocks: list[Block] = [table("Routes", rows, "mtu"), table("Neighbours", answer["neighbours"])]
    if omitted := answer["routes_omitted"]:
        blocks.append(Text(f"{omitted:,} more routes are not shown; `ip route` has them all."))
    return blocks


def rates(stats: Answer, earlier: Answer) -> Table:
    """Between two readings of one run."""
    seconds = stats["duration_s"] - earlier["duration_s"]
    rows = (
        {
            "direction": name,
            "packets/s": round((way["packets"] - before["packets"]) / seconds),
            "clear": units.bit_rate(8 * (way["clear_bytes"] - before["clear_bytes"]) / seconds),
            "protected": units.bit_rate(
                8 * (way["protected_bytes"] - before["protected_bytes"]) / seconds
            ),
        }
        for name, way in stats["directions"].items()
        for before in [earlier["directions"][name]]
        if seconds > 0
    )
    return table("Now, in IP bytes", rows, "packets/s,clear,protected")


LISTINGS: dict[str, Callable[[Answer], list[Block]]] = {
    "tunnels": tunnels,
    "flows": flows,
    "policies": policies,
    "ports": ports,
    "routes": routes,
}
