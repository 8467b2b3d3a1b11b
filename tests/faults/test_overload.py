"""Overload costs the traffic that causes it, and no other."""

import pytest

from support import ip
from support.config import Tunnel
from support.netns import wait_until
from support.peer import Peer
from support.sites import EAST_HOST, WEST_HOST, TwoSites

pytestmark = pytest.mark.root


def test_a_slow_port_holds_up_no_other(lab):
    sites = TwoSites(lab)
    side = lab.host("side")
    lab.cable(side, "eth0", sites.west, "side")
    side.address("eth0", "10.7.0.10/24", via=["10.7.0.1"])
    sites.west.port("side", role="lan", address="10.7.0.1/24")
    sites.west.config["default"] = "bypass"
    sites.start()
    assert sites.west_host.ping("10.7.0.10", count=1) == 1
    # It takes a frame every 5 ms, so the flood would need 15 s to leave.
    sites.west.run("tc qdisc add dev side root tbf rate 2400kbit burst 2k limit 3k")
    sender, receiver = sites.west_host.socket(), sites.east_host.socket()
    receiver.bind((EAST_HOST[4], 5004))
    for _ in range(3000):
        sender.sendto(bytes(1400), ("10.7.0.10", 9))
    wait_until(lambda: sites.west.ask("stats")["packets"]["in_flight"] <= 512, "the ring to drain")
    assert sites.west.drops["tx_full"] > 1000
    sender.sendto(b"call", (EAST_HOST[4], 5004))
    assert receiver.recvfrom(100)[1][0] == WEST_HOST[4]


def test_a_full_hub_keeps_what_it_has_decrypted(running):
    one = Tunnel(0, replay_window=0, local_ts="10.0.1.0/24", remote_ts="10.0.0.0/24")
    two = Tunnel(1, local_ts="10.0.0.0/24", remote_ts="10.0.1.0/24")
    packet = ip.udp(one.hosts()[1], two.hosts()[1])
    running.tunnels = [one, two]
    running.feed("wan", [Peer(one).protect(packet)], forever=True).start()
    running.wait_for_packets(200_000)
    assert running.ask("stats")["drops"] == {}


def test_a_slow_suite_overflows_its_own_queue(running):
    slow, call = Tunnel(0, "3des-sha1", replay_window=0), Tunnel(1, replay_window=0)
    flood = [Peer(slow).protect(slow.inbound(1400))] * 127
    running.tunnels = [slow, call]
    running.feed("wan", [*flood, Peer(call).protect(call.inbound())], forever=True).start()
    wait_until(lambda: running.sa("inbound", "t1")["packets"] >= 100, "the call's packets")
    stats = running.ask("stats")
    assert set(stats["drops"]) == {"queue_full"}
    assert 0 < running.sa("inbound", "t0")["packets"] < stats["drops"]["queue_full"]
