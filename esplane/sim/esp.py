"""Writes real ESP in a simulation's order and timing.

The real dataplane protects one stand-in packet for each simulated one, in the order of their
sequence numbers. They are then written out in the order in which the model sent them.
"""

import ipaddress
import itertools
import json
from pathlib import Path

import numpy as np

from esplane.captures import capture, loads, synthesis
from esplane.captures.loads import Integers
from esplane.sim.outcome import Outcome
from esplane.toolkit import daemon
from esplane.toolkit.configs import Config, as_yaml, tunnels_called
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import Network
from esplane.toolkit.outputs import open_output, scratch_folder

# No MTU, queue or policy of the real gateway may add to the packets or hold any back.
KEPT_KEYS = (
    *("name", "local", "remote", "local_ts", "remote_ts", "mode"),
    *("udp_encap", "local_port", "remote_port", "esp", "ah"),
)


def choose_tunnel(path: Path, tunnels: list[Config]) -> Config:
    for tunnel in tunnels:
        if "out" in tunnel.get("esp", {}):
            return {key: tunnel[key] for key in KEPT_KEYS if tunnel.get(key) not in (None, [])}
    raise InputError(
        f"{path}: --wan-out needs a tunnel with manual ESP keys under `out`. "
        "`esplane init --manual` writes a pair of them."
    )


def inner_networks(tunnel: Config) -> tuple[Network, Network]:
    sides = (
        [ipaddress.ip_network(text) for text in tunnel.get(f"{side}_ts", [tunnel[side]])]
        for side in ("local", "remote")
    )
    pairs = [pair for pair in itertools.product(*sides) if pair[0].version == pair[1].version]
    source, destination = min(pairs, key=lambda pair: pair[0].version)
    if source.version == 6:
        return source, destination
    # "Anywhere" would otherwise give addresses in 0.0.0.0/8.
    return (
        source if source.prefixlen else synthesis.SOURCE,
        destination if destination.prefixlen else synthesis.DESTINATION,
    )


class Sender:
    def __init__(self, config: Path, tunnel_name: str | None) -> None:
        description = daemon.describe_config(config, "--with-keys")
        self.config = config
        self.legacy_algorithms = description["legacy_algorithms"]
        self.tunnel = choose_tunnel(config, tunnels_called(tunnel_name, description, config))

    def write_clear(self, path: Path, sizes: Integers, seed: int) -> None:
        source, destination = inner_networks(self.tunnel)
        traffic = synthesis.Traffic(
            loads.LOADS["typical"], len(sizes), 1, seed, source=source, destination=destination
        )
        maker = synthesis.PacketMaker(traffic)
        with path.open("wb") as file:
            file.write(capture.FILE_HEADER)
            for start in range(0, len(sizes), loads.CHUNK_PACKETS):
                chunk = sizes[start : start + loads.CHUNK_PACKETS]
                file.write(maker.records(np.zeros_like(chunk), chunk))

    def protect(self, sizes: Integers, seed: int) -> list[bytes]:
        settings = {"legacy_algorithms": self.legacy_algorithms, "tunnels": [self.tunnel]}
        with scratch_folder() as folder:
            clear, wan, stats = (folder / name for name in ("lan.pcap", "wan.pcap", "stats"))
            self.write_clear(clear, sizes, seed)
            arguments = daemon.flags(lan_in=clear, wan_out=wan, stats=stats, topspeed=True)
            # The keys go through a pipe, and never touch the disk.
            daemon.call("replay", "-c", "/dev/stdin", *arguments, stdin=as_yaml(settings))
            result = json.loads(stats.read_text())
            faults = result["drops"] | {"extra fragments": result["packets"]["generated"]}
            if causes := ", ".join(f"{count:,} {name}" for name, count in faults.items() if count):
                raise InputError(
                    f"{self.config}: the tunnel cannot carry each packet whole: {causes}"
                )
            return [frame for _, frame, _ in capture.read_frames(wan)]

    def write(self, path: Path, outcome: Outcome) -> None:
        sent = outcome.departures
        sequences = outcome.sequences[sent]
        sizes = outcome.workload.sizes[sent[np.argsort(sequences)]]
        frames = self.protect(sizes, outcome.workload.seed) if len(sent) else []
        times_ns = synthesis.START_NS + outcome.departure_ps[sent] // 1000
        with open_output(path) as file:
            writer = capture.CaptureWriter(file)
            for time_ns, sequence in zip(times_ns.tolist(), sequences.tolist(), strict=True):
                writer.write(time_ns, frames[sequence])
