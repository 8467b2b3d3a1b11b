"""`esplane run` as a child process, on DPDK devices."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from esplane.bench.program import Child, Json
from esplane.bench.scenario import OUTBOUND, Scenario
from esplane.bench.tester import check_counters
from esplane.toolkit import control, daemon
from esplane.toolkit.errors import Failure

START_TIMEOUT_S = 60
PEER_MAC = "02:00:00:00:00:09"


def wait_until(child: Child, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not condition():
        if child.process.poll() is not None:
            child.explain_exit()
        if time.monotonic() > deadline:
            raise Failure(f"{child.name} passed no traffic within {START_TIMEOUT_S} s")
        time.sleep(0.02)


class Gateway(Child):
    """Receives on the first device and sends on the second."""

    def __init__(
        self, scenario: Scenario, devices: Sequence[str], mtu: int, cpu: int, folder: Path
    ) -> None:
        roles = ("lan", "wan") if scenario.direction == OUTBOUND else ("wan", "lan")
        self.socket_path = folder / "control"
        config = scenario.write_config(
            folder / "gateway.yaml",
            cores=[cpu],
            control_socket=str(self.socket_path),
            state_directory=str(folder),
            ports={
                role: {"device": device, "peer_mac": PEER_MAC, "mtu": mtu}
                for role, device in zip(roles, devices, strict=True)
            },
        )
        self.started = time.monotonic()
        command = daemon.command_line("run", "-c", config)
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
        return int(stats["packets"]["out"])
