"""The paper's plots, drawn again from the model, with the paper's own figures over them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from esplane.report import plots
from esplane.report.measure import JITTER_GAIN
from esplane.report.page import Figure, Page, Section, Text
from esplane.sim import experiments, paper
from esplane.sim.outcome import Outcome
from esplane.sim.results import delays_us

Outcomes = dict[str, Outcome]
LOADS = ("voip", "large", "typical")
POINTS_MAX = 400


def thinned(count: int) -> slice:
    return slice(None, None, count // POINTS_MAX + 1)


def draw_sent(axes: Axes, outcome: Outcome, label: str, colour: str) -> None:
    sent = outcome.departures
    kilobytes = np.cumsum(outcome.workload.sizes[sent]) / 1000
    shown = thinned(len(sent))
    axes.plot(outcome.departure_ps[sent][shown] / 1e9, kilobytes[shown], color=colour, label=label)
    axes.set(xlabel="time, ms", ylabel="data sent, kB")


def transfer(outcomes: Outcomes, names: Sequence[str], title: str) -> Figure:
    def draw(axes: Axes) -> None:
        for name, colour in zip(names, plots.COLOURS, strict=False):
            draw_sent(axes, outcomes[name], name, colour)
            end_ms = outcomes[name].end_ps / 1e9
            axes.plot(
                [0, end_ms], [0, end_ms * experiments.PAPER_MBPS[name] / 8], ":", color=colour
            )

    return plots.figure(title, draw, "The dotted lines are the paper's rates.")


def threads(outcomes: Outcomes) -> Figure:
    def draw(axes: Axes) -> None:
        labels = {"three threads": "three threads", "typical": "eight threads"}
        for (name, label), colour in zip(labels.items(), plots.COLOURS, strict=False):
            draw_sent(axes, outcomes[name], label, colour)
            kilobytes = np.array(experiments.PAPER_BYTES_SENT[name]) / 1000
            axes.plot(range(10, 60, 10), kilobytes, "o", color=colour, ms=4)
        axes.set(xlim=(0, 60), ylim=(0, 1000))

    return plots.figure("Three threads and eight (figure 3.6)", draw, "Dots are its table 3.2.")


def designs(results: paper.Results) -> Figure:
    def draw(axes: Axes) -> None:
        rates = paper.design_mbps(results)
        axes.bar_label(axes.bar(list(rates), list(rates.values()), width=0.6), fmt="%.1f")
        axes.set(xlabel="design", ylabel="throughput, Mbit/s")

    return plots.figure("The four designs (section 3.5)", draw, "One thread an engine.")


def delay_histogram(outcome: Outcome, name: str, number: str) -> Figure:
    def draw(axes: Axes) -> None:
        delays_ms = delays_us(outcome, outcome.departures) / 1000
        axes.hist(delays_ms, 50, histtype="stepfilled", label="model")
        axes.axvline(experiments.PAPER_DELAY_MS[name], color=plots.ORANGE, label="paper's mean")
        axes.set(xlabel="delay, ms", ylabel="packets", xlim=(0, None))

    return plots.figure(f"Delay, {name} (figure {number})", draw)


def jitter(outcome: Outcome) -> Figure:
    def draw(axes: Axes) -> None:
        sent = outcome.departures
        changes_ms = np.abs(np.diff(delays_us(outcome, sent))) / 1000
        weights = JITTER_GAIN * (1 - JITTER_GAIN) ** np.arange(len(changes_ms))
        estimates = np.convolve(changes_ms, weights)[: len(changes_ms)]
        axes.plot(outcome.departure_ps[sent[1:]] / 1e9, estimates, linewidth=0.8, label="model")
        axes.axhline(
            experiments.PAPER_JITTER_MS["typical"], color=plots.ORANGE, label="paper's mean"
        )
        axes.set(xlabel="time, ms", ylabel="RFC 3550 jitter, ms")

    return plots.figure("Jitter, typical (figure 5.9)", draw)


def delay_by_size(outcome: Outcome) -> Figure:
    def draw(axes: Axes) -> None:
        sent = outcome.departures[thinned(len(outcome.departures))]
        sizes = outcome.workload.sizes[sent]
        axes.plot(sizes, delays_us(outcome, sent), ".", ms=3, label="model")
        axes.plot([0, sizes.max()], [130, sizes.max() + 130], label="paper's line")
        axes.set_xlabel("packet size, IP bytes")
        plots.label_scaled(axes.yaxis, "delay", ("µs", "ms"))

    return plots.figure("Delay against size (section 5.7)", draw)


def write(path: Path, study: paper.Study) -> None:
    outcomes, results = study.outcomes, study.results
    throughput = [
        transfer(outcomes, LOADS, "The three loads (figures 5.3, 5.5 and 5.7)"),
        threads(outcomes),
        transfer(outcomes, ("links 100/100", "links 80/100"), "Slow links (figure 5.10)"),
        designs(results),
    ]
    numbers = zip(LOADS, ("5.4", "5.6", "5.8"), strict=True)
    delay = [delay_histogram(outcomes[name], name, number) for name, number in numbers]
    delay += [jitter(outcomes["typical"]), delay_by_size(outcomes["typical"])]
    sections = [
        Section("Figures", [*study.notices, *paper.tables(study)]),
        Section("Where the model differs", list(map(Text, paper.DIFFERENCES))),
        Section("Throughput", throughput),
        Section("Delay and jitter", delay),
    ]
    subtitle = "Marc Brooker, An IPsec Gateway Based on the Intel IXP2400 Network Processor"
    Page("The paper, simulated again", subtitle, sections).write(path)
