"""Ordinary traffic between two namespaces of a support.netns.Lab."""

import json
import random
import socket
import threading

from scapy.layers.inet import IP
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, IPv6

from support.netns import PATIENCE, wait_until

SLOWEST_TRANSFER = 900  # seconds, through an emulated gateway on a busy machine


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def wait_for_port(namespace, port):
    wait_until(lambda: namespace.run(f"ss -Hlntu sport = {port}"), f"a server on port {port}")


def udp_pair(client, server, address):
    """A socket that is connected to the other, which is bound to the address."""
    listener = server.socket(family_of(address))
    listener.bind((address, 0))
    sender = client.socket(family_of(address))
    sender.connect(listener.getsockname())
    return sender, listener


def tcp_pair(client, server, address):
    listener = server.socket(family_of(address), socket.SOCK_STREAM)
    listener.bind((address, 0))
    listener.listen()
    sender = client.socket(family_of(address), socket.SOCK_STREAM)
    sender.connect(listener.getsockname())
    receiver = client.lab.cleanups.enter_context(listener.accept()[0])
    receiver.settimeout(PATIENCE)
    return sender, receiver


def check_stream(client, server, address, size=1_000_000):
    """Sends bytes over TCP each way, and checks that they all come."""
    data = random.Random(size).randbytes(size)
    ends = tcp_pair(client, server, address)
    for sender, receiver in ends, reversed(ends):
        thread = threading.Thread(target=sender.sendall, args=(data,))
        thread.start()
        with receiver.makefile("rb") as stream:
            intact = stream.read(size) == data
        thread.join()
        assert intact


def iperf3(client, server, address, options):
    """The receiver's totals."""
    server.start("iperf3 --server --one-off --forceflush").wait_for("listening")
    command = f"iperf3 --json --client {address} {options}"
    report = json.loads(client.run(command, timeout=SLOWEST_TRANSFER))
    return report["end"]["sum_received"]


def cleartext(frames):
    """The frames that hold anything but ESP, ARP and IPv6's own business on the link."""

    def is_clear(frame):
        if IP in frame:
            return frame[IP].proto != socket.IPPROTO_ESP
        if IPv6 not in frame or frame[IPv6].nh == socket.IPPROTO_ESP:
            return False
        discovery = ICMPv6ND_NS in frame or ICMPv6ND_NA in frame
        return not (discovery or frame[IPv6].dst.startswith("ff02:"))

    return [frame for frame in frames if is_clear(frame)]
