"""esplane demo"""

from pathlib import Path

import click

from esplane.captures import loads, synthesis
from esplane.cli import demo_qos, demo_shape
from esplane.replay import advice
from esplane.replay.pace import Pace
from esplane.replay.pair.run import Setup, run_pair
from esplane.report import charts, plots, tables, terminal
from esplane.report import result as report
from esplane.report.page import Page, Section, Table, Text, Tile, Tiles
from esplane.report.tables import Result
from esplane.toolkit import options, units
from esplane.toolkit.errors import Failure
from esplane.toolkit.outputs import check_outputs, make_folder, open_output, scratch_folder

# Mbit/s of IP bytes, both directions together. Low enough for any one core.
RATES = {"voip": 80, "large": 800, "typical": 400}
PACKETS = 40_000

Results = dict[str, Result]


def run_load(name: str, setup: Setup) -> Result:
    load = loads.LOADS[name]
    traffic = synthesis.Traffic(load, PACKETS, load.pps_at(RATES[name]), two_way=True)
    with scratch_folder() as folder:
        path = folder / f"{name}.pcap"
        with open_output(path) as file:
            synthesis.write_traffic(file, traffic)
        result = run_pair(path, [traffic.source], setup)
    if not setup.pace.topspeed:
        result["warnings"] += advice.about_machine(result)
    return result


def run_shape() -> Result:
    with demo_shape.own_threads():
        return run_load(
            list(RATES)[-1], Setup(workers=demo_shape.WORKERS, pace=Pace(topspeed=True))
        )


def notices(*results: Result) -> list[Text]:
    return list({text: None for result in results for text in tables.notices(result)})


def faults(result: Result) -> list[str]:
    counts = result["comparison"]
    found = {
        "missing": result["packets"]["in"] - counts["identical"],
        "altered": counts["altered"],
        "out of order": counts["out_of_order"],
    }
    return [f"{count:,} {name}" for name, count in found.items() if count]


def verdict(results: Results, shape: Result) -> Text:
    runs = results | {"six workers": shape}
    failed = [f"{name}: {', '.join(faults(one))}" for name, one in runs.items() if faults(one)]
    if failed:
        return Text(f"The comparison failed. {'; '.join(failed)}.", warning=True)
    packets = sum(result["packets"]["in"] for result in results.values())
    return Text(f"All {packets:,} packets came out of the far gateway intact and in order.")


def overview_table(results: Results) -> Table:
    rows = [
        [
            name,
            units.bit_rate(RATES[name] * 1e6),
            f"{result['comparison']['identical']:,}",
            f"{sum(result['drops'].values()):,}",
            tables.growth(
                tables.total(result, "clear_bytes"), tables.total(result, "protected_bytes")
            ),
            units.duration(result["delay_us"]["p50"]),
            units.duration(result["delay_us"]["p99"]),
            units.duration(result["jitter_us"]["mean"]),
        ]
        for name, result in results.items()
    ]
    columns = ["load", "offered", "intact", "dropped", "bytes", "delay p50", "p99", "jitter"]
    return Table("The three loads", columns, rows, caption=tables.DELAY_KINDS["end_to_end"])


def overview(results: Results, shape: Result) -> Section:
    delays = {name: charts.both_directions(result, "delay_us") for name, result in results.items()}
    tiles = [
        Tile(
            f"{name}: median delay",
            units.duration(result["delay_us"]["p50"]),
            loads.LOADS[name].description,
        )
        for name, result in results.items()
    ]
    figures = (
        [
            plots.figure("Delay histogram", lambda axes: plots.draw_histograms(axes, delays)),
            plots.figure("Delay percentiles", lambda axes: plots.draw_percentiles(axes, delays)),
        ]
        if any(delays.values())
        else []
    )
    words = [verdict(results, shape), *notices(*results.values(), shape)]
    return Section("Overview", [*words, Tiles(tiles), *figures, overview_table(results)])


def load_section(name: str, result: Result) -> Section:
    blocks = [block for part in report.result_sections(result) for block in part.blocks]
    return Section(f"The {name} load", blocks)


def demo_page(results: Results, shape: Result, qos: Section) -> Page:
    first = next(iter(results.values()))
    subtitle = (
        f"Three loads, both ways through a pair of gateways: ESP tunnel mode, {first['proposal']}"
    )
    sections = [load_section(name, result) for name, result in results.items()]
    return Page(
        "esplane demo",
        subtitle,
        [overview(results, shape), demo_shape.section(shape), qos, *sections],
    )


@click.command()
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="esplane-demo",
    show_default=True,
    help="The folder for the report and its data.",
)
@options.workers_option
def demo(folder: Path, workers: int | None) -> None:
    """Run the VoIP, large and typical loads through a pair of gateways, and write a report.

    What comes out is compared with what went in. It needs no root, hugepages or network card.
    """
    make_folder(folder)
    names = ["report.html", *(f"{name}.{kind}" for name in RATES for kind in ("json", "csv"))]
    check_outputs({}, {name: folder / name for name in names})
    results = {}
    for name in RATES:
        click.echo(f"Replaying {PACKETS:,} packets of {loads.LOADS[name].description}", err=True)
        results[name] = run_load(name, Setup(workers=workers))
        report.write_json(folder / f"{name}.json", results[name])
        report.write_csv(folder / f"{name}.csv", results[name])
    click.echo("Replaying the last again through one RX, six workers and one TX", err=True)
    shape = run_shape()
    click.echo("Replaying calls beside bulk traffic, with QoS and without", err=True)
    calls = demo_qos.run(workers)
    demo_page(results, shape, demo_qos.section(calls)).write(folder / "report.html")
    terminal.show([overview_table(results), tables.placement_table(results["voip"])])
    terminal.show([*demo_shape.blocks(shape), demo_qos.table(calls)])
    terminal.show(notices(*results.values(), shape))
    outcome = verdict(results, shape)
    if outcome.warning:
        raise Failure(f"\n{outcome.text} See {folder / 'report.html'}")
    terminal.show([Text(""), outcome, Text(f"Report: {(folder / 'report.html').absolute()}")])
