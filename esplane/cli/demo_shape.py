"""The demo's run through the design's full shape: one RX, six workers and one TX."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from esplane.report import charts, tables
from esplane.report.page import Block, Section, Table, Text
from esplane.report.tables import Result
from esplane.toolkit import units

WORKERS = 6
THREADS = WORKERS + 2
TITLE = "One RX, six workers and one TX"


@contextmanager
def own_threads() -> Iterator[None]:
    """On six or seven CPUs the gateway would fold RX and TX to fit, so it is given five."""
    cpus = os.sched_getaffinity(0)
    if len(cpus) < THREADS:
        os.sched_setaffinity(0, sorted(cpus)[: WORKERS - 1])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


def blocks(result: Result) -> list[Block]:
    workers, counts = result["workers"], result["comparison"]
    total = sum(worker["packets"] for worker in workers)
    rows = [
        [str(worker["name"]), f"{worker['packets']:,}", units.share(worker["packets"], total)]
        for worker in workers
    ]
    cpus = len({thread["cpu"] for thread in result["placement"]})
    caption = f"{len(result['placement'])} threads on {units.plural(cpus, 'CPU')}, at top speed."
    if cpus < THREADS:
        caption += " They take turns, so this shows order and sharing, not speed."
    order = "Order held" if not counts["out_of_order"] else "Order did not hold"
    return [
        Table(TITLE, ["", "packets, in both gateways", "share"], rows, caption=caption, wide=False),
        Text(
            f"{order}: {counts['out_of_order']:,} of {counts['sent']:,} packets left out of order, "
            f"and {counts['identical']:,} came through intact."
        ),
    ]


def section(result: Result) -> Section:
    table, verdict = blocks(result)
    parts = [verdict, charts.workers(result), table, tables.placement_table(result)]
    return Section(TITLE, [part for part in parts if part])
