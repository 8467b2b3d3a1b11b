"""A live gateway whose every wire and tunnel ends in the test. Needs root.

    wires = Wires(lab).start(tunnel("a"), default="host")
    assert wires.fate("lan", udp(NEAR, FAR)) == {"a"}

A place is a wire, a tunnel's name, or "linux" for the gateway's own sockets. Addresses are written
in IPv4, and in_version() gives each its counterpart in IPv6.
"""

import contextlib
import functools
import itertools
import re
import select
import socket
import struct
import time
from ipaddress import ip_address, ip_interface

import pytest
from scapy.utils import checksum

from support import ip
from support.config import Tunnel
from support.netns import PATIENCE
from support.peer import Peer

ADDRESSES = {"lan": "192.0.2.1", "wan": "203.0.113.1", "wan2": "198.18.0.1"}
ADDRESSES["management"] = "172.16.0.1"
ROUTERS = {wire: f"{address[:-1]}254" for wire, address in ADDRESSES.items()}
LAN, NEAR, FAR, STRANGER = "192.0.2.0/24", "192.0.2.10", "10.1.0.10", "198.51.100.77"
SERVICE, CLOSED = 5004, 9
MASQUERADE = """nft 'add table inet site; add chain inet site out { type nat hook postrouting \
priority srcnat; }; add rule inet site out oifname "esp-wan*" masquerade'"""
OUR_MAC, GATEWAY_MAC = bytes.fromhex("020000000099"), bytes.fromhex("020000000001")
ETHERTYPES, ARP, ICMP = {4: b"\x08\x00", 6: b"\x86\xdd"}, b"\x08\x06", {4: 1, 6: 58}
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
RESEND = 0.25  # seconds


@functools.cache
def in_version(text, version):
    """192.0.2.10 is 2001:db8:c000:20a::1, and 192.0.2.0/24 is 2001:db8:c000:200::/56."""
    address, slash, length = text.partition("/")
    if version == 4 or ":" in text:
        return text
    if length == "0":
        return "::/0"
    host = not (slash and address.endswith(".0"))
    mapped = ip_address(0x20010DB8 << 96 | int(ip_address(address)) << 64 | host)
    return f"{mapped}/{32 + int(length)}" if slash else str(mapped)


def in_both(*texts):
    return [in_version(text, version) for version in (4, 6) for text in texts]


# Tunnel a is on the first WAN, b on the second, and c on the first in IPv6.
OUTER = {"a": ("wan", 4), "b": ("wan2", 4), "c": ("wan", 6)}
TUNNELS = {
    name: Tunnel(number, outer=version, name=name, local=in_version(ADDRESSES[wire], version))
    for number, (name, (wire, version)) in enumerate(OUTER.items())
}
for _number, _tunnel in enumerate(TUNNELS.values()):
    _tunnel.remote = in_version(f"198.19.0.{_number + 1}", _tunnel.outer)


def tunnel(name, local_ts=(LAN,), remote_ts=("10.1.0.0/16",), routed=False, up=True):
    """A tunnel's section. A routed one has the interface to-NAME. None leaves a selector out."""
    section = TUNNELS[name].settings() | ({"interface": f"to-{name}"} if routed else {})
    for key, networks in ("local_ts", local_ts), ("remote_ts", remote_ts):
        del section[key]
        section |= {} if networks is None else {key: in_both(*networks)}
    if not up:
        del section["esp"]["out"]
    return section


def route(verb, prefix, way, metric=10):
    """The commands for a route of both versions, to a wire's router or into a routed tunnel."""
    lines = []
    for version in 4, 6:
        hop = f"via {in_version(ROUTERS[way], version)}" if way in ROUTERS else f"dev to-{way}"
        lines.append(f"ip route {verb} {in_version(prefix, version)} {hop} metric {metric}")
    return "\n".join(lines)


def udp(source, to, port=SERVICE, version=4, sport=None, size=100, **fields):
    """A function that makes the packet around a mark."""
    source, to = in_version(source, version), in_version(to, version)

    def make(mark):
        own_port = sport or 10000 + int(mark[4:], 16) % 20000
        return ip.udp(source, to, size, sport=own_port, dport=port, fill=mark, **fields)

    return make


def icmp(source, to, kind, body, version=4, code=0, **fields):
    head = ip.header(in_version(source, version), in_version(to, version), **fields)
    message = bytes([kind, code, 0, 0]) + body
    pseudo = b"" if version == 4 else head[8:40] + struct.pack("!HH", len(message), ICMP[6])
    message = ip.patch(message, 2, checksum(pseudo + message).to_bytes(2))
    return ip.join(head, ICMP[version], message)


