"""The worst ping to a live gateway, and its control thread's worst answer, under each strain.

    sudo python -m esplane.bench.stalls

Everything runs in network namespaces of its own, which it removes.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Address
from pathlib import Path
from threading import Event
from typing import Any

import click

from esplane.bench import machine
from esplane.toolkit import control, daemon
from esplane.toolkit.errors import Failure, InputError

GOAL_MS = 20
PATIENCE_S = 600
OWN, ROUTER, SPOKE_HOST = "192.0.2.1", "192.0.2.10", "10.0.0.1"
METRICS_PORT = 9100
# The daemon's fsync() takes a second more while the file that SLOW_DISK names exists.
SLOW_FSYNC = """#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int fd) { sleep(!access(getenv("SLOW_DISK"), F_OK)); return syscall(SYS_fsync, fd); }
int fdatasync(int fd) { return fsync(fd); }
"""
DEAF_SCRAPERS = f"""import socket, time
clients = []
for _ in range(200):
    clients.append(socket.create_connection(("127.0.0.1", {METRICS_PORT})))
    clients[-1].send(b"GET /metrics HTTP/1.1\\r\\n\\r\\n")
time.sleep({{}})
"""
SPIN = """import time
end = time.monotonic() + {}
while time.monotonic() < end:
    pass
"""
FLOOD = f"""import socket, time
sender, end = socket.socket(type=socket.SOCK_DGRAM), time.monotonic() + {{}}
while time.monotonic() < end:
    sender.sendto(bytes(1200), ("{SPOKE_HOST}", 9))
