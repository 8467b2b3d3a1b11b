"""Calls beside bulk traffic that is offered at twice the link's rate, through one gateway."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esplane.captures import capture, loads, synthesis
from esplane.replay.fates import Fates
from esplane.replay.pace import Pace
from esplane.replay.pair import sites
from esplane.replay.single import run_single
from esplane.report.tables import Result
from esplane.toolkit.configs import Config, as_yaml
from esplane.toolkit.outputs import open_output, write_text

VOICE = loads.Load("G.711", "20 ms of G.711", {200: 1}, rtp=True)
BULK_SIZE = 1438  # the most that aes128-sha1 fits into 1500 bytes
BULK_ON_LINK = 1496 + 14


@dataclass(frozen=True)
class Contention:
    folder: Path
    rate: int  # of the link, in bits a second
    proposal: str = sites.PROPOSAL
    voice: loads.Load = VOICE
    arrivals: loads.Arrivals = "poisson"  # of the calls

    @property
    def capture(self) -> Path:
        return self.folder / "contention.pcap"

    def write(self, calls: int, seconds: float, bulk_dscps: Sequence[int] = (0,)) -> None:
        """Each DSCP of bulk is offered at twice the link's rate, at random moments."""
        bulk_pps = 2 * self.rate / (8 * BULK_ON_LINK)
        voice_pps = float(calls * synthesis.RTP_PACKETS_A_SECOND)
        sources = [(self.voice, voice_pps, min(calls, synthesis.FLOWS_MAX), synthesis.DSCP_VOICE)]
        sources += [(loads.fixed(BULK_SIZE), bulk_pps, 1, dscp) for dscp in bulk_dscps]
        parts = [self.folder / f"part-{index}.pcap" for index in range(len(sources))]
        for seed, (load, pps, flows, dscp) in enumerate(sources):
            count, arrivals = max(round(pps * seconds), 1), self.arrivals if load.rtp else "poisson"
            traffic = synthesis.Traffic(load, count, pps, seed, arrivals, flows=flows, dscp=dscp)
            with open_output(parts[seed]) as file:
                synthesis.write_traffic(file, traffic)
        capture.merge(parts, self.capture)

    def replay(
        self, classes: Sequence[Config], limit: int = 1000, **flags: Any
    ) -> tuple[Result, Fates]:
        model = sites.PLAIN_TUNNEL | {"esp": {"proposal": [self.proposal]}}
        tunnel = sites.make_tunnel(model, [synthesis.SOURCE])
        qos = {"rate": f"{self.rate}bit", "limit": limit, "classes": classes}
        config = self.folder / "contention.yaml"
        write_text(
            config,
            as_yaml({"legacy_algorithms": True, "qos": qos, "tunnels": [tunnel]}),
            mode=0o600,
        )
        return run_single(config, self.folder, Pace(), lan_in=self.capture, **flags)
