"""Sets the paper's figures beside the model's."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise

from esplane.report.page import Block, Table
from esplane.sim import experiments as paper
from esplane.sim.experiments import EXPERIMENTS, in_parallel
from esplane.sim.gateway import TRANSMIT_WAIT
from esplane.sim.machine import Machine
from esplane.sim.outcome import Outcome
from esplane.sim.results import Result, head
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
    "links 100/100, as built": "links 100/100",
    "links 100/100, transmit buffer": "links 100/100, transmit buffer",
}
DIFFERENCES = (
    "Delay: the paper's throughput needs 48 busy threads, but by Little's law its delays leave "
    "room for only 9 to 22 packets on the three loads. It gives a thread 1,830 cycles a byte in "
    "chapter 3, and a whole packet 600 in chapter 5. The model keeps to the first. The likely "
    "cause is that its timestamps cover less than a packet's whole stay, or that fewer threads "
    "were busy. The model's delay also includes a full receive ring, whose size the paper does "
    "not give.",
    "Jitter: on the mix it follows the gap between small and large packets' delays, so it is "
    "larger here for the same reason. On VoIP the model's threads share an engine evenly, while "
    "the paper's delays vary more than its packet sizes do.",
    "The mix: the paper gives 120 Mbit/s in chapter 3 and 104 in chapter 5, whose run averaged "
    "890 bytes a packet where the stated mix averages 770. Larger packets should be faster, not "
    "slower, so that run probably had idle threads.",
    "Slow links: the model fills the slower link. The paper reaches under half of it, and calls "
    "that unexpected. Its delays imply 4 to 6 packets in flight, which is workers starved rather "
    "than queued at the transmit mutex, so the likely cause is its packet generator or receive "
    "code. The model has no constant for that.",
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


def run_all(machine: Machine, seed: int, tell: Callable[[str], None]) -> dict[str, Outcome]:
    def run(number: int, name: str) -> Outcome:
        tell(f"experiment {number} of {len(EXPERIMENTS)}: {name}")
        return EXPERIMENTS[name].run(machine, seed)

    return dict(zip(EXPERIMENTS, in_parallel(run, enumerate(EXPERIMENTS, 1)), strict=True))


def rows(results: Results) -> list[Row]:
    found = []
    for name, mbps in paper.PAPER_MBPS.items():
        result = results[name]
        basis = "fitted" if name in paper.FITTED_ON else "predicted"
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
            basis = "predicted / fitted"
            found.append(
                Row("eight against three", "ratio", paper.PAPER_THREAD_RATIO, ratio, basis)
            )
    return found


def design_mbps(results: Results) -> dict[str, float]:
    return {design: results[name]["mbps"] for design, name in DESIGNS.items()}


def order_holds(results: Results) -> bool:
    return all(slower < faster for slower, faster in pairwise(design_mbps(results).values()))


def comparison_table(results: Results) -> Table:
    cells = [
        [
            r.experiment,
            r.measure,
            f"{r.paper:g}",
            units.figures(r.model),
            f"{r.error:+.1%}",
            r.basis,
        ]
        for r in rows(results)
    ]
    columns = ["experiment", "", "paper", "model", "error", "basis"]
    caption = "Two constants are fitted, by least squares on the three rows so marked."
    return Table("The paper and the model", columns, cells, (0, 1, 5), caption)


def design_table(results: Results) -> Table:
    rates = design_mbps(results) | {"parallel, eight threads": results["typical"]["mbps"]}
    cells = [[name, f"{mbps:.2f}", f"{mbps / rates['naive']:.2f}"] for name, mbps in rates.items()]
    verdict = "holds" if order_holds(results) else "does not hold"
    caption = f"Predicted. The paper's order, {' < '.join(DESIGNS)}, {verdict}."
    title = "The four designs on the mix, with one thread an engine"
    return Table(title, ["design", "Mbit/s", "times naive"], cells, caption=caption)


def in_flight_table(results: Results) -> Table:
    cells = [
        [
            name,
            f"{packets / length_ms * paper.PAPER_DELAY_MS[name]:.1f}",
            f"{results[name]['pps'] * results[name]['delay_us']['mean'] / 1e6:.1f}",
        ]
        for name, (packets, length_ms) in paper.PAPER_RUNS.items()
    ]
    caption = "Packet rate times mean delay. The design has 48 threads, and a ring before them."
    return Table(
        "Packets in flight, by Little's law", ["", "paper", "model"], cells, caption=caption
    )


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


def tables(results: Results) -> list[Block]:
    return [
        table(results) for table in (comparison_table, design_table, cure_table, in_flight_table)
    ]


def as_json(results: Results) -> Result:
    return {
        **head("sim_paper"),
        "rows": [asdict(row) | {"error": row.error} for row in rows(results)],
        "design_mbps": design_mbps(results),
        "design_order_holds": order_holds(results),
        "differences": DIFFERENCES,
    }