"""


def ip(words: str, batch: str | None = None) -> None:
    subprocess.run(["ip", *words.split()], input=batch, text=True, check=True)


def spoke(number: int) -> str:
    """A line of the configuration."""
    sa = {way: {"spi": 256 + number, "cipher_key": os.urandom(20).hex()} for way in ("in", "out")}
    tunnel = {
        "name": f"spoke{number}",
        "local": "203.0.113.1",
        "remote": str(IPv4Address("198.18.0.1") + number),
        "local_ts": "192.0.2.0/24",
        "remote_ts": f"{IPv4Address('10.0.0.0') + 16 * number}/28",
        "esp": {"proposal": "aes128gcm16"} | sa,
    }
    return f"- {json.dumps(tunnel)}\n"


class Site:
    """A hub between a LAN host and a WAN router. From quiet() on, its methods are strains."""

    def __init__(self, stack: ExitStack, tunnels: int, routes: int, seconds: float) -> None:
        self.stack, self.tunnels, self.routes, self.seconds = stack, tunnels, routes, seconds
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.config, self.socket = self.folder / "hub.yaml", self.folder / "control"
        self.hub, self.lan, self.wan = (f"esplane-{os.getpid()}-{x}" for x in ("hub", "lan", "wan"))
        self.wire()
        self.write_config()
        self.start()

    def wire(self) -> None:
        for name in self.hub, self.lan, self.wan:
            ip(f"netns add {name}")
            self.stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        for name, port, address in (self.lan, "lan0", ROUTER), (self.wan, "wan0", "203.0.113.2"):
            ip(f"-n {name} link add eth0 up type veth peer name {port} netns {self.hub}")
            ip(f"-n {name} address add {address}/24 dev eth0")
        ip(f"-n {self.lan} route add default via {OWN}")

    def write_config(self) -> None:
        self.config.write_text(
            f"control_socket: control\nstate_directory: state\nmetrics: {METRICS_PORT}\nports:\n"
            f"  lan: {{device: 'net_af_packet0,iface=lan0', address: {OWN}/24}}\n"
            "  wan: {device: 'net_af_packet1,iface=wan0', address: 203.0.113.1/24,\n"
            "        gateway: 203.0.113.2}\n"
            "tunnels:\n" + "".join(map(spoke, range(self.tunnels)))
        )

    def spawn(self, namespace: str, *words: str, **options: Any) -> subprocess.Popen[str]:
        process = subprocess.Popen(["ip", "netns", "exec", namespace, *words], text=True, **options)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def start(self) -> None:
        shim = self.folder / "slow.so"
        compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-o", str(shim), "-"]
        subprocess.run(compiler, input=SLOW_FSYNC, text=True, check=True)
        settings = {"LD_PRELOAD": shim, "SLOW_DISK": self.folder / "slow"}
        settings["RUNTIME_DIRECTORY"] = self.folder
        words = ["env", *(f"{name}={value}" for name, value in settings.items())]
        words += daemon.command_line("run", "-c", self.config)
        log = self.spawn(self.hub, *words, stderr=subprocess.PIPE).stderr
        assert log  # From here on nobody reads it, but it fills only in its own trial.
        last = ""
        for last in log:
            if last.startswith("ready:"):
                return
        raise Failure(f"the gateway did not start: {last.strip()}")

    def ask(self, command: str, **arguments: object) -> dict[str, Any]:
        return control.request(self.socket, {"command": command} | arguments, PATIENCE_S)

    def quiet(self) -> None:
        time.sleep(self.seconds)

    def reload(self) -> None:
        with self.config.open("a") as file:
            file.write(spoke(self.tunnels))
        self.tunnels += 1
        if self.ask("reload")["added"] != 1:
            raise Failure("the reload did not add its tunnel")

    def slow_fsync(self) -> None:
        (self.folder / "slow").touch()
        self.reload()
        (self.folder / "slow").unlink()

    def list_tunnels(self) -> None:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.socket))
            client.sendall(b'{"command": "tunnels"}\n')
            client.shutdown(socket.SHUT_WR)
            while client.recv(65536):
                pass

    def run_python(self, namespace: str, program: str, copies: int = 1) -> None:
        words = sys.executable, "-c", program.format(self.seconds)
        loads = [self.spawn(namespace, *words) for _ in range(copies)]
        if any(load.wait() for load in loads):
            raise Failure("a load ended with an error")

    def deaf_scrapers(self) -> None:
        self.run_python(self.hub, DEAF_SCRAPERS)

    def full_cpu(self) -> None:
        self.run_python(self.lan, SPIN, len(os.sched_getaffinity(0)))

    def flood(self) -> None:
        self.run_python(self.lan, FLOOD, len(os.sched_getaffinity(0)))

    def fill_routes(self) -> None:
        prefixes = (IPv4Address("32.0.0.0") + 256 * number for number in range(self.routes))
        ip(f"-n {self.hub} -batch -", "".join(f"route add {x}/24 via {ROUTER}\n" for x in prefixes))
        self.quiet()

    def change_routes(self) -> None:
        for _ in range(int(self.seconds * 10)):
            for change in "add", "delete":
                ip(f"-n {self.hub} route {change} 31.0.0.0/24 via {ROUTER}")
                time.sleep(0.05)

    def blocked_log(self) -> None:
        for _ in range(2000):
            with suppress(InputError):
                self.ask("reload", path="/" + "long/" * 100)  # each refusal is a line
        if not self.ask("stats")["log_lines_lost"]:
            raise Failure("the log did not block")


def worst_answer_ms(site: Site, done: Event) -> float:
    worst = 0.0
    while not done.wait(0.002):
        began = time.monotonic()
        site.ask("ports", limit=0)
        worst = max(worst, time.monotonic() - began)
    return worst * 1000


@contextmanager
def watching(site: Site, title: str) -> Iterator[None]:
    """Prints the row of whatever happens in the block."""
    words = f"ping -n -q -i 0.002 -w {PATIENCE_S} {OWN}".split()
    ping = site.spawn(site.lan, "env", "LC_ALL=C", *words, stdout=subprocess.PIPE)
    with ThreadPoolExecutor() as pool:
        answers = pool.submit(worst_answer_ms, site, done := Event())
        try:
            time.sleep(0.2)
            yield
            time.sleep(0.2)
        finally:
            done.set()
    ping.send_signal(signal.SIGINT)
    said = ping.communicate()[0]
    if not (
        found := re.search(r"(?s)(\d+) packets \w+, (\d+) received.* = \S+/(\S+)/\S+ ms", said)
    ):
        raise Failure(f"{title}: no ping was answered")
    lost = max(int(found[1]) - int(found[2]) - 1, 0)  # the last may have been on its way
    met = "yes" if float(found[3]) < GOAL_MS and not lost else "no"
    click.echo(f"{title:<40}{float(found[3]):>9.1f}{lost:>6}{met:>5}{answers.result():>12.1f}")


@click.command(help=__doc__)
@click.option("--tunnels", type=click.IntRange(1, 90_000), default=50_000, show_default=True)
@click.option("--routes", type=click.IntRange(0, 1_000_000), default=100_000, show_default=True)
@click.option("--seconds", type=click.FloatRange(0.1, 60), default=3, help="Of each steady strain.")
def main(tunnels: int, routes: int, seconds: float) -> None:
    if os.geteuid() != 0:
        raise Failure("this benchmark needs root, to make network namespaces")
    with ExitStack() as stack:
        site = Site(stack, tunnels, routes, seconds)
        trials: dict[str, Callable[[], None]] = {
            "nothing": site.quiet,
            f"a reload of {tunnels:,} tunnels and one more": site.reload,
            "the same, and fsync takes a second": site.slow_fsync,
            "a list of every tunnel": site.list_tunnels,
            "200 scrapers that read nothing": site.deaf_scrapers,
            "full CPU": site.full_cpu,
            "the same, flooding the ping's own port": site.flood,
            f"{routes:,} new routes": site.fill_routes,
            "route changes among them": site.change_routes,
            "a blocked log": site.blocked_log,
        }
        hardware = machine.hardware()
        click.echo(f"{hardware['cpu']}, {hardware['cpus']} CPUs. The goal is {GOAL_MS} ms a ping.")
        click.echo(f"{'through':<40}{'ping, ms':>9}{'lost':>6}{'met':>5}{'answer, ms':>12}")
        for title, strain in trials.items():
            with watching(site, title):
                strain()


if __name__ == "__main__":
    try:
        main()
    except Failure as error:
        sys.exit(str(error))
