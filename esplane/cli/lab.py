"""esplane lab: two sites and an IKE tunnel between them, in network namespaces."""

import fcntl
import os
import select
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_interface
from pathlib import Path
from typing import IO

import click

from esplane.cli import init
from esplane.cli.config_files import checked_text, create_secret_files
from esplane.toolkit import control, daemon
from esplane.toolkit.errors import Failure
from esplane.toolkit.messages import say

FOLDER = Path("/run/esplane-lab")
TOOLS = {"ip": "iproute2", "ping": "iputils-ping"}
PATIENCE_S = 60
FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid

A, B = (
    init.Site(name, ip_interface(lan), ip_interface(wan), None, "lan0", "wan0")
    for name, lan, wan in zip(init.NAMES, init.LANS, init.WANS, strict=True)
)
GATEWAY = {A.name: "esplane-site-a", B.name: "esplane-site-b"}
HOST = {A.name: "esplane-host-a", B.name: "esplane-host-b"}
NAMESPACES = {*GATEWAY.values(), *HOST.values()}
NEAR, FAR = (site.lan.ip + 9 for site in (A, B))
PING = f"netns exec {HOST[A.name]} ping -n -c 1 -w {{}} {FAR}"

GUIDE = """
  host-a -------- site-a ======= ESP ======= site-b -------- host-b
  {near}      {a.wan.ip}                {b.wan.ip}     {far}

host-a pings host-b once a second. In another terminal, try:

  sudo {esplane} show tunnels -c {config}
  sudo {esplane} trace -n 6 -c {config}
  sudo ip netns exec esplane-site-a tcpdump -n -c 4 -i wan0 esp
  sudo ip netns exec esplane-host-b iperf3 --server --one-off --daemon
  sudo ip netns exec esplane-host-a iperf3 --time 3 --client {far}
  sudo {esplane} show stats -c {config}

The configurations and logs are in {config.parent}. Ctrl-C removes the lab."""


