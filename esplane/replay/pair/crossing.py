"""One direction's way through the pair: one gateway protects, then the other opens."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esplane.captures import capture
from esplane.replay.one_pass import run_pass
from esplane.replay.pair.compare import Matcher, Tally
from esplane.replay.pair.timeline import Timeline
from esplane.replay.rtp import StreamMeter
from esplane.report import measure
from esplane.report.tables import Result


@dataclass
class Crossing:
    direction: str
    sent: Path
    timed: bool
    tell: capture.Tell

    def __post_init__(self) -> None:
        self.link = self.sent.with_name(f"{self.direction}-link.pcap")
        self.received = self.sent.with_name(f"{self.direction}-received.pcap")
        self.passes: list[Result] = []
        self.meter = measure.DelayMeter()
        self.calls = StreamMeter()
        self.tally = Tally()

    def run(self, sender: Path, receiver: Path, workers: int | None) -> None:
        """The first pass stamps its output with departure times, which the second one keeps."""
        self.add_pass("protecting", sender, workers=workers, lan_in=self.sent, wan_out=self.link)
        self.add_pass("opening", receiver, workers=workers, wan_in=self.link, lan_out=self.received)

    def add_pass(self, doing: str, config: Path, **flags: Any) -> None:
        def tell(text: str) -> None:
            self.tell(f"{doing} {self.direction} packets: {text}")

        pace = {"skip_idle": self.timed, "topspeed": not self.timed}
        self.passes.append(run_pass(config, self.sent.parent, tell, **flags, **pace))

    def compare(self, timeline: Timeline) -> None:
        for number, (time_ns, size) in enumerate(capture.read_sizes(self.link), 1):
            timeline.add(time_ns, self.direction, "protected_bytes", size)
            if number % capture.PROGRESS_PACKETS == 0:
                self.tell(f"measuring {self.direction} packets: {number:,}")
        dropped = sum(count for done in self.passes for count in done["drops"].values())
        offered = capture.read_frames(self.sent)
        matcher = Matcher(self.calls.watch(offered) if self.timed else offered, dropped, self.timed)
        self.tally = matcher.tally
        delays: list[float] = []
        sizes: list[int] = []
        for sent, received_ns, frame in matcher.match(capture.read_frames(self.received)):
            timeline.add(received_ns, self.direction, "packets", 1)
            timeline.add(received_ns, self.direction, "clear_bytes", sent.size)
            delays.append((received_ns - sent.time_ns) / 1000)
            sizes.append(sent.size)
            if self.calls.found:
                self.calls.delivered(frame, delays[-1])
            if len(sizes) == capture.PROGRESS_PACKETS:
                self.meter.add(delays, sizes)
                delays, sizes = [], []
                self.tell(f"comparing {self.direction} packets: {self.tally.identical:,}")
        self.meter.add(delays, sizes)

    def fields(self) -> Result:
        """This direction's part of the result."""
        if not self.passes:
            return {"packets": 0, "clear_bytes": 0, "protected_bytes": 0} | self.meter.fields()
        protecting: Result = self.passes[0]["directions"]["outbound"]
        # At top speed a packet has no time of arrival, so only its stay in a gateway is known.
        return protecting | self.meter.fields() if self.timed else protecting
