"""The tables of `esplane sim dataplane`."""

from esplane.report.page import Block, Table, Text
from esplane.sim.results import Result
from esplane.toolkit import units
from esplane.toolkit.options import CORES_MAX


def row_cells(row: Result) -> list[str]:
    cells = [str(row["cores"]), str(row["workers"]), row["busiest"], units.figures(row["mpps"])]
    cells += [units.bit_rate(row["mbps"] * 1e6), units.figures(row["mpps_if_crossing_were_free"])]
    real = row["measured_mpps"]
    cells += [units.figures(real), f"{row['error']:+.1%}"] if real else ["-", "-"]
    if run := row.get("at_rate"):
        delay = run["delay_us"]
        cells += [f"{run['use']:.0%}", f"{run['loss']:.1%}"]
        return cells + [units.duration(delay[key]) if delay else "-" for key in ("p50", "p99")]
    return [*cells, units.duration(row["saturated_p99_us"])]


def cores_and_range(need: Result) -> str:
    least, most = need["cores_range"]
    return (
        f"{units.plural(need['cores'], 'core')}. The range is {least} to "
        f"{most or 'more than one gateway can use'}, from free crossings between cores to the "
        "model's worst error."
    )


def verdict(load: str, need: Result) -> Text:
    terms = f"no loss and {need['max_use']:.0%} use at most"
    if need["max_p99_us"]:
        terms += f", and a p99 delay within {units.duration(need['max_p99_us'])}"
    rate = units.bit_rate(need["mbps"] * 1e6) + " each way" * need["both_ways"]
    job = f"{rate} of load {load} with {terms}"
    if need["cores"]:
        return Text(f"  Projected to carry {job}: {cores_and_range(need)}")
    text = f"  No number of cores up to {CORES_MAX} is projected to carry {job}."
    if shared := need["shared"]:
        text += f" {shared['gateways']} gateways can share it, each with {cores_and_range(shared)}"
    return Text(text)


def blocks(answer: Result) -> list[Block]:
    columns = [
        "cores",
        "workers",
        "busiest core",
        "Mpps",
        "clear rate",
        "bound",
        "measured",
        "error",
    ]
    columns += ["use", "loss", "median delay", "p99"] if "need" in answer else ["p99, saturated"]
    rows = [row_cells(row) for row in answer["rows"]]
    caption = "The bound is the Mpps if moving packets between cores cost nothing."
    found: list[Block] = [Table(f"Load {answer['load']}, projected", columns, rows, (2,), caption)]
    if "need" in answer:
        found.append(verdict(answer["load"], answer["need"]))
    keys = ("p50_us", "measured_p50_us", "p99_us", "measured_p99_us")
    checks = [
        [str(check["cores"]), units.figures(check["offered_mpps"])]
        + [units.duration(check[key]) for key in keys]
        for check in answer["delay_checks"]
    ]
    columns = ["cores", "offered Mpps", "median", "measured", "p99", "measured"]
    return [*found, Table(f"Load {answer['load']}, delay beside real runs", columns, checks, ())]
