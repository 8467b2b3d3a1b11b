"""Tunnels with made-up addresses and keys, and the configuration file that holds them."""

import hashlib
import os
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import yaml

from esplane.toolkit.configs import mirrored
from support import ip
from support.suites import Suite

LOCAL = {4: "203.0.113.1", 6: "2001:db8:ffff::1"}
LAN = {4: "192.0.2.0/24", 6: "2001:db8:a::/48"}
LAN_HOST = {4: "192.0.2.10", 6: "2001:db8:a::10"}
# DPDK's software crypto devices.
DEVICES = {
    "aesni_mb": ["crypto_aesni_mb0"],
    "openssl": ["crypto_openssl0"],
    "scheduler": [
        "crypto_aesni_mb0",
        "crypto_scheduler0,worker=crypto_aesni_mb0,mode=multi-core,"
        f"corelist={max(os.sched_getaffinity(0))}",
    ],
}


def on_device(name):
    return {"crypto_engine": "cryptodev", "crypto_devices": DEVICES[name]}


@dataclass
class Sa:
    suite: Suite
    spi: int
    sequence: int

    def _key(self, label, algorithm):
        length = algorithm.key_length if algorithm else 0
        return hashlib.shake_128(f"{label} {self.spi}".encode()).digest(length)

    def __post_init__(self):
        self.cipher_key = self._key("cipher", self.suite.cipher)
        self.integrity_key = self._key("integrity", self.suite.mac)

    def settings(self):
        keys = {"cipher_key": self.cipher_key, "integrity_key": self.integrity_key}
        written = {name: f"0x{key.hex()}" for name, key in keys.items() if key}
        return {"spi": self.spi, "sequence": self.sequence, **written}


class Tunnel:
    """Tunnel `number` has a peer, subnets, SPIs and keys of its own.

    In tunnel mode it joins LAN to 10.x.y.0/24 and 2001:db8:b:number::/64. `sent` and `seen` are
    the last sequence numbers used. Other keywords go into the file as they are. `sas` is keyed by
    protocol and direction, as ("esp", "in"): delete an entry to leave that SA out.
    """

    def __init__(
        self, number=0, esp="aes128-sha1", ah=None, *, outer=4, sent=0, seen=0, **settings
    ):
        self.name = settings.get("name", f"t{number}")
        self.outer = outer
        self.local = settings.get("local", LOCAL[outer])
        first_peer = ip_address("198.18.0.1" if outer == 4 else "2001:db8:eeee::1")
        self.remote = settings.get("remote", str(first_peer + number))
        self.transport = settings.get("mode") == "transport"
        self.extra = settings
        self.subnets = {4: f"10.{number >> 8}.{number & 255}.", 6: f"2001:db8:b:{number:x}::"}
        self.proposals = {name: text for name, text in (("esp", esp), ("ah", ah)) if text}
        self.sas = {}
        for protocol, proposal in self.proposals.items():
            spi = (0x100000 if protocol == "esp" else 0x200000) + 2 * number
            self.sas[protocol, "out"] = Sa(Suite(protocol, proposal), spi, sent)
            self.sas[protocol, "in"] = Sa(Suite(protocol, proposal), spi + 1, seen)

    def hosts(self, version=4):
        """An address on our side and one on the peer's that the tunnel joins."""
        if self.transport:
            return self.local, self.remote
        return LAN_HOST[version], str(ip_address(self.subnets[version] + "20"))

    def outbound(self, size=100, version=4, **fields):
        """A clear UDP packet for the peer. The fields are those of ip.udp()."""
        return ip.udp(*self.hosts(version), size, **fields)

    def inbound(self, size=100, version=4, **fields):
        """A clear UDP packet for the peer to protect."""
        return ip.udp(*reversed(self.hosts(version)), size, **fields)

    def carried(self, packet):
        """The packet once the gateway has passed it: only tunnel mode counts as a hop."""
        return bytes(packet) if self.transport else ip.forwarded(bytes(packet))

    def exchange(self, *shape, **fields):
        """One of each, for Gateway.assert_carried()."""
        return self, self.outbound(*shape, **fields), self.inbound(*shape, **fields)

    def far_end(self, **settings):
        """The tunnel as the peer would configure it."""
        far = Tunnel(esp=None)
        far.extra = mirrored(self.settings()) | settings
        return far

    def settings(self):
        section = {"name": self.name, "local": self.local, "remote": self.remote}
        if not self.transport:
            section["local_ts"] = list(LAN.values())
            section["remote_ts"] = [self.subnets[4] + "0/24", self.subnets[6] + "/64"]
        for protocol, proposal in self.proposals.items():
            section[protocol] = {"proposal": proposal}
        for (protocol, direction), sa in self.sas.items():
            section[protocol][direction] = sa.settings()
        return section | self.extra


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def write_config(path, tunnels, **settings):
    """The keywords are the file's other top-level keys."""
    if device := os.environ.get("CRYPTO_DEVICE"):  # for `make test-cryptodev`
        settings |= on_device(device)
    if any(sa.suite.legacy for tunnel in tunnels for sa in tunnel.sas.values()):
        settings.setdefault("legacy_algorithms", True)
    document = settings | {"tunnels": [tunnel.settings() for tunnel in tunnels]}
    Path(path).write_text(yaml.dump(document, Dumper=_Dumper, sort_keys=False))
    return path
