"""Turns a load into UDP packets, valid in every checksum, thousands at a time."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from esplane.captures import capture, frames, loads
from esplane.captures.loads import Integers
from esplane.toolkit.options import Network

Bytes = NDArray[np.uint8]

SOURCE = ipaddress.ip_network("192.0.2.0/24")
DESTINATION = ipaddress.ip_network("198.51.100.0/24")
START_NS = 1_700_000_000 * capture.NANOSECONDS  # fixed, so that a seed gives the same file
MAC_ADDRESSES = bytes.fromhex("020000000002 020000000001")
UDP, UDP_HEADER, RTP_HEADER = 17, 8, 12
TTL = 64
DSCP_VOICE = 46
RTP_VERSION, RTP_TICK_NS, RTP_PACKETS_A_SECOND = 0x8000, 125_000, 50
FLOWS_DEFAULT, FLOWS_MAX = 64, 16384
FIRST_PORT, DISCARD_PORT = 16384, 9
POOL_BYTES = 1 << 20
BATCH_BYTES = 1 << 23


@dataclass(frozen=True)
class Traffic:
    """All that decides a synthetic capture."""

    load: loads.Load
    count: int
    pps: float
    seed: int = 1
    arrivals: loads.Arrivals = "poisson"
    source: Network = SOURCE
    destination: Network = DESTINATION
    flows: int | None = None
    dscp: int | None = None
    payload_type: int = 0  # of RTP; 0 is G.711
    two_way: bool = False  # every second flow runs from destination to source

    @property
    def flow_count(self) -> int:
        # As many calls as the rate stands for, but none shorter than 100 packets.
        calls = min(round(self.pps / RTP_PACKETS_A_SECOND), self.count // 100, FLOWS_MAX)
        flows = self.flows or (calls if self.load.rtp else FLOWS_DEFAULT)
        return max(flows, 2 if self.two_way else 1)

    @property
    def ip_header_bytes(self) -> int:
        return 20 if self.source.version == 4 else 40

    @property
    def header_bytes(self) -> int:
        """Of IP, UDP and RTP. No packet is shorter."""
        return self.ip_header_bytes + UDP_HEADER + (RTP_HEADER if self.load.rtp else 0)


def columns(count: int, *fields: tuple[str, Integers | int] | Bytes) -> Bytes:
    """One row of bytes for each packet, from (numpy type, values) fields and ready columns."""
    return np.hstack(
        [
            np.broadcast_to(field[1], count).astype(field[0]).view(np.uint8).reshape(count, -1)
            if isinstance(field, tuple)
            else np.broadcast_to(field, (count, field.shape[-1]))
            for field in fields
        ]
    )


def word_sums(rows: Bytes) -> Integers:
    sums: Integers = np.ascontiguousarray(rows).view(">u2").sum(axis=1, dtype=np.int64)
    return sums


def checksum(sums: Integers) -> Integers:
    """RFC 1071. A sum that folds to 0xffff gives 0."""
    return -sums % 0xFFFF


def host_table(network: Network, flows: int) -> Bytes:
    """An address for each flow, clear of the first few, where gateways live, and the broadcast."""
    skip = 10 if network.num_addresses >= 32 else int(network.num_addresses > 2)
    usable = max(network.num_addresses - 2 * skip, 1)
    packed = b"".join(network[skip + flow % usable].packed for flow in range(flows))
    return np.frombuffer(packed, np.uint8).reshape(flows, -1)


class PacketMaker:
    """Payloads are slices of one random pool, whose running sums give their checksums at once."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic = traffic
        self.random = loads.generator(traffic.seed, loads.PAYLOAD_STREAM)
        self.pool = (self.random.random(POOL_BYTES + loads.SIZE_MAX + 1) * 256).astype(np.uint8)
        self.pool_sums = np.concatenate(([0], np.cumsum(self.pool.view(">u2"), dtype=np.int64)))
        flows = traffic.flow_count
        self.ssrc = (self.random.random(flows) * 2**32).astype(np.int64)
        self.addresses = np.hstack(
            [host_table(traffic.source, flows), host_table(traffic.destination, flows)]
        )
        if traffic.two_way:
            self.addresses[1::2] = np.roll(self.addresses[1::2], self.addresses.shape[1] // 2, 1)
        self.made = 0

    def payload_sums(self, starts: Integers, lengths: Integers) -> Integers:
        ends = starts + lengths
        odd_byte = self.pool[ends - 1].astype(np.int64) * (lengths % 2) << 8
        sums: Integers = self.pool_sums[ends // 2] - self.pool_sums[starts // 2] + odd_byte
        return sums

    def ip_headers(self, sizes: Integers, numbers: Integers, addresses: Bytes) -> Bytes:
        dscp = self.traffic.dscp
        if dscp is None:
            dscp = DSCP_VOICE if self.traffic.load.rtp else 0
        if self.traffic.source.version == 6:
            first = (">u4", 6 << 28 | dscp << 22)
            return columns(
                len(sizes), first, (">u2", sizes - 40), (">u2", UDP << 8 | TTL), addresses
            )
        start = columns(
            len(sizes),
            (">u2", 0x4500 | dscp << 2),
            (">u2", sizes),
            (">u2", numbers),
            (">u4", TTL << 8 | UDP),  # DF is clear
        )
        total = word_sums(start) + word_sums(addresses)
        return columns(len(sizes), start, (">u2", checksum(total)), addresses)

    def transport_headers(
        self, times: Integers, sizes: Integers, numbers: Integers, other_sums: Integers
    ) -> Bytes:
        turns, flows = np.divmod(numbers, self.traffic.flow_count)
        ports = FIRST_PORT + 2 * flows
        lengths = sizes - self.traffic.ip_header_bytes
        rtp = self.traffic.load.rtp
        fields: list[tuple[str, Integers | int]] = [
            (">u2", ports),
            (">u2", ports if rtp else DISCARD_PORT),
            (">u2", lengths),
            (">u2", 0),
        ]
        if rtp:
            # The timestamp follows the sending time, so all jitter that is seen is the path's.
            fields += [(">u2", RTP_VERSION | self.traffic.payload_type), (">u2", turns)]
            fields += [(">u4", times // RTP_TICK_NS), (">u4", self.ssrc[flows])]
        headers = columns(len(sizes), *fields)
        check = checksum(word_sums(headers) + other_sums + UDP + lengths)
        headers[:, 6:8] = columns(len(sizes), (">u2", np.where(check, check, 0xFFFF)))  # RFC 768
        return headers

    def records(self, times: Integers, sizes: Integers) -> bytes:
        """The next packets, as pcap records."""
        count = len(sizes)
        numbers = np.arange(self.made, self.made + count, dtype=np.int64)
        self.made += count
        sizes = np.maximum(sizes, self.traffic.header_bytes)
        lengths = sizes - self.traffic.header_bytes
        starts = (self.random.random(count) * (POOL_BYTES // 2)).astype(np.int64) * 2
        addresses = self.addresses[numbers % self.traffic.flow_count]
        other_sums = word_sums(addresses) + self.payload_sums(starts, lengths)
        seconds, nanoseconds = np.divmod(START_NS + times, capture.NANOSECONDS)
        frame_length = ("<u4", sizes + frames.ETHERNET_HEADER)
        link = MAC_ADDRESSES + frames.ETHERTYPE_BY_VERSION[self.traffic.source.version]
        headers = columns(
            count,
            *(("<u4", seconds), ("<u4", nanoseconds), frame_length, frame_length),
            np.frombuffer(link, np.uint8),
            self.ip_headers(sizes, numbers, addresses),
            self.transport_headers(times, sizes, numbers, other_sums),
        )
        pool = self.pool.data
        parts = [pool] * (2 * count)
        parts[0::2] = np.ascontiguousarray(headers).view(f"V{headers.shape[1]}").ravel().tolist()
        parts[1::2] = [
            pool[start:end]
            for start, end in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        ]
        return b"".join(parts)


def record_batches(traffic: Traffic) -> Iterator[tuple[int, bytes]]:
    """How many packets have been made so far, and the latest of them as pcap records."""
    maker = PacketMaker(traffic)
    step = max(BATCH_BYTES // int(traffic.load.mean_size), 1)
    for times, sizes in loads.schedule(
        traffic.load, traffic.count, traffic.pps, traffic.arrivals, traffic.seed
    ):
        for start in range(0, len(times), step):
            records = maker.records(times[start : start + step], sizes[start : start + step])
            yield maker.made, records


def write_traffic(file: BinaryIO, traffic: Traffic) -> None:
    file.write(capture.FILE_HEADER)
    for _, records in record_batches(traffic):
        file.write(records)
