"""The monitor and backups, with scapy as the peers."""

import contextlib
import threading
import time

import pytest
from health.journal import events, wait_for_event
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, IPv6

from support import ip
from support.config import Tunnel
from support.manual import table
from support.netns import wait_until
from support.parser import parse, reference, refusal
from support.paths import ROOT
from support.peer import Peer
from support.wires import NEAR, Wires, tunnel, udp

FAR = {4: "10.0.0.1", 6: "2001:db8:b::1"}


def monitored(number=0, version=4, failures=1000):
    """Whatever its number, it has tunnel 0's selectors."""
    monitor = {"to": FAR[version], "interval_seconds": 0.1, "failures": failures}
    return Tunnel(number, remote_ts=Tunnel().settings()["remote_ts"], monitor=monitor)


def echo_reply(ping):
    """Which must be just as scapy would make it, checksums and all."""
    asked = ip.parse(ping)
    if asked.version == 4:
        fields = {"id": asked[ICMP].id, "seq": asked[ICMP].seq}
        assert ping[20:] == bytes(ICMP(**fields) / ping[28:])
        return bytes(IP(src=asked.dst, dst=asked.src) / ICMP(type=0, **fields) / ping[28:])
    fields = {"id": asked.id, "seq": asked.seq, "data": asked.data}
    assert ping == bytes(IPv6(src=asked.src, dst=asked.dst) / ICMPv6EchoRequest(**fields))
    return bytes(IPv6(src=asked.dst, dst=asked.src) / ICMPv6EchoReply(**fields))


class FarEnds(threading.Thread):
    """Opens all that leaves by the WAN, and gives each ping to `answer`."""

    def __init__(self, wired, answer):
        super().__init__()
        self.wired, self.answer, self.done = wired, answer, threading.Event()
        self.peers = {tunnel.name: Peer(tunnel) for tunnel in wired.tunnels}
        self.by_spi = {t.sas["esp", "out"].spi.to_bytes(4): t.name for t in wired.tunnels}
        self.carried, self.clear = [], []

    def reply(self, name, packet):
        self.wired.send("wan", self.peers[name].protect(packet))

    def run(self):
        while not self.done.wait(0.002):
            for packet in self.wired.waiting("wan"):
                if packet[9] != ip.ESP:
                    self.clear.append(packet)
                    continue
                name = self.by_spi[packet[20:24]]
                inner = self.peers[name].unprotect(packet)
                if ip.split(inner)[1] == ip.UDP:
                    self.carried.append(name)
                else:
                    self.answer(self, name, inner)


@contextlib.contextmanager
def far_ends(wired, answer):
    ends = FarEnds(wired, answer)
    ends.start()
    try:
        wired.start("--stats", "stats.json")
        yield ends
    finally:
        ends.done.set()
        ends.join()
    assert ends.clear == []
    assert wired.waiting("lan") == []


@pytest.mark.root
@pytest.mark.parametrize("version", [4, 6])
def test_it_measures_the_delay_and_counts_the_pings_that_the_test_loses(wired, version):
    wired.tunnels = [monitored(version=version)]
    pings = []

    def answer(ends, name, ping):
        pings.append(ping)
        if len(pings) not in (2, 4, 5, 6):
            time.sleep(0.04)
            ends.reply(name, echo_reply(ping))
            ends.reply(name, echo_reply(ping))

    with far_ends(wired, answer):
        wait_until(lambda: wired.tunnel()["monitor"]["answered"] > 5, "answers")
        monitor = wired.tunnel()["monitor"]
    assert (
        ip.parse(pings[0]).src == monitor["from"] == {4: "192.0.2.1", 6: "2001:db8:a::1"}[version]
    )
    assert (monitor["lost"], monitor["failed"]) == (4, False)
    assert monitor["loss_bursts"]["histogram"] == [[0, 1, 1], [2, 3, 1]]
    round_trips, jitter = monitor["rtt_us"], monitor["jitter_us"]
    assert 40_000 <= round_trips["min"] < 2_000_000
    assert sum(count for *_, count in round_trips["histogram"]) == monitor["answered"]
    assert jitter["count"] == monitor["answered"] - 1
    assert jitter["max"] <= round_trips["max"] - round_trips["min"]
    assert list(wired.final_stats()["drops"]) == ["monitor_answer"]


def takes(wired, ends):
    """The tunnel that a packet from the LAN goes into."""
    ends.carried.clear()
    wired.send("lan", wired.tunnels[0].outbound())
    return wait_until(lambda: ends.carried, "a packet")[0]


@pytest.mark.root
def test_a_tunnel_that_fails_says_why_and_yields_to_its_backups_in_order_and_never_in_clear(wired):
    wired.tunnels = [monitored(number, failures=8) for number in range(3)]
    wired.settings["default"] = "bypass"
    alive = {"t0", "t1", "t2"}

    def answer(ends, name, ping):
        if name in alive:
            ends.reply(name, echo_reply(ping))

    with far_ends(wired, answer) as ends:
        assert takes(wired, ends) == "t0"
        for dead, backup in ("t0", "t1"), ("t1", "t2"):
            alive.remove(dead)
            event = wait_for_event(wired, "down", tunnel=dead, carrier=backup)
            assert event["reason"] == "10.0.0.1 does not answer the monitor's pings from 192.0.2.1"
            assert takes(wired, ends) == backup
        status = wired.tunnel()
        assert (status["up"], status["state"], status["reason"]) == (False, "down", event["reason"])
        alive.clear()
        wait_for_event(wired, "down", tunnel="t2")
        assert takes(wired, ends)
        alive.add("t0")
        wait_until(lambda: wired.tunnel()["up"], "the primary's return")
        assert takes(wired, ends) == "t0"
        assert events(wired, "up")[-1]["tunnel"] == "t0"


