"""Replays packets through the daemon, and checks on every run that none went missing."""

import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support import pcap
from support.config import Tunnel, write_config
from support.paths import ESPLANED
from support.peer import Peer


@dataclass
class Result:
    lan: list[bytes]
    wan: list[bytes]
    lan_times: list[int]
    wan_times: list[int]
    stats: dict
    stderr: str

    @property
    def drops(self):
        return {name: count for name, count in self.stats["drops"].items() if count}


def check_conservation(stats):
    """For a gateway that has come to rest."""
    packets = stats["packets"]
    left = packets["out"] + packets["host"] + sum(stats["drops"].values())
    assert packets["in"] + packets["generated"] == left
    assert packets["in_flight"] == 0
    assert stats["buffers_in_use"] == 0
    assert stats["reordered"] == 0


class Gateway:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.config = self.folder / "gateway.yaml"
        self.configure(Tunnel())

    def configure(self, *tunnels, **settings):
        """Replaces the configuration. The keywords are the file's top-level keys."""
        self.tunnels = tunnels
        write_config(self.config, tunnels, **settings)

    def run(self, *arguments, program=ESPLANED):
        """A replay with exactly these arguments, which may fail."""
        command = [program, "replay", "-c", self.config, *arguments]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)

    def replay(self, lan=(), wan=(), *, workers=None, pace=("--topspeed",), flags=(), **run):
        """Each side is a capture's path, or a list of IP packets as bytes or scapy layers."""
        arguments = [*pace, *flags, *(["--workers", workers] if workers else [])]
        for side, source in (("lan", lan), ("wan", wan)):
            if source and not isinstance(source, Path):
                # The inputs are merged by time: taking strict turns would make batches of one.
                times = [pcap.START + n // 200 * 200_000 for n in range(len(source))]
                path = self.folder / f"{side}-in.pcap"
                source = pcap.write_packets(path, source, times if lan and wan else None)
            arguments += [f"--{side}-in", source] if source else []
        outputs = [self.folder / name for name in ("lan-out.pcap", "wan-out.pcap", "stats.json")]
        for flag, path in zip(("--lan-out", "--wan-out", "--stats"), outputs, strict=True):
            path.unlink(missing_ok=True)
            arguments += [flag, path]
        process = self.run(*arguments, **run)
        assert process.returncode == 0, process.stderr
        assert "runtime error" not in process.stderr  # UBSan reports and goes on

        (lan_out, lan_times), (wan_out, wan_times) = map(pcap.read_packets, outputs[:2])
        stats = json.loads(outputs[2].read_text())
        check_conservation(stats)
        assert stats["packets"]["out"] == len(lan_out) + len(wan_out)
        if "--loop" not in flags and not isinstance(lan, Path) and not isinstance(wan, Path):
            assert stats["packets"]["in"] == len(lan) + len(wan)
        return Result(lan_out, wan_out, lan_times, wan_times, stats, process.stderr)

    def assert_dropped(self, side, cases):
        """`cases` maps a description to a packet and its drop name. None may come out."""
        result = self.replay(**{side: [packet for packet, _ in cases.values()]})
        expected = Counter(reason for _, reason in cases.values())
        if result.drops != expected:
            # One run cannot tell which case went wrong.
            alone = {name: self.replay(**{side: [case[0]]}).drops for name, case in cases.items()}
            assert alone == {name: {reason: 1} for name, (_, reason) in cases.items()}
        assert (result.drops, result.lan, result.wan) == (expected, [], [])

    def assert_carried(self, exchanges, compressed=False, **options):
        """Each is a tunnel, a clear packet for its peer and one from it. All must cross intact.

        Returns the Result, and what the peers opened.
        """
        tunnels, outbound, inbound = zip(*exchanges, strict=True)
        peer_of = {tunnel: Peer(tunnel) for tunnel in tunnels}
        wan = [peer_of[t].protect(packet, compressed=compressed) for t, _, packet in exchanges]
        result = self.replay(outbound, wan, **options)
        assert result.drops == {}
        assert result.lan == list(map(Tunnel.carried, tunnels, inbound))
        opened = [peer_of[t].open(sent) for t, sent in zip(tunnels, result.wan, strict=True)]
        assert [each.packet for each in opened] == list(map(Tunnel.carried, tunnels, outbound))
        return result, opened
