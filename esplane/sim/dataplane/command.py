"""esplane sim dataplane."""

from pathlib import Path

import click

from esplane.bench.scenario import INBOUND, OUTBOUND, Scenario
from esplane.report import terminal
from esplane.report.page import Text
from esplane.sim import flags
from esplane.sim.dataplane import sizing, tables
from esplane.sim.dataplane.stage_costs import Benchmarks, both_ways, read_benchmarks
from esplane.sim.flags import OutputFlags
from esplane.sim.results import head
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import print_json
from esplane.toolkit.options import CORES_MAX, INPUT_FILE, FiniteRange, WholeRange, at_most_one
from esplane.toolkit.outputs import check_outputs

USUAL_LOADS = ("64", "1400", "mix")
ONE_RUN = "an output file is of one run: give one --load and one --cores"


def find_benchmarks(
    files: tuple[Path, ...], name: str | None, proposal: str | None, direction: str | None
) -> Benchmarks:
    if not files:
        from esplane.sim.dataplane import live

        with terminal.Progress() as progress:
            scenario = Scenario(proposal or Scenario.esp, direction=direction or OUTBOUND)
            return live.measure_now(scenario, [name] if name else USUAL_LOADS, progress.update)
    found = read_benchmarks(files, direction)
    if name:
        if name not in found.costs:
            raise InputError(f'{files[0]}: it has costs for {", ".join(found.costs)}, not "{name}"')
        found.costs = {name: found.costs[name]}
    return found


@click.command("dataplane")
@click.option(
    "--bench",
    "files",
    type=INPUT_FILE,
    multiple=True,
    help="Take the costs from what `esplane bench --stats` wrote. By default they are measured "
    "now. Repeat it to check against runs on more cores.",
)
@click.option(
    "--load",
    "name",
    type=str.lower,
    metavar="NAME",
    help="A load or a size. Default: 64, 1400 and mix.",
)
@click.option(
    "--cores",
    type=WholeRange(1, CORES_MAX),
    multiple=True,
    metavar="N",
    help="Predict for this many. May be repeated.",
)
@click.option(
    "--mbps", type=flags.MBPS, metavar="RATE", help="Say how many cores this clear rate needs."
)
@click.option("--both-ways", "two_ways", is_flag=True, help="That rate in each direction at once.")
@click.option("--proposal", metavar="P", help=f"The suite to measure. Default: {Scenario.esp}.")
@click.option(
    "--max-use",
    type=FiniteRange(1, 100),
    default=80,
    metavar="PERCENT",
    help="The share of their capacity that it may take. Default: 80.",
)
@click.option("--max-p99-us", type=FiniteRange(0.001), metavar="US", help="And the p99 delay.")
@flags.seed_option
@flags.output_options
def predict_dataplane(
    files: tuple[Path, ...],
    name: str | None,
    cores: tuple[int, ...],
    mbps: float | None,
    two_ways: bool,
    proposal: str | None,
    max_use: float,
    max_p99_us: float | None,
    seed: int,
    outputs: OutputFlags,
) -> None:
    """Predict esplane's own throughput and delay on any number of cores."""
    check_outputs({f"--bench {path}": path for path in files}, outputs.paths)
    if max_p99_us and not mbps:
        raise InputError("--max-p99-us needs --mbps, the rate at which it must hold")
    at_most_one(bench=files, proposal=proposal)
    writes = any(outputs.paths.values())
    if writes and (len(cores) != 1 or not (name or files)):
        raise InputError(ONE_RUN)
    if two_ways:
        ways = (find_benchmarks(files, name, proposal, way) for way in (OUTBOUND, INBOUND))
        benchmarks, mbps = both_ways(*ways), mbps and 2 * mbps
    else:
        benchmarks = find_benchmarks(files, name, proposal, None)
    models = [sizing.Sizing(benchmarks, load, seed) for load in benchmarks.costs]
    if writes and len(models) != 1:
        raise InputError(ONE_RUN)
    answers = [model.predict(cores, mbps, max_use / 100, max_p99_us) for model in models]
    if writes:
        outputs.write_files(models[0].run(cores[0], mbps), benchmarks.warnings)
    if outputs.as_json:
        about = {"gateway": benchmarks.label, "warnings": benchmarks.warnings}
        print_json(head("sim_dataplane") | about | {"loads": answers})
        return
    terminal.show([Text(f"From the stage costs of {benchmarks.label}")])
    terminal.show(block for answer in answers for block in tables.blocks(answer))
    terminal.show(Text(sentence, warning=True) for sentence in benchmarks.warnings)
