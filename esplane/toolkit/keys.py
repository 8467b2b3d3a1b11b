"""The daemon's tables of algorithms, and fresh keys for them."""

import functools
import json
import secrets
from dataclasses import dataclass, fields
from typing import Any

from esplane.toolkit import daemon
from esplane.toolkit.errors import InputError

DEFAULT_PROPOSAL = "aes256gcm16"
SPI_RANGE = range(0x1000_0000, 1 << 32)


@dataclass(frozen=True)
class Algorithm:
    """Lengths are in bytes. A cipher has an ICV only if it is a combined mode."""

    keyword: str
    key_length: int
    iv_length: int
    icv_length: int
    legacy: bool
    salt_length: int = 0
    aliases: str = ""
    linux_name: str | None = None
    wireshark_name: str | None = None

    @property
    def material_length(self) -> int:
        return self.key_length + self.salt_length


@dataclass(frozen=True)
class Suite:
    cipher: Algorithm | None
    integrity: Algorithm | None
    esn: bool = False

    @property
    def icv_length(self) -> int:
        return max(row.icv_length for row in (self.cipher, self.integrity) if row)

    def __str__(self) -> str:
        words = [algorithm.keyword for algorithm in (self.cipher, self.integrity) if algorithm]
        return "-".join(words + ["esn"] * self.esn)


@functools.cache
def algorithms() -> dict[str, list[Algorithm]]:
    """The rows of "ciphers" and of "integrities"."""
    reference = json.loads(daemon.call("reference"))
    columns = {field.name for field in fields(Algorithm)}
    return {
        table: [Algorithm(**{key: row[key] for key in columns & set(row)}) for row in rows]
        for table, rows in reference.items()
        if table in ("ciphers", "integrities")
    }


def first_named(table: str, words: list[str]) -> Algorithm | None:
    named = (
        row
        for word in words
        for row in algorithms()[table]
        if word in (row.keyword, *row.aliases.split())
    )
    return next(named, None)


@functools.cache
def suite_of(proposal: str, ah: bool = False) -> Suite:
    """The first algorithm of each kind. Judging a proposal is left to the daemon's parser."""
    words = proposal.lower().split("-")
    cipher = None if ah else first_named("ciphers", words)
    integrity = None if cipher and cipher.icv_length else first_named("integrities", words)
    if not (integrity if ah else cipher):
        kind = "integrity algorithm" if ah else "cipher"
        examples = "sha256" if ah else f"{DEFAULT_PROPOSAL}, aes128-sha1 or null-sha256"
        raise InputError(f'the proposal "{proposal}" has no known {kind}; try {examples}')
    return Suite(cipher, integrity, "esn" in words)


def manual_proposal(proposal: str, ah: bool = False) -> str:
    """An IKE proposal without its DH groups and alternatives, which manual keys cannot have."""
    return str(suite_of(proposal, ah))


def fresh_sa(proposal: str, ah: bool = False) -> dict[str, Any]:
    """An in: or out: section with a random SPI and keys."""
    suite = suite_of(proposal, ah)
    sa: dict[str, Any] = {"spi": secrets.choice(SPI_RANGE)}
    for name, algorithm in (("cipher_key", suite.cipher), ("integrity_key", suite.integrity)):
        if algorithm and algorithm.material_length:
            sa[name] = "0x" + secrets.token_hex(algorithm.material_length)
    return sa
