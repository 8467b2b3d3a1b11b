"""The control thread answers while a reload, the log or a client is still stuck."""

import contextlib
import fcntl
import json
import re
import shutil
import signal
import socket
import subprocess

import pytest

from esplane.toolkit.errors import InputError
from support.config import Tunnel
from support.ike import ike_tunnel
from support.netns import PATIENCE, Process, wait_until
from support.paths import ESPLANED
from support.running import scrape
from support.sites import TwoSites


def send(running, command, **arguments):
    """Returns the answer's stream, unread."""
    client = running.cleanups.enter_context(socket.socket(socket.AF_UNIX))
    client.settimeout(PATIENCE)
    client.connect(str(running.socket))
    client.sendall(json.dumps({"command": command} | arguments).encode() + b"\n")
    return running.cleanups.enter_context(client.makefile("rb"))


@contextlib.contextmanager
def held(path):
    """Whoever opens the file waits until the block ends. Gives a test of whether someone does."""
    with path.open() as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def test_requests_and_signals_during_a_stuck_reload_share_one_more(running):
    running.start().tunnels.append(Tunnel(1))
    with held(running.write()) as is_awaited:
        first = send(running, "reload")
        wait_until(is_awaited, "the reload to open the file")
        later = [send(running, "reload") for _ in range(5)]
        for _ in range(5):
            running.process.send_signal(signal.SIGHUP)
            assert running.ask("tunnels")["total"] == 1
    assert [json.loads(x.readline())["added"] for x in (first, *later)] == [1, 0, 0, 0, 0, 0]
    running.stop()
    assert running.log.count("reloaded ") == 2


def test_a_stop_during_a_reload_refuses_those_who_wait(running):
    running.start().tunnels.append(Tunnel(1))
    with held(running.write()) as is_awaited:
        answers = [send(running, "reload") for _ in range(2)]
        wait_until(is_awaited, "the reload to open the file")
        running.ask("ports")
        running.process.terminate()
        running.process.wait_for("stopping")
    assert running.process.wait(PATIENCE) == 0
    for answer in answers:
        assert "the gateway is stopping" in json.loads(answer.readline())["error"]


def start_with_unread_log(running):
    command = [ESPLANED, "run", "-c", running.write()]
    running.process = Process(command, running.folder / "unused.log", stderr=subprocess.PIPE)
    log = running.cleanups.enter_context(running.process.stderr)
    assert any(b"ready:" in line for line in log)
    for _ in range(1000):
        with pytest.raises(InputError):
            running.ask("reload", path="/" + "long/" * 100)  # a line in the log
    return log


def test_a_blocked_log_loses_lines_and_says_how_many(running):
    log = start_with_unread_log(running)
    lost = running.ask("stats")["log_lines_lost"]
    for kept, line in enumerate(log):
        if said := re.fullmatch(rb"warning: the log was blocked, and lost (\d+) lines\n", line):
            assert (int(said[1]), kept) == (lost, 1000 - lost)
            break
        assert line.endswith(b"the running configuration stays\n")
    assert 0 < lost < 1000


def test_a_blocked_log_does_not_hold_up_a_stop(running):
    start_with_unread_log(running)
    assert running.process.stop() == 0


@pytest.mark.root
def test_a_blocked_log_does_not_hold_up_charon(lab):
    """The daemon prefers a charon that lies beside it, and this one only talks."""
    program, charon = shutil.copy(ESPLANED, lab.folder), lab.folder / "charon"
    shutil.copy(ESPLANED.with_name("libstrongswan-esplane.so"), lab.folder)
    charon.write_text("#!/bin/sh\nseq -f %0100g 10000 >&2; : >said; exec cat <&3\n")
    charon.chmod(0o755)
    west = TwoSites(lab).join(ike_tunnel()).west
    with west.start([program, "run", "-c", west.write()], stderr=subprocess.PIPE).stderr:
        wait_until((lab.folder / "said").exists, "charon to finish")
        assert west.ask("stats")["log_lines_lost"] > 0


def test_a_long_list_waits_for_its_reader_and_outlasts_a_reload(running):
    running.tunnels = [Tunnel(number) for number in range(1500)]
    names = [tunnel.name for tunnel in running.tunnels]
    tunnels, policies = send(running.start(), "tunnels"), send(running, "policies")
    assert tunnels.peek(1) and policies.peek(1)

    del running.tunnels[0], running.tunnels[-1]
    assert running.reload() == {"removed": 2}
    assert [tunnel["name"] for tunnel in json.loads(tunnels.readline())["tunnels"]] == names[:-1]
    assert "a reload replaced the policy" in json.loads(policies.readline())["error"]


def test_scrapers_that_read_nothing_hold_no_page_and_keep_nobody_out(running):
    running.tunnels = [Tunnel(number, name=f"{number:0100}") for number in range(1500)]
    address = running.serve_metrics()
    before = running.start().process.resident_kb()
    for _ in range(100):
        client = running.cleanups.enter_context(socket.socket())
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 500)  # so that Linux holds little
        client.settimeout(PATIENCE)
        client.connect(address)
        client.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
    assert client.recv(1)
    assert sum(name.startswith("tunnel_up{") for name in scrape(address)) == 1500
    assert running.process.resident_kb() - before < 20_000  # a page is over 1,000


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        (b"GET /metrics?a=b HTTP/1.0\n\n", 200),
        (b"GET http://gateway/metrics HTTP/1.1\r\nHost: gateway\r\n\r\n", 200),
        (b"GET / HTTP/1.1\r\n\r\n", 404),
        (b"POST /metrics HTTP/1.1\r\n\r\n", 405),
        (b"\0\r\n\r\n", 400),
        (b"GET /metrics HTTP/1.1\r\n".ljust(65536, b"a"), 400),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_metrics_port_answers_as_http_does(running, request_text, status):
    address = running.serve_metrics()
    running.start()
    with socket.create_connection(address, PATIENCE) as client, client.makefile("rb") as answer:
        client.sendall(request_text)
        assert answer.readline().startswith(b"HTTP/1.1 %d " % status)
        assert (b"esplane_tunnel_up{" in answer.read()) == (status == 200)
