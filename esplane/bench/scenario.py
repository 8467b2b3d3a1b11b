"""What is measured: the tunnels, and the configuration of the gateway at either end."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from esplane.bench.program import Json
from esplane.toolkit import keys
from esplane.toolkit.configs import as_yaml, mirrored
from esplane.toolkit.outputs import write_text

OUTBOUND, INBOUND = "outbound", "inbound"
PROTOCOLS = ("esp", "ah")
TUNNELS_MAX = 100_000
LOCAL, LOCAL_NETWORK = "203.0.113.1", "192.0.2.0/24"
REMOTE, REMOTE_NETWORK = "203.0.113.2", "198.51.100.0/24"
MORE_REMOTES, MORE_NETWORKS = IPv4Address("198.18.0.0"), IPv4Address("10.0.0.0")
FIRST_SPI = 0x1000
CRYPTO_DRIVER = "crypto_aesni_mb"  # for the cryptodev engine


def keyed(protocol: str, proposal: str, spi: int) -> Json:
    """An esp: or ah: section with throwaway keys."""
    return {"proposal": proposal} | {
        way: keys.fresh_sa(proposal, protocol == "ah") | {"spi": spi + offset}
        for offset, way in enumerate(("out", "in"))
    }


@dataclass(frozen=True)
class Scenario:
    """With neither esp nor ah, the gateway only forwards."""

    esp: str | None = "aes128-sha1"
    ah: str | None = None
    mode: str = "tunnel"
    compress: bool = False
    direction: str = OUTBOUND
    tunnel_count: int = 1
    engine: str = "auto"
    replay_window: int = 1024
    user_tunnels: Sequence[Json] = field(default=(), repr=False, compare=False)

    @property
    def protects(self) -> bool:
        return bool(self.esp or self.ah)

    @property
    def label(self) -> str:
        parts = [f"AH {self.ah}"] * bool(self.ah) + [f"ESP {self.esp}"] * bool(self.esp)
        extras = ["transport"] * (self.mode != "tunnel") + ["IPComp"] * self.compress
        return ", ".join([" over ".join(parts) or "plain forwarding", *extras])

    def tunnel(self, index: int) -> Json:
        remote = str(MORE_REMOTES + index) if index else REMOTE
        tunnel: Json = {"name": f"t{index}", "local": LOCAL, "remote": remote, "mode": self.mode}
        if self.mode == "tunnel":
            network = f"{MORE_NETWORKS + 64 * index}/26" if index else REMOTE_NETWORK
            tunnel |= {"local_ts": [LOCAL_NETWORK], "remote_ts": [network]}
        tunnel |= {"replay_window": self.replay_window, "compress": self.compress}
        for offset, (protocol, proposal) in enumerate(
            zip(PROTOCOLS, (self.esp, self.ah), strict=True)
        ):
            if proposal:
                tunnel[protocol] = keyed(protocol, proposal, FIRST_SPI + 4 * index + 2 * offset)
        return tunnel

    @cached_property
    def tunnels(self) -> list[Json]:
        """As the gateway under test has them."""
        return list(self.user_tunnels) or list(map(self.tunnel, range(self.tunnel_count)))

    @cached_property
    def far_tunnels(self) -> list[Json]:
        return [mirrored(tunnel) for tunnel in self.tunnels]

    @property
    def sender_tunnels(self) -> list[Json]:
        """As the end that protects the traffic has them."""
        return self.tunnels if self.direction == OUTBOUND else self.far_tunnels

    def far_end(self) -> "Scenario":
        """The same traffic, at the other gateway."""
        direction = INBOUND if self.direction == OUTBOUND else OUTBOUND
        return replace(self, direction=direction, user_tunnels=self.far_tunnels)

    def write_config(self, path: Path, far: bool = False, **settings: Any) -> Path:
        settings = {"legacy_algorithms": True, "crypto_engine": self.engine, **settings}
        if self.engine == "cryptodev":
            settings["crypto_devices"] = f"{CRYPTO_DRIVER}0"
        if not self.protects:
            settings["default"] = "bypass"
        lines = [f"{key}: {as_yaml(value)}" for key, value in settings.items()]
        if self.protects:
            tunnels = self.far_tunnels if far else self.tunnels
            lines += ["tunnels:", *(f"  - {as_yaml(tunnel)}" for tunnel in tunnels)]
        write_text(path, "\n".join(lines) + "\n", 0o600)
        return path
