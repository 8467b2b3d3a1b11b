"""Each fuzz target's first inputs. The opening comment of a target's source gives their form."""

import gzip
import json
import re
import struct
import sys
from itertools import product
from pathlib import Path

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_LSRR
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6ND_NS,
    ICMPv6PacketTooBig,
    IPv6,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
)

from support import ip, pcap
from support.config import LAN_HOST, LOCAL
from support.paths import ROOT
from support.peer import compress

FROM_LAN, FROM_WAN, FROM_TWIN, FROM_INTERFACE, FROM_PEER = range(5)
PAUSE, SET_ROUTES, CHOKE, TRACE, RELOAD = range(5, 10)
SAME_BURST, REPEATED, MEDDLED = 32, 64, 128
SPI = struct.pack("!II", 256, 1)


def record(kind, data=b""):
    return struct.pack("!BH", kind, len(data)) + bytes(data)


def packets(source, destination):
    """One of each kind that takes a path of its own."""
    if ":" in source:
        head = IPv6(src=source, dst=destination)
        route = IPv6ExtHdrRouting(addresses=[destination] * 2)
        odd = [head / IPv6ExtHdrHopByHop() / route / UDP(), head / ICMPv6EchoRequest()]
    else:
        head = IP(src=source, dst=destination)
        route = IPOption_LSRR(routers=[destination])
        odd = [IP(src=source, dst=destination, options=route) / UDP(), head / ICMP()]
    plain = ip.udp(source, destination, 200, fill=b"a")
    return [
        plain,
        ip.udp(source, destination, 80, ttl=1),
        ip.fragment(plain, 0, 64),
        bytes(head / TCP(flags="S", options=[("MSS", 9000)])),
        *map(bytes, odd),
        *(ip.udp(source, destination, 1600, fill=b"a", df=df) for df in (False, True)),
    ]


def for_the_gateway():
    v4, v6 = IP(src="198.18.0.1", dst=LOCAL[4]), IPv6(src="2001:db8:eeee::2", dst=LOCAL[6])
    quoted4 = IP(src=LOCAL[4], dst=v4.src, proto=ip.ESP) / SPI
    quoted6 = IPv6(src=LOCAL[6], dst=v6.src) / UDP() / struct.pack("!II", 257, 1)
    layers = [
        v4 / ICMP(type=3, code=4, nexthopmtu=1000) / quoted4,
        v6 / ICMPv6PacketTooBig(mtu=1300) / quoted6,
        v6 / ICMPv6ND_NS(),
        v4 / UDP(sport=500, dport=500) / bytes(28),
        v4 / TCP(dport=22),
        *(v6 / UDP(sport=4500, dport=4500) / data for data in (b"\xff", bytes(32))),
    ]
    yield from ([bytes(packet)] for packet in layers)
    for head in v4, v6:
        yield ip.fragments(ip.join(bytes(head), ip.ESP, SPI + bytes(120)), 64)


def scenes(lan_macs):
    def from_lan(packet, flags=0):
        return record(FROM_LAN | flags, pcap.ethernet(packet, lan_macs))

    def from_wan(packet):
        return record(FROM_WAN, pcap.ethernet(packet))

    ends = [(n, LAN_HOST[4], f"10.0.{n}.20") for n in (0, 1, 2, 4, 5)]
    ends += [(n, LAN_HOST[6], f"2001:db8:b:{n}::20") for n in (0, 1)]
    ends += [(3, LOCAL[4], "198.18.0.4"), (4, "10.0.0.20", "10.0.4.20")]
    ends += [(0, LAN_HOST[4], "198.51.100.1"), (0, LAN_HOST[6], "2001:db8:c::1")]
    for tunnel, near, far in ends:
        for out, back in zip(packets(near, far), packets(far, near), strict=True):
            yield from_lan(out) + record(FROM_PEER, bytes([tunnel]) + back)
            yield from_wan(back) + record(FROM_INTERFACE, bytes([tunnel]) + out)
    for group in for_the_gateway():
        yield b"".join(map(from_wan, group)) + record(FROM_TWIN, b"\1" + pcap.ethernet(group[0]))
    arp = pcap.MACS + b"\x08\x06" + bytes(28)
    yield record(FROM_WAN, arp) + record(FROM_TWIN, b"\1" + arp)
    burst = from_lan(ip.udp(LAN_HOST[4], "10.0.1.20"), REPEATED | SAME_BURST)
    burst += record(FROM_PEER | MEDDLED, b"\1" + ip.udp("10.0.1.20", LAN_HOST[4], tos=2))
    burst += from_lan(ip.udp(LAN_HOST[6], "2001:db8:b::20"), REPEATED)
    for action, value in (PAUSE, 200), (SET_ROUTES, 0), (CHOKE, 3), (TRACE, 7), (RELOAD, RELOAD):
        yield burst + record(action, [value]) + burst * 4


