"""Calls and a backup, made up for a what-if. They join a capture, or stand in for one."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from esplane.captures import capture, frames, loads, synthesis
from esplane.replay.fates import OUTBOUND
from esplane.replay.pair import mss
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import check_room, open_output

PACKET_NS = capture.NANOSECONDS // synthesis.RTP_PACKETS_A_SECOND
CODECS = {"g711": (0, 200), "g729": (18, 60)}  # the payload type, and IP bytes for 20 ms
BACKUP_BYTES = 1500
SECONDS_DEFAULT = 10.0
SECONDS_MIN = 1  # for a call to be rated
PACKETS_MAX = 5_000_000
SCRATCH_COPIES = 5


@dataclass(frozen=True)
class Load:
    calls: int = 0
    codec: str = "g711"
    backup_mbps: float = 0
    seconds: float | None = None  # by default the capture's length
    seed: int = 1

    @property
    def backup_pps(self) -> float:
        return self.backup_mbps * 1e6 / 8 / BACKUP_BYTES

    def check(self, seconds: float, folder: Path) -> None:
        voice_pps = 2 * self.calls * synthesis.RTP_PACKETS_A_SECOND
        if (count := round((voice_pps + self.backup_pps) * seconds)) > PACKETS_MAX:
            raise InputError(
                f"--calls and --backup make at most {PACKETS_MAX:,} packets, and these would be "
                f"{count:,}: give a shorter --duration"
            )
        size = voice_pps * CODECS[self.codec][1] + self.backup_pps * BACKUP_BYTES
        check_room(folder / "load", SCRATCH_COPIES * size * seconds)

    def speech(self, path: Path, ends: tuple[Network, Network], seconds: float, seed: int) -> None:
        """Each call keeps time, from a moment of its own."""
        payload_type, size = CODECS[self.codec]
        load = loads.Load(self.codec, "", {size: 1}, rtp=True)
        traffic = synthesis.Traffic(
            load, 0, 0, seed, "even", *ends, flows=self.calls, payload_type=payload_type
        )
        maker = synthesis.PacketMaker(traffic)
        phases = np.sort(np.random.default_rng(seed).integers(0, PACKET_NS, self.calls))
        turns = np.arange(max(round(seconds * synthesis.RTP_PACKETS_A_SECOND), 1))
        with open_output(path) as file:
            file.write(capture.FILE_HEADER)
            for some in np.array_split(turns, min(len(turns) * self.calls // 8192 + 1, len(turns))):
                times = np.add.outer(some * PACKET_NS, phases).ravel()
                file.write(maker.records(times, np.full(len(times), size)))

    def backup(self, near: Network, seconds: float) -> Iterator[capture.Frame]:
        """One TCP connection of full-size packets, at random moments."""
        chance = random.Random(self.seed)
        ends = b"".join(
            synthesis.host_table(net, 1).tobytes() for net in (near, synthesis.DESTINATION)
        )
        head = (
            synthesis.MAC_ADDRESSES + frames.IPV4 + bytes.fromhex("4500 0000 0000 4000 4006 0000")
        )
        tcp = bytes.fromhex("c000 0016 00000000 00000001 5010 ffff 0000 0000")
        segment = mss.Segment(head + ends, tcp, chance.randbytes(BACKUP_BYTES - 40))
        elapsed, number = 0.0, 0
        while (elapsed := elapsed + chance.expovariate(self.backup_pps)) < seconds:
            frame = segment.frame(number * len(segment.payload), segment.payload, mss.ACK, number)
            yield synthesis.START_NS + round(elapsed * capture.NANOSECONDS), frame, len(frame)
            number += 1

    def sources(
        self, direction: str, near: Network, seconds: float, folder: Path
    ) -> list[Iterator[capture.Frame]]:
        """Their times start at synthesis.START_NS. Calls go both ways, and the backup out."""
        outbound, found = direction == OUTBOUND, []
        if self.calls:
            ends = (near, synthesis.DESTINATION) if outbound else (synthesis.DESTINATION, near)
            path = folder / f"{direction}-calls.pcap"
            self.speech(path, ends, seconds, 2 * self.seed + outbound)
            found.append(capture.read_frames(path))
        if self.backup_mbps and outbound:
            found.append(self.backup(near, seconds))
        return found
