"""The flags that the simulator's commands share, and what they stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from esplane.captures import loads
from esplane.report import result as report
from esplane.sim import exports, knobs, results, settings, views, workload
from esplane.sim.machine import Machine, ixp2400
from esplane.sim.outcome import Outcome
from esplane.sim.workload import Workload
from esplane.toolkit.messages import print_json
from esplane.toolkit.options import INPUT_FILE, OUTPUT_FILE, FiniteRange, WholeRange, at_most_one
from esplane.toolkit.outputs import NamedPaths

Command = Callable[..., Any]

MBPS = FiniteRange(0.001, 10_000_000)

seed_option = click.option(
    "--seed", type=WholeRange(0, 2**63 - 1), metavar="N", default=1, help="Default: 1."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not tables.")


def grouped(name: str, kind: type, *options: Command) -> Command:
    """A decorator that adds some options, and passes them on as one dataclass."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(*arguments: Any, **values: Any) -> Any:
            group = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
            return command(*arguments, **values, **{name: group})

        return reduce(lambda wrapped, option: option(wrapped), reversed(options), gather)

    return decorate


@dataclass(frozen=True)
class MachineFlags:
    machine_file: Path | None
    changes: tuple[str, ...]

    def machine(self, design: str = "parallel", base: Machine | None = None) -> Machine:
        machine = base or ixp2400()
        if self.machine_file:
            machine = settings.with_file(machine, self.machine_file)
        return knobs.turn(machine, design, knobs.assignments(self.changes))


machine_options = grouped(
    "hardware",
    MachineFlags,
    click.option("--machine", "machine_file", type=INPUT_FILE, help="A machine file to use."),
    click.option(
        "--set",
        "changes",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change one key of the machine, such as links.out_mbps=100 or stages=4+2.",
    ),
)


@dataclass(frozen=True)
class LoadFlags:
    load: str | None
    capture: Path | None
    mbps: float | None
    topspeed: bool
    count: int | None
    seed: int

    def workload(self, volume_bytes: float) -> Workload:
        at_most_one(**{"load": self.load, "in": self.capture})
        at_most_one(mbps=self.mbps, topspeed=self.topspeed)
        if self.capture:
            timed = not self.topspeed
            return workload.captured(self.capture, self.count, self.seed, self.mbps, timed)
        load = loads.find_load(self.load or "typical")
        count = self.count or workload.packets_in(load, volume_bytes)
        return workload.synthetic(load, count, self.seed, self.mbps)


load_options = grouped(
    "traffic",
    LoadFlags,
    click.option(
        "--load", metavar="NAME", help="voip, large, typical (default), mix, imix or a size."
    ),
    click.option("--in", "capture", type=INPUT_FILE, help="Take sizes and times from a capture."),
    click.option(
        "--mbps",
        type=MBPS,
        metavar="RATE",
        help="Poisson arrivals at this rate of clear IP bytes. By default a load saturates.",
    ),
    click.option("--topspeed", is_flag=True, help="Saturate, whatever the capture's times."),
    click.option(
        "--count",
        type=WholeRange(1, workload.PACKETS_MAX),
        metavar="N",
        help="Packets to send.",
    ),
    seed_option,
)
design_option = click.option(
    "--design",
    default="parallel",
    metavar="NAME",
    type=str.lower,
    help="naive, pipelined, superscalar, parallel (default), or one from --machine.",
)
decapsulate_option = click.option("--decapsulate", is_flag=True, help="Take ESP in, not out.")


@dataclass(frozen=True)
class OutputFlags:
    as_json: bool
    stats: Path | None
    report: Path | None
    packet_csv: Path | None
    timeline: Path | None

    @property
    def paths(self) -> NamedPaths:
        names = ("stats", "report", "packet_csv", "timeline")
        return {"--" + name.replace("_", "-"): getattr(self, name) for name in names}

    def write_files(self, outcome: Outcome, warnings: Sequence[str] = ()) -> results.Result:
        result = results.result_of(outcome)
        result["warnings"] += warnings
        if self.timeline:
            exports.write_timeline(self.timeline, outcome)
            if len(outcome.fates) > exports.TIMELINE_PACKETS_MAX:
                limit = exports.TIMELINE_PACKETS_MAX
                result["warnings"].append(f"The timeline holds only the first {limit:,} packets.")
        if self.packet_csv:
            exports.write_packet_csv(self.packet_csv, outcome)
        if self.stats:
            report.write_json(self.stats, result)
        if self.report:
            views.write_report(self.report, result)
        return result

    def show(self, result: results.Result) -> None:
        if self.as_json:
            print_json(results.brief(result))
        else:
            views.print_summary(result)


output_options = grouped(
    "outputs",
    OutputFlags,
    json_option,
    click.option("--stats", type=OUTPUT_FILE, help="Write the whole result, as a replay does."),
    click.option("--report", type=OUTPUT_FILE, help="Write an HTML report."),
    click.option("--packet-csv", type=OUTPUT_FILE, help="Write a line for each packet."),
    click.option("--timeline", type=OUTPUT_FILE, help="Write a JSON timeline for Perfetto."),
)
