"""The WAN between the pair, one way: a queue, a line of some rate, a delay, and loss."""

import random
from collections import deque
from dataclasses import dataclass

from esplane.replay.fates import LINK_FULL, LINK_LOST

REASONS = {
    "link_full": {
        "fault": True,
        "meaning": "The queue in front of the link was full.",
        "cure": "Offer less than the link's rate, or let QoS choose what waits: --qos on.",
    },
    "link_lost": {
        "fault": True,
        "meaning": "The link lost it at random, as --link-loss asks.",
        "cure": "",
    },
}


@dataclass(frozen=True)
class Link:
    mbps: float | None = None
    delay_ms: float = 0
    jitter_ms: float = 0
    loss: float = 0
    overhead_bytes: int = 14  # as QoS and tc count a frame
    queue_packets: int = 1000  # as Linux gives an interface
    seed: int = 1


class Wander:
    """A delay that runs in straight lines between random values within the jitter.

    They are twice the jitter apart, so it never falls faster than time passes. Packets keep their
    order, as in a real path's queues, and how many there are does not change the delay.
    """

    def __init__(self, link: Link, chance: random.Random) -> None:
        self.least_ns = max(link.delay_ms - link.jitter_ms, 0) * 1e6
        self.range_ns, self.chance = 2 * link.jitter_ms * 1e6, chance
        self.step, self.before, self.after = -2, 0.0, 0.0

    def delay_ns(self, time_ns: float) -> float:
        if not self.range_ns:
            return self.least_ns
        step, part = divmod(time_ns / self.range_ns, 1)
        for _ in range(min(int(step) - self.step, 2)):
            self.before, self.after = self.after, self.chance.random()
        self.step = int(step)
        return self.least_ns + self.range_ns * (self.before + (self.after - self.before) * part)


class Line:
    def __init__(self, link: Link, direction: str) -> None:
        self.link = link
        self.losses = random.Random(f"{link.seed} {direction} loss")
        self.wander = Wander(link, random.Random(f"{link.seed} {direction} delay"))
        self.byte_ns = 8000 / link.mbps if link.mbps else 0
        self.waiting: deque[float] = deque()  # when each will start
        self.free_ns = 0.0

    def carry(self, time_ns: int, length: int) -> tuple[int, int, int]:
        """When the line starts on a packet, when all of it has arrived, and its drop or 0."""
        while self.waiting and self.waiting[0] <= time_ns:
            self.waiting.popleft()
        if len(self.waiting) >= self.link.queue_packets:
            return 0, 0, LINK_FULL
        start_ns = max(self.free_ns, time_ns)
        self.waiting.append(start_ns)
        self.free_ns = start_ns + (length + self.link.overhead_bytes) * self.byte_ns
        end_ns = self.free_ns + self.wander.delay_ns(self.free_ns)
        lost = self.losses.random() < self.link.loss
        return round(start_ns), round(end_ns), LINK_LOST if lost else 0
