"""Lifetimes, NAT, path MTU, links and stalls."""

import os
import subprocess

import pytest
from scapy.layers.inet import ICMP, IP, UDP

from support import ip
from support.config import Tunnel
from support.netns import wait_until
from support.peer import Peer


def test_soft_and_hard_packet_limits_are_logged_and_a_reload_does_not_reset_them(running):
    running.tunnels = [Tunnel(lifetime={"soft": {"packets": 2}, "hard": {"packets": 3}})]
    running.feed("lan", [Tunnel().outbound()] * 5).start()
    running.wait_for_drops(sa_expired=2)
    running.wait_for_packets(3)
    for kind in "soft", "hard":
        running.process.wait_for(f"outbound SA 0x00100000 has reached its {kind} limit of packets")
    assert running.tunnel()["state"] == "down"

    running.tunnels = [Tunnel(compress=True, lifetime={"hard": {"packets": 3}})]
    running.reload()
    wait_until(lambda: running.sa("outbound")["state"] == "expired", "the SA to stay expired")
    running.tunnels = [Tunnel(lifetime={"hard": {"packets": 10}})]
    running.reload()
    assert (running.tunnel()["state"], running.sa("outbound")["packets"]) == ("up", 3)


def test_a_byte_limit_ends_both_directions(running):
    running.tunnels = [tunnel := Tunnel(lifetime={"hard": {"bytes": 250}})]
    peer = Peer(tunnel)
    running.feed("lan", [tunnel.outbound(100)] * 3)
    running.feed("wan", [peer.protect(tunnel.inbound(100)) for _ in range(4)]).start()
    wait_until(lambda: running.log.count("its hard limit of bytes") == 2, lambda: running.log)
    running.wait_for_packets(4)
    assert running.sa("outbound")["bytes"] == 200


def test_a_warning_comes_a_quarter_before_the_numbers_run_out(running):
    running.tunnels = [Tunnel(0, sent=3 * 2**30 - 2), Tunnel(1, sent=3 * 2**30 - 2)]
    running.feed("lan", [Tunnel(0).outbound()]).start()
    running.process.wait_for('"t0": outbound SA 0x00100000 has reached its soft limit of sequence')
    assert [running.sa("outbound", name)["state"] for name in ("t0", "t1")] == ["ageing", "live"]


@pytest.mark.root
def test_after_its_seconds_an_sa_passes_nothing_either_way(wired):
    wired.tunnels = [tunnel := Tunnel(lifetime={"hard": {"seconds": 1}})]
    wired.start()
    wait_until(lambda: wired.log.count("its hard limit of seconds") == 2, lambda: wired.log)
    assert wired.sa("outbound")["age_s"] >= 1
    wired.send("lan", tunnel.outbound())
    wired.send("wan", Peer(tunnel).protect(tunnel.inbound()))
    wired.wait_for_drops(sa_expired=2)
    assert wired.waiting("lan") == wired.waiting("wan") == []


def test_a_new_limit_loses_no_packet_and_is_kept(running):
    running.tunnels = [tunnel := Tunnel(replay_window=0)]
    running.feed("lan", [tunnel.outbound()], forever=True)
    running.feed("wan", [Peer(tunnel).protect(tunnel.inbound())], forever=True).start()

    def limit_to(seconds):
        hard = {"seconds": seconds, "bytes": seconds % 2 * 10**15, "packets": seconds % 3 * 10**12}
        running.tunnels = [Tunnel(replay_window=0, lifetime={"hard": hard})]
        assert running.reload() == {"changed": 1}

    for seconds in range(1000, 1010):
        limit_to(seconds)
    assert running.ask("stats")["drops"] == {}
    limit_to(1)
    wait_until(lambda: running.log.count("its hard limit of seconds") == 2, lambda: running.log)
    limit_to(1000)
    assert [sa["state"] for sa in running.tunnel()["sas"]] == ["live", "live"]


@pytest.mark.root
@pytest.mark.parametrize("limit", [{"packets": 2}, {"bytes": 200}], ids=str)
def test_a_new_limit_counts_what_went_before_it(wired, limit):
    tunnel = wired.start().tunnels[0]
    peer = Peer(tunnel)
    for wired.tunnels in [tunnel], [Tunnel(lifetime={"hard": limit})]:
        wired.reload()
        wired.protect(tunnel.outbound(100))
        wired.unprotect(peer.protect(tunnel.inbound(100)))
    wired.send("lan", tunnel.outbound(100))
    wired.send("wan", peer.protect(tunnel.inbound(100)))
    wired.wait_for_drops(sa_expired=2)


