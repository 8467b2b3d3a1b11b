"""esplane sim and its subcommands."""

from pathlib import Path

import click

from esplane.report import terminal
from esplane.report.page import Text
from esplane.sim import experiments, flags, gateway, knobs, workload
from esplane.sim.dataplane.command import predict_dataplane
from esplane.sim.flags import LoadFlags, MachineFlags, OutputFlags
from esplane.sim.machine import THREADS_MAX, ixp2400_text
from esplane.sim.results import head
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import print_json
from esplane.toolkit.options import INPUT_FILE, OUTPUT_FILE, WholeRange, refuse_flags
from esplane.toolkit.outputs import check_outputs, write_text

EXPLORE_RUNS_MAX = 100_000


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND ...]")
@flags.design_option
@click.option(
    "--threads",
    type=WholeRange(1, THREADS_MAX),
    metavar="N",
    help="Threads on each worker engine. Default: 8 for parallel, and 1 for the others.",
)
@flags.decapsulate_option
@flags.load_options
@flags.machine_options
@flags.output_options
@click.option(
    "--wan-out", type=OUTPUT_FILE, help="Write real ESP, in the simulated order and timing."
)
@click.option("-c", "--config", type=INPUT_FILE, help="The tunnel and keys for --wan-out.")
@click.option("--tunnel", metavar="NAME", help="Which tunnel. Default: the first with keys.")
def sim(
    design: str,
    threads: int | None,
    decapsulate: bool,
    traffic: LoadFlags,
    hardware: MachineFlags,
    outputs: OutputFlags,
    wan_out: Path | None,
    config: Path | None,
    tunnel: str | None,
) -> None:
    """Simulate an IPsec gateway on the Intel IXP2400 network processor.

    With no command, runs one simulation.
    """
    if subcommand := click.get_current_context().invoked_subcommand:
        refuse_flags(f"is for a single run. Flags for `{subcommand}` go after its name.")
        return
    if bool(wan_out) != bool(config) or (tunnel and not config):
        raise InputError("--wan-out and -c go together: one is written with the other's keys")
    if wan_out and decapsulate:
        raise InputError("--wan-out writes ESP, and with --decapsulate the gateway sends none")
    inputs = {"--in": traffic.capture, "--machine": hardware.machine_file, "--config": config}
    check_outputs(inputs, {**outputs.paths, "--wan-out": wan_out}, config)
    machine = hardware.machine(design)
    if threads:
        machine = knobs.turn(machine, design, {"threads": threads})
    packets = traffic.workload(workload.VOLUME_BYTES)
    sender = None
    if config:
        from esplane.sim.esp import Sender

        sender = Sender(config, tunnel)
    outcome = gateway.simulate(machine, design, packets, decapsulate)
    if sender and wan_out:
        sender.write(wan_out, outcome)
    outputs.show(outputs.write_files(outcome))


@sim.command("machine")
def print_machine() -> None:
    """Print the machine file, to copy and edit."""
    click.echo(ixp2400_text(), nl=False)


@sim.command("paper")
@flags.machine_options
@flags.seed_option
@flags.json_option
@click.option(
    "--report",
    type=OUTPUT_FILE,
    default="sim-paper.html",
    help="The plots. Default: sim-paper.html.",
)
def compare_with_paper(hardware: MachineFlags, seed: int, as_json: bool, report: Path) -> None:
    """Set Brooker's figures beside the model's, and draw his plots."""
    from esplane.sim import paper, paper_report

    check_outputs({"--machine": hardware.machine_file}, {"--report": report})
    machine = hardware.machine(base=experiments.papers_machine())
    with terminal.Progress() as progress:
        study = paper.run_all(machine, seed, progress.update)
    paper_report.write(report, study)
    if as_json:
        print_json(paper.as_json(study))
        return
    terminal.show(paper.tables(study))
    terminal.show(Text(f"\n{text}") for text in (*paper.DIFFERENCES, f"The plots are in {report}"))
    terminal.show(study.notices)


@sim.command("fit")
@flags.machine_options
@flags.json_option
@click.option("-o", "--output", type=OUTPUT_FILE, help="Write the constants as a machine file.")
def fit_constants(hardware: MachineFlags, as_json: bool, output: Path | None) -> None:
    """Fit the model's two constants to the paper again."""
    from esplane.sim import fit

    check_outputs({"--machine": hardware.machine_file}, {"--output": output})
    machine = hardware.machine(base=experiments.papers_machine())
    with terminal.Progress() as progress:
        constants, mbps = fit.fit(machine, progress.update)
    if output:
        write_text(output, fit.machine_file(constants))
    if as_json:
        print_json(head("sim_fit") | {"constants": constants, "mbps": mbps})
    else:
        terminal.show(fit.tables(machine, constants, mbps))


@sim.command("explore")
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B,...",
    help="A key to search, and its values. By default: engines per stage, threads, "
    "placement, buffers and accelerators, less any that --set fixes.",
)
@click.option(
    "--runs",
    type=WholeRange(1, EXPLORE_RUNS_MAX),
    default=160,
    metavar="N",
    help="The most simulations to run. Default: 160.",
)
@click.option(
    "--jobs", type=WholeRange(1, 4096), metavar="N", help="Runs at once. Default: one a CPU."
)
@click.option("--dask", metavar="ADDRESS", help="Run on the cluster of this Dask scheduler.")
@flags.design_option
@flags.decapsulate_option
@flags.load_options
@flags.machine_options
@flags.json_option
@click.option("--report", type=OUTPUT_FILE, help="Write an HTML report, with the front plotted.")
def explore_designs(
    vary: tuple[str, ...],
    runs: int,
    jobs: int | None,
    dask: str | None,
    design: str,
    decapsulate: bool,
    traffic: LoadFlags,
    hardware: MachineFlags,
    as_json: bool,
    report: Path | None,
) -> None:
    """Search the design space for the best throughput and p99 delay."""
    from esplane.sim import explore, explore_report

    check_outputs(
        {"--in": traffic.capture, "--machine": hardware.machine_file}, {"--report": report}
    )
    machine = hardware.machine(design)
    space = explore.space_of(machine, vary, fixed=knobs.assignments(hardware.changes))
    packets = traffic.workload(explore.VOLUME_BYTES)
    search = explore.Search(machine, design, packets, decapsulate, space)
    with explore.cluster(dask), terminal.Progress() as progress:
        search.run(runs, jobs or -1, progress.update)
    if report:
        explore_report.write(report, search)
    if as_json:
        print_json(explore_report.as_json(search))
    else:
        terminal.show([Text(explore_report.summary(search)), *explore_report.tables(search)])
        terminal.show(explore_report.notices(search))


sim.add_command(predict_dataplane)
