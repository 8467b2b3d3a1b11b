"""Fits the model's two unknown constants to three of the paper's throughputs."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from esplane.report.page import Block, Table
from esplane.sim import knobs
from esplane.sim.experiments import EXPERIMENTS, FITTED_ON, PAPER_MBPS, Experiment, in_parallel
from esplane.sim.machine import REFERENCES_MAX, Machine

Vector = NDArray[np.float64]

# The search starts from the algorithms' own counts, not from the machine file's answer: 160 table
# and 44 key words for AES, and one write and one read of SHA-1's 80-word schedule.
START = {"table_reads_per_aes_block": 204, "variable_references_per_sha1_block": 160}
PROBE = 40
STEPS_MAX = 4


def least_squares(errors_at: Callable[[Vector], Vector], start: Vector) -> tuple[Vector, Vector]:
    """The best whole numbers found, and their errors.

    Time per byte is nearly linear in the constants, so Gauss-Newton needs its slopes only once.
    """
    point, errors = start, errors_at(start)
    probes = [errors_at(start + PROBE * unit) for unit in np.eye(len(start))]
    slopes = (np.array(probes) - errors).T / PROBE
    for _ in range(STEPS_MAX):
        step = np.linalg.lstsq(slopes, -errors, rcond=None)[0]
        trial = np.clip(np.rint(point + step), 0, REFERENCES_MAX)
        trial_errors = errors if np.array_equal(trial, point) else errors_at(trial)
        if np.linalg.norm(trial_errors) >= np.linalg.norm(errors):
            break
        point, errors = trial, trial_errors
    return point, errors


def constants(values: Sequence[float] | Vector) -> dict[str, int]:
    return {name: int(value) for name, value in zip(START, values, strict=True)}


def fit(machine: Machine, tell: Callable[[str], None]) -> tuple[dict[str, int], dict[str, float]]:
    """The constants, and the throughputs that they give."""
    paper = np.array([PAPER_MBPS[name] for name in FITTED_ON], dtype=np.float64)

    def errors_at(values: Vector) -> Vector:
        tell(f"trying {', '.join(str(int(value)) for value in values)}")
        changes = {f"program.{name}": value for name, value in constants(values).items()}
        trial = knobs.turn(machine, "parallel", changes)
        outcomes = in_parallel(Experiment.run, [(EXPERIMENTS[name], trial) for name in FITTED_ON])
        return paper / [outcome.mbps for outcome in outcomes] - 1

    best, errors = least_squares(errors_at, np.array(list(START.values()), dtype=np.float64))
    return constants(best), dict(zip(FITTED_ON, (paper / (1 + errors)).tolist(), strict=True))


def machine_file(fitted: dict[str, int]) -> str:
    return "program:\n" + "".join(f"  {name}: {value}\n" for name, value in fitted.items())


def tables(machine: Machine, fitted: dict[str, int], mbps: dict[str, float]) -> list[Block]:
    values = [[key, str(getattr(machine.program, key)), str(new)] for key, new in fitted.items()]
    rows = [
        [name, str(PAPER_MBPS[name]), f"{ours:.1f}", f"{ours / PAPER_MBPS[name] - 1:+.1%}"]
        for name, ours in mbps.items()
    ]
    return [
        Table("Constants", ["program", "machine file", "fitted now"], values),
        Table("Throughput with them, in Mbit/s", ["", "paper", "model", "error"], rows),
    ]
