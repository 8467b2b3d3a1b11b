"""One trial of voice beside bulk traffic, from the built-in tester through QoS classes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from esplane.bench import lap, measure
from esplane.bench.oracle import require
from esplane.bench.program import Json
from esplane.bench.scenario import Scenario
from esplane.bench.tester import Rig, open_tester
from esplane.captures import loads, synthesis
from esplane.replay.contention import Contention
from esplane.replay.pair.sites import BULK_CLASS, VOICE_CLASS
from esplane.toolkit.outputs import scratch_folder

BULK_SIZE = 1400
LAP_PACKETS = 4096
QUEUE_DROPS = {"queue_full", "queue_delay"}


def with_dscp(packet: bytes, dscp: int) -> bytes:
    header = packet[:1] + bytes([dscp << 2]) + packet[2:10] + bytes(2) + packet[12:20]
    return header[:10] + lap.checksum(header).to_bytes(2, "big") + packet[12:]


def trial_fields(classes: Sequence[Json], missed: int, checked: int) -> Json:
    voice, bulk = classes
    dropped = sum(voice["drops"].values())
    return {
        "voice_packets": voice["packets"] + dropped + missed,
        "voice_dropped": dropped,
        "voice_missed": missed,
        "voice_delay_us": voice["delay_us"],
        "voice_jitter_us": voice["jitter_us"],
        "bulk_sent": bulk["packets"],
        "bulk_dropped": sum(bulk["drops"].values()),
        "packets_checked": checked,
    }


@dataclass(frozen=True)
class VoiceBench:
    scenario: Scenario
    rig: Rig
    voice_size: int
    rate: str | None = None  # of the link, as the configuration has it

    def make_lap(self, voices: int, count: int) -> list[bytes]:
        tunnel, chance = self.scenario.tunnels[0], random.Random(1)
        ends = lap.host(tunnel, "local") + lap.host(tunnel, "remote")
        kinds = [(self.voice_size, synthesis.DSCP_VOICE)] * voices
        kinds += [(BULK_SIZE, 0)] * (count - voices)
        chance.shuffle(kinds)
        return [
            with_dscp(lap.udp_packet(index, ends, chance.randbytes(size - loads.SIZE_MIN)), dscp)
            for index, (size, dscp) in enumerate(kinds)
        ]

    def qos(self, classes: Sequence[Json]) -> Json:
        return {"qos": {"classes": classes} | ({"rate": self.rate} if self.rate else {})}

    def saturate(self, voice_share: float, seconds: float) -> list[Json]:
        """Without QoS."""
        with open_tester(self.scenario, self.rig) as tester:
            tester.load_lap(self.make_lap(round(voice_share * lap.PACKETS), lap.PACKETS))
            return measure.saturate_in_turn([tester], seconds, 3)[0]

    def capacity(self, voice_share: float, seconds: float) -> tuple[float, float]:
        """The packets a second that the cores can do, and their mean size after."""
        best = max(self.saturate(voice_share, seconds), key=measure.wall_pps)
        return measure.wall_pps(best), best["received_bytes"] / best["received"]

    def virtual_trial(self, calls: int, rate: int, seconds: float) -> Json:
        """A replay in virtual time, in which only the link's rate delays or drops a packet."""
        speech = loads.Load("speech", "", {self.voice_size: 1}, rtp=True)
        with scratch_folder() as folder:
            contention = Contention(folder, rate, str(self.scenario.esp), speech, "even")
            contention.write(calls, seconds)
            result, _ = contention.replay([VOICE_CLASS, BULK_CLASS], virtual_time=True)
        return trial_fields(result["classes"], missed=0, checked=0)

    def trial(self, voice_pps: float, bulk_pps: float, seconds: float) -> Json:
        """On a gateway of its own, since a class's delays are counted from the start."""
        count = min(max(round((voice_pps + bulk_pps) * seconds), 1), LAP_PACKETS)
        voices = max(round(count * voice_pps / (voice_pps + bulk_pps)), 1)
        rig = replace(self.rig, lossless=False, settings=self.qos([VOICE_CLASS, BULK_CLASS]))
        with open_tester(self.scenario, rig) as tester:
            tester.load_lap(self.make_lap(voices, count))
            pps = voice_pps * count / voices
            counts, samples = tester.run(seconds, pps=pps, queue=measure.QUEUE_PACKETS, stats=True)
            checked = tester.oracle.check(tester.clear, samples, protected=True)
        require(set(counts["drops"]) <= QUEUE_DROPS, f"it dropped {counts['drops']}")
        require(not counts["reordered"], "packets left out of order")
        # The port overruns before anything has a class.
        missed = round(counts["missed"] * voices / count)
        return trial_fields(counts["stats"]["classes"], missed, checked)
