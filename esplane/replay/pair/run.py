"""Runs a capture through a pair of gateways, and makes one result of all the passes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from esplane.captures import capture, synthesis
from esplane.replay import advice, fates
from esplane.replay.account import Account, summed
from esplane.replay.fates import DIRECTIONS, INBOUND, OUTBOUND
from esplane.replay.pace import Pace
from esplane.replay.pair import classes, link, sites
from esplane.replay.pair.crossing import Crossing
from esplane.replay.pair.link import Link
from esplane.replay.pair.load import Load
from esplane.replay.pair.sites import Changes, Pair
from esplane.replay.pair.split import STAYS_INSIDE, STAYS_OUTSIDE, Split, add_load, split_capture
from esplane.report.tables import Result
from esplane.toolkit import units
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import OWNER_ONLY, scratch_folder

REASONS = link.REASONS | {
    STAYS_INSIDE: {
        "fault": False,
        "meaning": "Both addresses are within --inside, so it would never meet a gateway.",
        "cure": "",
    },
    "no_policy": {
        "fault": True,
        "meaning": "Neither address is within --inside.",
        "cure": "Give --inside the site's networks, IPv4 and IPv6. It can be repeated.",
    },
}


@dataclass(frozen=True)
class Setup:
    config: Path | None = None  # lends its proposal and settings
    tunnel: str | None = None  # which of its tunnels; the first by default
    workers: int | None = None
    pace: Pace = field(default_factory=Pace)
    lan_out: Path | None = None
    wan_out: Path | None = None
    links: Mapping[str, Link] = field(default_factory=dict)  # by direction
    load: Load | None = None
    clock: str | None = None


@dataclass(frozen=True)
class Variant:
    """One of the things to compare."""

    changes: Changes = field(default_factory=Changes)
    workers: int | None = None


def split_by_direction(
    path: Path | None, inside: Sequence[Network], pace: Pace, folder: Path, tell: capture.Tell
) -> Split:
    split = split_capture(path, inside, pace, folder, tell)
    if not path:
        return split
    crossing = split.courses[OUTBOUND] + split.courses[INBOUND]
    local, foreign = split.courses[STAYS_INSIDE], split.courses[STAYS_OUTSIDE]
    if local and not crossing:
        split = split_capture(path, inside, pace, folder, tell, send_local=True)
        problem = "No packet leaves or enters --inside, so those within it were all sent outbound."
    elif foreign and not crossing:
        problem = "--inside matches no packet."
    elif foreign > local + crossing:
        problem = "Most packets have neither address within --inside."
    else:
        return split
    split.warnings.append(f"{problem} {advice.suggest_inside(path)}")
    return split


def counters(split: Split, crossings: Sequence[Crossing], passes: Sequence[Result]) -> Result:
    """As if the pair were one box: what one gateway sends to the other is neither out nor in."""
    names = {code: name for name, code in fates.drop_codes().items()}
    lost = sum((way.link_drops for way in crossings), Counter())
    on_link = sum(way.passes[1]["packets"]["in"] for way in crossings)
    segments = sum(way.cutter.segments - way.cutter.packets for way in crossings)
    local = split.courses.total() - split.written.total()
    between = {
        "in": local - on_link - segments,
        "generated": segments,
        "out": -on_link - lost.total(),
    }
    outside = {names[code]: count for code, count in lost.items()}
    outside |= {STAYS_INSIDE: local} if local else {}
    drops = summed([*(done["drops"] for done in passes), outside])
    reasons = {name: why for done in passes for name, why in done["drop_reasons"].items()} | REASONS
    return {
        "packets": summed([*(done["packets"] for done in passes), between]),
        "drops": drops,
        "drop_reasons": {name: reasons[name] for name in drops},
        "reordered": sum(done["reordered"] for done in passes),
    }


def work_done(passes: Sequence[Result]) -> list[Result]:
    """Every pass has the same placement, so each worker's counts add up."""
    return [
        rows[0] | {key: sum(row[key] for row in rows) for key in ("packets", "batches")}
        for rows in zip(*(done["workers"] for done in passes), strict=True)
    ]


def link_fields(direction: str, line: Link, account: Account, streams: Sequence[Result]) -> Result:
    """The settings, and the mean rates with the link's overhead."""
    flows = account.ways[direction].flows
    used = flows["wire"].bytes + flows["wire"].packets * line.overhead_bytes
    calls = [one for one in streams if one["direction"] == direction]
    spoken = sum(one["wire_bytes"] + one["pieces"] * line.overhead_bytes for one in calls)
    mean = account.mean_mbps(flows["wire"], used)
    return asdict(line) | {
        # The last packet may hold the line for longer than the mean gap that it is allowed.
        "used_mbps": mean and min(mean, line.mbps or mean),
        "rtp_mbps": account.mean_mbps(flows["offered"], spoken),
    }


def tcp_fields(crossings: Sequence[Crossing]) -> Result | None:
    cutters = [way.cutter for way in crossings if way.cutter.packets]
    counts = summed([{"packets": one.packets, "segments": one.segments} for one in cutters])
    sizes = sorted({size for one in cutters for size in one.sizes})
    return counts | {"mss": sizes} if cutters else None


