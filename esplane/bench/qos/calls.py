"""esplane bench calls"""

from dataclasses import dataclass, field

import click

from esplane.bench import machine
from esplane.bench.flags import choice, output_options, seconds_option
from esplane.bench.measure import ATTEMPTS, cpu_pps, wall_pps
from esplane.bench.program import Json
from esplane.bench.publish import Outputs
from esplane.bench.qos import targets as qos_targets
from esplane.bench.qos.trial import VoiceBench
from esplane.bench.scenario import Scenario
from esplane.bench.tester import Rig
from esplane.captures.capture import Tell
from esplane.replay import e_model
from esplane.replay.pair.load import CODECS
from esplane.report.page import Section, Table, Tile, Tiles
from esplane.report.terminal import Progress
from esplane.toolkit import daemon, units
from esplane.toolkit.configs import as_yaml
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import CORES_MAX, FiniteRange, WholeRange, refuse_flags
from esplane.toolkit.outputs import scratch_folder, write_text

PACKET_MS = 20
PACKETS_A_SECOND = 1000 // PACKET_MS
CAPACITY_S = 0.15
CPU_SHARE_MIN = 0.9
LINK_SHARE_MAX = 0.25  # of what the cores can do; up to there the link alone decides
PRECISION = 100  # to one call in this many


def read_link(rate: str) -> tuple[int, int]:
    """Its bits a second and its overhead in bytes, as the configuration's parser reads them."""
    with scratch_folder() as folder:
        path = folder / "link.yaml"
        write_text(path, as_yaml({"qos": {"rate": rate}}))
        try:
            qos = daemon.describe_config(path)["qos"]
        except InputError as error:
            raise InputError(f"--rate: {str(error).rpartition('rate')[2].lstrip(': ')}") from None
    return int(qos["rate"].removesuffix("bit")), qos["overhead"]