@pytest.mark.root
@pytest.mark.parametrize("ah", [None, "sha256"])
def test_a_new_window_still_takes_a_late_packet_and_refuses_a_copy(wired, ah):
    wired.tunnels = [tunnel := Tunnel(ah=ah)]
    packets = {n: Peer(tunnel).protect(tunnel.inbound(), n) for n in (100, 98, 99, 30)}
    wired.start().unprotect(packets[100])
    for size, late in (5000, 98), (64, 99):
        wired.tunnels = [Tunnel(ah=ah, replay_window=size)]
        assert wired.reload() == {"changed": 1}
        assert wired.sa("inbound")["replay_window"] == size
        assert wired.unprotect(packets[late])
    wired.send("wan", *packets.values())
    wired.wait_for_drops(replayed=3, too_late=1)


@pytest.mark.root
def test_a_quiet_tunnel_in_udp_sends_keepalives(wired):
    wired.tunnels = [Tunnel(n, outer=n, udp_encap=True, keepalive_seconds=1) for n in (4, 6)]
    wired.start()
    for tunnel in wired.tunnels:
        packet = ip.parse(sent := wired.receive("wan"))
        assert (packet.src, packet.dst) == (tunnel.local, tunnel.remote)
        assert (packet[UDP].sport, packet[UDP].dport, sent[-1:]) == (4500, 4500, b"\xff")
        assert packet[UDP].len == 9
        del (packet if tunnel.outer == 4 else packet[UDP]).chksum
        assert bytes(packet) == sent


@pytest.mark.root
def test_only_a_new_authentic_packet_moves_the_peer_and_a_reload_keeps_it(wired):
    wired.tunnels = [tunnel := Tunnel(udp_encap=True)]
    peer = Peer(tunnel)
    wired.start()
    peer.port = 6000
    wired.unprotect(peer.protect(tunnel.inbound(), 10))
    wired.process.wait_for("the peer has moved to 198.18.0.1 port 6000")

    peer.port = 7000
    wired.send("wan", ip.flip_last_bit(peer.protect(tunnel.inbound(), 11)))
    wired.unprotect(peer.protect(tunnel.inbound(), 9))
    assert wired.reload() == {}
    assert IP(wired.protect(tunnel.outbound()))[UDP].dport == 6000


@pytest.mark.root
def test_path_mtu_needs_the_spi_and_the_peer_and_has_a_floor(wired):
    tunnel = wired.tunnels[0]
    sent = wired.start().protect(tunnel.outbound())

    def report(mtu, quoted):
        too_big = ICMP(type=3, code=4, nexthopmtu=mtu)
        wired.send("wan", IP(src="198.18.200.1", dst=tunnel.local) / too_big / quoted[:48])

    report(1000, ip.patch(sent, 20, b"\0\0\x99\x99"))
    report(1000, ip.with_checksum(ip.patch(sent, 16, bytes([198, 18, 5, 5]))))
    report(1300, sent)
    assert wait_until(lambda: wired.tunnel()["path_mtu"], "a path MTU") == 1300
    wired.send("lan", tunnel.outbound(1400, df=True))
    assert IP(wired.receive("lan"))[ICMP].nexthopmtu == wired.tunnel()["mtu"] == 1230

    report(1400, sent)
    report(68, sent)
    wired.process.wait_for("the path MTU is 576")
    assert "the path MTU is 1400" not in wired.log


@pytest.mark.root
def test_a_link_that_goes_down_and_up_is_logged(wired):
    wired.start().namespace.run("ip link set dev wan down")
    wired.process.wait_for("warning: port wan: the link is down")
    assert [port["link_up"] for port in wired.ask("ports")["ports"]] == [True, False]
    wired.namespace.run("ip link set dev wan up")
    wired.process.wait_for("port wan: the link is up")


def test_a_stalled_thread_is_reported_until_it_runs_again(running):
    os.mkfifo(pipe := running.folder / "unread")
    unread = os.open(pipe, os.O_RDWR)
    running.feed("lan", [Tunnel().outbound(1400)] * 200).feed("wan", output=pipe).start()
    running.process.wait_for("has stalled")
    stats = running.ask("stats")
    assert [thread["stalled"] for thread in stats["placement"] if "tx" in thread["stages"]] == [
        True
    ]
    assert "has stalled" in stats["warnings"][0]

    with subprocess.Popen(["cat"], stdin=unread, stdout=subprocess.DEVNULL) as reader:
        try:
            wait_until(lambda: not running.ask("stats")["warnings"], "the warning to end")
        finally:
            reader.kill()
            os.close(unread)
    assert "is running again" in running.log
