"""Which SA took over from which. IKE says so only under its keys, so this goes by the timing."""

from bisect import bisect_left
from collections import defaultdict
from operator import itemgetter
from typing import Any

FRESH_MAX = 1000  # a new SA starts at 1, but its first packets may be lost
OVERLAP_MAX_S = 60
NEIGHBOURS = 8

Sa = dict[str, Any]


def takes_over(new: Sa, old: Sa) -> bool:
    """Two SAs that run side by side for most of their time carry different networks."""
    shorter = min(sa["last_s"] - sa["first_s"] for sa in (new, old))
    overlap = old["last_s"] - new["first_s"]
    return bool(old["first_s"] < new["first_s"] and overlap <= min(OVERLAP_MAX_S, shorter / 2))


def find_rekeys(sas: list[Sa]) -> list[dict[str, Any]]:
    """The SAs are in the order of their first packets. Each gets `replaces`, an SPI or None."""

    def way(sa: Sa) -> object:
        return sa["source"], sa["destination"], sa["protocol"] == "ah"

    by_end: defaultdict[object, list[Sa]] = defaultdict(list)
    for sa in sorted(sas, key=itemgetter("last_s")):
        by_end[way(sa)].append(sa)
    rekeys = []
    for new in sas:
        new["replaces"], olds = None, by_end[way(new)]
        middle = bisect_left(olds, new["first_s"], key=itemgetter("last_s"))
        near = [
            (abs(olds[place]["last_s"] - new["first_s"]), place)
            for place in range(max(middle - NEIGHBOURS, 0), min(middle + NEIGHBOURS, len(olds)))
            if new["lowest"] <= FRESH_MAX and takes_over(new, olds[place])
        ]
        if near:
            old = olds.pop(min(near)[1])
            new["replaces"] = old["spi"]
            rekeys.append(
                {name: new[name] for name in ("source", "destination")}
                | {"t_s": new["first_s"], "old_spi": old["spi"], "new_spi": new["spi"]}
                | {"gap_s": new["first_s"] - old["last_s"]}
            )
    return rekeys
