"""esplane bench, and its subcommands."""

import re
from collections.abc import Sequence
from dataclasses import replace
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import click

from esplane.bench import lap, machine, matrix_view, session_view, user_scenario
from esplane.bench import matrix as costs
from esplane.bench.flags import choice, output_options, seconds_option
from esplane.bench.goals import compare as comparison
from esplane.bench.goals import targets as goals
from esplane.bench.goals import targets_view
from esplane.bench.program import Json
from esplane.bench.publish import Outputs, rewrite
from esplane.bench.qos.calls import calls
from esplane.bench.scenario import INBOUND, OUTBOUND, TUNNELS_MAX, Scenario
from esplane.bench.session import TESTS, Session
from esplane.bench.tester import MTU, OVERHEAD_MAX, SIZE_MAX, Rig
from esplane.bench.wire import Neighbours
from esplane.captures import loads
from esplane.report.terminal import Progress
from esplane.toolkit import daemon
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import (
    CORES_MAX,
    INPUT_FILE,
    NoRepeatsGroup,
    WholeRange,
    at_most_one,
    refuse_flags,
    workers_option,
)

# RFC 2544 9.1's Ethernet frames of 64 to 1518 bytes.
SWEEP = ("46", "110", "238", "494", "1006", "1262", "1500")
WIRE_LOADS = ("64", "512", "1400")  # these fit an MTU of 1500 under any suite
WIRE_FLOWS = 256
WIRE_FLAGS = ("peer_mac", "gateway", "answered", "source", "destination", "keyless")
ANSWERED_MAX = 32
MTU_MIN = 576


def parse_mac(text: str) -> bytes:
    if not re.fullmatch(r"([0-9a-f]{2}[:-]){5}[0-9a-f]{2}", text.lower()):
        raise ValueError(f'"{text}" is not a MAC address such as 02:00:00:00:00:02.')
    return bytes.fromhex(re.sub("[:-]", "", text))


def choose_scenario(flags: dict[str, Any], described: Json) -> Scenario:
    direction = OUTBOUND if flags["direction"].startswith("out") else INBOUND
    of_tunnel = ("proposal", "ah", "mode", "compress", "tunnels", "replay_window")
    if flags["config"]:
        refuse_flags("cannot go with -c, which gives the tunnel", [*of_tunnel, "plain", "keyless"])
        scenario = user_scenario.scenario_of(flags["config"], described, direction)
        return replace(scenario, engine=flags["engine"])
    if flags["keyless"]:
        refuse_flags("cannot go with --keyless, which only counts", [*of_tunnel, "direction"])
        return Scenario(esp=None)
    if flags["plain"]:
        refuse_flags("cannot go with --plain, which has no tunnel", of_tunnel)
        return Scenario(esp=None, direction=direction)
    return Scenario(
        esp=flags["proposal"] or (None if flags["ah"] else Scenario.esp),
        ah=flags["ah"],
        direction=direction,
        tunnel_count=flags["tunnels"],
        **{name: flags[name] for name in ("mode", "compress", "engine", "replay_window")},
    )


def check_ports(scenario: Scenario, flags: dict[str, Any]) -> None:
    refuse_flags("is for the gateway's own configuration", ("cores", "workers", "engine"))
    refuse_flags("cannot go with --ports, which drives one tunnel", ("tunnels",))
    at_most_one(peer_mac=flags["peer_mac"], gateway=flags["gateway"])
    at_most_one(keyless=flags["keyless"], pair=flags["pair"])
    if len(flags["answered"]) > ANSWERED_MAX:
        raise InputError(f"--answer-arp can be given {ANSWERED_MAX} times at most")
    if set(flags["only"]) - {"throughput", "rfc2544"}:
        raise InputError("with --ports, --only takes throughput or rfc2544")
    if scenario.protects and not flags["pair"]:
        if not flags["config"]:
            raise InputError(
                "--ports needs the gateway's configuration (-c), whose keys check its output; "
                "where cleartext comes back, say --pair or --plain, and for ESP that it need not "
                "open, --keyless"
            )
        if scenario.direction == INBOUND and scenario.replay_window:
            raise InputError(
                f"{flags['config']}: the tester repeats its ESP packets, so --direction in "
                "needs replay_window: 0"
            )


def between(scenario: Scenario, source: object, destination: object) -> Scenario:
    """With its traffic from and to these hosts, where they are given."""
    sides = ("local_ts", "remote_ts")[:: 1 if scenario.direction == OUTBOUND else -1]
    hosts = {
        side: [str(host)] for side, host in zip(sides, (source, destination), strict=True) if host
    }
    return replace(scenario, user_tunnels=[scenario.tunnels[0] | hosts])