@pytest.mark.root
def test_one_peer_cannot_answer_for_another(wired):
    wired.tunnels = [
        monitored(failures=8),
        Tunnel(1, monitor=monitored().extra["monitor"] | {"to": "10.0.1.1"}),
    ]
    latest = {}

    def answer(ends, name, ping):
        latest[name] = ping
        if name == "t1" and "t0" in latest:  # all of the other's ping, but for its secret
            ends.reply(name, echo_reply(ping))
            ends.reply(name, ip.patch(echo_reply(ping), 36, latest["t0"][36:44]))

    with far_ends(wired, answer):
        wait_for_event(wired, "down", tunnel="t0")
        wait_until(lambda: wired.tunnel("t1")["monitor"]["answered"], "an answer")
        assert wired.tunnel()["monitor"]["answered"] == 0
        wired.stop()
        wired.waiting("lan")  # where ordinary answers go


def test_a_reload_adds_and_removes_a_monitor_and_a_discard_policy_stops_its_pings(running):
    running.settings["policies"] = [{"action": "discard", "protocol": "icmp"}]
    running.start().tunnels = [monitored(failures=1)]
    running.reload()
    assert "discard policy" in wait_for_event(running, "down")["reason"]
    assert running.ask("stats")["packets"]["out"] == 0
    running.tunnels = [Tunnel()]
    running.reload()
    assert (running.tunnel()["up"], running.tunnel()["monitor"]) == (True, None)


def test_policies_that_name_two_tunnels_make_a_backup_too(gateway):
    first, second = Tunnel(0), Tunnel(1)
    del first.sas["esp", "out"]
    rule = {"action": "protect", "remote": "172.16.0.0/16"}
    gateway.configure(first, second, policies=[rule | {"tunnel": name} for name in ("t0", "t1")])
    packet = ip.udp("192.0.2.10", "172.16.0.1")
    result = gateway.replay([packet, first.outbound()])
    assert (Peer(second).unprotect_all(result.wan), result.drops) == (
        [ip.forwarded(packet)],
        {"no_sa": 1},
    )


def site(monitor, ports=None, **settings):
    tunnel = Tunnel(monitor=monitor, **settings).settings()
    tunnel = {key: value for key, value in tunnel.items() if value is not None}
    return {"tunnels": [tunnel]} | ({"ports": ports} if ports else {})


ROUTED = {"local_ts": None, "remote_ts": None}


@pytest.mark.parametrize(
    ("config", "source"),
    [
        (
            site(
                {"to": FAR[4]},
                {"lan": {"address": "192.0.2.9/24"}, "wan": {"address": "203.0.113.1/24"}},
            ),
            "192.0.2.9",
        ),
        (site({"to": FAR[4], "from": "192.0.2.77"}), "192.0.2.77"),
        (site({"to": "198.18.0.1"}, mode="transport"), "203.0.113.1"),
        (
            site(
                {"to": "169.254.2.1"},
                interface={"name": "t", "address": ["169.254.1.2/30", "169.254.2.2/30"]},
                **ROUTED,
            ),
            "169.254.2.2",
        ),
    ],
)
def test_the_source_of_the_pings(config, source):
    assert parse(config)["tunnels"][0]["monitor"]["from"] == source


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (site({}), "to is missing"),
        (site({"to": "10.9.9.9"}), "an address in remote_ts"),
        (site({"to": FAR[4], "from": "10.9.9.9"}), "a from in local_ts"),
        (site({"to": FAR[4], "from": "2001:db8:a::1"}), "a from in local_ts"),
        (site({"to": FAR[4]}, interface="t", **ROUTED), "needs from"),
        (site({"to": FAR[4], "interval_seconds": 0.01}), "from 0.1 to 3600"),
        (site({"to": FAR[4], "interval_seconds": "nan"}), "from 0.1 to 3600"),
        (site({"to": FAR[4], "failures": 0}), "failures must be"),
    ],
)
def test_a_monitor_that_could_not_work_is_refused(config, words):
    assert words in refusal(config)


@pytest.mark.root
def test_a_primary_whose_link_goes_yields_and_takes_the_traffic_back(lab):
    wires = Wires(lab).start(tunnel("a"), tunnel("b"), default="bypass")
    wires.carries("lan", udp(NEAR, "10.1.0.10"), "a")
    wires.outside.run("ip link set wan down")
    assert wait_for_event(wires.gateway, "down", tunnel="a")["carrier"] == "b"
    wires.carries("lan", udp(NEAR, "10.1.0.10"), "b")
    wires.carries("b", udp("10.1.0.10", NEAR), "lan")
    wires.outside.run("ip link set wan up")
    wires.until(lambda: len(events(wires.gateway, "up")) == 3, "the primary's return")
    wires.carries("lan", udp(NEAR, "10.1.0.10"), "a")


def test_the_manual_lists_the_parsers_keys():
    rows = table(ROOT / "docs/monitoring.md", "key")
    for row, key in zip(rows, reference()["sections"]["monitor"], strict=True):
        default = "required" if key["required"] else key.get("default", "")
        assert [cell.strip("`") for cell in row[:2]] == [key["name"], default]
        assert row[2].startswith(key["help"])
