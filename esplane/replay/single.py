"""Captures through one gateway, with the account of their packets."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from esplane.captures import capture
from esplane.replay import advice, fates, rtp
from esplane.replay.account import Account
from esplane.replay.fates import DIRECTIONS, INBOUND, OUTBOUND, Fates
from esplane.replay.one_pass import run_pass
from esplane.replay.pace import Pace
from esplane.report.tables import Result

SIGHTINGS = "rtp"  # the log of RTP packets, which stays in the folder


def note_entries(account: Account, table: Fates, entries: fates.Rows) -> None:
    to_wan = fates.has(entries, fates.TO_WAN)
    account.add_own(OUTBOUND, fates.pick(entries, ~to_wan))
    account.add_own(INBOUND, fates.pick(entries, to_wan))
    entries = fates.followed(entries)
    table.note_arrivals(entries)
    table.note_ends(entries)
    account.note_sent(entries["departure"])
    sent = fates.pick(entries, (entries["drop"] == 0) & ~fates.has(entries, fates.FROM_WAN))
    account.add_wire(OUTBOUND, sent["departure"], sent["sent_length"])


def note_records(account: Account, records: fates.Rows) -> None:
    from_wan = fates.has(records, fates.FROM_WAN)
    account.add(OUTBOUND, fates.pick(records, ~from_wan))
    account.add(INBOUND, fates.pick(records, from_wan))
    taken = records[from_wan & (records["drop"] == 0)]
    account.add_wire(INBOUND, taken["arrival"], taken["length"])


def run_single(
    config: Path, folder: Path, pace: Pace, tell: capture.Tell = capture.ignore, **flags: Any
) -> tuple[Result, Fates]:
    """The flags are the daemon's. The records last as long as the folder."""
    log, seen = folder / "fates", None if pace.topspeed else folder / SIGHTINGS
    result = run_pass(config, folder, tell, fates=log, rtp=seen, **asdict(pace), **flags)
    account, table = Account(), Fates(folder / "records")
    for number, entries in enumerate(fates.blocks(log)):
        note_entries(account, table, entries)
        tell(f"counting: {number * fates.BLOCK:,} packets")
    log.unlink()
    for number, records in enumerate(table):
        note_records(account, records)
        tell(f"measuring: {number * fates.BLOCK:,} packets")
    meters = rtp.measure(seen, table, pace.loop or 1, tell) if seen else ()
    result |= account.fields(result.get("classes", [])) | {
        "clock": "virtual" if flags.get("virtual_time") else "real",
        "pace": pace.fields(account),
        "rtp_streams": [
            stream
            for direction, meter in zip(DIRECTIONS, meters, strict=False)
            for stream in meter.streams(direction, pace.is_own)
        ],
    }
    result["warnings"] += advice.about_full_size_tcp(
        [table], "`--in FILE --inside CIDR` replays them that way"
    )
    return result, table
