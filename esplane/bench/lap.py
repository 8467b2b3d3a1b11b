"""A lap: the clear UDP packets that a trial sends, over and over."""

import random
import struct
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network
from pathlib import Path

from esplane.bench.program import Json
from esplane.captures import capture, frames, loads

PACKETS = 1024
BYTES_MAX = 1 << 24
UDP, DISCARD_PORT, FIRST_PORT, TTL = 17, 9, 16384, 64
PORTS_MAX = 4096
LINK_HEADER = bytes.fromhex("020000000002 020000000001") + frames.IPV4


def checksum(header: bytes) -> int:
    """RFC 1071. It is 0 over a header whose own is right."""
    return -int.from_bytes(header, "big") % 0xFFFF


def host(tunnel: Json, side: str, number: int = 0) -> bytes:
    """An address that the tunnel's selectors take on that side."""
    network = IPv4Network(tunnel.get(f"{side}_ts", [tunnel[side]])[0])
    first = min(10, network.num_addresses // 2)
    return network[first + number % max(1, network.num_addresses - first - 1)].packed


def udp_packet(
    index: int,
    addresses: bytes,
    payload: bytes,
    port: int = DISCARD_PORT,
    offset: int = 0,
    flow: int = 0,
) -> bytes:
    """The IP id and the source port hold the index. A UDP checksum of 0 means none."""
    length = 8 + len(payload)
    start = struct.pack("!HHHHBB", 0x4500, 20 + length, index & 0xFFFF, offset, TTL, UDP)
    rest = struct.pack("!HHHH", FIRST_PORT + (index >> 16) * PORTS_MAX + flow, port, length, 0)
    return start + checksum(start + addresses).to_bytes(2, "big") + addresses + rest + payload


def index_of(packet: bytes) -> int:
    high = (int.from_bytes(packet[20:22], "big") - FIRST_PORT) // PORTS_MAX
    return high << 16 | int.from_bytes(packet[4:6], "big")


def english_text() -> bytes:
    """Python's own reference manual, which every installation has."""
    from pydoc_data.topics import topics

    return "".join(topics.values()).encode()


def make_lap(
    load: loads.Load,
    tunnels: Sequence[Json],
    packets: int = PACKETS,
    text: bool = False,
    flows: int = 1,
    ports: int = 1,
) -> list[bytes]:
    """At least so many packets, an equal number for each tunnel, in one shuffled order.

    It has so many `flows` between different hosts, and takes turns among so many source `ports`.
    """
    chance = random.Random(1)
    pool = english_text() if text else chance.randbytes(1 << 18)
    ends = [
        host(tunnel, "local", flow) + host(tunnel, "remote", flow + flow // 100)
        for tunnel in tunnels
        for flow in range(-(-flows // len(tunnels)))
    ]
    chance.shuffle(ends)
    packets = max(min(packets, int(BYTES_MAX / load.mean_size)), ports)
    sizes = load.exactly(len(ends) * -(-packets // len(ends)))
    chance.shuffle(sizes)
    lap = []
    for index, size in enumerate(sizes):
        start = chance.randrange(len(pool) - size)
        payload = pool[start : start + size - loads.SIZE_MIN]
        lap.append(udp_packet(index, ends[index % len(ends)], payload, flow=index % ports))
    return lap


def write_packets(path: Path, packets: Iterable[bytes], link_header: bytes = LINK_HEADER) -> Path:
    with path.open("wb") as file:
        writer = capture.CaptureWriter(file)
        for packet in packets:
            writer.write(0, link_header + packet)
    return path


def read_packets(path: Path) -> list[bytes]:
    """The IPv4 packets of a capture, without the padding of short frames."""
    return [
        frame[frames.ETHERNET_HEADER :][: frames.ip_length(frame, length)]
        for _, frame, length in capture.read_frames(path)
        if frame[12:14] == frames.IPV4
    ]
