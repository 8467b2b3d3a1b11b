"""The demo's picture of voice delay beside bulk traffic, with QoS and without."""

from dataclasses import dataclass
from statistics import fmean, median

import numpy as np
from matplotlib.axes import Axes

from esplane.replay import fates
from esplane.replay.contention import BULK_SIZE, Contention
from esplane.replay.pair.sites import BULK_CLASS, VOICE_CLASS
from esplane.report import plots
from esplane.report.page import Section, Table
from esplane.report.tables import Result
from esplane.toolkit import units
from esplane.toolkit.outputs import scratch_folder

RATE, CALLS, SECONDS, QUEUE_PACKETS = 20_000_000, 10, 1.0, 256
POLICIES = {"without QoS": [BULK_CLASS], "with QoS": [VOICE_CLASS, BULK_CLASS]}


@dataclass(frozen=True)
class Calls:
    """When each voice packet that got through was sent, and how long it took."""

    times_s: list[float]
    delays_us: list[float]
    streams: list[Result]


def run_policy(contention: Contention, name: str, workers: int | None) -> Calls:
    result, records = contention.replay(POLICIES[name], QUEUE_PACKETS, workers=workers)
    voice = np.concatenate([some[some["length"] != BULK_SIZE] for some in records])
    voice = voice[voice["drop"] == 0]
    times_s, delays_us = voice["arrival"] / 1e9, fates.delays_us(voice)
    return Calls(times_s.tolist(), delays_us.tolist(), result["rtp_streams"])


def run(workers: int | None) -> dict[str, Calls]:
    with scratch_folder() as folder:
        contention = Contention(folder, RATE)
        contention.write(CALLS, SECONDS)
        return {name: run_policy(contention, name, workers) for name in POLICIES}


def table(outcomes: dict[str, Calls]) -> Table:
    rows = [
        [
            name,
            units.duration(median(calls.delays_us)),
            units.duration(fmean(stream["jitter_us"]["mean"] for stream in calls.streams)),
            units.share(*(sum(one[key] for one in calls.streams) for key in ("lost", "packets"))),
            f"{fmean(stream['mos'] for stream in calls.streams):.2f}",
        ]
        for name, calls in outcomes.items()
    ]
    title = f"{CALLS} calls on a {units.bit_rate(RATE)} link that is offered twice that in bulk"
    return Table(title, ["", "median delay", "jitter", "lost", "MOS"], rows)


def section(outcomes: dict[str, Calls]) -> Section:
    def draw(axes: Axes) -> None:
        for (name, calls), colour in zip(outcomes.items(), (plots.RED, plots.BLUE), strict=True):
            axes.plot(calls.times_s, calls.delays_us, ".", color=colour, markersize=4, label=name)
        axes.set_xlabel("time, s")
        plots.log_durations(axes, "y")

    caption = (
        f"Each dot is a voice packet. Without QoS the link has one queue of {QUEUE_PACKETS} "
        "packets for everything; with it, voice has priority."
    )
    picture = plots.figure("Voice delay beside bulk traffic", draw, caption, wide=True)
    return Section("Quality of service", [picture, table(outcomes)])
