"""esplane traffic"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from esplane.captures import capture, frames, loads, synthesis
from esplane.captures.profile import Profile, profile_capture
from esplane.report import terminal
from esplane.report.page import Table, Text
from esplane.toolkit import options, units
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import print_json, say, warn
from esplane.toolkit.outputs import check_outputs, check_room, open_output

COUNT_DEFAULT, COUNT_MAX = 10_000, 10**9
MBPS_DEFAULT = 100
SECONDS_MAX = 365 * 86400

LOAD_OPTIONS = (
    click.option("-o", "--output", type=options.OUTPUT_FILE, required=True, help="The pcap file."),
    click.option(
        "--count",
        type=options.WholeRange(1, COUNT_MAX),
        metavar="N",
        help=f"Packets to write.  [default: {COUNT_DEFAULT}]",
    ),
    click.option(
        "--duration",
        type=options.FiniteRange(1e-6, SECONDS_MAX),
        metavar="SECONDS",
        help="Write as many packets as the rate gives in this time.",
    ),
    click.option(
        "--mbps",
        type=options.MBPS,
        metavar="X",
        help=f"Mean rate, in Mbit/s of IP bytes.  [default: {MBPS_DEFAULT}]",
    ),
    click.option("--pps", type=options.PPS, metavar="X", help="Mean rate, in packets a second."),
    click.option(
        "--arrivals",
        type=click.Choice(["poisson", "even"], case_sensitive=False),
        default="poisson",
        show_default=True,
        help="How packets are spaced.",
    ),
    click.option(
        "--seed",
        type=options.WholeRange(0),
        metavar="N",
        default=1,
        show_default=True,
        help="The same seed gives the same file.",
    ),
    click.option(
        "--source",
        type=options.parse_network,
        metavar="CIDR",
        default=str(synthesis.SOURCE),
        show_default=True,
        help="The senders' network, IPv4 or IPv6.",
    ),
    click.option(
        "--destination",
        type=options.parse_network,
        metavar="CIDR",
        default=str(synthesis.DESTINATION),
        show_default=True,
        help="The receivers' network.",
    ),
    click.option(
        "--flows",
        type=options.WholeRange(1, synthesis.FLOWS_MAX),
        metavar="N",
        help="UDP flows, which take turns.",
    ),
    click.option(
        "--dscp",
        type=options.WholeRange(0, 63),
        metavar="N",
        help="The DSCP of every packet.  [default: 46 for voip, else 0]",
    ),
    click.option("--two-way", is_flag=True, help="Make every second flow run the other way."),
)


def load_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(LOAD_OPTIONS):
        command = option(command)
    return command


def plan(
    load: loads.Load,
    model: Profile | None,
    count: int | None,
    duration: float | None,
    mbps: float | None,
    pps: float | None,
    **rest: Any,
) -> synthesis.Traffic:
    """A model capture lends its count and rate where no flag gives them."""
    options.at_most_one(mbps=mbps, pps=pps)
    options.at_most_one(count=count, duration=duration)
    if rest["source"].version != rest["destination"].version:
        raise InputError("--source and --destination must both be IPv4 or both be IPv6")
    pps = pps or (model.pps if model and not mbps else None) or load.pps_at(mbps or MBPS_DEFAULT)
    if duration:
        count = max(round(duration * pps), 1)
    count = count or (model.packets if model else COUNT_DEFAULT)
    if count > COUNT_MAX or count / pps > SECONDS_MAX:
        raise InputError(
            f"a load has at most {COUNT_MAX:,} packets and lasts at most a year, and this one "
            f"has {count:,} at {units.figures(pps)} a second: change its length or its rate"
        )
    return synthesis.Traffic(load, count, pps, **rest)


def write_load(load: loads.Load, output: Path, model: Profile | None = None, **flags: Any) -> None:
    check_outputs({}, {"--output": output})
    planned = plan(load, model, **flags)
    framing = capture.RECORD_HEADER.size + frames.ETHERNET_HEADER
    check_room(output, planned.count * (load.mean_size + framing))
    if min(load.weights) < planned.header_bytes:
        warn(f"packets are at least {planned.header_bytes} bytes, to hold their headers")
    with open_output(output) as file, terminal.Progress() as progress:
        file.write(capture.FILE_HEADER)
        for made, records in synthesis.record_batches(planned):
            file.write(records)
            progress.update(f"writing {output}: {made:,} of {planned.count:,} packets")
    rate = units.bit_rate(planned.pps * load.mean_size * 8)
    span = units.duration(planned.count / planned.pps * 1e6)
    say(
        f"{output}: {units.plural(planned.count, 'packet')} ({load.description}), "
        f"about {span} at {rate} of IP bytes",
        err=True,
    )


@click.group(context_settings={"token_normalize_func": str.lower})
def traffic() -> None:
    """Write a synthetic load, or profile a capture. Sizes are IP bytes."""


def add_named_load(load: loads.Load) -> None:
    @traffic.command(load.name, help=f"Write {load.description}.", short_help=load.description)
    @load_options
    def command(**flags: Any) -> None:
        write_load(load, **flags)


for named_load in loads.LOADS.values():
    add_named_load(named_load)


@traffic.command(short_help="packets of one size")
@click.option(
    "--size",
    type=options.WholeRange(loads.SIZE_MIN, loads.SIZE_MAX),
    required=True,
    metavar="BYTES",
    help="The IP length of every packet.",
)
@load_options
def fixed(size: int, **flags: Any) -> None:
    """Write packets of one size."""
    write_load(loads.fixed(size), **flags)


def read_profile(path: Path) -> Profile:
    with terminal.Progress() as progress:
        found = profile_capture(path, progress.update)
    for warning in found.warnings:
        warn(warning)
    return found


@traffic.command(short_help="a load with the shape of your capture")
@click.argument("path", metavar="CAPTURE", type=options.INPUT_FILE)
@load_options
def like(path: Path, **flags: Any) -> None:
    """Write a load with a capture's packet sizes, and by default its count and mean rate.

    No address or payload of the capture is copied.
    """
    check_outputs({"the capture": path}, {"--output": flags["output"]})
    model = read_profile(path)
    write_load(model.load(), model=model, **flags)


def print_profile(path: Path, shape: dict[str, Any]) -> None:
    size = shape["size"]
    lines = [
        f"{path}: {units.plural(shape['packets'], 'IP packet')}, {units.volume(shape['bytes'])}, "
        f"and {units.plural(shape['not_ip'], 'other frame')}",
        f"Sizes: {size['min']} to {size['max']} bytes, mean {size['mean']:.1f}",
    ]
    if shape["pps"]:
        rate, span = units.bit_rate(shape["mbps"] * 1e6), units.duration(shape["duration_s"] * 1e6)
        lines.append(f"Rate: {units.figures(shape['pps'])} packets a second, {rate}, over {span}")
    rows = [
        [
            f"{band['min_bytes']}-{band['max_bytes']}",
            f"{band['packets']:,}",
            units.share(band["packets"], shape["packets"]),
            units.volume(band["bytes"]),
            units.share(band["bytes"], shape["bytes"]),
        ]
        for band in shape["bands"]
    ]
    columns = ["size", "packets", "by count", "bytes", "by bytes"]
    terminal.show([*map(Text, lines), Table("Packet sizes, in IP bytes", columns, rows)])


@traffic.command(short_help="show a capture's sizes, by count and by bytes")
@click.argument("path", metavar="CAPTURE", type=options.INPUT_FILE)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every size.")
def profile(path: Path, as_json: bool) -> None:
    """Show a capture's packet sizes, by count and by bytes, and its rate."""
    shape = read_profile(path).to_json()
    if as_json:
        print_json(shape)
    else:
        print_profile(path, shape)
