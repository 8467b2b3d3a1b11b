"""One direction's way through the pair: one gateway protects, a link carries, the other opens."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from esplane.captures import capture
from esplane.replay import fates, rtp
from esplane.replay.account import Account
from esplane.replay.fates import Fates, Rows
from esplane.replay.one_pass import run_pass
from esplane.replay.pace import Pace
from esplane.replay.pair.compare import FRAGMENT, Matcher, Tally, fragment_field
from esplane.replay.pair.link import Line, Link
from esplane.replay.pair.mss import Cutter
from esplane.replay.pair.sites import Pair
from esplane.report.tables import Result
from esplane.toolkit.outputs import open_output

IP_BYTES_MAX = 65535
NUMBER = np.dtype("i8")
# For each frame that reaches the far gateway: its packet's record, and when it did.
ARRIVAL = np.dtype([("number", "i8"), ("time", "i8")])


@dataclass
class Crossing:
    direction: str
    sent: Path
    start_ns: int  # of the whole replay, from which the records count time
    folder: Path
    pace: Pace
    link: Link | None
    account: Account
    tell: capture.Tell

    def __post_init__(self) -> None:
        self.wire, self.received = self.scratch("wire.pcap"), self.scratch("received.pcap")
        self.log, self.seen = self.scratch("fates"), self.scratch("rtp")
        self.origins: Path | None = None  # the packet of each frame in `sent`, once TCP is cut
        self.arrivals = self.scratch("arrivals")
        self.table = Fates(self.scratch("records"))
        self.passes: list[Result] = []
        self.cutter, self.tally = Cutter(), Tally()
        self.link_drops: Counter[int] = Counter()
        self.streams: list[Result] = []

    def scratch(self, name: str) -> Path:
        return self.folder / f"{self.direction}-{name}"

    def run(self, pair: Pair, **flags: Any) -> None:
        """The flags are the daemon's, for every pass."""
        sender, receiver = pair.near, pair.far
        if self.direction != fates.OUTBOUND:
            sender, receiver = receiver, sender
        first = next(capture.read_frames(self.sent), (self.start_ns,))
        offset_ns = first[0] - self.start_ns
        seen = None if self.pace.topspeed else self.seen
        done = self.gateway(
            "protecting", sender, lan_in=self.sent, wan_out=self.wire, rtp=seen, **flags
        )
        for entries in fates.blocks(self.log):
            self.table.note_arrivals(fates.followed(entries), offset_ns)
        if pair.has_mtu and pair.clamps_mss and self.cut_tcp(sender):
            done = self.gateway("protecting", sender, lan_in=self.sent, wan_out=self.wire, **flags)
        arrived = self.carry(offset_ns)
        opened = self.gateway("opening", receiver, wan_in=arrived, lan_out=self.received, **flags)
        self.passes = [done, opened]
        for entries in fates.blocks(self.log):
            self.note_opened(entries)

    def gateway(self, doing: str, config: Path, **flags: Any) -> Result:
        def tell(text: str) -> None:
            self.tell(f"{doing} {self.direction} packets: {text}")

        pace = {"skip_idle": not self.pace.topspeed, "topspeed": self.pace.topspeed}
        return run_pass(config, self.folder, tell, fates=self.log, **flags, **pace)

    def giants_mtu(self, sender: Path) -> int:
        """Offload can make packets larger than IP allows. The gateway is shown a piece of one."""
        if not any((records["length"] > IP_BYTES_MAX).any() for records in self.table):
            return 0
        giants = (one for one in capture.read_frames(self.sent) if len(one[1]) > IP_BYTES_MAX)
        probe, log = self.scratch("probe.pcap"), self.scratch("probe-fates")
        with open_output(probe) as file:
            writer = capture.CaptureWriter(file)
            for _, piece in islice(Cutter().run((one, IP_BYTES_MAX) for one in giants), 1):
                writer.write(*piece)
        run_pass(sender, self.folder, lan_in=probe, fates=log)
        return max((int(entries["mtu"].max()) for entries in fates.blocks(log)), default=0)

    def tcp_mtus(self, giants_mtu: int) -> Iterator[Rows]:
        """For each TCP packet that the gateway found too large, the MTU. For others, 0."""
        for records in self.table:
            mtus = np.where(fates.has(records, fates.TCP), records["mtu"], 0)
            yield np.where(records["length"] > IP_BYTES_MAX, giants_mtu, mtus)

    def cut_tcp(self, sender: Path) -> bool:
        giants_mtu = self.giants_mtu(sender)
        if not any(mtus.any() for mtus in self.tcp_mtus(giants_mtu)):
            return False
        mtus = chain.from_iterable(block.tolist() for block in self.tcp_mtus(giants_mtu))
        cut = self.cutter.run(zip(capture.read_frames(self.sent), mtus, strict=True))
        self.sent, self.origins = self.scratch("cut.pcap"), self.scratch("origins")
        with open_output(self.sent) as file, open_output(self.origins) as origins:
            writer, last = capture.CaptureWriter(file), -1
            while some := list(islice(cut, capture.PROGRESS_PACKETS)):
                numbers = np.array([number for number, _ in some], NUMBER)
                origins.write(numbers.tobytes())
                again, last = np.diff(numbers, prepend=last) == 0, some[-1][0]
                self.table.fold(numbers, {"flags": again * fates.SEGMENTED})
                for _, frame in some:
                    writer.write(*frame)
                self.tell(f"cutting {self.direction} TCP: {last:,} packets")
        return True

    def departures(self, offset_ns: int) -> Iterator[Rows]:
        """Notes how the first gateway ended each piece, and gives those that it sent on."""
        for entries in fates.blocks(self.log):
            self.account.add_own(self.direction, entries)
            entries = fates.followed(entries)
            if self.origins:
                entries["number"] = fates.gather(self.origins, NUMBER, entries["number"])
            entries["departure"] += offset_ns
            self.table.note_ends(entries)
            yield entries[fates.has(entries, fates.TO_WAN)]

    def carry(self, offset_ns: int) -> Path:
        """Returns the capture of what reaches the far gateway."""
        line = Line(self.link, self.direction) if self.link else None
        target, wire = self.scratch("arrived.pcap"), capture.read_frames(self.wire)
        with open_output(self.arrivals) as arrivals, open_output(target) as file:
            writer = capture.CaptureWriter(file)
            for sent in self.departures(offset_ns):
                starts = ends = sent["departure"]
                drops = np.zeros(len(sent), int)
                if line and len(sent):
                    carried = list(map(line.carry, starts.tolist(), sent["sent_length"].tolist()))
                    for (_, end_ns, drop), (_, frame, _) in zip(carried, wire, strict=False):
                        if not drop:
                            writer.write(self.start_ns + end_ns, frame)
                    starts, ends, drops = np.array(carried).T
                    self.table.fold(sent["number"], {"drop": drops})
                    self.link_drops.update(drops[drops != 0].tolist())
                on_line = drops != fates.LINK_FULL
                self.account.add_wire(self.direction, starts[on_line], sent["sent_length"][on_line])
                self.account.note_sent(starts)
                arrivals.write(np.column_stack((sent["number"], ends))[drops == 0].tobytes())
        return target if line else self.wire

    def note_opened(self, entries: Rows) -> None:
        self.account.add_own(self.direction, entries)
        entries = fates.followed(entries)
        entries = entries[entries["drop"] != fates.drop_codes()["reassembled"]]
        came = fates.gather(self.arrivals, ARRIVAL, entries["number"])
        ends = came["time"] + entries["departure"] - entries["arrival"]
        # At top speed a packet has no time of arrival, so only its stay in a gateway is known.
        timing = {} if self.pace.topspeed else {"departure": ends}
        self.table.fold(came["number"], {"drop": entries["drop"], **timing})

    def whole_packets(self) -> Iterator[capture.Frame]:
        """What came out, less the fragments of packets that have lost others."""
        received = capture.read_frames(self.received)
        for entries in fates.blocks(self.log):
            entries = entries[(entries["drop"] == 0) & ~fates.has(entries, fates.TO_WAN)]
            known, broken = entries["number"] != fates.OWN, np.zeros(len(entries), bool)
            came = fates.gather(self.arrivals, ARRIVAL, entries["number"][known])
            broken[known] = self.table[came["number"]]["drop"] != 0
            for is_broken, record in zip(broken.tolist(), received, strict=False):
                if not (is_broken and fragment_field(record[1]) & FRAGMENT):
                    yield record

    def measure(self) -> None:
        for records in self.table:
            self.account.add(self.direction, records, gateway=self.direction)
        timed = not self.pace.topspeed
        if timed:
            meter, _ = rtp.measure(self.seen, self.table, self.pace.loop or 1, self.tell)
            self.streams = meter.streams(self.direction, self.pace.is_own)
        dropped = sum(count for done in self.passes for count in done["drops"].values())
        matcher = Matcher(capture.read_frames(self.sent), dropped, timed)
        self.tally = matcher.tally
        for number, _ in enumerate(matcher.match(self.whole_packets())):
            if number % capture.PROGRESS_PACKETS == 0:
                self.tell(f"comparing {self.direction} packets: {number:,}")