def pair_warnings(
    split: Split, pair: Pair, setup: Setup, crossings: Sequence[Crossing]
) -> Iterator[str]:
    yield from split.warnings
    for way in crossings:
        yield from (text for done in way.passes for text in done["warnings"])
    records = [way.table for way in crossings]
    uplink = setup.links[OUTBOUND].mbps if setup.links else None
    if uplink and pair.qos_mbps and pair.qos_mbps > uplink:
        yield (
            "The file's qos: sends faster than this link, so packets queue at the link, where "
            f"classes do not count. Give it a rate of at most {units.bit_rate(uplink * 1e6)}."
        )
    if pair.lacks_integrity:
        yield f"{pair.proposal} checks no integrity, so it is unsafe, and its cost has no ICV."
    if not pair.clamps_mss:
        yield from advice.about_full_size_tcp(records, "this tunnel has clamp_mss: false")
    if not pair.has_mtu:
        yield from advice.about_unlimited_mtu(records)
    if altered := sum(way.tally.altered for way in crossings):
        yield f"{units.plural(altered, 'packet')} came out unlike any that went in."


def combine(split: Split, pair: Pair, setup: Setup, crossings: Sequence[Crossing]) -> Result:
    passes, account = [done for way in crossings for done in way.passes], crossings[0].account
    by_class = classes.of_both({way.direction: way.passes[0] for way in crossings})
    streams = [one for way in crossings for one in way.streams]
    # Anything not named here, such as the placement, is the first gateway's.
    result = passes[0] | counters(split, crossings, passes) | account.fields(by_class)
    if count := result["drops"].get(STAYS_INSIDE):
        local = {"packets": count, "bytes": split.local_bytes}
        more = {"offered": local, "dropped": {STAYS_INSIDE: local}}
        result["account"] = summed([result["account"], more])
    warnings = list(dict.fromkeys(pair_warnings(split, pair, setup, crossings)))
    links = {name: link_fields(name, one, account, streams) for name, one in setup.links.items()}
    return result | {
        "delay_kind": "residence" if setup.pace.topspeed else "end_to_end",
        "duration_s": sum(done["duration_s"] for done in passes),
        "longest_stall_us": max(done["longest_stall_us"] for done in passes),
        "workers": work_done(passes),
        "proposal": pair.proposal,
        "wan_mtu": pair.wan_mtu,
        "pace": setup.pace.fields(account),
        "link": links or None,
        "tcp_cut": tcp_fields(crossings),
        "comparison": summed([asdict(way.tally) for way in crossings]),
        "warnings": classes.mend_warnings(warnings, by_class),
        "rtp_streams": streams,
    }


def choose_clock(setup: Setup, pairs: Sequence[Pair], variants: Sequence[Variant]) -> str:
    """Where a link sets the pace, this machine's own speed and load have no part in the answer."""
    about_cpus = setup.pace.topspeed or any(one.workers for one in variants)
    about_links = setup.links or any(pair.is_shaped for pair in pairs)
    return setup.clock or ("virtual" if about_links and not about_cpus else "real")


def cross(split: Split, pair: Pair, setup: Setup, tell: capture.Tell) -> Result:
    """With the setup's own workers and clock."""
    account = Account()
    with scratch_folder() as folder:
        crossings = [
            Crossing(
                name,
                split.files[name],
                split.start_ns,
                folder,
                setup.pace,
                setup.links.get(name),
                account,
                tell,
            )
            for name in [name for name in DIRECTIONS if split.written[name]] or [OUTBOUND]
        ]
        for way in crossings:
            way.run(pair, workers=setup.workers, virtual_time=setup.clock == "virtual")
            way.measure()
        if setup.wan_out:
            capture.merge([way.wire for way in crossings], setup.wan_out)
        if setup.lan_out:
            capture.merge([way.received for way in crossings], setup.lan_out, OWNER_ONLY)
        return combine(split, pair, setup, crossings) | {"clock": setup.clock}


def run_variants(
    path: Path | None,
    inside: Sequence[Network],
    setup: Setup,
    variants: Sequence[Variant],
    tell: capture.Tell = capture.ignore,
) -> list[Result]:
    """The capture is split once, and each variant gets the same packets and the same clock."""
    near = next((network for network in inside if network.version == 4), synthesis.SOURCE)
    inside = [*inside, near] if setup.load and near not in inside else inside
    model, warnings = sites.read_model(setup.config, setup.tunnel)
    with scratch_folder() as folder:
        pairs = []
        for number, variant in enumerate(variants):
            (own := folder / str(number)).mkdir()
            pairs.append(sites.write_pair(model, variant.changes, setup.links, inside, own))
        split = split_by_direction(path, inside, setup.pace, folder, tell)
        split.warnings += warnings
        if setup.load:
            add_load(split, setup.load, near, folder, tell)
        clock = choose_clock(setup, pairs, variants)
        return [
            cross(split, pair, replace(setup, workers=variant.workers, clock=clock), tell)
            for pair, variant in zip(pairs, variants, strict=True)
        ]


def run_pair(
    path: Path, inside: Sequence[Network], setup: Setup, tell: capture.Tell = capture.ignore
) -> Result:
    return run_variants(path, inside, setup, [Variant(workers=setup.workers)], tell)[0]
