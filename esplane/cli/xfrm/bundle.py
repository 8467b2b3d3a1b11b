"""The Linux states that one packet passes through, as the settings of a tunnel."""

from dataclasses import dataclass
from typing import Any

from esplane.cli.config_files import Hex
from esplane.cli.xfrm.dump import Address, State, Transform
from esplane.toolkit import keys

PROTOCOLS = ("comp", "esp", "ah")  # from the inside out
WELL_KNOWN_DEFLATE_CPI = 2
AH_HEADER_BYTES = 12


class Unsupported(Exception):
    """Linux can do this and esplane cannot."""


def find_cipher(transform: Transform) -> keys.Algorithm:
    wanted = (transform.name, len(transform.key), transform.icv_bits or 0)
    for row in keys.algorithms()["ciphers"]:
        if (row.linux_name, row.material_length, row.icv_length * 8) == wanted:
            return row
    raise Unsupported(f"{transform.name} with a {len(transform.key)}-byte key is not supported")


def find_integrity(transform: Transform) -> keys.Algorithm:
    bits = transform.icv_bits or 96  # kernels that print no length cut every ICV to this
    for row in keys.algorithms()["integrities"]:
        fits = len(transform.key) <= row.key_length
        if (row.linux_name, row.icv_length * 8) == (transform.name, bits) and fits:
            return row
    raise Unsupported(
        f"{transform.name} with a {len(transform.key)}-byte key and a {bits}-bit ICV "
        "is not supported"
    )


def cipher_transform(state: State) -> Transform:
    # Linux prints even the null cipher, so taking none for that would turn a cut into a leak.
    if transform := state.transforms.get("aead") or state.transforms.get("enc"):
        return transform
    raise Unsupported("the state is cut short before its cipher")


def suite_of(state: State) -> keys.Suite:
    auth = state.transforms.get("auth")
    cipher = find_cipher(cipher_transform(state)) if state.identity.protocol == "esp" else None
    integrity = find_integrity(auth) if auth and auth.name != "digest_null" else None
    if not integrity and not (cipher and cipher.key_length):
        raise Unsupported("the state has neither a cipher nor an integrity algorithm")
    return keys.Suite(cipher, integrity, "esn" in state.flags)


def is_legacy(suite: keys.Suite) -> bool:
    checked = suite.integrity or (suite.cipher and suite.cipher.icv_length)
    return not checked or any(row and row.legacy for row in (suite.cipher, suite.integrity))


@dataclass(frozen=True)
class Bundle:
    """One direction of a tunnel."""

    states: tuple[State, ...]
    outbound: bool

    @property
    def keyed(self) -> list[State]:
        return [state for state in self.states if state.identity.protocol != "comp"]

    @property
    def ends(self) -> tuple[Address, Address]:
        """Local, then remote."""
        src, dst, *_ = self.states[0].identity
        return (src, dst) if self.outbound else (dst, src)

    @property
    def mode(self) -> str:
        return self.states[0].identity.mode

    def check(self) -> None:
        protocols = [state.identity.protocol for state in self.states]
        if protocols != [name for name in PROTOCOLS if name in protocols] or not self.keyed:
            raise Unsupported(f"{' inside '.join(protocols)} is not supported")
        if self.mode not in ("tunnel", "transport"):
            raise Unsupported(f"mode {self.mode} is not supported")
        if any(state.identity.mode != "transport" for state in self.states[1:]):
            raise Unsupported("a tunnel inside a tunnel is not supported")
        for state in self.states:
            if (comp := state.transforms.get("comp")) and comp.name != "deflate":
                raise Unsupported(f"compression with {comp.name} is not supported")
            if state.encapsulation and state.encapsulation[0] != "espinudp":
                raise Unsupported(f"encapsulation {state.encapsulation[0]} is not supported")
        for state in self.keyed:
            suite_of(state)
            if state.identity.spi < 256:
                raise Unsupported(f"SPI {state.identity.spi} is reserved")

    def caveats(self) -> list[str]:
        notes = []
        for state in self.states:
            src, _, protocol, spi, *_ = state.identity
            if protocol == "comp" and self.outbound and spi != WELL_KNOWN_DEFLATE_CPI:
                notes.append(f"{state.place}: esplane sends IPComp with CPI 2, not {spi}")
            integrity = suite_of(state).integrity if protocol == "ah" else None
            padded = integrity and (AH_HEADER_BYTES + integrity.icv_length) % 8
            if padded and src.version == 4 and "align4" not in state.flags:
                notes.append(f"{state.place}: a Linux peer needs `flag align4` on this AH state")
        return notes

    def shared_settings(self) -> dict[str, Any]:
        """Both directions of a tunnel must agree on these."""
        settings: dict[str, Any] = {}
        if self.mode != "tunnel":
            settings["mode"] = self.mode
        for state in self.keyed:
            if state.encapsulation:
                ports = state.encapsulation[1:] if self.outbound else state.encapsulation[:0:-1]
                settings |= {"udp_encap": True, "local_port": ports[0], "remote_port": ports[1]}
        for state in self.keyed:
            settings[state.identity.protocol] = {"proposal": str(suite_of(state))}
        return settings

    def sa_settings(self, state: State, resume: bool) -> dict[str, Any]:
        suite = suite_of(state)
        sa: dict[str, Any] = {"spi": Hex(state.identity.spi)}
        if suite.cipher and suite.cipher.key_length:
            sa["cipher_key"] = "0x" + cipher_transform(state).key.hex()
        if suite.integrity:
            # HMAC itself pads a short key with zeros (RFC 2104 2), so this changes nothing.
            key = state.transforms["auth"].key.ljust(suite.integrity.key_length, b"\0")
            sa["integrity_key"] = "0x" + key.hex()
        sequence = max(state.sent, state.seen)
        if not self.outbound and not resume:
            sequence = sequence >> 32 << 32  # the high half is not on the wire
        if sequence:
            sa["sequence"] = sequence
        return sa
