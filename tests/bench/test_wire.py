"""`esplane bench --ports` on a Linux router, whose rate and faults tc sets."""

import json
import socket
import struct
import threading

import pytest

from esplane.bench import wire_rates
from esplane.bench.scenario import Scenario
from esplane.bench.tester import Rig, opened
from esplane.bench.wire import Neighbours, WireTester
from esplane.captures.loads import fixed
from support import ip
from support.paths import ESPLANE

PORTS = ["--ports", "net_af_packet0,iface=send", "net_af_packet1,iface=receive"]


@pytest.fixture
def router(lab):
    """It knows no neighbour, and the tester is not told its MAC."""
    router, tester = lab.host("router").forward(), lab.host("tester")
    lab.cable(tester, "send", router, "lan")
    lab.cable(tester, "receive", router, "wan")
    router.address("lan", "192.0.2.1/24").address("wan", "198.51.100.1/24")

    def bench(*flags, check=True):
        stats = lab.folder / "bench.json"
        said = tester.run([ESPLANE, "bench", *PORTS, "--stats", stats, *flags], check, timeout=300)
        return said, check and json.loads(stats.read_text())

    router.bench, router.tester = bench, tester
    return router


@pytest.mark.root
@pytest.mark.long
def test_a_shaper_s_rate_is_found_and_no_queue_flatters_it(router):
    """A stall of the host can only lower the figure, so the slow test has the lower bound."""
    router.run("tc qdisc add dev wan root tbf rate 2mbit burst 32kb latency 200ms")
    with router.capture("lan", "udp", limit=3000) as packets:
        said, result = router.bench("--pair", "--size", 236, "--only", "throughput")
    [top] = result["throughput"]
    assert 0 < top["mpps"] * 1e6 < 1.03 * 2e6 / 8 / 250
    assert (top["limited_by"], top["protected"], result["setup"]["esp"]) == ("device", None, None)
    assert said.startswith("Load 236: ") and "of line rate" in said.splitlines()[0]
    assert "ESP" not in said
    assert len({packet.sport for packet in packets}) == 256


@pytest.mark.root
@pytest.mark.slow
@pytest.mark.parametrize(
    ("mbps", "load", "mean"), [(2, 1400, 1400), (10, 64, 64), (10, "imix", 340.3)]
)
@pytest.mark.parametrize("queue", ["burst 16kb latency 50ms", "burst 100kb latency 400ms"])
def test_the_zero_loss_rate_is_within_3_percent(router, mbps, load, mean, queue):
    router.run(f"tc qdisc add dev wan root tbf rate {mbps}mbit {queue}")
    [search] = router.bench("--plain", "--load", load)[1]["rfc2544"]
    assert search["zero_loss_mpps"] == pytest.approx(mbps / 8 / (mean + 14), rel=0.03)
    # Half of the bytes at twice the rate, less what the queue takes in. A full queue spares small
    # packets, and IMIX's largest twelfth holds a third of its bytes.
    assert (1 / 12 if load == "imix" else 0.3) < search["frame_loss"][0]["loss"] < 0.55


@pytest.mark.root
@pytest.mark.long
def test_the_tester_says_what_it_saw_and_what_it_lacks(router):
    assert "as cleartext: say --pair" in router.bench("--keyless", check=False)[0]
    said, _ = router.bench("--plain", "--gateway", "192.0.2.77", check=False)
    assert "192.0.2.77 does not answer ARP" in said


def relay(lan, wan, as_esp, stop):
    """Of each 50 packets it loses the 10th, sends the 20th after the 22nd and the 30th twice."""
    held, number = [], 0
    while not stop.is_set():
        try:
            frame = lan.recv(2000)
        except TimeoutError:
            continue
        number, place = number + 1, int.from_bytes(frame[18:20]) % 50
        if as_esp:
            esp = struct.pack("!II", 0x1001, number) + frame[14:]
            frame = frame[:14] + ip.join(frame[14:34], ip.ESP, esp)
        held = [frame] if place == 20 else held
        for one in {10: [], 20: [], 22: [frame, *held], 30: [frame] * 2}.get(place, [frame]):
            wan.send(one)


@pytest.mark.root
@pytest.mark.parametrize("keyless", [False, True], ids=["cleartext", "ESP"])
def test_loss_reordering_and_copies_are_counted(router, keyless):
    lan, wan = (router.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(2))
    lan.bind(("lan", 0x0800))
    wan.bind(("wan", 0))
    lan.settimeout(0.1)
    stop, rig = threading.Event(), Rig(devices=PORTS[1:])
    thread = threading.Thread(target=relay, args=(lan, wan, keyless, stop))
    thread.start()
    try:
        with router.tester.entered(), opened(WireTester, Scenario(esp=None), rig, 100) as tester:
            tester.meet(Neighbours(mac=bytes([2, 0, 0, 0, 0, 9])), keyless)
            tester.load(fixed(100))
            tester.quiet_s = 1.5
            trial = tester.checked_run(0.2, pps=1000)
    finally:
        stop.set()
        thread.join()
    counts = [trial[name] for name in ("sent", "lost", "reordered", "duplicated")]
    assert counts == [200, 4, 4, 4]
    assert (tester.seen, tester.overhead) == (("ESP", 28) if keyless else ("cleartext", 0))


def test_the_steady_rate_leaves_out_the_burst_and_the_queue():
    """1,000 frames of 100 bytes a second, after 300 at once, with a stall, and then the queue."""
    counts = [(n / 32, 300 + round(1000 * n / 32) - 40 * (n > 29)) for n in range(1, 60)]
    marks = [[time, count, 86 * count] for time, count in [(0, 1), *counts]]
    assert wire_rates.steady_pps(marks, 1, 100) == pytest.approx(1000, rel=0.005)