def ping(source, to, version=4):
    kind = 8 if version == 4 else 128
    return lambda mark: icmp(source, to, kind, int(mark[4:], 16).to_bytes(4)[::-1] + mark, version)


def icmp_type(packet):
    _, protocol, payload = ip.split(packet)
    return payload[0] if protocol == ICMP[ip.version_of(packet)] else None


class Wires:
    def __init__(self, lab):
        self.gateway, self.outside = lab.gateway("gateway"), lab.host("outside")
        self.outside.sysctl({"net.ipv6.conf.default.disable_ipv6": 1})
        self.gateway.config["workers"] = 1
        self.peers = {name: Peer(each) for name, each in TUNNELS.items()}
        self.sockets, self.numbers = {}, itertools.count(1)
        self.heard, self.arp_replies = [], []  # of a place and a packet
        self.sightings = {}  # the same, by the mark that they hold
        for wire, address in ADDRESSES.items():
            lab.cable(self.gateway, wire, self.outside, wire)
            self.sockets[wire] = self.outside.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self.sockets[wire].bind((wire, 3))
            self.gateway.run(["ip", "link", "set", wire, "address", GATEWAY_MAC.hex(":")])
            addresses, routers = in_both(f"{address}/24"), in_both(ROUTERS[wire])
            if wire == "management":
                self.gateway.address(wire, *addresses, via=routers)
            elif wire == "lan":
                self.gateway.port(wire, address=addresses)
            else:
                self.gateway.port(wire, role="wan", address=addresses, gateway=routers)
        self.sockets["linux"] = self.gateway.socket(socket.AF_INET6)
        self.sockets["linux"].bind(("::", SERVICE))
        self.places = {opened: place for place, opened in self.sockets.items()}

    def configure(self, *tunnels, default="discard", policies=(), allow=None):
        self.gateway.config |= {"tunnels": tunnels, "default": default, "policies": policies}
        self.gateway.config.pop("host", None)
        self.gateway.config |= {"host": {"allow": allow}} if allow else {}
        return self

    def start(self, *tunnels, **settings):
        self.configure(*tunnels, **settings).gateway.launch()
        return self

    def reload(self, *tunnels, **settings):
        return self.configure(*tunnels, **settings).gateway.reload()

    def change(self, script=""):
        """Runs it in Linux, and returns the dataplane's routes once it has followed Linux's."""
        last = in_both(f"100.64.{next(self.numbers) % 250 + 1}.0/24")
        self.gateway.run("\n".join([script, *(f"ip route add blackhole {each}" for each in last)]))

        def routes(listed):
            answer = self.gateway.ask("routes")["routes"]
            count = len({each["prefix"] for each in answer}.intersection(last))
            return count == listed and answer

        self.until(lambda: routes(2), "the dataplane to follow Linux's routes", 0.01)
        self.gateway.run("\n".join(f"ip route del blackhole {each}" for each in last))
        return self.until(lambda: routes(0), "the dataplane to follow Linux's routes", 0.01)

    def new_mark(self):
        return b"MARK%08x" % next(self.numbers)

    def send(self, origin, packet):
        if origin in self.peers:
            origin, packet = OUTER[origin][0], self.peers[origin].protect(packet)
        self._transmit(origin, GATEWAY_MAC + OUR_MAC + ETHERTYPES[ip.version_of(packet)] + packet)

    def _transmit(self, wire, frame):
        with contextlib.suppress(OSError):  # a test may pull the cable
            self.sockets[wire].send(frame)

    def send_own(self, source, to, data, port=SERVICE, version=4):
        """From a socket of the gateway's. Returns its source, which None leaves to Linux."""
        with self.gateway.entered():
            sender = socket.socket(FAMILIES[version], socket.SOCK_DGRAM)
        with sender, contextlib.suppress(OSError):  # no route, or the firewall refuses it
            if source:
                sender.bind((in_version(source, version), 0))
            sender.connect((in_version(to, version), port))
            sender.send(data)
            return sender.getsockname()[0]
        return None

    def listen(self, timeout=0):
        """Takes all that has come out, and answers for every neighbour."""
        while ready := select.select(list(self.places), [], [], timeout)[0]:
            timeout = 0
            for opened in ready:
                place = self.places[opened]
                try:
                    data, address = opened.recvfrom(65536)
                except OSError:  # told once, when the cable is pulled
                    continue
                if place == "linux":
                    self._note(place, data)
                elif address[2] != socket.PACKET_OUTGOING:
                    self._receive(place, data)

    def _receive(self, wire, frame):
        packet = frame[14:]
        if frame[12:14] == ARP:
            if packet[7] == 2:
                self.arp_replies.append((wire, packet))
            elif packet[14:18] not in (packet[24:28], bytes(4)):
                reply = packet[:7] + b"\2" + OUR_MAC + packet[24:28] + packet[8:18]
                self._transmit(wire, frame[6:12] + OUR_MAC + ARP + reply)
        elif ip.version_of(packet) == 6 and icmp_type(packet) == 135:
            asker, target = ip_address(packet[8:24]), packet[48:64]
            body = b"\xe0\0\0\0" + target + b"\2\1" + OUR_MAC
            if not asker.is_unspecified:
                self.send(wire, icmp(str(ip_address(target)), str(asker), 136, body, 6, ttl=255))
        elif name := self._tunnel_of(packet):
            assert wire == OUTER[name][0], f"tunnel {name} left by {wire}"
            self._note(name, self.peers[name].unprotect(packet))
        else:
            self._note(wire, packet)

    def _tunnel_of(self, packet):
        _, protocol, payload = ip.split(packet)
        spi = int.from_bytes(payload[:4]) if protocol == ip.ESP else None
        return next((name for name, t in TUNNELS.items() if t.sas["esp", "out"].spi == spi), None)

    def _note(self, place, packet):
        self.heard.append((place, packet))
        if found := re.search(rb"MARK[0-9a-f]{8}", packet):
            self.sightings.setdefault(found[0], []).append((place, packet))

    def until(self, condition, what, pause=RESEND):
        """As wait_until(), but it listens meanwhile."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if time.monotonic() > deadline:
                pytest.fail(f"waited {PATIENCE} s for {what() if callable(what) else what}")
            self.listen(pause)
        return value

    def repeat(self, act, condition, what):
        """Acts again and again until the condition holds, since packets may be lost."""
        due = 0

        def acted():
            nonlocal due
            if not (value := condition()) and time.monotonic() > due:
                act()
                due = time.monotonic() + RESEND
            return value

        return self.until(acted, what)

    def ask_arp(self, wire, address):
        """Returns a function that says whether this request has been answered."""
        mac = b"\2\1" + next(self.numbers).to_bytes(4)
        request = b"\0\1\x08\0\6\4\0\1" + mac + bytes(10) + ip_interface(address).ip.packed
        self._transmit(wire, b"\xff" * 6 + OUR_MAC + ARP + request)
        return lambda: any(reply[18:24] == mac for _, reply in self.arp_replies)

    def barrier(self, origin="lan"):
        """The pipeline keeps order, so ARP that Linux answers pushes out what was sent before.

        Each further round trip does the same for what has passed through Linux.
        """
        first = OUTER[origin][0] if origin in OUTER else "lan" if origin == "linux" else origin
        for wire in first, "lan", "lan":
            asked = []
            self.repeat(
                lambda w=wire, a=asked: a.append(self.ask_arp(w, ADDRESSES[w])),
                lambda a=asked: any(answered() for answered in a),
                f"Linux to answer ARP on {wire}",
            )
        self.listen()

    def emit(self, origin, make, mark):
        if origin == "linux":
            make(mark)
        else:
            self.send(origin, make(mark))

    def own(self, source, to, port=SERVICE, version=4, size=12):
        """Like udp(), for the origin "linux"."""
        return lambda mark: self.send_own(source, to, mark * (size // 12), port, version)

    def places_of(self, mark):
        return {place for place, _ in self.sightings.get(mark, ())}

    def fate(self, origin, make):
        """Where a packet, or a quotation of it, comes out. It may miss what waits for ARP."""
        self.emit(origin, make, mark := self.new_mark())
        self.barrier(origin)
        return self.places_of(mark)

    def carries(self, origin, make, place):
        """Waits until the packet comes out there, and nowhere else. Returns it as it came out."""
        mark = self.new_mark()
        self.repeat(
            lambda: self.emit(origin, make, mark),
            lambda: self.places_of(mark),
            lambda: f"a packet from {origin} at {place}, with {self.gateway.drops}",
        )
        self.barrier(origin)
        assert self.places_of(mark) == {place}
        return self.sightings[mark][0][1]
