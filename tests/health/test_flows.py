"""esplane show flows, and the live view of the tunnels."""

import re
import signal

import pytest

from esplane.cli.watch import TunnelView
from support.config import Tunnel
from support.netns import Process, wait_until
from support.paths import ESPLANE
from support.peer import Peer
from support.user import esplane, refused


def test_the_largest_flows_stand_out_from_more_small_ones_than_the_table_holds(running):
    first, second = running.tunnels = [Tunnel(0), Tunnel(1)]
    large, middle = first.outbound(1000, sport=1), first.outbound(500, version=6, sport=2)
    small, packets = first.outbound(100), []
    for number in range(1000):  # 1,000, 500 and 5 times 100 bytes, in a fixed pattern
        ports = (10000 + 5 * number + index for index in range(5))
        packets += [large, middle, *(small[:20] + port.to_bytes(2) + small[22:] for port in ports)]
    running.feed("lan", [*packets, *[second.outbound(sport=3)] * 700], forever=True).start()

    def has_settled():
        flows = running.ask("flows", name="t0")["flows"]
        found = [(flow["source_port"], flow["share"]) for flow in flows[:2]]
        expected = [(1, pytest.approx(0.5, abs=0.03)), (2, pytest.approx(0.25, abs=0.03))]
        return found == expected and len(flows) == 20 and flows[2]["share"] < 0.01

    wait_until(has_settled, lambda: running.ask("flows"))
    shown = esplane("show", "flows", "t1", "--socket", running.socket).stdout
    assert re.search(r"\n +t1 +outbound +100.0% .* udp 192.0.2.10:3 > 10.0.1.20:40001\n$", shown)
    assert 'no tunnel "t2"' in refused("show", "flows", "t2", "--socket", running.socket)


def test_a_few_packets_are_counted_exactly_in_either_direction(running, tunnel):
    peer = Peer(tunnel)
    running.feed("lan", [tunnel.outbound(100)] * 3 + [Tunnel(9).outbound()])
    running.feed("wan", [peer.protect(tunnel.inbound(200)) for _ in range(5)]).start()
    running.wait_for_packets(8)
    keys = "direction", "source", "packets", "bytes"
    assert [tuple(flow[key] for key in keys) for flow in running.ask("flows")["flows"]] == [
        ("inbound", "10.0.0.20", 5, 1000),
        ("outbound", "192.0.2.10", 3, 300),
    ]


def test_the_live_view_puts_the_sickest_first_and_forgets_old_faults(running):
    well = running.start().tunnel()

    def tunnel(name, received, lost=0, rtt=None, **fields):
        monitor = rtt and {"lost": 0, "answered": 9, "rtt_us": {"last": rtt}, "jitter_us": None}
        inbound = {"packets": received, "bytes": 125 * received}
        path = well["path"] | {"lost": lost}
        return well | {"name": name, "inbound": inbound, "path": path, "monitor": monitor} | fields

    view = TunnelView()
    for second in range(0, 30, 2):
        tunnels = [
            tunnel("idle", 0, up=False, state="idle"),
            tunnel("mended", 1000 * second, lost=min(second, 4) * 9000),
            tunnel("slow", 1000 * second, rtt=300_000),
            tunnel("lossy", 900 * second, lost=100 * second),
            tunnel("deaf", 0, silent_s=9, reason="it hears nothing"),
            tunnel("dead", 0, up=False, state="down", reason="no keys"),
        ]
        [table] = view.draw({"tunnels": tunnels}, second)
    rows = {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}
    assert list(rows) == ["dead", "deaf", "lossy", "slow", "idle", "mended"]
    assert [rows["lossy"][key] for key in ("received/s", "in", "lost")] == [
        "900",
        "900 kbit/s",
        "10.0%",
    ]
    assert (rows["slow"]["RTT"], rows["deaf"]["state"]) == ("300 ms", "up, silent")


def test_the_command_shows_the_rates_of_a_running_gateway(running):
    running.feed("lan", [Tunnel().outbound()] * 32, forever=True).start()
    command = [ESPLANE, "show", "tunnels", "--socket", running.socket, "-w", "--interval", "0.1"]
    view = Process(command, running.folder / "view.log")
    try:
        wait_until(
            lambda: re.search(r"sent/s.*\n +t0 +up.* [1-9].*bit/s", view.log), lambda: view.log
        )
    finally:
        assert view.stop(signal.SIGINT) == 0
