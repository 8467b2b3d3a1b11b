"""What a port merges, Linux must cut into the very packets that came out of the tunnel."""

import random
import signal

import pytest
from boundary.linux_wires import LinuxWires
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6

from support import ip
from support.wires import FAR, NEAR, Wires, in_version, tunnel, udp

pytestmark = pytest.mark.root

# What may differ from one packet to the next. Only a whole TCP stream's next packet may be merged.
ODDITIES = {
    "size": [1, 999, 1001],
    "flags": ["PA", "FA", "AE", "AC", "RA"],
    "window": [7],
    "ack": [7],
    "sport": [7],
    "options": [[("Timestamp", (7, 7))]],
    "chksum": [7],
    "tos": [1, 184],
    "ttl": [7],
    "gap": [1000],
}


def train(pick, version, in_tcp):
    """100 packets of one flow. A tenth are odd in one way."""
    source, to = (in_version(address, version) for address in (FAR, NEAR))
    usual = {"size": 1000, "flags": "A", "window": 9, "ack": 9, "sport": 9, "chksum": None}
    usual |= {"options": [("Timestamp", (9, 9))], "tos": 0, "ttl": 64, "gap": 0}
    sequence = identity = 0
    for _ in range(100):
        odd = pick.choice(list(ODDITIES))
        each = usual | ({odd: pick.choice(ODDITIES[odd])} if pick.random() < 0.1 else {})
        size, tos, ttl, gap = (each.pop(name) for name in ("size", "tos", "ttl", "gap"))
        identity, sequence = identity + 1 + gap, sequence + gap
        if version == 4:
            head = IP(src=source, dst=to, tos=tos, ttl=ttl, id=identity, flags="DF")
        else:
            head = IPv6(src=source, dst=to, tc=tos, hlim=ttl)
        if in_tcp:
            transport = TCP(dport=80, seq=sequence, **each)
        else:
            transport = UDP(sport=each["sport"], dport=80, chksum=each["chksum"])
        sequence += size
        yield bytes(head / transport / pick.randbytes(size))


def pass_at_once(wires, packets):
    """Returns what the LAN got of them."""
    wires.heard.clear()
    wires.gateway.process.send_signal(signal.SIGSTOP)
    for packet in packets:
        wires.send("a", packet)
    wires.gateway.process.send_signal(signal.SIGCONT)
    wires.barrier("a")
    return [p for place, p in wires.heard if place == "lan" and ip.split(p)[1] in (6, 17)]


@pytest.mark.parametrize("kind", [LinuxWires, Wires], ids=["ports: linux", "AF_PACKET"])
def test_trains_are_merged_and_no_packet_is_changed_or_mended(lab, kind):
    wires, pick = kind(lab).start(tunnel("a")), random.Random(1)
    for version in 4, 6:
        wires.carries("a", udp(FAR, NEAR, version=version), "lan")
    wires.gateway.run("ethtool -K lan tx on tso on")
    assert len(pass_at_once(wires, list(train(pick, 4, True)))) < 50
    wires.gateway.run("ethtool -K lan tx off")
    for version, in_tcp in (4, True), (6, True), (4, False), (6, False):
        packets = list(train(pick, version, in_tcp))
        assert pass_at_once(wires, packets) == [ip.forwarded(packet) for packet in packets]
