"""One TCP stream through two gateways: esplane's kinds of port, beside other user-space tunnels.

    sudo python -m esplane.bench.tcp

Everything runs in network namespaces of its own, which it removes.
"""

import json
import os
import secrets
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from esplane.bench import machine, publish
from esplane.bench.stalls import ip
from esplane.report import terminal
from esplane.report.page import Block, Table, Text
from esplane.toolkit import daemon, keys
from esplane.toolkit.configs import as_yaml
from esplane.toolkit.errors import Failure

PROPOSAL = "aes128gcm16"
WIREGUARD_MODULE = "golang.zx2c4.com/wireguard"
YARDSTICK = "wireguard-go"
PATIENCE_S = 60
SWANCTL = """connections {{ bench {{
  remote_addrs = {peer.wan}
  local {{ auth = psk }}
  remote {{ auth = psk }}
  children {{ bench {{
    local_ts = {site.lan}.0/24
    remote_ts = {peer.lan}.0/24
    esp_proposals = {proposal}
    start_action = {action}
  }} }}
}} }}
secrets {{ ike {{ secret = {secret} }} }}
"""
STRONGSWAN = """charon-systemd {{
  load = random nonce aesni openssl kdf kernel-libipsec! kernel-netlink socket-default vici
  journal {{ default = -1 }}
  plugins {{ vici {{ socket = {uri} }} }}
}}
"""


class Site(NamedTuple):
    host: str
    gateway: str
    lan: str
    wan: str


class Rate(NamedTuple):
    gbps: float
    per_cpu_second: float  # gigabits, by the CPU time of both gateways' processes