def frames():
    for gateway in range(4):
        tag = b"\x81\x00\x00\x07" if gateway & 1 else b""
        yield from (bytes([gateway]) + scene for scene in scenes(pcap.MACS + tag))


def transform():
    ends = [("192.0.2.10", "10.0.0.20"), ("2001:db8:a::10", "2001:db8:b::20")]
    clear = [packet for pair in ends for packet in packets(*pair)[:6]]
    for pair, inner in product(ends, (clear[0], clear[6])):
        protocol = ip.IPIP if ip.version_of(inner) == 4 else ip.IPV6
        for next_header, payload in (protocol, inner), (ip.IPCOMP, compress(protocol, inner)):
            padding = -(len(payload) + 2) % 16
            trailer = bytes([*range(1, padding + 1), padding, next_header])
            clear.append(ip.join(ip.header(*pair), next_header, payload + trailer))
    for number, (shape, packet) in enumerate(product((1, 2, 3, 5, 6, 41, 42, 53, 85, 111), clear)):
        yield bytes([shape, number, number // 3]) + packet


def reassembly():
    def piece(shape, offset, length, identification=0):
        return struct.pack("!BBHHB", shape, identification, offset, length, 0)

    more = 2
    for shape in 0, 1, 4, 5, 9:
        yield piece(shape, 128, 5) + piece(shape | more, 0, 64) + piece(shape | more, 64, 64)
        yield piece(shape | more, 0, 32768) + piece(shape, 32768, 32720)
        yield b"".join(piece(shape | more, 0, 8, number) for number in range(140))
        yield b"".join(piece(shape | more, 8 * number, 8) for number in range(140))


def config():
    examples = [path.read_text() for path in sorted(ROOT.glob("examples/*.yaml"))]
    for page in sorted(ROOT.glob("docs/*.md")):
        examples += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    tunnel = "tunnels: [{name: a, local: 192.0.2.1, remote: 192.0.2.2, %s}]\n"
    examples += [
        tunnel % settings
        for settings in (
            "ike: {psk_file: psk}, interface: {name: a, address: 169.254.0.1/30}",
            "ike: {certificate: certificate, ca: certificate, remote_id: CN=å}",
            "ike: {psk: a}, mode: transport, lifetime: {soft: {bytes: 9}, hard: {seconds: 9}}",
        )
    ]
    examples.append(
        "qos: {rate: 10mbit, classes: [{name: a, priority: true, match: {dscp: [ef, 8-10]}}]}\n"
    )
    yield from (text.encode() for text in examples)
    yield examples[0].replace("\n", "\r\n").encode("utf-16")


def control():
    def line(command, **arguments):
        return json.dumps({"command": command} | arguments).encode() + b"\n"

    yield from (line(name) for name in ("stats", "reload", "routes", "neighbours"))
    yield from (line(name, offset=1, limit=2) for name in ("tunnels", "policies", "ports"))
    yield from (line(name, name="ike") for name in ("tunnels", "up", "down", "rekey"))
    yield line("reload", path="elsewhere.yaml")
    read = b"".join(line("trace_read", id=n, offset=0, frames=True) for n in range(1, 5))
    yield line("trace", count=3) + read + line("trace_end", id=1)


def plugin():
    add_sa, inbound, other_spi, fault, number_field = 2, 16, 32, 10, 4
    up = record(add_sa | inbound) + record(add_sa)
    for kind, flags in product(range(fault + 1), (0, inbound, other_spi)):
        yield up + record(kind | flags) * 2
    yield from (record(fault, struct.pack("!HB", number_field, n)) for n in range(15))
    # The fields after a call's two texts, which mutation would be slow to find.
    for offset, value in product(range(524, 584), (1, 6)):
        change = struct.pack("!HB", offset, value)
        yield record(add_sa, change) + record(add_sa | inbound, change) + record(3, change)


def capture():
    def block(order, kind, body):
        length = struct.pack(order + "I", 12 + len(body))
        return struct.pack(order + "I", kind) + length + body + length

    packet = ip.udp(LAN_HOST[4], "10.0.0.1", 40)
    tagged = bytes(12) + b"\x81\0\0\7\x08\0" + packet + bytes(2)
    frames = {0: bytes([2, 0, 0, 0]) + packet, 1: tagged, 101: packet, 113: tagged, 276: tagged}
    labelled = b"\x11\0\0\7\0\x2e\2\x81\0\0\1\x40" + packet + bytes(4)
    frames |= {
        51: labelled,
        117: b"\x3d" + bytes(63) + packet,
        239: b"\2\0\0\0\x2c\0\x09\0" + packet,
    }
    for order, (link_type, frame) in product("<>", frames.items()):
        lengths = struct.pack(order + "4I", 1, 2, len(frame), len(frame))
        header = struct.pack(order + "IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)
        pcapng = (
            block(order, 0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))
            + block(order, 1, struct.pack(order + "HHI", link_type, 0, 0))
            + block(order, 6, bytes(4) + lengths + frame) * 2
        )
        yield from (header + (lengths + frame) * 2, pcapng, gzip.compress(pcapng, mtime=0))


def metrics():
    for target, version in product(("/metrics", "http://a/metrics?b", "/"), "01"):
        yield f"GET {target} HTTP/1.{version}\r\nHost: a\r\n\r\n".encode()
    yield b"POST /metrics HTTP/1.1\nContent-Length: 1\n\na"


def vici():
    def answer(tail=b"", **values):
        body = b"\1" + b"".join(
            struct.pack(f"!BB{len(name)}sH", 3, len(name), name.encode(), len(value)) + value
            for name, value in values.items()
        )
        return struct.pack("!I", len(body + tail)) + body + tail

    answers = [
        answer(daemon=b"charon-systemd", version=b"5.9.8"),
        answer(success=b"no", errmsg=b"parsing request failed" * 20),
        answer(b"\1\1a\4\1b\5\0\1c\6\2", success=b"yes"),
    ]
    yield from (bytes([piece]) + b"".join(answers) for piece in (0, 6, 255))


def netlink():
    def word(number):
        return struct.pack("=I", number)

    def attributes(pairs):
        return b"".join(
            struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
            for kind, value in pairs.items()
        )

    def message(kind, header, pairs):
        body = header + attributes(pairs)
        return struct.pack("=IHHII", 16 + len(body), kind, 0, 0, 0) + body

    def buffers(*each):
        return b"".join(struct.pack("!H", len(one)) + one for one in each)

    new_route, old_route, new_neighbour, new_nexthop = 24, 25, 28, 104
    done = message(3, word(0), {})
    for family, size in (2, 4), (10, 16):
        near = b"\x20" * size
        hop = attributes({5: near})
        several = b"".join(struct.pack("=HBBi", 8 + len(hop), 0, n, n) + hop for n in (1, 2, 3))
        ways = [{4: word(1)}, {4: word(2)}, {4: word(1), 5: near}, {9: several}, {30: word(2)}]
        objects = [{1: word(1), 5: word(1), 6: near}, {1: word(2), 2: word(1) + word(0)}]
        nexthops = b"".join(message(new_nexthop, bytes(8), pairs) for pairs in objects)
        stale = struct.pack("=BxxxiHBB", family, 1, 4, 0, 1)
        neighbour = message(new_neighbour, stale, {1: near, 2: bytes(6)})
        for way, length in product(ways, (0, 24, 8 * size)):
            header = bytes([family, length, 0, 0, 254, 3, 0, 1]) + word(0)
            add, remove = (
                message(kind, header, {1: near} | way) for kind in (new_route, old_route)
            )
            yield buffers(nexthops, add, done, neighbour, neighbour + done, done, remove, done)
            yield buffers(b"", done, done, done, add + done, done, done, remove)


TARGETS = {
    make.__name__: make
    for make in (
        capture,
        metrics,
        netlink,
        config,
        control,
        frames,
        plugin,
        reassembly,
        transform,
        vici,
    )
}


def write_seeds(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target]()):
        (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    for name in TARGETS:
        write_seeds(name, Path(sys.argv[1]) / name)
