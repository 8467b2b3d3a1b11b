"""esplane replay"""

from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import click

from esplane.captures import capture
from esplane.replay import advice
from esplane.replay.one_pass import run_pass
from esplane.replay.pair.split import Pace
from esplane.report import result as report
from esplane.report.tables import Result
from esplane.report.terminal import Progress
from esplane.toolkit import options
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import INPUT_FILE, OUTPUT_FILE, Network
from esplane.toolkit.outputs import OWNER_ONLY, check_outputs, scratch_folder, staged

INPUTS = ("config", "lan_in", "wan_in", "in")
OUTPUTS = ("lan_out", "wan_out", "stats", "report", "csv")
LOOPS_MAX = 10**9


def parse_networks(text: str) -> list[Network]:
    return [options.parse_network(part) for part in text.split(",")]


def named(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    return {"--" + name.replace("_", "-"): flags[name] for name in names}


def check_form(flags: dict[str, Any]) -> None:
    one_gateway = flags["lan_in"] or flags["wan_in"]
    if flags["in"] and one_gateway:
        raise InputError("--in feeds a pair of gateways, and --lan-in or --wan-in one: choose one")
    if flags["in"] and not flags["inside"]:
        raise InputError(
            f"--in needs --inside, the site's network. {advice.suggest_inside(flags['in'])}"
        )
    if not flags["in"] and (flags["inside"] or flags["tunnel"]):
        raise InputError("--inside and --tunnel go with --in CAPTURE")
    if not flags["in"] and not one_gateway:
        raise InputError(
            "nothing to replay: give --in with --inside, or -c with --lan-in or --wan-in"
        )
    if one_gateway and not flags["config"]:
        raise InputError("--lan-in and --wan-in need -c FILE; `--in FILE --inside CIDR` needs none")


def follows_calls(flags: dict[str, Any]) -> bool:
    """That takes a second reading of the capture, which a pipe cannot give."""
    wanted = flags["report"] and flags["lan_in"] and not flags["topspeed"]
    return bool(wanted and flags["lan_in"].is_file())


def replay_one(flags: dict[str, Any], pace: Pace) -> Result:
    passed_on = ("lan_in", "wan_in", "workers", "skip_idle")
    arguments = {name: flags[name] for name in passed_on} | asdict(pace)
    with scratch_folder() as folder, Progress() as progress, ExitStack() as outputs:
        for name, mode in (("lan_out", OWNER_ONLY), ("wan_out", 0o666)):
            arguments[name] = flags[name] and outputs.enter_context(staged(flags[name], mode))
        log = folder / "delays" if follows_calls(flags) else None
        result = run_pass(flags["config"], folder, progress.update, delays=log, **arguments)
        if log:
            from esplane.replay.delay_log import rtp_streams

            loops = pace.loop or 1
            result["rtp_streams"] = rtp_streams(flags["lan_in"], log, loops, progress.update)
    result["warnings"] += advice.about_inputs(result, named(flags, "lan_in", "wan_in"))
    return result


def replay_pair(flags: dict[str, Any], pace: Pace) -> Result:
    from esplane.replay.pair.run import Setup, run_pair

    passed_on = ("config", "tunnel", "workers", "lan_out", "wan_out")
    setup = Setup(pace=pace, **{name: flags[name] for name in passed_on})
    inside = [network for networks in flags["inside"] for network in networks]
    with Progress() as progress:
        return run_pair(flags["in"], inside, setup, progress.update)


def subtitle(flags: dict[str, Any], result: Result) -> str:
    if flags["in"]:
        return f"{flags['in'].name} through a pair of gateways, with {result['proposal']}"
    captures = " and ".join(flags[name].name for name in ("lan_in", "wan_in") if flags[name])
    return f"{captures} through the gateway of {flags['config'].name}"


@click.command(no_args_is_help=True)
@click.option("-c", "--config", type=INPUT_FILE, help="The configuration file.")
@click.option("--lan-in", type=INPUT_FILE, help="A capture that arrives on the LAN port.")
@click.option("--wan-in", type=INPUT_FILE, help="A capture that arrives on the WAN port.")
@click.option("--in", "in", type=INPUT_FILE, help="A capture to run through a pair of gateways.")
@click.option(
    "--inside",
    type=parse_networks,
    multiple=True,
    metavar="CIDR",
    help="With --in: the site's network. Repeat it, or use commas, for several.",
)
@click.option("--tunnel", metavar="NAME", help="With --in and -c: the tunnel to imitate.")
@options.unwrap_option
@click.option("--lan-out", type=OUTPUT_FILE, help="Write what leaves on the LAN, as pcap.")
@click.option("--wan-out", type=OUTPUT_FILE, help="Write what leaves on the WAN, as pcap.")
@click.option("--stats", type=OUTPUT_FILE, help="Write the result as JSON.")
@click.option("--csv", type=OUTPUT_FILE, help="Write the result as CSV.")
@click.option("--report", type=OUTPUT_FILE, help="Write the result as one HTML page.")
@options.workers_option
@click.option("-t", "--topspeed", is_flag=True, help="Go as fast as the gateway takes packets.")
@click.option(
    "-x",
    "--multiplier",
    type=options.FiniteRange(1e-6, 1e9),
    metavar="X",
    help="Go X times as fast as the capture.",
)
@click.option("-M", "--mbps", type=options.MBPS, metavar="X", help="Offer X Mbit/s of frames.")
@click.option("-p", "--pps", type=options.PPS, metavar="X", help="Offer X packets a second.")
@click.option(
    "-l", "--loop", type=options.WholeRange(1, LOOPS_MAX), metavar="N", help="Play it N times."
)
@click.option(
    "--skip-idle",
    is_flag=True,
    help="Keep the timing, but do not wait through gaps. --in always does this.",
)
def replay(**flags: Any) -> None:
    """Run captures through the dataplane, with their own timing unless a flag sets another.

    \b
    What would a tunnel cost my traffic?
      esplane replay --in office.pcap --inside 10.0.0.0/8 --report office.html
    What does my configuration do with these packets?
      esplane replay -c site.yaml --lan-in clear.pcap --wan-out esp.pcap
    """
    captures = [name for name in ("in", "lan_in", "wan_in") if flags[name]]
    if flags["unwrap"]:
        flags |= {name: capture.Mirrored(flags[name]) for name in captures}
    check_form(flags)
    rates = {name: flags[name] for name in ("topspeed", "multiplier", "mbps", "pps")}
    options.at_most_one(**rates)
    check_outputs(named(flags, *INPUTS), named(flags, *OUTPUTS), flags["config"])
    pace = Pace(loop=flags["loop"], **rates)
    result = replay_pair(flags, pace) if flags["in"] else replay_one(flags, pace)
    result["warnings"] += advice.about_snap_length(result) + advice.about_machine(result)
    result["warnings"] += advice.about_contents(result, [flags[name] for name in captures])
    if flags["stats"]:
        report.write_json(flags["stats"], result)
    if flags["csv"]:
        report.write_csv(flags["csv"], result)
    if flags["report"]:
        report.write_html(flags["report"], result, "esplane replay", subtitle(flags, result))
    report.print_summary(result)
