"""esplane trace. tshark reads what it saves."""

import json
import re
import signal
import subprocess

import pytest
from scapy.utils import rdpcap

from support import pcap
from support.config import Tunnel
from support.netns import wait_until
from support.paths import ESPLANE
from support.peer import Peer
from support.user import esplane, refused

TSHARK = ["tshark", "-lTfields", "-eframe.interface_name", "-eip.proto", "-eframe.comment", "-r"]


def start_trace(wired, *flags):
    tracer = wired.namespace.start([ESPLANE, "trace", "-c", wired.config, *flags])
    tracer.wait_for("Tracing")
    return tracer


def rows(path):
    text = subprocess.check_output([*TSHARK, path], text=True)
    return [re.sub(r" after .*", "", line).split("\t") for line in text.splitlines()]


@pytest.mark.root
def test_trace_tells_each_packets_story_and_saves_the_frames(wired):
    tunnel, saved = wired.tunnels[0], wired.folder / "trace.pcap"
    wired.start()
    tracer = start_trace(wired, "-n", 3, "--pcap", saved)
    packets = [tunnel.outbound(), Peer(tunnel).protect(tunnel.inbound(), 7), Tunnel(9).outbound()]
    sealed = wired.protect(packets[0])
    opened = wired.unprotect(packets[1])
    wired.send("lan", packets[2], tunnel.outbound())
    assert tracer.wait(30) == 0

    _, sent, received, dropped = tracer.log.split("#")
    assert "from lan, udp 192.0.2.10:40000 > 10.0.0.20:40001" in sent
    assert re.search(r"protect, by line \d+\n.*t0, SPI 0x00100000, sequence 1\n.*sent on wan", sent)
    assert "from wan, udp 10.0.0.20:40000 > 192.0.2.10:40001" in received
    assert re.search(r"t0, SPI 0x00100001, sequence 7\n.*sent on lan", received)
    assert re.search(r"discard, by the default\n.*dropped as no_policy. No policy", dropped)
    frames = list(map(bytes, rdpcap(str(saved))))
    assert frames[::2] == list(map(pcap.ethernet, packets))
    assert [frame[14:] for frame in frames[1::2]] == [sealed, opened]
    *passed, last = rows(saved)
    assert passed == [
        ["lan", "17", "#1 as it came: tunnel t0, sent on wan"],
        ["wan", "50", "#1 as it left: tunnel t0, sent on wan"],
        ["wan", "50", "#2 as it came: tunnel t0, sent on lan"],
        ["lan", "17", "#2 as it left: tunnel t0, sent on lan"],
    ]
    assert last[2].startswith("#3 as it came: dropped as no_policy")


def test_a_trace_of_a_quiet_gateway_ends_at_its_timeout(running):
    done = esplane("trace", "-c", running.start().config, "--timeout", "0.1", "--json")
    assert done.stdout == ""


@pytest.mark.root
@pytest.mark.parametrize(
    "wish",
    [("--tunnel", "t1"), ("--filter", "udp and host 10.0.1.20"), ("--filter", "host 198.18.0.2")],
    ids=["tunnel", "clear form", "protected form"],
)
def test_a_few_packets_are_found_among_more_than_a_trace_holds(wired, wish):
    wired.tunnels = busy, quiet = Tunnel(0), Tunnel(1)
    tracer, other = start_trace(wired.start(), "-n", 2, "--json", *wish), bytes(busy.outbound())
    for _ in range(200):
        wired.send("lan", *[other] * 100)
        for _ in range(100):
            wired.receive("wan")
    wired.protect(quiet.outbound())
    wired.unprotect(Peer(quiet).protect(quiet.inbound()))
    assert tracer.wait(30) == 0
    found = [json.loads(line) for line in tracer.log.splitlines() if line.startswith("{")]
    assert [(each["tunnel"], each["out_port"]) for each in found] == [("t1", "wan"), ("t1", "lan")]


@pytest.mark.root
def test_what_a_peer_should_not_have_sent_is_seen_decrypted(wired):
    saved, forged = wired.folder / "trace.pcapng", Tunnel(5).inbound()
    tracer = start_trace(wired.start(), "-n", 1, "--pcap", saved)
    wired.send("wan", Peer(wired.tunnels[0]).protect(forged))
    assert tracer.wait(30) == 0
    assert rows(saved)[1][2].startswith("#1 decrypted: tunnel t0, dropped as selector_mismatch")
    assert bytes(rdpcap(str(saved))[1])[14:] == bytes(forged)


@pytest.mark.root
def test_a_pipe_gets_each_packet_as_it_passes(wired):
    command = [ESPLANE, "trace", "-c", wired.start().config, "-n", "0", "--pcap", "-"]
    shown = wired.folder / "shown"
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tracer,
        shown.open("w") as file,
        subprocess.Popen([*TSHARK, "-"], stdin=tracer.stdout, stdout=file),
    ):
        try:
            assert tracer.stderr.readline() == b"Tracing.\n"
            wired.protect(wired.tunnels[0].outbound())
            wait_until(lambda: "as it left" in shown.read_text(), "tshark to show it")
        finally:
            tracer.send_signal(signal.SIGINT)
    assert tracer.returncode == 0


def test_a_wrong_filter_or_tunnel_is_refused(running):
    config = running.start().config
    assert "syntax error" in refused("trace", "-c", config, "--filter", "port and")
    assert "limit" in refused("trace", "-c", config, "--filter", "ip or " * 200 + "ip")
    assert 'no tunnel "t7"' in refused("trace", "-c", config, "--tunnel", "t7")