def neighbours_of(flags: dict[str, Any], described: Json, direction: str) -> Neighbours:
    near, far = ("lan", "wan") if direction == OUTBOUND else ("wan", "lan")
    address = flags["gateway"] or next(
        iter(user_scenario.addresses(described, near, "address")), ""
    )
    answered = [*flags["answered"], *user_scenario.addresses(described, far, "gateway")]
    return Neighbours(flags["peer_mac"], str(address), list(map(str, answered)))


def usual_tests(scenario: Scenario, rig: Rig) -> Sequence[str]:
    if rig.devices or rig.pair:
        return ("throughput", "rfc2544")
    return TESTS if scenario.protects else ("throughput", "stages", "rfc2544")


@click.group(cls=NoRepeatsGroup, invoke_without_command=True)
@click.option(
    "--size",
    "sizes",
    type=WholeRange(loads.SIZE_MIN, SIZE_MAX),
    multiple=True,
    help="Packets of this many IP bytes. May be repeated.",
)
@click.option(
    "--load",
    "names",
    type=str.lower,
    metavar="NAME",
    multiple=True,
    help="voip, large, typical, mix, imix or a size. By default: 64, 1400 and mix.",
)
@click.option("--sweep", is_flag=True, help="RFC 2544's seven frame sizes, 64 to 1518 bytes.")
@click.option(
    "--payload",
    type=choice("random", "text"),
    default="random",
    help="random (the default), or text, which compresses.",
)
@click.option(
    "--direction",
    type=choice("out", "in", OUTBOUND, INBOUND),
    default="out",
    metavar="[out|in]",
    help="Encapsulate (the default) or decapsulate.",
)
@click.option("--proposal", metavar="P", help=f"ESP's algorithms. By default, {Scenario.esp}.")
@click.option("--ah", metavar="P", help="Use AH, such as sha256. With --proposal, AH over ESP.")
@click.option(
    "--mode", type=choice("tunnel", "transport"), default="tunnel", help="By default, tunnel."
)
@click.option("--compress", is_flag=True, help="Use IPComp.")
@click.option("--plain", is_flag=True, help="No IPsec: plain forwarding.")
@click.option(
    "--tunnels",
    type=WholeRange(1, TUNNELS_MAX),
    default=1,
    help="Spread the load over this many tunnels.",
)
@click.option("--replay-window", type=WholeRange(0), default=1024, help="0 turns it off.")
@click.option(
    "--engine",
    type=choice("auto", "ipsec-mb"),
    default="auto",
    help="As crypto_engine in a configuration.",
)
@click.option("--cores", type=WholeRange(1, CORES_MAX), default=1, help="For each gateway.")
@workers_option
@click.option("--pair", is_flag=True, help="Measure two gateways back to back.")
@click.option(
    "--ports",
    nargs=2,
    metavar="SEND RECEIVE",
    help="Be a tester on these two DPDK devices, for a gateway that runs elsewhere.",
)
@click.option("--peer-mac", type=parse_mac, metavar="MAC", help="With --ports: send to this MAC.")
@click.option(
    "--gateway",
    type=IPv4Address,
    metavar="ADDRESS",
    help="With --ports: ask this address for the MAC to send to. By default, the one in -c, "
    "or the first of the source's /24.",
)
@click.option(
    "--answer-arp",
    "answered",
    type=IPv4Address,
    multiple=True,
    metavar="ADDRESS",
    help="With --ports: also stand in for this next hop on the receiving port.",
)
@click.option("--source", type=IPv4Address, metavar="ADDRESS", help="With --ports: send from here.")
@click.option("--destination", type=IPv4Address, metavar="ADDRESS", help="And to here.")
@click.option("--keyless", is_flag=True, help="With --ports: count ESP or AH without opening it.")
@click.option(
    "--flows",
    type=WholeRange(1, lap.PORTS_MAX),
    metavar="N",
    help=f"Send from N UDP ports. By default 1, or {WIRE_FLOWS} with --ports.",
)
@click.option(
    "--mtu",
    type=WholeRange(MTU_MIN, SIZE_MAX + OVERHEAD_MAX),
    metavar="N",
    help=f"The WAN's MTU. By default the one in -c, or {MTU}.",
)
@click.option("-c", "--config", type=INPUT_FILE, help="Take the tunnel and its keys from here.")
@click.option("--only", type=choice(*TESTS), multiple=True, help="Run just this. May be repeated.")
@seconds_option(0.3, "The length of each trial.")
@output_options
def bench(outputs: Outputs, **flags: Any) -> None:
    """Measure throughput, the zero-loss rate, delay and the cost of each stage.

    The gateway runs inside the benchmark, unless --ports is given. Neither needs root. A sample
    of every trial's output is decrypted and checked.
    """
    if subcommand := click.get_current_context().invoked_subcommand:
        refuse_flags(f"cannot come before {subcommand}")
        return
    config = flags["config"]
    described = daemon.describe_config(config, "--with-keys") if config else {"ports": {}}
    scenario = choose_scenario(flags, described)
    if flags["ports"]:
        check_ports(scenario, flags)
        scenario = between(scenario, flags["source"], flags["destination"])
    else:
        refuse_flags("needs --ports", WIRE_FLAGS)
    rig = Rig(
        **{name: flags[name] for name in ("cores", "workers", "pair")},
        devices=flags["ports"] or (),
        mtu=flags["mtu"] or user_scenario.wan_mtu(described) or MTU,
        flows=flags["flows"] or (WIRE_FLOWS if flags["ports"] else 1),
    )
    names = [*map(str, flags["sizes"]), *flags["names"], *SWEEP * flags["sweep"]]
    usual = WIRE_LOADS if rig.devices else comparison.LOADS
    chosen = [loads.find_load(name) for name in dict.fromkeys(names or usual)]
    with Progress() as progress:
        text = flags["payload"] == "text"
        session = Session(scenario, rig, chosen, flags["seconds"], progress.update, text)
        tests = flags["only"] or usual_tests(scenario, rig)
        if rig.devices:
            neighbours = neighbours_of(flags, described, scenario.direction)
            result = session.run_on_wire(tests, neighbours, flags["keyless"])
        else:
            result = session.run(tests)
    outputs.publish(result, "esplane bench", session_view.sections)


