"""Proposals as scapy's algorithms, and the few that scapy lacks, built from their RFCs."""

import re
from dataclasses import dataclass

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hmac import HMAC
from scapy.layers.ipsec import AUTH_ALGOS, CRYPT_ALGOS, AuthAlgo, CryptAlgo

from esplane.bench.oracle import xcbc

# scapy's own AES-GCM knows only the 16-byte ICV.
_GCM_ANY_ICV = CryptAlgo(
    "AES-GCM",
    algorithms.AES,
    modes.GCM,
    block_size=1,
    iv_size=8,
    salt_size=4,
    format_mode_iv=lambda sa, iv, **_: sa.crypt_salt + iv,
)


@dataclass(frozen=True)
class Encryption:
    algorithm: CryptAlgo
    key_length: int  # with the salt
    icv_length: int = 0


def _aes_rows(bits):
    key = bits // 8
    yield f"aes{bits}", Encryption(CRYPT_ALGOS["AES-CBC"], key)
    yield f"aes{bits}ctr", Encryption(CRYPT_ALGOS["AES-CTR"], key + 4)
    yield f"aes{bits}gmac", Encryption(CRYPT_ALGOS["AES-NULL-GMAC"], key + 4, 16)
    for icv in (8, 12, 16):
        gcm = CRYPT_ALGOS["AES-GCM"] if icv == 16 else _GCM_ANY_ICV
        yield f"aes{bits}gcm{icv}", Encryption(gcm, key + 4, icv)
        if bits != 192:
            yield f"aes{bits}ccm{icv}", Encryption(CRYPT_ALGOS["AES-CCM"], key + 3, icv)


CIPHERS = {
    **dict(row for bits in (128, 192, 256) for row in _aes_rows(bits)),
    "chacha20poly1305": Encryption(CRYPT_ALGOS["CHACHA20-POLY1305"], 36, 16),
    "null": Encryption(CRYPT_ALGOS["NULL"], 0),
    "3des": Encryption(CRYPT_ALGOS["3DES"], 24),
    "des": Encryption(CRYPT_ALGOS["DES"], 8),
}


@dataclass(frozen=True)
class Hmac:
    algorithm: AuthAlgo
    key_length: int
    iv_length = 0

    @property
    def icv_length(self):
        return self.algorithm.icv_size

    def icv(self, key, data, _iv=b""):
        mac = self.algorithm.new_mac(key)
        mac.update(data)
        return mac.finalize()[: self.icv_length]


class Xcbc:
    key_length, icv_length, iv_length = 16, 12, 0

    def icv(self, key, data, _iv=b""):
        return xcbc(key, data)[: self.icv_length]


@dataclass(frozen=True)
class AhGmac:
    """RFC 4543 section 4."""

    key_length: int
    icv_length, iv_length = 16, 8

    def icv(self, key, data, iv):
        return AESGCM(key[:-4]).encrypt(key[-4:] + iv, b"", data)


MACS = {
    "sha1": Hmac(AUTH_ALGOS["HMAC-SHA1-96"], 20),
    "sha256": Hmac(AUTH_ALGOS["SHA2-256-128"], 32),
    "sha256_96": Hmac(AuthAlgo("SHA2-256-96", HMAC, hashes.SHA256, 12), 32),
    "sha384": Hmac(AUTH_ALGOS["SHA2-384-192"], 48),
    "sha512": Hmac(AUTH_ALGOS["SHA2-512-256"], 64),
    "aesxcbc": Xcbc(),
    "md5": Hmac(AUTH_ALGOS["HMAC-MD5-96"], 16),
}
AH_MACS = MACS | {f"aes{bits}gmac": AhGmac(bits // 8 + 4) for bits in (128, 192, 256)}


class Suite:
    """A proposal such as aes128-sha1-esn, for "esp" or "ah"."""

    def __init__(self, protocol, proposal):
        self.esn = proposal.endswith("-esn")
        words = proposal.removesuffix("-esn").split("-")
        self.cipher_name = words.pop(0) if protocol == "esp" else None
        self.mac_name = words[0] if words else None
        self.cipher = CIPHERS[self.cipher_name] if self.cipher_name else None
        self.mac = AH_MACS[self.mac_name] if self.mac_name else None
        self.authenticates = bool(self.mac or self.cipher.icv_length)
        self.legacy = bool(re.search("des|md5", proposal)) or not self.authenticates
