"""`esplane run` as a child process, on DPDK devices."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from esplane.bench.program import Child, Json
from esplane.bench.scenario import LOCAL, OUTBOUND, Scenario
from esplane.bench.tester import check_counters
from esplane.toolkit import control, daemon
from esplane.toolkit.errors import Failure

START_TIMEOUT_S = 60
PEER_MAC = "02:00:00:00:00:09"
PCAP_MACS = bytes.fromhex("027063617000 020000000001")  # to the first net_pcap port
# Addresses give the ports twins in Linux, which must not appear among the machine's interfaces.
OWN_NETWORK = ("unshare", "--map-root-user", "--net")


@dataclass(frozen=True)
class Site:
    """What a deployed gateway has beyond its tunnels: the ports' keys, and others."""

    ports: Json = field(
        default_factory=lambda: {
            "lan": {"address": "192.0.2.1/24"},
            "wan": {"address": f"{LOCAL}/24", "gateway": "203.0.113.254"},
        }
    )
    settings: Json = field(default_factory=dict)


def wait_until(child: Child, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not condition():
        if child.process.poll() is not None:
            child.explain_exit()
        if time.monotonic() > deadline:
            raise Failure(f"{child.name} passed no traffic within {START_TIMEOUT_S} s")
        time.sleep(0.02)


class Gateway(Child):
    """Receives on the first device and sends on the second. Without a site, its ports are bare."""

    def __init__(
        self,
        scenario: Scenario,
        devices: Sequence[str],
        mtu: int,
        cpu: int,
        folder: Path,
        site: Site | None = None,
    ) -> None:
        roles = ("lan", "wan") if scenario.direction == OUTBOUND else ("wan", "lan")
        self.socket_path, self.direction = folder / "control", scenario.direction
        config = scenario.write_config(
            folder / "gateway.yaml",
            cores=[cpu],
            control_socket=str(self.socket_path),
            state_directory=str(folder),
            ports={
                role: {"device": device, "peer_mac": PEER_MAC, "mtu": mtu}
                | (site.ports[role] if site else {})
                for role, device in zip(roles, devices, strict=True)
            },
            **(site.settings if site else {}),
        )
        self.started = time.monotonic()
        command = [*(OWN_NETWORK if site else ()), *daemon.command_line("run", "-c", config)]
        super().__init__(daemon.DAEMON, command, [cpu], {"RUNTIME_DIRECTORY": str(folder)})

    def stats(self) -> Json:
        """Empty until it is up."""
        try:
            return control.request(self.socket_path, {"command": "stats"})
        except Failure:
            return {}

    def sent(self) -> int:
        stats = self.stats()
        if not stats:
            return 0
        check_counters(stats)
        return int(stats["directions"][self.direction]["packets"])
