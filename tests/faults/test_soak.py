"""100 million packets while everything else goes wrong or changes, and 1,000 IKE rekeys."""

import os
import time

import pytest

from support import ike, ip
from support.config import Tunnel
from support.netns import wait_until
from support.peer import Peer
from support.sites import EAST_HOST, TwoSites

PACKETS = 100_000_000
PACKETS_A_TURN = PACKETS // 200
# Far less than the LAN offers, in a class that only the third tunnel's packets meet.
OVERLOAD = {
    "rate": "100gbit",
    "classes": [{"name": "narrow", "rate": "1mbit", "match": {"tunnel": "t2"}}],
}


def rekeyed(turn):
    """Tunnel 1, with new outbound keys at each turn. On odd turns its inbound SA is another too."""
    tunnel, fresh = Tunnel(1, "aes128gcm16", replay_window=0), Tunnel(100 + turn, "aes128gcm16")
    for direction in ("out", "in")[: 1 + turn % 2]:
        tunnel.sas["esp", direction] = fresh.sas["esp", direction]
    return tunnel


def configure(running, turn):
    running.tunnels = [Tunnel(0, "aes128gcm16", replay_window=0), rekeyed(turn), Tunnel(2)]
    running.settings["qos"] = OVERLOAD
    if turn % 5 == 4:
        del running.settings["qos"]


def feed(running):
    """In each port's loop of eight, half are the steady tunnel's."""
    steady, changing, narrow = running.tunnels
    others = [changing.outbound(), changing.outbound(), narrow.outbound(), narrow.outbound()]
    running.feed("lan", [steady.outbound()] * 4 + others, forever=True)
    good = Peer(steady).protect(steady.inbound())
    others = [
        Peer(changing).protect(changing.inbound()),
        ip.flip_last_bit(good),
        Peer(narrow).protect(narrow.inbound()),  # a replay, after the first
        ip.fragment(good, 0, 64),
    ]
    running.feed("wan", [good] * 4 + others, forever=True)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_soak(running):
    configure(running, 0)
    feed(running)
    running.start("--stats", running.folder / "stats.json")
    turn, memory = 0, []
    while (received := running.ask("stats")["packets"]["in"]) < PACKETS:
        if received < turn * PACKETS_A_TURN:
            time.sleep(0.05)
            continue
        turn += 1
        configure(running, turn)
        running.reload()
        memory.append(running.process.resident_kb())
    steady = running.tunnel("t0")
    seconds = os.times().children_user
    stats = running.final_stats()

    # A sample holds no QoS queues, one set or two, as reloads overlap. So compare the troughs.
    quarter = len(memory) // 4
    early, late = min(memory[quarter : 2 * quarter]), min(memory[-quarter:])
    print(f"{turn} reloads, {os.times().children_user - seconds:.0f} s of CPU,", stats["packets"])
    print(stats["drops"], f"memory {early} kB, then {late} kB")
    assert turn >= 50
    assert late - early < 1024  # less than one set of queues
    assert set(steady["drops"]) == {"bad_icv"}
    provoked = {"bad_icv", "replayed", "reassembly_failed", "unknown_spi", "queue_full"}
    assert provoked <= set(stats["drops"]) <= provoked | {"queue_delay"}
    # One forgery in each loop of the WAN's, and none of them passed.
    assert stats["drops"]["bad_icv"] - stats["drops"]["replayed"] in (1, 2)


@pytest.mark.root
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_soak_of_rekeys(lab):
    sites = ike.start(TwoSites(lab).join(ike.ike_tunnel()))
    west = sites.west
    west.ask("up", name="branch")
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    memory = []
    for _ in range(4):
        with ike.lossless_stream(sites.west_host, sites.east_host):
            for turn in range(250):
                sites.gateways[turn % 2].ask("rekey", name="branch")
                wait_until(lambda: all(map(ike.is_settled, sites.gateways)), "the rekey's end")
                if turn % 10 == 0:
                    assert west.reload()["changed"] == 0
        wait_until(lambda: len(ike.sas(west, "inbound")) == 1, "the old SAs to go")
        memory.append(west.process.resident_kb())
    print("memory in kB:", memory)
    assert memory[-1] - memory[1] < 512
    assert len(ike.charon_pids(west)) == 1