def ip(words: str) -> str:
    done = subprocess.run(["ip", *words.split()], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"esplane lab: `ip {words}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def file_of(site: init.Site, suffix: str) -> Path:
    return FOLDER / f"{site.name}.{suffix}"


def existing_namespaces() -> set[str]:
    return NAMESPACES.intersection(ip("netns list").split())


def wire() -> None:
    for name in NAMESPACES:
        ip(f"netns add {name}")
        ip(f"-n {name} link set lo up")
    ip(f"-n {GATEWAY[A.name]} link add wan0 type veth peer name wan0 netns {GATEWAY[B.name]}")
    for site, address in (A, NEAR), (B, FAR):
        host = HOST[site.name]
        ip(f"-n {host} link add eth0 type veth peer name lan0 netns {GATEWAY[site.name]}")
        ip(f"-n {host} address add {address}/{site.lan.network.prefixlen} dev eth0")
        ip(f"-n {host} link set eth0 up")
        ip(f"-n {host} route add default via {site.lan.ip}")


def start(site: init.Site, peer: init.Site, keying: dict[str, object]) -> subprocess.Popen[bytes]:
    """Returns once the gateway is ready."""
    config, socket, state = (file_of(site, suffix) for suffix in ("yaml", "sock", "state"))
    settings = {"control_socket": str(socket), "state_directory": str(state)}
    text = checked_text(site.name, settings | init.settings_of(site, peer, keying), "esplane lab")
    create_secret_files({config: text})
    state.mkdir()
    with file_of(site, "log").open("w") as log:
        gateway = subprocess.Popen(
            ["ip", "netns", "exec", GATEWAY[site.name], *daemon.command_line("run", "-c", config)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | {"RUNTIME_DIRECTORY": str(state)},  # for DPDK's own files
            start_new_session=True,
        )
    deadline = time.monotonic() + PATIENCE_S
    try:
        while "ready:" not in file_of(site, "log").read_text(errors="replace"):
            check_running(site, gateway)
            if time.monotonic() > deadline:
                raise Failure(f"esplane lab: {site.name} did not start in {PATIENCE_S} s")
            time.sleep(0.05)
    except BaseException:
        gateway.kill()  # It may not be in its namespace yet, where remove() would look.
        gateway.wait()
        raise
    return gateway


def check_running(site: init.Site, gateway: subprocess.Popen[bytes]) -> None:
    if gateway.poll() is not None:
        log = file_of(site, "log").read_text(errors="replace").splitlines()
        raise Failure("\n".join([f"esplane lab: {site.name} stopped. Its log ends:", *log[-3:]]))


def run() -> None:
    wire()
    keying, _ = init.ike_keying(init.IKE_PROPOSAL)
    gateways = [(site, start(site, peer, keying)) for site, peer in ((B, A), (A, B))]
    control.request(file_of(A, "sock"), {"command": "up", "name": B.name}, PATIENCE_S)
    say("The tunnel is up, and a ping crosses it:")
    say(next(line for line in ip(PING.format(PATIENCE_S)).splitlines() if "bytes from" in line))
    esplane, config = shlex.quote(os.path.abspath(sys.argv[0])), file_of(A, "yaml")
    with suppress(KeyboardInterrupt):
        say(GUIDE.format(a=A, b=B, near=NEAR, far=FAR, esplane=esplane, config=config))
        while True:
            time.sleep(1)
            for site, gateway in gateways:
                check_running(site, gateway)
            with suppress(Failure):  # The user may have taken the tunnel down.
                ip(PING.format(1))


def end(pid: int) -> None:
    with suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb") as process:
        for number in signal.SIGTERM, signal.SIGKILL:
            signal.pidfd_send_signal(process.fileno(), number)
            if select.select([process], [], [], PATIENCE_S)[0]:
                return


def remove() -> None:
    """Ends only the gateways. A user's shell or tcpdump in a namespace is left running."""
    existing = existing_namespaces()
    for site in A, B:
        arguments = f"{daemon.DAEMON}\0run\0-c\0{file_of(site, 'yaml')}\0".encode()
        name = GATEWAY[site.name]
        for pid in ip(f"netns pids {name}").split() if name in existing else ():
            with suppress(FileNotFoundError, ProcessLookupError):
                if Path(f"/proc/{pid}/cmdline").read_bytes().endswith(arguments):
                    end(int(pid))
    for name in existing:
        ip(f"netns delete {name}")
    shutil.rmtree(FOLDER)


def lock() -> IO[str]:
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    file = (FOLDER / "lock").open("w")
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Failure("a lab is already running; `esplane lab --down` removes it") from None
    return file


def take_down() -> None:
    with suppress(FileNotFoundError), (FOLDER / "lock").open() as file:
        question = FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        if owner := FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, question))[-1]:
            end(owner)
    if FOLDER.exists():  # Its owner was killed.
        with lock():
            remove()


def bring_up() -> None:
    was_there = FOLDER.exists()
    if not was_there and (taken := existing_namespaces()):
        raise Failure(f"esplane lab: the namespace {min(taken)} is not the lab's; delete it first")
    with lock():
        if was_there:
            raise Failure("an earlier lab was killed; `esplane lab --down` removes what is left")
        try:
            run()
        finally:
            for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
                signal.signal(number, signal.SIG_IGN)
            remove()


@click.command()
@click.option("--down", is_flag=True, help="Remove the lab, running or killed.")
def lab(down: bool) -> None:
    """Build two sites in network namespaces, with an IKE tunnel between them.

    It needs root, and changes none of the machine's own interfaces or routes. It runs until
    Ctrl-C, and then removes everything that it made.
    """
    if os.geteuid() != 0:
        raise Failure("esplane lab needs root, to make network namespaces; run it with sudo")
    for tool, package in TOOLS.items():
        if not shutil.which(tool):
            raise Failure(f"esplane lab needs `{tool}`; install the Debian package {package}")
    if down and not FOLDER.exists():
        say("There is no lab.")
        return
    (take_down if down else bring_up)()
    say("The lab is removed.")