def run_goals(
    rows: Sequence[str], names: Sequence[str], groups: Sequence[str], seconds: float, deployed: bool
) -> dict[str, Any]:
    result = machine.result_head("bench_targets")
    with Progress() as progress:
        result["comparison"] = list(
            comparison.compare(rows, names, seconds, deployed, progress.update)
        )
        result |= goals.measure_targets(groups, seconds / 3, progress.update)
    result["packets_checked"] += sum(entry["packets_checked"] for entry in result["comparison"])
    return result


deployed_option = click.option(
    "--deployed",
    is_flag=True,
    help="Give the ports addresses and a route. Needs root or user namespaces.",
)


@bench.command()
@click.option("--row", "rows", type=choice(*comparison.ROWS), multiple=True, help="Just this row.")
@click.option("--load", "names", type=choice(*comparison.LOADS), multiple=True, help="Just this.")
@seconds_option(2.5, "How long the three share the core, for each row and load.")
@deployed_option
@output_options
def compare(
    rows: Sequence[str], names: Sequence[str], seconds: float, deployed: bool, outputs: Outputs
) -> None:
    """Run the gateway beside ipsec-secgw and bare ipsec-mb."""
    result = run_goals(rows or [*comparison.ROWS], names or comparison.LOADS, (), seconds, deployed)
    outputs.publish(
        result, "esplane beside ipsec-secgw", targets_view.sections, targets_view.manual
    )


@bench.command()
@click.option("--only", type=choice(*goals.GROUPS), multiple=True, help="Just these goals.")
@seconds_option(2.5, "As for compare. The other measurements take a third of it.")
@deployed_option
@click.option("--headline", type=INPUT_FILE, hidden=True)
@output_options
def targets(
    only: Sequence[str], seconds: float, deployed: bool, headline: Path | None, outputs: Outputs
) -> None:
    """Measure every speed goal of the project, compare's included."""
    rows = [] if only else [*comparison.ROWS]
    groups = only or [group for group in goals.GROUPS if deployed or group != "site"]
    result = run_goals(rows, comparison.LOADS, groups, seconds, deployed)
    outputs.publish(result, "esplane's speed goals", targets_view.sections, targets_view.manual)
    if headline:
        rewrite(headline, result, [targets_view.headline_table(result)])


@bench.command()
@click.option("--only", type=choice(*costs.PARTS), multiple=True, help="Just this part.")
@click.option("--proposal", "proposals", metavar="P", multiple=True, help="Just this ESP suite.")
@seconds_option(0.08, "The time for each cell.")
@output_options
def matrix(only: Sequence[str], proposals: Sequence[str], seconds: float, outputs: Outputs) -> None:
    """Measure what each protocol, mode, algorithm and size costs."""
    with Progress() as progress:
        result = costs.Matrix(seconds, progress.update).run(only or costs.PARTS, proposals)
    outputs.publish(result, "esplane's cost matrix", matrix_view.sections, matrix_view.manual)


bench.add_command(calls)
