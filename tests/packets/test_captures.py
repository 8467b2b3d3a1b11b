"""Captures as people save them give the same packets as a plain one."""

import csv
import gzip
import struct
import subprocess
from collections import Counter

import pytest
from scapy.config import conf
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.utils import RawPcapReader, rdpcap, wrpcap

from esplane.captures import capture
from support import ip, pcap
from support.config import Tunnel
from support.paths import ESPLANE, SHARED
from support.peer import Peer

INDEX = SHARED / "captures/INDEX.tsv"
ROWS = (
    list(csv.DictReader(INDEX.read_text().splitlines(), delimiter="\t")) if INDEX.exists() else []
)
EVERYTHING = ["0.0.0.0/0", "::/0"]


def ether_type(packet):
    return pcap.ethernet(packet)[12:14]


def loopback(order, ipv6):
    return lambda p: (2 if ip.version_of(p) == 4 else ipv6).to_bytes(4, order) + p


def pppoe(packet, compressed=False):
    ppp = (b"\0\x21" if ip.version_of(packet) == 4 else b"\0\x57")[compressed:] + packet
    return struct.pack("!HHHH", 0x8864, 0x1100, 7, len(ppp)) + ppp


def nflog(order):
    def field(kind, value):
        return struct.pack(order + "HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)

    return lambda p: (
        bytes([2 if ip.version_of(p) == 4 else 10, 0, 0, 5])
        + field(1, ether_type(p) + b"\3\0")
        + field(10, b"ipsec\0")
        + field(9, p)
    )


TAGS = pcap.MACS + bytes.fromhex("88a8 0001 9200 0002 88e7 00000001") + pcap.MACS
LABELS = bytes.fromhex("8847 003e8040 007d0140")
FRAMINGS = {
    "PPPoE under tags": (1, lambda p: TAGS + pppoe(p)),
    "PPPoE with a short protocol": (1, lambda p: pcap.MACS + pppoe(p, True)),
    "PPPoE in SLL": (113, lambda p: struct.pack("!HHH8x", 0, 1, 6) + pppoe(p)),
    "PPPoE alone": (51, lambda p: pppoe(p)[2:]),
    "PPP": (9, lambda p: b"\xff\3" + pppoe(p)[8:]),
    "MPLS under tags, padded": (1, lambda p: TAGS + LABELS + p + bytes(18)),
    "enc0": (109, lambda p: loopback("little", 28)(p)[:4] + bytes(8) + p),
    "FreeBSD's pflog": (117, lambda p: b"\x3d\2".ljust(64, b"\0") + p),
    "OpenBSD's pflog": (117, lambda p: b"\x64\2".ljust(100, b"\0") + p),
    "NFLOG": (239, nflog("<")),
    "big-endian NFLOG": (239, nflog(">")),
    "padded, with FCS": (1, lambda p: pcap.ethernet(p).ljust(60, b"\xaa") + b"\xde\xad\xbe\xef"),
    "802.1Q": (1, lambda p: pcap.ethernet(p, pcap.MACS + bytes.fromhex("8100 0064"))),
    "QinQ": (1, lambda p: pcap.ethernet(p, pcap.MACS + bytes.fromhex("88a8 0001 8100 0002"))),
    "raw IP": (101, lambda p: p),
    "SLL": (113, lambda p: struct.pack("!HHH8x", 0, 1, 6) + ether_type(p) + p),
    "SLL2": (276, lambda p: ether_type(p) + struct.pack("!HIHBB8x", 0, 2, 1, 0, 6) + p),
    "macOS loopback": (0, loopback("little", 30)),
    "big-endian FreeBSD loopback": (0, loopback("big", 28)),
    "OpenBSD loopback": (108, loopback("big", 24)),
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_link_layers(gateway, tunnel, peer, framing):
    link_type, frame = FRAMINGS[framing]
    shapes = [(28, 4), (48, 6), (1500, 4)]
    lan, clear = [tunnel.outbound(*s) for s in shapes], [tunnel.inbound(*s) for s in shapes]
    paths = [
        pcap.write_frames(gateway.folder / name, list(map(frame, packets)), link_type=link_type)
        for name, packets in (("a.pcap", lan), ("b.pcap", map(peer.protect, clear)))
    ]

    result = gateway.replay(*paths)

    assert peer.unprotect_all(result.wan) == list(map(ip.forwarded, lan))
    assert result.lan == list(map(ip.forwarded, clear))
    found = [frame[14:] for _, frame, _ in capture.read_frames(paths[0])]
    assert [data[: len(packet)] for data, packet in zip(found, lan, strict=True)] == lan


def test_ppp_s_own_frames_and_pseudowires_are_not_ip(gateway):
    lcp = bytes.fromhex("8864 1100 0007 000a c021 0901 0008 01020304")
    wires = [LABELS + start + bytes(80) for start in (bytes(4), b"\x45\0\x11\x22", b"\x60\1\2\3\4")]
    frames = [pcap.MACS + frame for frame in (lcp, *wires, LABELS[:6], lcp[:5])]
    path = pcap.write_frames(gateway.folder / "edge.pcap", frames)
    assert gateway.replay(path).drops == {"not_ip": len(frames)}
    assert list(capture.read_sizes(path)) == []


@pytest.mark.parametrize("packer", ["zstd", "pzstd", "xz", "bzip2"])
def test_packed_files_even_joined_or_cut(gateway, tunnel, peer, packer):
    lan = [tunnel.outbound(number=n) for n in range(5)]
    plain = pcap.write_packets(gateway.folder / "plain", lan).read_bytes()
    last = len(lan[0]) + 30
    parts = [subprocess.check_output([packer], input=x) for x in (plain[:-last], plain[-last:])]
    path, warnings = gateway.folder / "packed", []
    path.write_bytes(b"".join(parts))
    result = gateway.replay(path, program=ESPLANE)
    assert peer.unprotect_all(result.wan) == list(map(ip.forwarded, lan))
    path.write_bytes(parts[0] + parts[1][:30])
    assert (len(list(capture.read_frames(path, warnings.append))), len(warnings)) == (4, 1)


@pytest.mark.parametrize("kind", ["pcap", "pcapng", "gzip", "big-endian"])
def test_file_formats(gateway, tunnel, peer, kind):
    lan = [tunnel.outbound(number=n) for n in range(5)]
    plain, other = pcap.write_packets(gateway.folder / "plain", lan), gateway.folder / "other"
    if kind == "gzip":
        other.write_bytes(gzip.compress(plain.read_bytes()))
    elif kind == "big-endian":
        wrpcap(str(other), rdpcap(str(plain)), endianness=">")
    else:
        subprocess.run(["editcap", "-F", kind, plain, other], check=True)
    assert peer.unprotect_all(gateway.replay(other).wan) == list(map(ip.forwarded, lan))


def ip_packets(path):
    """What each frame holds, as scapy finds it: an IP packet, or the name of a drop."""
    with RawPcapReader(str(path)) as reader:
        for frame, record in pcap.records(reader):
            link_type = record.linktype if hasattr(record, "linktype") else reader.linktype
            # scapy knows only some systems' loopback numbers for IPv6.
            link = ip.parse(frame[4:]) if link_type == 0 else conf.l2types[link_type](frame)
            layer = next((x for x in link.iterpayloads() if type(x) in (IP, IPv6)), None)
            if layer is None:
                yield "not_ip"
                continue
            data = frame[frame.index(layer.original[:20]) :]
            field = layer.len if layer.version == 4 else layer.plen and layer.plen + 40
            if len(data) < field:
                yield "truncated"
            elif field:
                yield ip.with_checksum(data[:field])
            else:  # segmentation offload
                yield ip.join(*ip.split(data)) if len(data) <= 65535 else "too_big"


@pytest.mark.parametrize("row", ROWS or [None], ids=lambda row: row and row["file"])
def test_public_capture(gateway, shared, row):
    tunnel = Tunnel(esp="aes128gcm16", local_ts=EVERYTHING, remote_ts=EVERYTHING)
    gateway.configure(tunnel)
    path = shared / "captures" / row["file"]
    frames = list(ip_packets(path))
    frames = [
        x if isinstance(x, str) or x[8 if x[0] < 0x60 else 7] > 1 else "ttl_exceeded"
        for x in frames
    ]
    drops = Counter(frame for frame in frames if isinstance(frame, str))
    assert len(frames) == int(row["frames"])
    assert (drops["not_ip"], drops["truncated"]) == (int(row["non_ip"]), int(row["truncated"]))

    result = gateway.replay(path, program=ESPLANE)

    assert result.drops == drops
    whole = [ip.forwarded(frame) for frame in frames if isinstance(frame, bytes)]
    assert Peer(tunnel).unprotect_all(result.wan) == whole


@pytest.mark.parametrize(
    "missing", [1, 60, 114 + 8], ids=["a byte", "half", "in the record header"]
)
def test_capture_cut_in_a_packet_is_replayed_up_to_the_cut(gateway, tunnel, missing):
    path = pcap.write_packets(gateway.folder / "stopped.pcap", [tunnel.outbound(100)] * 4)
    path.write_bytes(path.read_bytes()[:-missing])
    result = gateway.replay(path)
    assert len(result.wan) == 3
    [warning] = result.stats["warnings"]
    assert "stopped.pcap" in warning


def test_capture_without_packets(gateway):
    result = gateway.replay(pcap.write_packets(gateway.folder / "empty.pcap", []), pace=[])
    assert result.stats["packets"]["in"] == 0


@pytest.mark.parametrize("content", [None, b"", b"these are not packets\n" * 9], ids=repr)
def test_file_that_is_no_capture(gateway, content):
    path, output = gateway.folder / "input.pcap", gateway.folder / "kept.pcap"
    if content is not None:
        path.write_bytes(content)
    output.write_text("an earlier result")
    process = gateway.run("--lan-in", path, "--wan-out", output)
    assert process.returncode == 2
    assert "input.pcap" in process.stderr
    assert output.read_text() == "an earlier result"


def test_unknown_link_type_is_named(gateway):
    path = pcap.write_frames(gateway.folder / "radio.pcap", [bytes(60)], link_type=127)
    process = gateway.run("--lan-in", path)
    assert process.returncode == 2
    assert "radio.pcap" in process.stderr and "802" in process.stderr


@pytest.mark.parametrize(("flag", "count"), [("--wan-out", 1), ("--wan-out", 9000), ("--stats", 1)])
def test_full_disk_is_an_error(gateway, tunnel, flag, count):
    path = pcap.write_packets(gateway.folder / "input.pcap", [tunnel.outbound(1000)] * count)
    # Through a link, so that a program that replaces its output cannot replace the device.
    full = gateway.folder / "full"
    full.symlink_to("/dev/full")
    process = gateway.run("--topspeed", "--lan-in", path, flag, full)
    assert process.returncode == 1
    assert "No space left" in process.stderr
