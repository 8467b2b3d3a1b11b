"""--unwrap, and what the summary says of a file that was mostly skipped."""

import subprocess

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6

from esplane.captures import capture, survey
from support import ip, pcap
from support.config import write_config
from support.user import replay

PACKET = ip.udp("192.0.2.1", "198.51.100.1", 1500)
FRAME = pcap.ethernet(PACKET, pcap.MACS + bytes.fromhex("8100 0007"))
OUTER = IP(src="10.0.0.1", dst="10.0.0.2")


def gre(header, inside=FRAME):
    return IP(src=OUTER.src, dst=OUTER.dst, proto=47) / (bytes.fromhex(header) + inside)


def udp(port, header, outer=OUTER, inside=FRAME):
    return outer / UDP(sport=50000, dport=port) / (bytes.fromhex(header) + inside)


VXLAN = "08000000 00002a00"
WRAPPED = {
    "ERSPAN I": gre("0000 88be"),
    "ERSPAN II": gre("1000 88be 00000001 100a0001 00000000"),
    "ERSPAN III": gre("1000 22eb 00000001 200a0001 00000000 00000007 0c000001 00000000"),
    "GRE with every option": gre("b000 6558 00000000 0000002a 00000001"),
    "GRE of IP": gre("0000 0800", PACKET),
    "VXLAN": udp(4789, VXLAN),
    "VXLAN over IPv6": udp(4789, VXLAN, IPv6(src="2001:db8::1", dst="2001:db8::2")),
    "TZSP": udp(37008, "01000001 00 2804 00000001 01"),
    "IP in IP": OUTER / ip.parse(PACKET),
}


def inside(folder, packets):
    path = pcap.write_packets(folder / "mirror.pcap", packets)
    return [frame[14:] for _, frame, _ in capture.read_frames(capture.Mirrored(path))]


@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapper_comes_off_and_is_otherwise_named(tmp_path, name):
    assert inside(tmp_path, [WRAPPED[name], PACKET]) == [PACKET, PACKET]
    [hint] = survey.advice(tmp_path / "mirror.pcap", False)
    assert "--unwrap" in hint and name.split()[0] in hint


def test_tshark_finds_the_same_packet_in_each(tmp_path):
    path = pcap.write_packets(tmp_path / "all.pcap", WRAPPED.values())
    command = ["tshark", "-r", path, "-T", "fields", "-E", "occurrence=l", "-e", "ip.dst"]
    assert subprocess.check_output(command, text=True).split() == ["198.51.100.1"] * len(WRAPPED)


def test_what_only_looks_like_a_wrapper_stays(tmp_path):
    plain = ip.fragments(PACKET, 600)
    packets = [gre("3001 880b 00000000 00000000"), udp(4789, "ff" * 8), udp(37008, "02"), *plain]
    assert inside(tmp_path, packets) == list(map(bytes, packets))


def test_a_wrapper_in_fragments_is_joined_or_else_is_cut_short(tmp_path):
    first, second = WRAPPED["TZSP"].fragment(1480)
    six = udp(4789, VXLAN, IPv6(src="2001:db8::1", dst="2001:db8::2") / IPv6ExtHdrFragment())
    found = inside(tmp_path, [first, second, second, first, *fragment6(six, 1280), first])
    assert found == [PACKET] * 3 + [PACKET[: 1480 - 8 - 12 - 18]]


def test_no_cut_or_changed_byte_upsets_the_reader(tmp_path):
    starts = [bytes(packet)[:110] for packet in WRAPPED.values()]
    cut = [start[:end] for start in starts for end in range(1, 110)]
    changed = [ip.patch(start, at, b"\xff") for start in starts for at in range(110)]
    assert len(inside(tmp_path, cut)) == len(cut)
    assert len(inside(tmp_path, changed)) > len(changed) * 0.9  # some become fragments of one


def test_one_gateway_unwraps_too(tmp_path, tunnel):
    site = write_config(tmp_path / "site.yaml", [tunnel])
    wrapped = udp(4789, VXLAN, inside=pcap.ethernet(tunnel.outbound()))
    flags = "-c", site, "--lan-in", pcap.write_packets(tmp_path / "mirror.pcap", [wrapped])
    assert "add --unwrap" in replay(tmp_path, *flags)[0]
    summary, stats = replay(tmp_path, *flags, "--unwrap")
    assert (stats["packets"]["out"], "--unwrap" in summary) == (1, False)


def test_the_summary_names_what_most_of_a_file_was(tmp_path):
    macsec, arp = pcap.MACS + b"\x88\xe5" + bytes(60), pcap.MACS + b"\x08\x06" + bytes(28)
    path = pcap.write_frames(tmp_path / "port.pcap", [macsec] * 7 + [arp] * 2 + [FRAME])
    summary, _ = replay(tmp_path, "--in", path, "--inside", "192.0.2.0/24")
    assert "70.0% MACsec, 20.0% ARP. Capture on the MACsec interface" in summary