@dataclass
class Search:
    bench: VoiceBench
    budget: Json
    seconds: float
    tell: Tell
    bulk_pps: float = 0
    virtual_rate: int = 0  # the link's, if the trials run in virtual time
    cpu_share: float = 1
    steps: list[Json] = field(default_factory=list)

    def probe(self) -> list[Json]:
        """Saturating trials, which also show how much of its cores the gateway gets."""
        trials = self.bench.saturate(1, CAPACITY_S)
        cpus = sum(one["cpu_seconds"] for one in trials) / sum(one["seconds"] for one in trials)
        self.cpu_share = min(self.cpu_share, cpus / self.bench.rig.cores)
        return trials

    def ceiling(self) -> tuple[int, str]:
        """More than this cannot last, though a short trial's queue might hold the excess."""
        trials = self.probe()
        limits = {"cpu": max(map(wall_pps, trials))}
        if self.bench.rate:
            rate, overhead = read_link(self.bench.rate)
            best = max(trials, key=wall_pps)
            limits["link"] = rate / 8 / (best["received_bytes"] / best["received"] + overhead)
            if limits["link"] <= LINK_SHARE_MAX * max(map(cpu_pps, trials)) * self.bench.rig.cores:
                self.virtual_rate = rate
                return int(limits["link"] / PACKETS_A_SECOND), "link"
            self.bulk_pps = 2 * rate / 8 / (self.bench.capacity(0, CAPACITY_S)[1] + overhead)
        tightest = min(limits, key=limits.__getitem__)
        return int(limits[tightest] / PACKETS_A_SECOND), tightest

    def warnings(self) -> list[str]:
        """After the search, so that a neighbour who came in the meantime shows too."""
        if self.virtual_rate:
            return []
        self.probe()
        text = (
            f"Other work left the gateway only {self.cpu_share:.0%} of its cores, so fewer calls "
            "fit than would on an idle machine."
        )
        return [text] if self.cpu_share < CPU_SHARE_MIN else []

    def attempt(self, calls: int) -> bool:
        self.tell(f"trying {calls:,} calls")
        if self.virtual_rate:
            trial = self.bench.virtual_trial(calls, self.virtual_rate, self.seconds)
        else:
            trial = self.bench.trial(calls * PACKETS_A_SECOND, self.bulk_pps, self.seconds)
        loss = 100 * (trial["voice_dropped"] + trial["voice_missed"]) / trial["voice_packets"]
        fits: bool = (
            loss <= self.budget["loss_percent"]
            and trial["voice_delay_us"]["p99"] <= 1000 * self.budget["delay_ms"]
        )
        self.steps.append({"calls": calls, "fits": fits, "loss_percent": loss} | trial)
        return fits

    def most_calls(self, ceiling: int) -> int:
        """A count that fails is tried again: one visit of another program to the core is enough."""
        low, high, calls = 0, ceiling + 1, ceiling
        while high - low > max(ceiling // PRECISION, 1):
            fits = any(self.attempt(calls) for _ in range(1 if self.virtual_rate else ATTEMPTS))
            low, high = (calls, high) if fits else (low, calls)
            calls = (low + high) // 2
        return low


def step_row(step: Json) -> list[str]:
    return [
        f"{step['calls']:,}",
        *(units.duration(step["voice_delay_us"][key]) for key in ("p50", "p99")),
        units.duration(step["voice_jitter_us"]["mean"]),
        f"{units.figures(step['loss_percent'])}%",
        f"{step['mos']:.2f}",
        "yes" if step["fits"] else "no",
    ]


def view(result: Json, _with_figures: bool) -> list[Section]:
    budget, link = result["budget"], result["rate"]
    where = f"beside bulk on a link of {link}" if link else "with no limit on the link"
    within = f"p99 delay {budget['delay_ms']:g} ms, loss {budget['loss_percent']:g}%"
    tiles = [
        Tile(f"{result['codec']} calls that fit", f"{result['calls']:,}", f"{within}; {where}"),
        Tile("Ceiling", f"{result['ceiling']:,}", f"set by the {result['limited_by']}"),
    ]
    columns = ["calls", "median delay", "p99", "jitter", "lost", "MOS", "fits"]
    caption = f"A call is {PACKETS_A_SECOND} packets a second, outbound, in {result['proposal']}."
    if result["clock"] == "virtual":
        caption += " The trials ran in virtual time, so other work on this machine changes nothing."
    steps = Table("Trials", columns, [step_row(step) for step in result["steps"]], (), caption)
    return [Section("Calls", [Tiles(tiles), steps])]


def find_calls(search: Search, codec: e_model.Codec) -> Json:
    ceiling, limited_by = search.ceiling()
    found = search.most_calls(ceiling)
    for step in search.steps:
        delay_ms = PACKET_MS + step["voice_delay_us"]["max"] / 1000
        step["mos"] = round(e_model.mos(e_model.rating(codec, delay_ms, step["loss_percent"])), 2)
    return {
        "calls": found,
        "ceiling": ceiling,
        "limited_by": limited_by,
        "codec": codec.name,
        "proposal": search.bench.scenario.esp,
        "rate": search.bench.rate,
        "budget": search.budget,
        "clock": "virtual" if search.virtual_rate else "real",
        "warnings": search.warnings(),
        "steps": search.steps,
        "packets_checked": sum(step.pop("packets_checked") for step in search.steps),
    }


@click.command()
@click.option("--rate", metavar="RATE", help="The link, as in 100Mbit. Bulk then competes for it.")
@click.option(
    "--codec", type=choice(*CODECS), default="g711", help="The calls' codec. By default, g711."
)
@click.option(
    "--delay-ms",
    type=FiniteRange(0.001, 10_000),
    default=10.0,
    show_default=True,
    help="The budget for the p99 delay in the gateway.",
)
@click.option(
    "--loss-percent",
    type=FiniteRange(0, 100),
    default=0.1,
    show_default=True,
    help="The budget for loss.",
)
@click.option("--proposal", default=Scenario.esp, show_default=True, help="ESP's algorithms.")
@click.option(
    "--cores", type=WholeRange(1, CORES_MAX), default=1, help="For the gateway. By default, 1."
)
@seconds_option(1.0, "The length of each trial.")
@click.option("--targets", is_flag=True, help="Measure QoS against its goals instead.")
@output_options
def calls(
    rate: str | None,
    codec: str,
    proposal: str,
    cores: int,
    seconds: float,
    targets: bool,
    outputs: Outputs,
    **budget: float,
) -> None:
    """Find how many calls fit within a budget of delay and loss."""
    result = machine.result_head("bench_qos_targets" if targets else "bench_calls")
    if targets:
        refuse_flags("cannot go with --targets", ("rate", "codec", "proposal", "cores", *budget))
        with Progress() as progress:
            result |= qos_targets.measure_all(seconds, progress.update)
        outputs.publish(result, "esplane: quality of service", qos_targets.view, qos_targets.manual)
        return
    payload_type, size = CODECS[codec]
    model = e_model.CODECS[payload_type]
    bench = VoiceBench(Scenario(esp=proposal), Rig(cores), size, rate)
    with Progress() as progress:
        result |= find_calls(Search(bench, budget, seconds, progress.update), model)
    outputs.publish(result, "esplane: calls", view)
