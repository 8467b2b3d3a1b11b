"""Runs a capture through a pair of gateways, and makes one result of all the passes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from esplane.captures import capture
from esplane.replay import advice
from esplane.replay.pair import classes, sites
from esplane.replay.pair.crossing import Crossing
from esplane.replay.pair.split import (
    DIRECTIONS,
    INBOUND,
    OUTBOUND,
    STAYS_INSIDE,
    STAYS_OUTSIDE,
    Pace,
    Split,
    split_capture,
)
from esplane.replay.pair.timeline import Timeline
from esplane.report import measure
from esplane.report.tables import Result
from esplane.toolkit import units
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import OWNER_ONLY, scratch_folder

REASONS = {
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


def split_by_direction(
    path: Path, inside: Sequence[Network], pace: Pace, folder: Path, tell: capture.Tell
) -> Split:
    split = split_capture(path, inside, pace, folder, tell)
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


def summed(parts: Sequence[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


def counters(split: Split, crossings: Sequence[Crossing], passes: Sequence[Result]) -> Result:
    """As if the pair were one box: what one gateway sends to the other is neither out nor in."""
    on_link = sum(way.passes[1]["packets"]["in"] for way in crossings if way.passes)
    local = split.courses.total() - split.written.total()
    packets = summed(
        [done["packets"] for done in passes] + [{"in": local - on_link, "out": -on_link}]
    )
    drops = summed([done["drops"] for done in passes] + [{STAYS_INSIDE: local} if local else {}])
    reasons = {name: why for done in passes for name, why in done["drop_reasons"].items()} | REASONS
    return {
        "packets": packets,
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


def combine(split: Split, crossings: Sequence[Crossing], timeline: Timeline) -> Result:
    passes = [done for way in crossings for done in way.passes]
    directions = {way.direction: way.fields() for way in crossings}
    comparison = summed([asdict(way.tally) for way in crossings])
    warnings = [*split.warnings, *(text for done in passes for text in done["warnings"])]
    if altered := comparison["altered"]:
        warnings.append(f"{units.plural(altered, 'packet')} came out unlike any that went in.")
    by_class = classes.of_both({way.direction: way.passes[0] for way in crossings if way.passes})
    # Anything not named here, such as the placement, is the first gateway's.
    return (
        passes[0]
        | counters(split, crossings, passes)
        | {
            "delay_kind": "end_to_end" if crossings[0].timed else "residence",
            "duration_s": sum(done["duration_s"] for done in passes),
            "delay_us": measure.combine([way["delay_us"] for way in directions.values()], False),
            "jitter_us": measure.combine([way["jitter_us"] for way in directions.values()], False),
            "directions": directions,
            "timeline": timeline.slots(),
            "workers": work_done(passes),
            "comparison": comparison,
            "warnings": classes.mend_warnings(list(dict.fromkeys(warnings)), by_class),
            "rtp_streams": [one for way in crossings for one in way.calls.streams(way.direction)],
        }
        | ({"classes": by_class} if by_class else {})
    )


def run_pair(
    path: Path, inside: Sequence[Network], setup: Setup, tell: capture.Tell = capture.ignore
) -> Result:
    with scratch_folder() as folder:
        pair = sites.write_pair(setup.config, setup.tunnel, inside, folder)
        split = split_by_direction(path, inside, setup.pace, folder, tell)
        split.warnings += pair.warnings
        timeline = Timeline(split.start_ns)
        timed = not setup.pace.topspeed
        crossings = [Crossing(name, split.files[name], timed, tell) for name in DIRECTIONS]
        used = [way for way in crossings if split.written[way.direction]] or crossings[:1]
        for way in used:
            ends = (pair.near, pair.far) if way.direction == OUTBOUND else (pair.far, pair.near)
            way.run(*ends, setup.workers)
            way.compare(timeline)
        if setup.wan_out:
            capture.merge([way.link for way in used], setup.wan_out)
        if setup.lan_out:
            capture.merge([way.received for way in used], setup.lan_out, OWNER_ONLY)
    return combine(split, crossings, timeline) | {"proposal": pair.proposal}
