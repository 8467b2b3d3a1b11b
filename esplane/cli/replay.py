"""esplane replay"""

from contextlib import ExitStack
from typing import Any

import click

from esplane.captures import capture
from esplane.cli import what_if
from esplane.replay import advice
from esplane.replay.pace import Pace
from esplane.replay.pair.run import Setup, Variant, run_variants
from esplane.replay.single import run_single
from esplane.report import comparison, terminal
from esplane.report import result as report
from esplane.report.page import Page
from esplane.report.tables import Result
from esplane.report.terminal import Progress
from esplane.toolkit import configs, options, units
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
    one_gateway, pair = (
        flags["lan_in"] or flags["wan_in"],
        flags["in"] or flags["calls"] or flags["backup"],
    )
    if pair and one_gateway:
        raise InputError(
            "--in, --calls and --backup feed a pair of gateways, and --lan-in or --wan-in one: "
            "choose one"
        )
    if flags["in"] and not flags["inside"]:
        raise InputError(
            f"--in needs --inside, the site's network. {advice.suggest_inside(flags['in'])}"
        )
    if not pair:
        options.refuse_flags("goes with --in CAPTURE or --calls N", what_if.PAIR_FLAGS)
    if not pair and not one_gateway:
        raise InputError(
            "nothing to replay: give --in with --inside, --calls, or -c with --lan-in or --wan-in"
        )
    if one_gateway and not flags["config"]:
        raise InputError("--lan-in and --wan-in need -c FILE; `--in FILE --inside CIDR` needs none")
    options.at_most_one(workers=flags["workers"], **{"clock virtual": flags["clock"] == "virtual"})
    if flags["topspeed"]:
        options.refuse_flags(
            "cannot go with --topspeed, which has no timing", [*what_if.LINK_FLAGS, "clock"]
        )


def check_several(flags: dict[str, Any]) -> None:
    options.refuse_flags(
        "takes the packets of one run, and this is a comparison", ["lan_out", "wan_out"]
    )
    for path in filter(None, (flags["lan_in"], flags["wan_in"])):
        if not path.is_file():
            raise InputError(f"{path}: a comparison reads it several times; save it to a file")
    if flags["config"]:
        configs.make_rereadable(flags["config"])


def replay_one(flags: dict[str, Any], pace: Pace, variant: Variant) -> Result:
    arguments = {name: flags[name] for name in ("lan_in", "wan_in", "skip_idle")}
    arguments |= {"workers": variant.workers, "virtual_time": flags["clock"] == "virtual"}
    with scratch_folder() as folder, Progress() as progress, ExitStack() as outputs:
        for name, mode in (("lan_out", OWNER_ONLY), ("wan_out", 0o666)):
            arguments[name] = flags[name] and outputs.enter_context(staged(flags[name], mode))
        result, _ = run_single(flags["config"], folder, pace, progress.update, **arguments)
    result["warnings"] += advice.about_inputs(result, named(flags, "lan_in", "wan_in"))
    return result


def replay_all(flags: dict[str, Any], pace: Pace, variants: list[Variant]) -> list[Result]:
    load = what_if.load(flags)
    if flags["lan_in"] or flags["wan_in"]:
        return [replay_one(flags, pace, variant) for variant in variants]
    passed_on = {name: flags[name] for name in ("config", "tunnel", "lan_out", "wan_out", "clock")}
    setup = Setup(pace=pace, links=what_if.links(flags), load=load, **passed_on)
    inside = [network for networks in flags["inside"] for network in networks]
    with Progress() as progress:
        return run_variants(flags["in"], inside, setup, variants, progress.update)


def subtitle(flags: dict[str, Any]) -> str:
    parts = [flags[name].name for name in ("in", "lan_in", "wan_in") if flags[name]]
    parts += [units.plural(flags["calls"], "call")] if flags["calls"] else []
    parts += ["a backup"] if flags["backup"] else []
    one_gateway = flags["lan_in"] or flags["wan_in"]
    way = f"the gateway of {flags['config'].name}" if one_gateway else "a pair of gateways"
    return f"{' and '.join(parts)} through {way}"


def publish(flags: dict[str, Any], results: dict[str, Result]) -> None:
    first, *others = results.values()
    listed = [{"name": name} | result for name, result in results.items()]
    saved = (
        {"version": first["version"], "kind": "comparison", "results": listed} if others else first
    )
    if flags["stats"]:
        report.write_json(flags["stats"], saved)
    if flags["csv"]:
        report.write_csv(flags["csv"], saved)
    if others:
        if flags["report"]:
            Page("esplane replay", subtitle(flags), comparison.sections(results)).write(
                flags["report"]
            )
        terminal.show(comparison.summary(results))
        return
    if flags["report"]:
        suite = f", with {first['proposal']}" if "proposal" in first else ""
        report.write_html(flags["report"], first, "esplane replay", subtitle(flags) + suite)
    report.print_summary(first)


@click.command(cls=options.NoRepeats, no_args_is_help=True)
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
@what_if.what_if_options
def replay(**flags: Any) -> None:
    """Run captures through the dataplane, with their own timing unless a flag sets another.

    \b
    What would a tunnel cost my traffic?
      esplane replay --in office.pcap --inside 10.0.0.0/8 --report office.html
    Which suite, on a WAN of 1500 bytes?
      esplane replay --in office.pcap --inside 10.0.0.0/8 --mtu 1500 \\
        --proposal aes256gcm16,aes256-sha256
    Will 20 calls and a backup fit my uplink, and what does QoS change?
      esplane replay --calls 20 --backup --link-rate 10Mbit --qos off,on
    What does my configuration do with these packets?
      esplane replay -c site.yaml --lan-in clear.pcap --wan-out esp.pcap
    """
    captures = [name for name in ("in", "lan_in", "wan_in") if flags[name]]
    if flags["unwrap"]:
        flags |= {name: capture.Mirrored(flags[name]) for name in captures}
    check_form(flags)
    rates = {name: flags[name] for name in ("topspeed", "multiplier", "mbps", "pps")}
    options.at_most_one(**rates)
    variants = what_if.variants(flags)
    if len(variants) > 1:
        check_several(flags)
    check_outputs(named(flags, *INPUTS), named(flags, *OUTPUTS), flags["config"])
    results = replay_all(flags, Pace(loop=flags["loop"], **rates), list(variants.values()))
    for result in results:
        for about in (
            advice.about_snap_length,
            advice.about_link,
            advice.about_pace,
            advice.about_machine,
        ):
            result["warnings"] += about(result)
        result["warnings"] += advice.about_contents(result, [flags[name] for name in captures])
    publish(flags, dict(zip(variants, results, strict=True)))
