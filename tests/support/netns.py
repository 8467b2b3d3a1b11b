"""Hosts, cables and live gateways in network namespaces of the test's own. Needs root.

    def test_ping_crosses_the_tunnel(lab):
        sites = TwoSites(lab).start()
        assert sites.west_host.ping(EAST_HOST[4]) == 3

TwoSites is in support.sites.
"""

import contextlib
import ctypes
import itertools
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import yaml
from scapy.all import rdpcap

from esplane.toolkit import control
from esplane.toolkit.errors import Failure
from support.paths import ESPLANED
from support.state import lose_memory

CLONE_NEWNET = 0x40000000
SO_RCVBUFFORCE = 33
# Seconds for something that must happen. Only a failing test waits so long.
PATIENCE = 60


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the condition's first true value. `what` may be a function, to describe a failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


class Process(subprocess.Popen):
    """A background program, with its output in a file."""

    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with log_path.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            super().__init__(command, **streams | options)

    @property
    def log(self):
        """All that it has said so far. A gateway's lines pass through a thread of their own."""
        wait_until(lambda: not self._is_logging(), "the log's thread to catch up")
        return self.log_path.read_text(errors="replace")

    def _is_logging(self):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads = Path(f"/proc/{self.pid}/task").glob("*/stat")
            return any(re.search(r"\(log\) [RD]", stat.read_text()) for stat in threads)

    def resident_kb(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    def wait_for(self, text):
        wait_until(lambda: text in self.log, lambda: f"{text!r} in:\n{self.log}")
        return self

    def stop(self, how=signal.SIGTERM):
        self.send_signal(how)
        return self.wait(PATIENCE)


class Namespace:
    """One machine. A command is a shell script, or a list of words."""

    def __init__(self, lab, label):
        self.lab, self.label = lab, label
        self.name = f"{lab.name}-{label}"
        subprocess.run(["ip", "netns", "add", self.name], check=True)

    def _command(self, command):
        words = ["sh", "-ec", command] if isinstance(command, str) else map(str, command)
        return ["nsenter", f"--net=/run/netns/{self.name}", *words]

    def run(self, command, check=True, timeout=60):
        """Returns its stdout and stderr."""
        done = subprocess.run(
            self._command(command),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=self.lab.folder,
            timeout=timeout,
        )
        if check and done.returncode:
            pytest.fail(f"{self.label}: {command} exited with {done.returncode}:\n{done.stdout}")
        return done.stdout

    def start(self, command, **options):
        """Starts a Process, which ends with the lab at the latest. A script is one command."""
        command = f"exec {command}" if isinstance(command, str) else command
        log = self.lab.folder / f"{self.label}-{len(self.lab.processes)}.log"
        process = Process(self._command(command), log, **{"cwd": self.lab.folder} | options)
        self.lab.processes.append(process)
        return process

    @contextlib.contextmanager
    def entered(self):
        """Puts this thread in the namespace. A socket that it opens meanwhile stays there."""
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as there:
            assert setns(there.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert setns(home.fileno(), CLONE_NEWNET) == 0

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_DGRAM, protocol=0):
        with self.entered():
            opened = self.lab.cleanups.enter_context(socket.socket(family, kind, protocol))
        opened.settimeout(PATIENCE)
        if kind != socket.SOCK_STREAM:  # so that nothing is lost while the test is not reading
            opened.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)
        return opened

    def sysctl(self, settings):
        with self.entered():
            for key, value in settings.items():
                Path("/proc/sys", *key.split(".")).write_text(str(value))

    def address(self, interface, *addresses, via=()):
        """Adds addresses, and default routes."""
        lines = [f"ip address add {address} dev {interface}" for address in addresses]
        lines += [f"ip route add default via {router} dev {interface}" for router in via]
        self.run("\n".join(lines))
        return self

    def forward(self):
        """Makes it an ordinary Linux router."""
        self.sysctl({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})
        return self

    def bridge_to_tap(self, interface, options=""):
        """Leads the interface's cable on to tap-INTERFACE, for a virtual machine in here."""
        self.run(f"""
            ip link add name bridge-{interface} up type bridge mcast_snooping 0
            ip tuntap add tap-{interface} mode tap {options}
            ip link set tap-{interface} up master bridge-{interface}
            ip link set {interface} master bridge-{interface}
        """)

    def link(self, interface):
        """What `ip address` says of the interface, or None if there is none."""
        links = json.loads(self.run(["ip", "-json", "address"]))
        return next((link for link in links if link["ifname"] == interface), None)

    def has_carrier(self, interface):
        return "LOWER_UP" in self.link(interface)["flags"]

    def wait_for_links(self):
        """Linux drops what is sent on an interface until it has noticed the carrier."""

        def unnoticed():
            links = json.loads(self.run(["ip", "-json", "link"]))
            return [x["ifname"] for x in links if {"LOWER_UP", "NO-CARRIER"} <= set(x["flags"])]

        wait_until(lambda: not unnoticed(), lambda: f"Linux to notice {unnoticed()}")

    def ping(self, address, count=3, options="", wait=10):
        """Returns how many were answered."""
        # One process each, since ping waits just two round trips for any answer but its first.
        once = f"ping -n -c 1 -W {wait} {options} {address}"
        output = self.run("\n".join([f"{once} || true"] * count))
        return len(re.findall(r"bytes from \S+ icmp_seq", output))

    @contextlib.contextmanager
    def capture(self, interface, expression="", limit=100_000, until=None):
        """Gives a list, which holds scapy's frames once the block has ended.

        The block does not end before `until`, if given, is true of the frames so far.
        """
        path = self.lab.folder / f"{self.label}-{len(self.lab.processes)}.pcap"
        options = ["-Z", "root", "-B", "32768", "-s", "20000", "--immediate-mode", "-U", "-w", path]
        tcpdump = self.start(["tcpdump", "-n", "-i", interface, "-c", limit, *options, expression])
        tcpdump.wait_for("listening on")
        frames = []
        yield frames
        if until:
            wait_until(lambda: until(rdpcap(str(path)) if path.stat().st_size else []), "frames")
        # It leaves behind what it has not read, so let it go to sleep first.
        status = Path(f"/proc/{tcpdump.pid}/status")
        wait_until(lambda: re.search("State:\t[SZ]", status.read_text()), "tcpdump to catch up")
        tcpdump.stop()
        frames.extend(rdpcap(str(path)))


