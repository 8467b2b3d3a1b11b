"""One record for each input packet, folded from the daemon's log of how each piece of it ended.

The records are kept in a scratch file and worked on a block at a time, so memory stays bounded.
"""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esplane.toolkit import daemon

Rows = NDArray[Any]

OUTBOUND, INBOUND = DIRECTIONS = ("outbound", "inbound")
BLOCK = 1 << 15

# As in dataplane/core/fate_log.h.
ENTRY = np.dtype(
    [
        *(("number", "i8"), ("arrival", "i8"), ("length", "u4"), ("opened_length", "u2")),
        *(("mtu", "u2"), ("class", "u1"), ("flags", "u1"), ("drop", "u1")),
        *(("sent_length", "u2"), ("departure", "i8")),
    ]
)
OWN = -1
PROTECTED, FROM_WAN, TO_WAN, TCP = 1, 2, 4, 8
SEGMENTED = 16  # by the pair's replay, so its pieces are no fragments
LINK_FULL, LINK_LOST = 254, 255  # past the daemon's drops

# Each field's type, and how the pieces of one packet make its value. Times are in nanoseconds.
FIELDS: dict[str, tuple[str, np.ufunc]] = {
    "arrival": ("i8", np.maximum),
    "departure": ("i8", np.maximum),
    "length": ("u4", np.maximum),  # as it came
    "sent_bytes": ("u4", np.add),
    "opened_length": ("u2", np.maximum),  # if it came out of a tunnel
    "pieces": ("u2", np.add),
    "mtu": ("u2", np.maximum),  # that it did not fit
    "class": ("u1", np.maximum),  # its id plus 1, or 0
    "flags": ("u1", np.bitwise_or),
    "drop": ("u1", np.maximum),  # a packet that has lost any piece is lost
}
RECORD = np.dtype([(name, kind) for name, (kind, _) in FIELDS.items()], align=True)


@functools.cache
def drop_codes() -> dict[str, int]:
    names = json.loads(daemon.call("reference"))["drop_reasons"]
    codes = {name: code for code, name in enumerate(names, 1)}
    return codes | {"link_full": LINK_FULL, "link_lost": LINK_LOST}


def blocks(path: Path, kind: np.dtype[Any] = ENTRY) -> Iterator[Rows]:
    with path.open("rb") as file:
        while len(rows := np.fromfile(file, kind, BLOCK)):
            yield rows


def gather(path: Path, kind: np.dtype[Any], places: Rows) -> Rows:
    """Those rows of a file. It is mapped anew each time, which lets go of the pages before."""
    return np.array(np.memmap(path, kind, "r")[places]) if len(places) else np.empty(0, kind)


def has(rows: Rows, flag: int) -> Rows:
    found: Rows = rows["flags"] & flag != 0
    return found


def pick(rows: Rows, wanted: Rows) -> Rows:
    """As rows[wanted], which would copy them field by field."""
    if wanted.all():
        return rows
    picked: Rows = rows.view(f"V{rows.itemsize}")[wanted].view(rows.dtype)
    return picked


def followed(entries: Rows) -> Rows:
    """Without the packets that the gateway made."""
    return pick(entries, entries["number"] != OWN)


def clear_bytes(records: Rows) -> Rows:
    return np.where(records["opened_length"], records["opened_length"], records["length"])


def wire_bytes(records: Rows) -> Rows:
    return np.where(has(records, FROM_WAN), records["length"], records["sent_bytes"])


def delays_us(records: Rows) -> Rows:
    delays: Rows = np.maximum(records["departure"] - records["arrival"], 0) / 1000
    return delays


class Fates:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_bytes(b"")

    def __len__(self) -> int:
        return self.path.stat().st_size // RECORD.itemsize

    def __iter__(self) -> Iterator[Rows]:
        return blocks(self.path, RECORD)

    def __getitem__(self, numbers: Rows) -> Rows:
        return gather(self.path, RECORD, numbers)

    def fold(self, numbers: Rows, columns: dict[str, ArrayLike]) -> None:
        """Takes in what is known of some pieces. A packet may have several."""
        homes, places = np.divmod(numbers, BLOCK)
        with self.path.open("r+b") as file:
            for home in (np.flatnonzero(np.bincount(homes))).tolist():
                here, records = homes == home, np.zeros(BLOCK, RECORD)
                file.seek(start := home * BLOCK * RECORD.itemsize)
                known = file.readinto(records.view(np.uint8).data) // RECORD.itemsize
                within = places[here]
                for name, values in columns.items():
                    kind, combine = FIELDS[name]
                    combine.at(records[name], within, np.asarray(values)[here].astype(kind))
                file.seek(start)
                file.write(records[: max(known, within.max() + 1)].view(np.uint8).data)

    def note_arrivals(self, entries: Rows, start_ns: int = 0) -> None:
        columns = {name: entries[name] for name in ("length", "mtu")}
        flags = entries["flags"] & (FROM_WAN | TCP)
        self.fold(
            entries["number"], {**columns, "arrival": entries["arrival"] + start_ns, "flags": flags}
        )

    def note_ends(self, entries: Rows, start_ns: int = 0) -> None:
        self.fold(
            entries["number"],
            {
                "departure": entries["departure"] + start_ns,
                "sent_bytes": entries["sent_length"],
                "opened_length": entries["opened_length"],
                "pieces": entries["drop"] == 0,
                "class": entries["class"] + np.uint8(1),  # 255, which is none, wraps to 0
                "flags": entries["flags"] & PROTECTED,
                "drop": entries["drop"],
            },
        )