class Network:
    """host - gateway = gateway - host, on veth pairs with Linux's default offloads."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.gateways: list[subprocess.Popen[bytes]] = []
        west, east = self.sites = [
            Site(f"esplane-{os.getpid()}-host{n}", f"esplane-{os.getpid()}-gateway{n}", lan, wan)
            for n, lan, wan in ((1, "192.0.2", "203.0.113.1"), (2, "198.51.100", "203.0.113.2"))
        ]
        self.pairs = (west, east), (east, west)
        for name in west.host, west.gateway, east.host, east.gateway:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        ip(f"-n {west.gateway} link add wan0 type veth peer name wan0 netns {east.gateway}")
        for site in self.sites:
            ip(f"-n {site.host} link add eth0 up type veth peer name lan0 netns {site.gateway}")
            ip(f"-n {site.host} address add {site.lan}.10/24 dev eth0")
            ip(f"-n {site.host} route add default via {site.lan}.1")
            for name, address in ("lan0", f"{site.lan}.1"), ("wan0", site.wan):
                ip(f"-n {site.gateway} address add {address}/24 dev {name}")
                ip(f"-n {site.gateway} link set {name} up")
            self.run(site.gateway, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")

    def run(self, namespace: str, *words: str) -> subprocess.CompletedProcess[str]:
        command = ["ip", "netns", "exec", namespace, *words]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def spawn(self, namespace: str, *words: str, **settings: str) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            command = ["ip", "netns", "exec", namespace, *words]
            process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | settings)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if time.monotonic() > deadline or any(g.poll() is not None for g in self.gateways):
                log = (self.folder / "log").read_text(errors="replace").splitlines()
                raise Failure("\n".join([f"{what} did not come up", *log[-3:]]))
            time.sleep(0.05)

    def cpu_seconds(self) -> float:
        stats = (Path(f"/proc/{gateway.pid}/stat").read_text() for gateway in self.gateways)
        ticks = sum(
            int(field) for stat in stats for field in stat.rpartition(")")[2].split()[11:13]
        )
        return ticks / os.sysconf("SC_CLK_TCK")

    def measure(self, seconds: int) -> Rate:
        west, east = self.sites
        server = f"{east.lan}.10"
        self.spawn(east.host, "iperf3", "--server", "--one-off")
        self.wait_until(lambda: self.run(east.host, "ss", "-Hltn").stdout, "iperf3")
        ping = ("ping", "-c1", "-W1", server)
        self.wait_until(lambda: not self.run(west.host, *ping).returncode, "the tunnel")
        before = self.cpu_seconds()
        client = self.run(west.host, "iperf3", "--json", f"--time={seconds}", "--client", server)
        report = json.loads(client.stdout)
        if "error" in report:
            raise Failure(f"iperf3: {report['error']}")
        total = report["end"]["sum_received"]
        used = self.cpu_seconds() - before
        return Rate(total["bits_per_second"] / 1e9, 8 * total["bytes"] / 1e9 / used)


def start_esplane(network: Network, driver: str | None = None, in_udp: bool = False) -> None:
    """With `ports: linux`, unless there is a DPDK driver. Each has half of the CPUs."""
    sas = [keys.fresh_sa(PROPOSAL) for _ in network.sites]
    cpus = sorted(os.sched_getaffinity(0))
    for index, (site, peer) in enumerate(network.pairs):
        ports = {
            "lan": {"device": f"{driver}0,iface=lan0", "address": f"{site.lan}.1/24"},
            "wan": {"device": f"{driver}1,iface=wan0", "address": f"{site.wan}/24"},
        }
        tunnel = {"name": "bench", "local": site.wan, "remote": peer.wan, "udp_encap": in_udp}
        tunnel |= {"local_ts": f"{site.lan}.0/24", "remote_ts": f"{peer.lan}.0/24"}
        config = {
            "control_socket": f"control{index}",
            "state_directory": f"state{index}",
            "cores": cpus[index::2] or cpus,
            "ports": ports if driver else "linux",
            "tunnels": [
                tunnel | {"esp": {"proposal": PROPOSAL, "out": sas[index], "in": sas[1 - index]}}
            ],
        }
        path = network.folder / f"{index}.yaml"
        path.write_text(as_yaml(config))
        words = daemon.command_line("run", "-c", path)
        folder = str(network.folder)
        network.gateways.append(network.spawn(site.gateway, *words, RUNTIME_DIRECTORY=folder))


def start_wireguard(network: Network, program: Path) -> None:
    private = [X25519PrivateKey.generate() for _ in network.sites]
    for index, (site, peer) in enumerate(network.pairs):
        name = f"wg{os.getpid()}-{index}"
        control = Path(f"/var/run/wireguard/{name}.sock")
        network.gateways.append(network.spawn(site.gateway, str(program), "--foreground", name))
        network.wait_until(control.exists, YARDSTICK)
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(control))
            client.sendall(
                f"set=1\nprivate_key={private[index].private_bytes_raw().hex()}\nlisten_port=51820\n"
                f"public_key={private[1 - index].public_key().public_bytes_raw().hex()}\n"
                f"endpoint={peer.wan}:51820\nallowed_ip={peer.lan}.0/24\n\n".encode()
            )
            client.recv(100)
        ip(f"-n {site.gateway} link set {name} up")
        ip(f"-n {site.gateway} route add {peer.lan}.0/24 dev {name}")


def start_libipsec(network: Network) -> None:
    secret = secrets.token_hex(16)
    for index, (site, peer) in enumerate(network.pairs):
        settings, connections, vici = (
            network.folder / f"{index}.{x}" for x in ("conf", "ctl", "vici")
        )
        settings.write_text(STRONGSWAN.format(uri=f"unix://{vici}"))
        connections.write_text(
            SWANCTL.format(
                site=site,
                peer=peer,
                proposal=PROPOSAL,
                secret=secret,
                action=("none", "start")[index],
            )
        )
        charon = daemon.find_program().with_name("charon")
        program = str(charon) if charon.exists() else "/usr/sbin/charon-systemd"
        network.gateways.append(network.spawn(site.gateway, program, STRONGSWAN_CONF=str(settings)))
        network.wait_until(vici.exists, "charon")
        network.run(
            site.gateway, "swanctl", "--load-all", f"--file={connections}", f"--uri=unix://{vici}"
        )


def build_wireguard(folder: Path) -> Path:
    command = ["go", "install", f"{WIREGUARD_MODULE}@latest"]
    settings = os.environ | {"GOBIN": str(folder.absolute())}
    if not shutil.which("go") or subprocess.run(command, env=settings, check=False).returncode:
        raise Failure(f"`{' '.join(command)}` failed: it needs a newer Go than Debian 12's")
    return folder / "wireguard"


def wireguard_version(program: Path) -> str:
    lines = subprocess.check_output(["go", "version", "-m", program], text=True).splitlines()
    return next(words[2] for line in lines if (words := line.split())[0] == "mod")


def table_of(rates: dict[str, list[Rate]]) -> Table:
    medians = {
        name: Rate(*map(statistics.median, zip(*each, strict=True))) for name, each in rates.items()
    }
    unit = medians.get(YARDSTICK)
    rows = [
        [
            name,
            f"{rate.gbps:.2f}",
            f"{rate.gbps / unit.gbps:.2f}" if unit else "-",
            f"{rate.per_cpu_second:.2f}",
        ]
        for name, rate in medians.items()
    ]
    columns = ["gateways", "Gbit/s", f"times {YARDSTICK}", "Gbit per CPU-second"]
    return Table("One TCP stream", columns, rows)


@click.command()
@click.option("--seconds", default=4, show_default=True, help="The length of each trial.")
@click.option("--rounds", default=3, show_default=True, help="Trials of each, taken in turns.")
@click.option("--only", multiple=True, help="Run the gateways whose names hold this text.")
@click.option("--tools", type=Path, default="build", show_default=True, help="For wireguard-go.")
@click.option("--docs", type=Path, help="Rewrite the measured part of this Markdown page.")
def main(seconds: int, rounds: int, only: tuple[str, ...], tools: Path, docs: Path | None) -> None:
    """Measure one iperf3 stream from host to host, through each pair of gateways."""
    head = machine.result_head("tcp")
    starts: dict[str, Callable[[Network], None]] = {
        "esplane, `ports: linux`, ESP in UDP": partial(start_esplane, in_udp=True),
        "esplane, `ports: linux`, bare ESP": start_esplane,
        "esplane, AF_PACKET, bare ESP": partial(start_esplane, driver="net_af_packet"),
        "esplane, AF_XDP, bare ESP": partial(start_esplane, driver="net_af_xdp"),
        "strongSwan's kernel-libipsec": start_libipsec,
    }
    load = head["hardware"]["load_average"]
    note = f"Medians of {rounds} runs of {seconds} s, begun at a load average of {load}."
    try:
        program = build_wireguard(tools)
        starts[YARDSTICK] = partial(start_wireguard, program=program)
        note += f" {YARDSTICK} is {wireguard_version(program)}."
    except Failure as failure:
        note += f" {YARDSTICK} is left out, since {failure}."
    names = [name for name in starts if not only or any(text in name for text in only)]
    rates: dict[str, list[Rate]] = {name: [] for name in names}
    for name in names * rounds:
        with ExitStack() as stack:
            network = Network(stack)
            starts[name](network)
            rates[name].append(network.measure(seconds))
    blocks: list[Block] = [table_of(rates), Text(note)]
    terminal.show([Text(machine.describe(head)), *blocks])
    if docs:
        publish.rewrite(docs, head, blocks)


if __name__ == "__main__":
    main()
