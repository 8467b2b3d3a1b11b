"""What a simulation adds to a replay's summary and report."""

from pathlib import Path

from esplane.report import result as report
from esplane.report import terminal
from esplane.report.page import Block, Table, Text, Tile, Tiles
from esplane.sim.results import Result
from esplane.toolkit import units

ARRIVALS = {"saturating": "saturating", "poisson": "Poisson arrivals", "capture": "as captured"}


def title(result: Result) -> str:
    load = result["load"]
    way = "decapsulating" if result["directions"]["inbound"]["packets"] else "encapsulating"
    threads = (
        f", {units.plural(result['threads'], 'thread')} an engine" if "threads" in result else ""
    )
    return f"{result['design']}{threads}, {way} {load['name']} ({ARRIVALS[load['arrivals']]})"


def throughput(result: Result) -> Tiles:
    protected = units.bit_rate(result["protected_mbps"] * 1e6)
    detail = f"clear IP bytes; {protected} protected, {result['pps']:,.0f} packets a second"
    return Tiles([Tile("Throughput", units.bit_rate(result["mbps"] * 1e6), detail)])


def use_table(result: Result) -> Table:
    rows = [[part["name"], part["role"], f"{part['use']:.1%}"] for part in result["engines"]]
    rows += [
        [bus["name"], f"mean wait {bus['mean_wait_cycles']:,.1f} cycles", f"{bus['use']:.1%}"]
        for bus in result.get("buses", [])
    ]
    rows += [[link["name"], "", f"{link['use']:.1%}"] for link in result.get("links", [])]
    return Table("Use of each part", ["", "", "busy"], rows, (0, 1), wide=False)


def memory_table(result: Result) -> Table:
    rows = [
        [
            memory["name"],
            ", ".join(
                data for data, at in result["data_placement"].items() if at == memory["name"]
            ),
            f"{memory['used_bytes']:,}",
            f"{memory['bytes']:,}",
        ]
        for memory in result.get("memories", [])
    ]
    return Table("Memory", ["", "holds", "bytes used", "of"], rows, (0, 1), wide=False)


def activity_table(result: Result) -> Table:
    rows = [[step["name"], units.duration(step["mean_us"])] for step in result["activities"]]
    if rows:
        queued = result["delay_us"]["mean"] - sum(step["mean_us"] for step in result["activities"])
        if queued > 0:
            rows.append(["the rest: queues", units.duration(queued)])
    return Table("Where a packet's time goes", ["", "mean"], rows, wide=False)


def window_table(result: Result) -> Table:
    late, sent = result["too_late_by_window"], result["packets"]["out"]
    rows = [[size, f"{count:,}", units.share(count, sent)] for size, count in late.items()]
    return Table(
        "What the peer's anti-replay window would drop",
        ["window", "too_late", "share"],
        rows if result["reordered"] else [],
        wide=False,
    )


def tables(result: Result) -> list[Block]:
    return [table(result) for table in (activity_table, use_table, memory_table, window_table)]


def print_summary(result: Result) -> None:
    terminal.show([Text(f"Simulated: {title(result)}"), throughput(result)])
    report.print_summary(result, tables(result))


def write_report(path: Path, result: Result) -> None:
    machine = report.section("The simulated machine", throughput(result), *tables(result))
    report.write_html(path, result, "esplane simulation", title(result), machine)
