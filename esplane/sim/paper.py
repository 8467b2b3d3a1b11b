"""Sets the paper's figures beside the model's."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from esplane.report.page import Block, Table, Text
from esplane.sim import experiments as paper
from esplane.sim.experiments import EXPERIMENTS, in_parallel
from esplane.sim.gateway import TRANSMIT_WAIT
from esplane.sim.machine import Machine
from esplane.sim.outcome import Outcome
from esplane.sim.results import Result, delays_us, head, result_of
from esplane.toolkit import units

Results = dict[str, Result]

# Chapter 3 compares the designs with one packet to an engine.
DESIGNS = {
    "naive": "naive",
    "pipelined": "pipelined",
    "superscalar": "superscalar",
    "parallel": "one thread",
}
CURES = {
    "as the paper built it": "typical",
    "transmit buffer": "transmit buffer",
    "in-order retirement": "in order",
    "both": "both cures",
}
SLOW_LINKS = {
    "both links at once": "links 100/100, at once",
    "the same, with buffers of one mpacket": "links 100/100, at once, no buffers",
    "the same, with the transmit buffer of 5.7": "links 100/100, at once, transmit buffer",
    "the links take turns": "links 100/100",
}
DIFFERENCES = (
    "Delay: the paper contradicts itself. Its throughput needs all 48 threads busy, and by "
    "Little's law the delay is then at least 48 divided by the packet rate. Its delays are a "
    "half to a fifth of that. Likewise a thread takes 1,830 cycles a byte in section 3.7.4, and a "
    "whole packet 600 by the formula of 5.7. The model keeps to the throughput, and nothing is "
    "fitted to the delay.",
    "Jitter: on the mix it follows the gap between small and large packets' delays, so it is "
    "larger here for the same reason. On VoIP the model's threads share an engine evenly, while "
    "the paper's delays vary more than its packet sizes do.",
    "The mix: the paper gives 120 Mbit/s in chapter 3 and 104 in chapter 5, whose run averaged "
    "890 bytes a packet where the stated mix averages 770. Larger packets should be faster, not "
    "slower, so that run probably had idle threads.",
    "Slow links: at 100/100 the paper passes a packet every 158 µs, and its mean packet takes "
    "78 µs to come in and 83 to go out. So its two links seem to have taken turns. "
    "The transmit mutex, "
    "which the paper suspects, cannot halve the rate, and nor can small buffers. This is inferred "
    "from that one run, and the paper does not state it. At 80/100 it explains most of the gap, "
    "but not all. The workers are then short of packets, and the delay is that of the mix.",
)


@dataclass(frozen=True)
class Row:
    experiment: str
    measure: str
    paper: float
    model: float
    basis: str = "predicted"

    @property
    def error(self) -> float:
        return self.model / self.paper - 1


@dataclass(frozen=True)
class Study:
    outcomes: dict[str, Outcome]
    results: Results
    changes: dict[str, Any]  # how the machine differs from the paper's

    @property
    def notices(self) -> list[Text]:
        listed = ", ".join(f"{key}={value}" for key, value in self.changes.items())
        changed = (
            f"This is not the paper's machine: {listed}. An experiment that sets one of those "
            "keys keeps its own value. The fit and the remarks are of the paper's machine."
        )
        others = [
            f"{name}: {text}" for name, one in self.results.items() for text in one["warnings"]
        ]
        return [Text(text, warning=True) for text in [changed] * bool(listed) + others]


def differing(usual: Any, ours: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(usual, dict) and isinstance(ours, dict):
        for name in ours:
            yield from differing(usual.get(name), ours[name], f"{key}.{name}".lstrip("."))
    elif usual != ours:
        yield key, ours


def run_all(machine: Machine, seed: int, tell: Callable[[str], None]) -> Study:
    def run(number: int, name: str) -> Outcome:
        tell(f"experiment {number} of {len(EXPERIMENTS)}: {name}")
        return EXPERIMENTS[name].run(machine, seed)

    outcomes = dict(zip(EXPERIMENTS, in_parallel(run, enumerate(EXPERIMENTS, 1)), strict=True))
    results = {name: result_of(outcome) for name, outcome in outcomes.items()}
    return Study(
        outcomes, results, dict(differing(asdict(paper.papers_machine()), asdict(machine)))
    )


def formula_rows(study: Study) -> list[Row]:
    """A straight line through the delays of the mix."""
    outcome = study.outcomes["typical"]
    sizes, delays = (
        outcome.workload.sizes[outcome.departures],
        delays_us(outcome, outcome.departures),
    )
    line = np.linalg.lstsq(np.column_stack((sizes, np.ones_like(sizes))), delays, rcond=None)[0]
    us_a_byte, fixed_us = line.tolist()
    cycles = (
        float(delays.sum() / sizes.sum())
        * study.results["typical"]["machine"]["engines"]["clock_mhz"]
    )
    return [
        Row("formula of 5.7", "ms for 1,000 bytes", paper.PAPER_FORMULA[0], us_a_byte),
        Row("formula of 5.7", "ms besides", paper.PAPER_FORMULA[1], fixed_us / 1000),
        Row("section 3.7.4", "cycles a byte", paper.PAPER_CYCLES_A_BYTE, cycles),
    ]


def table_3_2_rows(study: Study) -> Iterator[Row]:
    for name, threads in ("three threads", "three"), ("typical", "eight"):
        outcome, basis = study.outcomes[name], "fitted" if name in paper.FITTED_ON else "predicted"
        for step, sent in enumerate(paper.PAPER_BYTES_SENT[name], 1):
            gone = (outcome.departure_ps >= 0) & (outcome.departure_ps <= step * 10**10)
            ours = int(outcome.workload.sizes[gone].sum())
            yield Row(
                f"table 3.2, {threads} threads", f"bytes by {10 * step} ms", sent, ours, basis
            )


def rows(study: Study) -> list[Row]:
    found, results = [], study.results
    for name, mbps in paper.PAPER_MBPS.items():
        result = results[name]
        basis = "fitted" if name in (*paper.FITTED_ON, "links 100/100") else "predicted"
        if name == "typical":
            eight = paper.PAPER_EIGHT_THREADS_MBPS
            found.append(Row(name, "Mbit/s, chapter 3", eight, result["mbps"]))
        measure = "Mbit/s, chapter 5" if name == "typical" else "Mbit/s"
        found.append(Row(name, measure, mbps, result["mbps"], basis))
        for what, figures in (("delay", paper.PAPER_DELAY_MS), ("jitter", paper.PAPER_JITTER_MS)):
            if name in figures:
                ours = result[f"{what}_us"]["mean"] / 1000
                found.append(Row(name, f"{what}, ms", figures[name], ours))
        if name == "three threads":
            ratio = results["typical"]["mbps"] / result["mbps"]
            found.append(Row("eight against three", "ratio", paper.PAPER_THREAD_RATIO, ratio))
    return [*found, *formula_rows(study), *table_3_2_rows(study)]


def design_mbps(results: Results) -> dict[str, float]:
    return {design: results[name]["mbps"] for design, name in DESIGNS.items()}


def order_holds(results: Results) -> bool:
    return all(slower < faster for slower, faster in pairwise(design_mbps(results).values()))


def comparison_table(study: Study) -> Table:
    cells = [
        [
            r.experiment,
            r.measure,
            f"{r.paper:,g}",
            units.figures(r.model),
            f"{r.error:+.1%}",
            r.basis,
        ]
        for r in rows(study)
    ]
    columns = ["experiment", "", "paper", "model", "error", "basis"]
    caption = (
        "Two constants are fitted to the first three fitted throughputs, of which one comes from "
        "table 3.2. That the links take turns was chosen to fit 100/100."
    )
    return Table("The paper and the model", columns, cells, (0, 1, 5), caption)


def design_table(results: Results) -> Table:
    rates = design_mbps(results) | {"parallel, eight threads": results["typical"]["mbps"]}
    cells = [[name, f"{mbps:.2f}", f"{mbps / rates['naive']:.2f}"] for name, mbps in rates.items()]
    verdict = "holds" if order_holds(results) else "does not hold"
    caption = f"Predicted. The paper's order, {' < '.join(DESIGNS)}, {verdict}."
    title = "The four designs on the mix, with one thread an engine"
    return Table(title, ["design", "Mbit/s", "times naive"], cells, caption=caption)


def little(results: Results) -> list[Result]:
    """Packets in flight are the packet rate times the mean delay."""
    return [
        {
            "experiment": name,
            "paper_delay_ms": paper.PAPER_DELAY_MS[name],
            "paper_in_flight": packets / length_ms * paper.PAPER_DELAY_MS[name],
            "least_delay_ms": paper.PAPER_THREADS * length_ms / packets,
            "model_delay_ms": results[name]["delay_us"]["mean"] / 1000,
            "model_in_flight": results[name]["pps"] * results[name]["delay_us"]["mean"] / 1e6,
        }
        for name, (packets, length_ms) in paper.PAPER_RUNS.items()
    ]


def little_table(results: Results) -> Table:
    cells = [
        [name, *map(units.figures, values)]
        for name, *values in (row.values() for row in little(results))
    ]
    columns = ["", "paper's delay, ms", "in flight", "with 48 busy, ms", "model's, ms", "in flight"]
    caption = (
        "The first three columns use only the paper's own figures. Its mix had larger packets "
        "than the model's."
    )
    return Table("The paper against Little's law", columns, cells, caption=caption)


def slow_link_table(results: Results) -> Table:
    cells = [[label, f"{results[name]['mbps']:.1f}"] for label, name in SLOW_LINKS.items()]
    cells.append(["the paper", str(paper.PAPER_MBPS["links 100/100"])])
    return Table("What halves the rate on links of 100 Mbit/s", ["", "Mbit/s"], cells)


def cure_table(results: Results) -> Table:
    cells = []
    for label, name in CURES.items():
        result = results[name]
        sent = result["packets"]["out"]
        stall = next(a["mean_us"] for a in result["activities"] if a["name"] == TRANSMIT_WAIT)
        times = (result["delay_us"]["p99"], result["jitter_us"]["mean"], stall)
        late = (result["reordered"], result["too_late_by_window"]["32"])
        cells.append(
            [label, f"{result['mbps']:.1f}", *map(units.duration, times)]
            + [units.share(count, sent) for count in late]
        )
    columns = ["", "Mbit/s", "p99 delay", "jitter", "worker stall", "reordered", "outside 32"]
    caption = "Predicted, on the mix. The last column is what a 32-packet replay window drops."
    return Table("The two cures that the paper suggests", columns, cells, caption=caption)


def tables(study: Study) -> list[Block]:
    others = (little_table, slow_link_table, design_table, cure_table)
    return [comparison_table(study), *(table(study.results) for table in others)]


def as_json(study: Study) -> Result:
    results = study.results
    return {
        **head("sim_paper"),
        "rows": [asdict(row) | {"error": row.error} for row in rows(study)],
        "littles_law": little(results),
        "slow_links_mbps": {label: results[name]["mbps"] for label, name in SLOW_LINKS.items()},
        "design_mbps": design_mbps(results),
        "design_order_holds": order_holds(results),
        "differences": DIFFERENCES,
        "changes": study.changes,
        "warnings": [notice.text for notice in study.notices],
    }
