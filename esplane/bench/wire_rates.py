"""The rate that a device keeps up, which neither its queue nor its burst allowance can flatter."""

from dataclasses import dataclass
from statistics import fmean, median

from esplane.bench import rates
from esplane.bench.program import Json
from esplane.bench.wire import WireTester
from esplane.captures.frames import ETHERNET_HEADER
from esplane.toolkit.errors import Failure

FIRST_PPS = 100
SHORT_PACKETS, LONG_PACKETS = 16, 200  # the least in a trial
LONG_MAX_S = 10
LONG_TRIALS_MAX = 24
STEP = 1.5
RISE_MIN = 1.1
KEPT_UP = 0.97
MARKS_APART = 6


@dataclass(frozen=True)
class Flood:
    """One trial's packets a second."""

    asked: float
    sent: float
    forwarded: float
    lost: int
    tester_dropped: int
    absorbed: float  # packets that a queue or a burst allowance let through besides
    behind: bool  # packets were still coming out well after the last went in

    @property
    def overloaded(self) -> bool:
        return self.behind or self.forwarded < KEPT_UP * self.sent

    @property
    def tester_short(self) -> bool:
        return self.sent < 0.8 * self.asked or 2 * self.tester_dropped > max(self.lost, 1)


def steady_pps(marks: list[list[float]], seconds: float, frame_bytes: float) -> float:
    """The median slope of the output's second half.

    A full queue favours small packets, so it counts bytes, as packets of the load's mean size.
    """
    sending = [mark for mark in marks if mark[0] <= marks[0][0] + seconds]
    late = [(time, size + ETHERNET_HEADER * count) for time, count, size in sending]
    late = late[len(late) // 2 :]
    apart = min(MARKS_APART, len(late) - 1)
    slopes = [
        (b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(late, late[apart:], strict=False) if apart
    ]
    return median(slopes) / frame_bytes if slopes else 0


def flood(tester: WireTester, pps: float, seconds: float) -> Flood:
    trial = tester.flood(seconds, pps)
    marks, sent = trial["marks"], trial["sent"] / trial["seconds"]
    frame_bytes = fmean(map(len, tester.clear)) + tester.overhead + ETHERNET_HEADER
    behind = bool(marks) and marks[-1][0] - marks[0][0] > 1.1 * trial["seconds"]
    forwarded = steady_pps(marks, trial["seconds"], frame_bytes)
    if not behind and trial["lost"] <= (1 - KEPT_UP) * trial["sent"]:
        forwarded = trial["received"] / trial["seconds"]
    absorbed = max(trial["received"] - forwarded * trial["seconds"], 0)
    return Flood(pps, sent, forwarded, trial["lost"], trial["tester_dropped"], absorbed, behind)


def long_seconds(seconds: float, pps: float) -> float:
    """Long enough to empty a burst allowance, and to count to half a percent."""
    return max(min(3 * seconds, LONG_MAX_S), seconds, min(LONG_PACKETS / max(pps, 1), LONG_MAX_S))


def curve_seconds(seconds: float, top: Json) -> float:
    """Long enough that what the device absorbs hides little of an overload."""
    return max(long_seconds(seconds, 1e6 * top["mpps"]), min(5 * top["absorbed_s"], LONG_MAX_S / 2))


def saturate(tester: WireTester, seconds: float) -> Flood:
    """Raises the rate until the output stops rising. Flooding at once would bury a slow device."""
    pps = FIRST_PPS
    while True:
        rough = flood(tester, pps, max(min(seconds / 3, 1), SHORT_PACKETS / pps))
        if rough.tester_short or rough.behind or rough.forwarded < 0.8 * rough.sent:
            break
        pps *= 2
    best = flood(tester, pps, long_seconds(seconds, rough.forwarded))
    for step in range(1, LONG_TRIALS_MAX):
        higher = flood(tester, pps * STEP**step, long_seconds(seconds, best.forwarded))
        levelled = higher.forwarded < RISE_MIN * best.forwarded
        # A stall only ever lowers the output, so the better of the two is the truer.
        if higher.forwarded > best.forwarded or not (best.overloaded or best.tester_short):
            best = higher
        if levelled and (higher.overloaded or higher.tester_short):
            break
    if not best.forwarded:
        raise Failure("the device passed too few packets to time")
    return best


def throughput(tester: WireTester, seconds: float) -> Json:
    best = saturate(tester, seconds)
    clear, offered = ([len(packet) for packet in each] for each in (tester.clear, tester.offered))
    protected = None
    if tester.sends_protected:
        protected = rates.side(best.forwarded, offered)
    elif tester.seen != "cleartext":
        protected = rates.side(best.forwarded, [size + tester.overhead for size in clear])
    by_device = best.overloaded and 2 * best.tester_dropped <= max(best.lost, 1)
    return {
        "mpps": best.forwarded / 1e6,
        "clear": rates.side(best.forwarded, clear),
        "protected": protected,
        "offered_mpps": best.sent / 1e6,
        "absorbed_s": best.absorbed / best.forwarded,
        "limited_by": "device" if by_device else "tester",
    }
