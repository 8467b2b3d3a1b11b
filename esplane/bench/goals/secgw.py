"""DPDK's ipsec-secgw: built from the source in Debian's dpdk-doc, and run on net_pcap."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from esplane.bench import machine
from esplane.bench.program import Child, versions
from esplane.bench.scenario import OUTBOUND, Scenario
from esplane.toolkit.errors import Failure
from esplane.toolkit.outputs import scratch_folder

NAME = "ipsec-secgw"
EXAMPLES = Path("/usr/share/dpdk/examples")
# net_pcap has neither RSS nor checksum offload, and the program refuses a port without them.
PATCHES = {
    "= RTE_ETH_MQ_RX_RSS,": "= RTE_ETH_MQ_RX_NONE,",
    ".offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM,": ".offloads = 0,",
}
ALGORITHMS = {
    "aes128-sha1": "cipher_algo aes-128-cbc cipher_key {cipher_key} "
    "auth_algo sha1-hmac auth_key {integrity_key}",
    "aes256-sha256": "cipher_algo aes-256-cbc cipher_key {cipher_key} "
    "auth_algo sha256-hmac auth_key {integrity_key}",
    "aes128gcm16": "aead_algo aes-128-gcm aead_key {cipher_key}",
}


@dataclass(frozen=True)
class Settings:
    driver: str
    action: str
    library: bool

    def __str__(self) -> str:
        return f"{self.driver}, {self.action}" + ", -l" * self.library


# All that work. The comparison takes, in each row, whichever is fastest.
DRIVERS = {
    "aes128-sha1": ["crypto_aesni_mb"],
    "aes256-sha256": ["crypto_aesni_mb"],
    "aes128gcm16": ["crypto_aesni_gcm", "crypto_aesni_mb"],
}
ACTIONS = (("no-offload", True), ("cpu-crypto", True), ("no-offload", False))


def compile_in(folder: Path) -> Path:
    source = Path(shutil.copytree(EXAMPLES / NAME, folder / NAME))
    text = (source / f"{NAME}.c").read_text()
    for old, new in PATCHES.items():
        text = text.replace(old, new)
    (source / f"{NAME}.c").write_text(text)
    # -march=native comes last, or pkg-config's own -march would win.
    flags = f"-O3 $$(pkg-config --cflags libdpdk) -march=native -I{EXAMPLES}/common"
    done = subprocess.run(
        ["make", "shared", f"CFLAGS={flags} -DALLOW_EXPERIMENTAL_API -w"],
        cwd=source,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise Failure(f"{NAME} does not build (it needs libdpdk-dev): {done.stderr[-600:]}")
    return source / "build" / f"{NAME}-shared"


def build() -> Path:
    """Once for each CPU and release of DPDK, into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "esplane"
    program = cache / f"{NAME}-{versions()['dpdk']}-{machine.cpu_signature()}"
    if not program.exists():
        if not (EXAMPLES / NAME).is_dir():
            raise Failure(f"{EXAMPLES / NAME} is missing: install Debian's dpdk-doc")
        cache.mkdir(parents=True, exist_ok=True)
        with scratch_folder() as folder:
            partial = shutil.copy(compile_in(folder), program.with_suffix(f".{os.getpid()}"))
        Path(partial).replace(program)
    return program


def rules(scenario: Scenario, settings: Settings) -> str:
    sender = scenario.sender_tunnels[0]
    sa = sender["esp"]["out"]
    way = "out" if scenario.direction == OUTBOUND else "in"
    keys = {name: bytes.fromhex(key[2:]).hex(":") for name, key in sa.items() if name != "spi"}
    destination = f"{sender['remote']}/32" if way == "out" else sender["remote_ts"][0]
    return (
        f"sp ipv4 {way} esp protect {sa['spi']} pri 1 src {sender['local_ts'][0]} "
        f"dst {sender['remote_ts'][0]} sport 0:65535 dport 0:65535\n"
        f"sa {way} {sa['spi']} {ALGORITHMS[sender['esp']['proposal']].format(**keys)} "
        f"mode ipv4-tunnel src {sender['local']} dst {sender['remote']} type {settings.action}\n"
        f"rt ipv4 dst {destination} port 1\n"
    )


class Secgw(Child):
    """Receives on the first device and sends on the second."""

    LAST_LINES = 12

    def __init__(
        self,
        scenario: Scenario,
        settings: Settings,
        devices: Sequence[str],
        mtu: int,
        cpu: int,
        folder: Path,
    ) -> None:
        (folder / "rules").write_text(rules(scenario, settings))
        self.socket_path = folder / "dpdk/rte/dpdk_telemetry.v2"
        command = [
            *(str(build()), f"--lcores=0@{cpu}", "--no-pci", "--no-huge", "-m", "512"),
            *("--no-shconf", *(f"--vdev={device}" for device in (settings.driver, *devices))),
            *("--", "-p", "3", *["-u", "1"] * (scenario.direction != OUTBOUND)),
            *("--config", "(0,0,0)", "-f", str(folder / "rules"), "--mtu", str(mtu)),
            *["-l"] * settings.library,
        ]
        super().__init__(NAME, command, [cpu], {"RUNTIME_DIRECTORY": str(folder)})

    def sent(self) -> int:
        """0 until it is up."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as telemetry:
            telemetry.settimeout(10)
            try:
                telemetry.connect(str(self.socket_path))
                room = json.loads(telemetry.recv(1024))["max_output_len"]
                telemetry.send(b"/ethdev/stats,1")
                stats = json.loads(telemetry.recv(room))["/ethdev/stats"] or {}
            except (FileNotFoundError, ConnectionError):
                return 0
        return int(stats.get("opackets", 0))