class LiveGateway(Namespace):
    """A machine that runs esplane. `config` is its file, to edit before launch() or reload()."""

    def __init__(self, lab, label):
        super().__init__(lab, label)
        self.path = lab.folder / f"{label}.yaml"
        self.process = None
        self.wrapper = []  # words before the daemon's command
        self.config = {
            "control_socket": str(lab.sockets / label),
            "state_directory": str(lab.folder / f"{label}-state"),
            "ports": {},
            "tunnels": [],
        }

    def port(self, name, interface=None, driver="net_af_packet", **settings):
        """Adds a port on the interface, which by default has the port's name."""
        device = f"{driver}{len(self.config['ports'])},iface={interface or name}"
        self.config["ports"][name] = {"device": device} | settings
        return self

    def write(self):
        self.path.write_text(yaml.safe_dump(json.loads(json.dumps(self.config)), sort_keys=False))
        return self.path

    def launch(self, *flags, wait=True):
        self.process = self.start([*self.wrapper, ESPLANED, "run", "-c", self.write(), *flags])
        return self.ready() if wait else self

    def ready(self):
        def answers():
            assert self.process.poll() is None, f"{self.label} ended:\n{self.process.log}"
            with contextlib.suppress(Failure):
                return self.ask("stats")

        wait_until(answers, f"{self.label} to start")
        self.wait_for_links()
        return self

    def ask(self, command, **arguments):
        return control.request(self.config["control_socket"], {"command": command} | arguments)

    def reload(self):
        return self.ask("reload", path=str(self.write()))

    @property
    def drops(self):
        return {name: count for name, count in self.ask("stats")["drops"].items() if count}

    def wait_for_drop(self, name):
        """Returns how many there have been."""
        return wait_until(lambda: self.drops.get(name), lambda: f"{name}, with {self.drops}")

    def stop(self):
        assert self.process.stop() == 0, self.process.log
        self.process = None

    def kill(self):
        self.process.stop(signal.SIGKILL)
        self.process = None


class Lab:
    """Owns the namespaces and all that runs in them. Many can run at once."""

    def __init__(self, folder):
        self.folder = folder
        self.name = f"esplane-{secrets.token_hex(4)}"
        self.sockets = Path(tempfile.mkdtemp(prefix="lab"))  # a socket's path must be short
        self.namespaces, self.processes = [], []
        self.cleanups = contextlib.ExitStack()
        self._indexes = itertools.count(10_000, 2)

    def host(self, label, kind=Namespace):
        namespace = kind(self, label)
        self.namespaces.append(namespace)
        namespace.sysctl({"net.ipv6.conf.default.accept_dad": 0})
        namespace.run(["ip", "link", "set", "lo", "up"])
        return namespace

    def gateway(self, label):
        return self.host(label, LiveGateway)

    def cable(self, one, its_end, other, other_end, mtu=1500):
        """A veth pair, with Linux's default offloads."""
        # Where both ends have the same index, Linux takes up to a second to notice the link.
        index = next(self._indexes)
        one.run(
            f"ip link add name {its_end} index {index} up mtu {mtu} type veth"
            f" peer name {other_end} index {index + 1} mtu {mtu} netns {other.name}"
        )
        other.run(["ip", "link", "set", "dev", other_end, "up"])
        for namespace, end in (one, its_end), (other, other_end):
            wait_until(lambda n=namespace, e=end: n.link(e)["operstate"] == "UP", f"{end}'s link")

    def switch(self, label, *ends):
        """Joins the ends, each a namespace and a name for its interface, through a bridge."""
        switch = self.host(label)
        switch.run("ip link add name bridge up type bridge mcast_snooping 0")
        for number, (namespace, interface) in enumerate(ends):
            self.cable(switch, f"port{number}", namespace, interface)
            switch.run(f"ip link set dev port{number} master bridge")
        return switch

    def close(self):
        """A gateway that is still meant to be running must end well."""
        gateways = [n for n in self.namespaces if isinstance(n, LiveGateway) and n.process]
        try:
            for gateway in gateways:
                gateway.process.terminate()
            for gateway in gateways:
                print(f"--- {gateway.label}\n{gateway.process.log}")
            for gateway in gateways:
                assert gateway.process.wait(PATIENCE) == 0, gateway.process.log
        finally:
            self._remove()

    def _remove(self):
        self.cleanups.close()
        for process in self.processes:
            process.stop(signal.SIGKILL)
        for namespace in self.namespaces:
            # The children of what the test started: nothing else can be in there.
            for pid in subprocess.check_output(["ip", "netns", "pids", namespace.name]).split():
                if int(pid) != os.getpid():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(pid), signal.SIGKILL)
            subprocess.run(["ip", "netns", "delete", namespace.name], check=True)
        shutil.rmtree(self.sockets)
        lose_memory(self.folder)


@pytest.fixture
def lab(tmp_path):
    with contextlib.closing(Lab(tmp_path)) as made:
        yield made
