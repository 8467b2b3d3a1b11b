"""Each fault gives named drops while it lasts, and the gateway then carries on by itself.

A full disk is in tests/ctrl/test_restart.py and tests/packets/test_captures.py.
"""

import contextlib
import ctypes
import os
import time
from pathlib import Path

import pytest

from support import ip
from support.netns import wait_until
from support.peer import Peer

pytestmark = pytest.mark.root

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


def start(gateway, *flags):
    gateway.start("--stats", gateway.folder / "stats.json", *flags)
    return gateway.tunnels[0], Peer(gateway.tunnels[0])


def drops(gateway):
    return gateway.ask("stats")["drops"]


def check_recovery(gateway, tunnel, peer):
    """The next packet out is the next one in, so nothing stale was kept."""
    outbound, inbound = tunnel.outbound(number=999), tunnel.inbound(number=999)
    assert peer.unprotect(gateway.protect(outbound)) == tunnel.carried(outbound)
    assert gateway.unprotect(peer.protect(inbound)) == tunnel.carried(inbound)


@contextlib.contextmanager
def frozen(gateway, *names):
    """Stops these threads alone, as a debugger does."""
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    threads = []
    for task in Path(f"/proc/{gateway.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a job's thread ended
            if (task / "comm").read_text().strip() in names:
                threads.append(int(task.name))
    assert len(threads) == len(names)
    try:
        for thread in threads:
            for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
                assert ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())
            os.waitpid(thread, WAIT_FOR_THREADS)
        yield
    finally:
        for thread in threads:
            ptrace(PTRACE_DETACH, thread, None, None)


def crowd(gateway):
    """More workers than CPUs, so that each stage has a thread to itself."""
    gateway.settings |= {"cores": min(os.sched_getaffinity(0)), "workers": 2}


def test_the_buffer_pool_runs_dry(wired):
    crowd(wired)
    tunnel, peer = start(wired, "--buffers", 1024)
    with frozen(wired, "esplane-w1", "esplane-w2"):
        # The fragments that wait for their packets hold most of the pool.
        whole = peer.protect(tunnel.inbound(200))
        pieces = [(number, start) for number in range(100) for start in range(0, 80, 8)]
        wired.send("wan", *(ip.fragment(whole, at, at + 8, number) for number, at in pieces))
        wired.send("lan", *[tunnel.outbound()] * 200)
        wait_until(lambda: "no_buffer" in drops(wired), "the pool to run dry")
    wait_until(lambda: not wired.ask("stats")["packets"]["in_flight"], "the buffers to return")
    carried = peer.unprotect_all(wired.waiting("wan"))
    check_recovery(wired, tunnel, peer)
    lost = wired.final_stats()["drops"]
    assert set(lost) == {"no_buffer", "reassembly_failed"}
    assert len(carried) + sum(lost.values()) == len(pieces) + 200


@pytest.mark.parametrize(
    ("fault", "repair"),
    [
        ("tc qdisc add dev wan root pfifo limit 0", "tc qdisc del dev wan root"),
        ("ip link set dev wan down", "ip link set dev wan up"),
    ],
    ids=["it stops taking packets", "its link goes down"],
)
def test_a_port_fails(wired, fault, repair):
    tunnel, peer = start(wired)
    wired.namespace.run(fault)
    wired.send("lan", *[tunnel.outbound()] * 1000)
    wired.wait_for_drops(tx_full=1000)
    wired.namespace.run(repair)
    for namespace in wired.namespace, wired.outside:
        namespace.wait_for_links()
    check_recovery(wired, tunnel, peer)
    assert wired.final_stats()["drops"] == {"tx_full": 1000}


def test_with_every_worker_frozen_the_port_overruns_and_the_rest_keep_their_order(wired):
    crowd(wired)
    tunnel, peer = start(wired)
    packets = [tunnel.outbound(number=number) for number in range(6000)]
    with frozen(wired, "esplane-w1", "esplane-w2"):
        wired.send("lan", *packets)
        wait_until(lambda: "rx_missed" in drops(wired), "the port's count")
        assert wired.waiting("wan") == []
    wait_until(
        lambda: wired.ask("stats")["packets"]["out"] + drops(wired)["rx_missed"] == len(packets),
        "the rest to leave",
    )
    sent = wired.waiting("wan")
    assert [int.from_bytes(packet[24:28]) for packet in sent] == [*range(1, len(sent) + 1)]
    assert peer.unprotect_all(sent[::50]) == [*map(tunnel.carried, packets[: len(sent) : 50])]
    check_recovery(wired, tunnel, peer)
    assert wired.final_stats()["drops"] == {"rx_missed": len(packets) - len(sent)}


def test_nothing_overtakes_the_batch_of_a_frozen_worker(running):
    def sent():
        return running.ask("stats")["packets"]["out"]

    def stands_still_for_a_second():
        with frozen(running, "esplane-w1"):
            time.sleep(0.2)  # for what was ahead of its batch
            before = sent()
            time.sleep(0.1)
            if sent() != before:
                return False  # it held no batch, so the other worker goes on
            time.sleep(1)
            return sent() == before

    crowd(running)
    start(running.feed("lan", [running.tunnels[0].outbound(1400)] * 32, forever=True))
    running.wait_for_packets(1000)
    wait_until(stands_still_for_a_second, "a freeze with a batch in hand", 120)
    running.wait_for_packets(sent() + 10_000)
    assert running.final_stats()["drops"] == {}


def test_a_fragment_flood_holds_few_buffers_and_whole_packets_pass(wired):
    tunnel, peer = start(wired)
    whole = peer.protect(tunnel.inbound(200))
    for wave in range(5):
        pieces = [(100 * wave + n, at) for n in range(100) for at in range(0, 160, 8)]
        wired.send("wan", *(ip.fragment(whole, at, at + 8, number) for number, at in pieces))
        check_recovery(wired, tunnel, peer)
        assert wired.ask("stats")["packets"]["in_flight"] <= 1024 + 2
    wired.send("wan", *ip.fragments(peer.protect(tunnel.inbound(200)), 128, 60_000))
    assert wired.receive("lan") == tunnel.carried(tunnel.inbound(200))
    wired.wait_for_drops(reassembly_failed=10_000, reassembled=1)
    wired.final_stats()
