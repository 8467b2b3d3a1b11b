"""Quality of service against its goals, on the real clock."""

from collections import Counter
from contextlib import ExitStack
from statistics import median

from esplane.bench import lap, measure
from esplane.bench.goals.targets import target
from esplane.bench.goals.targets_view import target_table
from esplane.bench.program import Json
from esplane.bench.publish import without
from esplane.bench.qos.trial import VoiceBench, with_dscp
from esplane.bench.scenario import Scenario
from esplane.bench.tester import Rig, open_tester
from esplane.captures import capture, frames, loads
from esplane.replay.contention import BULK_ON_LINK, Contention
from esplane.replay.pair.sites import BULK_CLASS, VOICE_CLASS
from esplane.report.page import Block, Section, Table
from esplane.toolkit.outputs import scratch_folder

RATE, CALLS, LINK_OVERHEAD = 100_000_000, 50, 14
BULK_WEIGHTS = {10: 3, 0: 1}  # by DSCP
WEIGHTED: list[Json] = [
    {"name": "business", "match": {"dscp": 10}, "weight": BULK_WEIGHTS[10]},
    BULK_CLASS,
]
FOUR_CLASSES = [VOICE_CLASS, {"name": "web", "match": {"protocol": "udp", "remote_port": 443}}]
FOUR_CLASSES += WEIGHTED
OVERLOAD, VOICE_SHARE = 1.5, 0.1
COST_TURNS = 15


def full_link(seconds: float) -> list[Json]:
    """Use and shares are taken from the output, for as long as the bulk is on offer."""
    sent: Counter[int] = Counter()
    with scratch_folder() as folder:
        contention, output = Contention(folder, RATE), folder / "wan.pcap"
        contention.write(CALLS, seconds, list(BULK_WEIGHTS))
        voice = contention.replay([VOICE_CLASS, *WEIGHTED], wan_out=output)[0]["classes"][0]
        start_ns = next(capture.read_frames(contention.capture))[0]
        for time_ns, frame, length in capture.read_frames(output):
            if time_ns < start_ns + seconds * capture.NANOSECONDS:
                sent[frame[15] >> 2] += length - frames.ETHERNET_HEADER + LINK_OVERHEAD
    lost, delay = sum(voice["drops"].values()), voice["delay_us"]["p99"]
    bound = round(2 * 8e6 * BULK_ON_LINK / RATE + 50)
    error = 100 * abs(sent[10] / sent[0] / (BULK_WEIGHTS[10] / BULK_WEIGHTS[0]) - 1)
    return [
        target("voice_lost", "Full link: voice lost", lost, "packets", at_most=0),
        target("voice_delay", "Full link: voice delay, p99", delay, "µs", at_most=bound),
        target("link_use", "Full link: use", 800 * sent.total() / seconds / RATE, "%", at_least=97),
        target("weight_error", "Full link: error in weights of 3 to 1", error, "%", at_most=2),
    ]


def overload(seconds: float) -> tuple[list[Json], Json]:
    bench = VoiceBench(Scenario(), Rig(), 200)
    pps = OVERLOAD * bench.capacity(VOICE_SHARE, seconds / 4)[0]
    trial = bench.trial(pps * VOICE_SHARE, pps * (1 - VOICE_SHARE), seconds)
    title = "Full core: voice dropped from its queue"
    return [target("voice_dropped", title, trial["voice_dropped"], "packets", at_most=0)], trial


def cost(seconds: float) -> tuple[list[Json], Json]:
    """Small packets in turn through gateways that differ only in their qos: section."""
    plain = Scenario()
    # A tunnel's rate, however high, sends every packet through two queues.
    queueing = Scenario(user_tunnels=[plain.tunnels[0] | {"qos": {"rate": "1000Gbit"}}])
    classed = Rig(settings={"qos": {"rate": "1000Gbit", "classes": FOUR_CLASSES}})
    packets = lap.make_lap(loads.fixed(64), plain.tunnels)
    dscps = loads.Load("", "", {46: 1, 10: 1, 0: 2}).sizes(len(packets)).tolist()
    with ExitStack() as stack:
        setups = (plain, Rig()), (plain, classed), (queueing, classed)
        testers = [stack.enter_context(open_tester(*setup)) for setup in setups]
        for tester in testers:
            tester.load_lap(list(map(with_dscp, packets, dscps)))
        turns = [
            [1e9 / measure.cpu_pps(tester.run(seconds / COST_TURNS)[0]) for tester in testers]
            for _ in range(COST_TURNS)
        ]
    passing, queued = (median(turn[index] - turn[0] for turn in turns) for index in (1, 2))
    costs = {"without": median(turn[0] for turn in turns), "passing": passing, "queued": queued}
    return [
        target("class_cost", "Cost of four classes, a packet", passing, "ns", at_most=25)
    ], costs


def measure_all(seconds: float, tell: capture.Tell) -> Json:
    tell("a full link")
    link_goals = full_link(seconds)
    tell("a full core")
    core_goals, trial = overload(seconds)
    tell("the cost of classes")
    cost_goals, costs = cost(seconds)
    return {
        "targets": link_goals + core_goals + cost_goals,
        "packets_checked": trial.pop("packets_checked"),
        "overload": trial,
        "ns_per_packet": costs,
    }


def table(result: Json) -> Table:
    goals = target_table(result | {"round_trip_ns": None})
    trial, costs = result["overload"], result["ns_per_packet"]
    bulk_share = trial["bulk_dropped"] / max(trial["bulk_dropped"] + trial["bulk_sent"], 1)
    caption = (
        f"The full link is a timed replay at {RATE // 10**6} Mbit/s, with {CALLS} calls and two "
        f"bulk classes that are each offered twice that. The full core is offered {OVERLOAD} "
        f"times what it can do, a tenth of it voice: its queues dropped {bulk_share:.0%} of the "
        f"bulk, voice p99 was {trial['voice_delay_us']['p99']:,.0f} µs, and the port's overruns "
        f"took about {trial['voice_missed']:,} of {trial['voice_packets']:,} voice packets. The "
        f"cost is on top of {costs['without']:.0f} ns for a 64-byte packet, while no queue "
        f"stands; through a tunnel's queue and then the link's it is {costs['queued']:.0f} ns."
    )
    return Table("A full link and a full core", goals.columns, goals.rows, caption=caption)


def view(result: Json, _with_figures: bool) -> list[Section]:
    return [Section("Goals", [table(result)])]


def manual(result: Json) -> list[Block]:
    return [without(table(result), "goal", "met")]
