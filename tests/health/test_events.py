"""esplane events"""

import datetime
import json
import signal
import socket
import time

import pytest
from health.journal import events, wait_for_event

from esplane.toolkit.errors import Failure, InputError
from support import ip
from support.config import Tunnel
from support.netns import PATIENCE, Process, wait_until
from support.paths import ESPLANE


def test_the_command_streams_each_change_as_a_line_until_the_gateway_ends(running):
    running.start()
    command = [ESPLANE, "events", "--socket", running.socket, "--past"]
    stream = Process(command, running.folder / "events.log")
    try:
        stream.wait_for('"up"')
        running.tunnels[0].sas = Tunnel(7).sas
        running.reload()
        stream.wait_for('"rekey"')
        running.ask("dry_run")
        running.tunnels = [Tunnel(1, name='a "b"')]
        running.reload()
        wait_for_event(running, "up", tunnel='a "b"')
        running.settings["workers"] = "many"
        with pytest.raises(InputError):
            running.reload()
        stream.wait_for("false")
        running.stop()
        assert stream.wait(PATIENCE) == 1
    finally:
        stream.stop(signal.SIGKILL)
    lines = [json.loads(line) for line in stream.log.splitlines()[:-1]]
    assert [(line["event"], line["tunnel"]) for line in lines if "tunnel" in line] == [
        ("up", "t0"),
        ("rekey", "t0"),
        ("down", "t0"),
        ("up", 'a "b"'),
    ]
    reloads = [line for line in lines if line["event"] == "reload"]
    assert [(line["done"], line.get("added")) for line in reloads] == [
        (True, 0),
        (True, 1),
        (False, None),
    ]
    assert "workers" in reloads[-1]["reason"]
    for line in lines:
        assert 0 <= time.time() - datetime.datetime.fromisoformat(line["time"]).timestamp() < 600


def test_a_refused_packet_is_told_with_what_rfc_4301_asks_for(running, tunnel, peer):
    good = peer.protect(tunnel.inbound(), 5)
    stray = peer.protect(Tunnel(9).inbound(), 6)
    unknown = ip.patch(good, 20, (0xABCD).to_bytes(4))
    forged = ip.flip_last_bit(peer.protect(tunnel.inbound(), 7))
    running.feed("wan", [good, good, stray, forged, unknown, tunnel.inbound()])
    running.feed("lan", [Tunnel(9).outbound()]).start()
    expected = {
        "replayed": ("t0", "0x00100001", 5, tunnel.remote),
        "selector_mismatch": ("t0", "0x00100001", 6, "10.0.9.20"),
        "bad_icv": ("t0", "0x00100001", 7, tunnel.remote),
        "unknown_spi": (None, "0x0000abcd", None, tunnel.remote),
        "unprotected": ("t0", None, None, "10.0.0.20"),
        "no_policy": (None, None, None, "192.0.2.10"),
    }
    for drop, fields in expected.items():
        event = wait_for_event(running, "refusal", drop=drop)
        assert (*map(event.get, ("tunnel", "spi", "sequence")), event["flow"]["source"]) == fields


def test_a_flood_of_refusals_is_told_in_few_lines_and_hides_no_other_kind(running, tunnel, peer):
    running.feed("lan", [Tunnel(9).outbound()] * 32, forever=True)
    running.feed("wan", [ip.flip_last_bit(peer.protect(tunnel.inbound()))]).start()
    wait_for_event(running, "refusal", drop="bad_icv")
    wait_until(lambda: any(each["suppressed"] for each in events(running, "refusal")), "a count")
    assert len(events(running, "refusal")) <= 12 + running.ask("stats")["duration_s"]


def test_a_client_that_reads_nothing_holds_up_no_other_and_a_hub_loses_no_event(running):
    start = running.start().ask("events")["next"]
    with socket.socket(socket.AF_UNIX) as stuck:
        stuck.connect(str(running.socket))
        stuck.sendall(b'{"command": "events", "from": %d}\n' % start * 100)
        running.tunnels = [Tunnel(number) for number in range(600)]
        running.reload()
        wait_until(lambda: len(events(running, "up")) == 600, "every tunnel's event")
    running.stop()
    with pytest.raises(Failure, match="restarted"):
        running.start().ask("events", **{"from": start})
