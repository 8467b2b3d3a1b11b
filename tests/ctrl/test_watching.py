"""esplane show, the metrics, and DPDK's telemetry."""

import contextlib
import json
import re
import resource
import signal
import socket

import pytest

from esplane.cli import listings
from support import ip
from support.config import Tunnel
from support.netns import PATIENCE, Process, wait_until
from support.paths import ESPLANE
from support.peer import Peer
from support.running import scrape
from support.user import esplane, refused


def start_with_traffic(running):
    """Three packets go out, two come in, and one of each is dropped."""
    tunnel = running.tunnels[0]
    peer = Peer(tunnel)
    received = [peer.protect(tunnel.inbound(200)) for _ in range(3)]
    running.feed("lan", [*[tunnel.outbound(100)] * 3, Tunnel(9).outbound()])
    running.feed("wan", [*received[:2], ip.flip_last_bit(received[2])]).start()
    running.wait_for_packets(5)
    running.wait_for_drops(no_policy=1, bad_icv=1)


def test_show_gives_each_subject_as_a_table_and_never_a_key(running):
    running.settings["policies"] = [{"action": "discard", "remote": "10.0.0.7/32"}]
    start_with_traffic(running)
    expected = {
        "tunnels": r"t0 +inbound +0x00100001 +live +ESP aes128-sha1 +2 +2 +400 B +\S+ +bad_icv 1",
        "policies": r"(?s)discard .*10\.0\.0\.7.*protect +t0 .*discard +- +everything else",
        "ports": r"lan +lan +up.* 1500 +4 +2 +0 ",
        "routes": r"no routes",
        "stats": r"no_policy +1 ",
    }
    for subject, pattern in expected.items():
        assert re.search(pattern, esplane("show", subject, "-c", running.config).stdout)
    text = esplane("show", "tunnels", "t0", "--socket", running.socket, "--json").stdout
    assert json.loads(text)["tunnels"][0]["outbound"] == {"packets": 3, "bytes": 300}
    assert running.tunnels[0].sas["esp", "out"].cipher_key.hex() not in text + running.log
    assert 'no tunnel "t1"' in refused("show", "tunnels", "t1", "-c", running.config)


def test_show_says_when_no_gateway_runs(running):
    assert (
        "no gateway is running" in esplane("show", "stats", "-c", running.write(), status=1).stderr
    )


def test_the_live_view_shows_rates_until_it_is_interrupted(running):
    running.feed("lan", [Tunnel().outbound()] * 32, forever=True).start()
    command = [ESPLANE, "show", "stats", "-c", running.config, "--watch", "--interval", "0.1"]
    view = Process(command, running.folder / "view.log")
    try:
        wait_until(lambda: re.search(r"packets/s.*\n +outbound +[1-9]", view.log), lambda: view.log)
    finally:
        assert view.stop(signal.SIGINT) == 0


def test_a_long_list_is_read_whole_or_in_pages(running):
    running.tunnels = [Tunnel(number) for number in range(2001)]
    names = [tunnel.name for tunnel in running.tunnels]
    shown = esplane("show", "tunnels", "--json", "--socket", running.start().socket).stdout
    assert [tunnel["name"] for tunnel in json.loads(shown)["tunnels"]] == names
    page = running.ask("tunnels", offset=1999, limit=5)["tunnels"]
    assert [tunnel["name"] for tunnel in page] == names[1999:]


def test_what_ike_adds_is_shown(running):
    tunnel = running.start().tunnel() | {"reason": "no answer", "rekey_in_s": 3725.2}
    tunnels, _, ike = listings.tunnels({"tunnels": [tunnel]})
    assert ("1:02:05" in tunnels.rows[0], ike.rows) == (True, [["t0", "no answer"]])


def test_metrics_agree_with_the_stats(running):
    address = running.serve_metrics()
    start_with_traffic(running)
    metrics, delay = scrape(address), running.ask("stats")["directions"]["outbound"]["delay_us"]
    assert (metrics["packets_in_total"], metrics["packets_out_total"]) == (7, 5)
    assert metrics['drops_total{reason="bad_icv",fault="true"}'] == 1
    assert metrics['tunnel_bytes_total{tunnel="t0",direction="inbound"}'] == 400
    assert metrics['delay_seconds_count{direction="outbound"}'] == 3
    assert metrics['delay_seconds_sum{direction="outbound"}'] == pytest.approx(3e-6 * delay["mean"])
    for bits in range(8, 34):
        below = sum(count for _, upper, count in delay["histogram"] if upper <= 2**bits / 1000)
        name = f'delay_seconds_bucket{{direction="outbound",le="{2**bits / 1e9:.10g}"}}'
        assert metrics[name] == below


def test_idle_scrapers_cannot_take_every_descriptor(running):
    address = running.serve_metrics()
    resource.prlimit(running.start().process.pid, resource.RLIMIT_NOFILE, (160, 160))
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(address, timeout=PATIENCE))
        running.tunnels.append(Tunnel(1))
        assert running.reload() == {"added": 1}
    assert scrape(address)['tunnels{state="up"}'] == 2


def test_a_metrics_port_that_is_taken_is_an_error(running):
    with socket.create_server(running.serve_metrics()):
        status, message = running.refusal()
    assert (status, message.endswith("Address already in use")) == (1, True)


def test_dpdk_telemetry_has_the_counters(running, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(running.socket.parent))
    start_with_traffic(running)
    (path,) = running.socket.parent.glob("dpdk/esplane/dpdk_telemetry.v2")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(str(path))
        client.recv(4096)

        def ask(command):
            client.send(command.encode())
            return json.loads(client.recv(65536))[command]

        wait_until(lambda: ask("/esplane/stats")["out"] == 5, "fresh counters")
        wait_until(lambda: ask("/esplane/drops")["bad_icv"] == 1, "fresh drops")


def test_numbers_of_64_bits_are_exact(running):
    number = 2**64 - 3
    running.tunnels = [Tunnel(esp="aes128gcm16-esn", seen=number, name='"\\u0000')]
    assert running.start().sa("inbound", running.tunnels[0].name)["sequence"] == number
    assert f"{number:,}" in esplane("show", "tunnels", "-c", running.config).stdout
