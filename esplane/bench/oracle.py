"""Opens and checks a gateway's output with scapy, sharing no code with the gateway."""

import hmac
import re
import struct
import zlib
from collections.abc import Sequence
from ipaddress import IPv4Address, ip_network
from types import SimpleNamespace

from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes
from scapy.layers import ipsec
from scapy.layers.inet import IP

from esplane.bench import fragments, lap
from esplane.bench.program import Json
from esplane.toolkit.errors import Failure
from esplane.toolkit.keys import Algorithm, suite_of

IP_HEADER, UDP_HEADER, AH_HEADER, IPCOMP_HEADER = 20, 8, 12, 4
IPIP, ESP, AH, IPCOMP = 4, 50, 51, 108
HOPS_MAX = 2
FRAGMENTED = "packets came back in fragments: choose smaller ones, or raise the MTUs"
# By keyword, less its numbers. Debian 12's scapy has no GMAC, and its GCM takes only a whole ICV.
CIPHERS = {
    "null": ipsec.CRYPT_ALGOS["NULL"],
    "des": ipsec.CRYPT_ALGOS["3DES"],
    "aes": ipsec.CRYPT_ALGOS["AES-CBC"],
    "aesctr": ipsec.CRYPT_ALGOS["AES-CTR"],
    "aesccm": ipsec.CRYPT_ALGOS["AES-CCM"],
    "chachapoly": ipsec.CRYPT_ALGOS["CHACHA20-POLY1305"],
    "aesgmac": ipsec.CryptAlgo("GMAC", None, None, iv_size=8),
    "aesgcm": ipsec.CryptAlgo(
        "GCM", algorithms.AES, modes.GCM, 1, 8, format_mode_iv=lambda sa, iv: sa.crypt_salt + iv
    ),
}


class WrongOutput(Failure):
    def __init__(self, what: str) -> None:
        super().__init__(f"the gateway's output is wrong, so no speed is reported: {what}")


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise WrongOutput(otherwise)


def refuse_fragment(packet: bytes) -> None:
    if fragments.field_of(packet):
        raise Failure(FRAGMENTED)


def xcbc(key: bytes, message: bytes) -> bytes:
    """RFC 3566 4, which scapy lacks."""
    constants = b"".join(bytes([number]) * 16 for number in (1, 2, 3))
    derived = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(constants)
    mask = derived[16:32]
    if len(message) % 16:
        message += b"\x80" + bytes(15 - len(message) % 16)
        mask = derived[32:]
    last = bytes(a ^ b for a, b in zip(message[-16:], mask, strict=True))
    chain = Cipher(algorithms.AES(derived[:16]), modes.CBC(bytes(16))).encryptor()
    return chain.update(message[:-16] + last)[-16:]


def check_icv(algorithm: Algorithm, key: bytes, message: bytes, iv: bytes, icv: bytes) -> None:
    if algorithm.iv_length:  # AES-GMAC, RFC 4543
        expected = aead.AESGCM(key[:-4]).encrypt(key[-4:] + iv, b"", message)
    elif algorithm.keyword == "aesxcbc":
        expected = xcbc(key, message)
    else:
        expected = hmac.digest(key, message, algorithm.keyword.removesuffix("_96"))
    require(bool(icv) and expected.startswith(icv), "an ICV does not match")


class Protocol:
    """One tunnel's outbound ESP or AH. No run gets as far as a sequence number of 2^32."""

    def __init__(self, name: str, section: Json) -> None:
        sa = section["out"]
        self.suite = suite_of(section["proposal"], name == "ah")
        self.spi = int(sa["spi"]).to_bytes(4, "big")
        self.high = bytes(4 * self.suite.esn)
        self.cipher_key, self.integrity_key = (
            bytes.fromhex(sa.get(key, "").removeprefix("0x"))
            for key in ("cipher_key", "integrity_key")
        )

    def open_esp(self, data: bytes) -> tuple[int, bytes]:
        cipher, integrity, icv = self.suite.cipher, self.suite.integrity, self.suite.icv_length
        assert cipher
        require(data[:4] == self.spi, "an SPI is not the tunnel's")
        if integrity:
            check_icv(integrity, self.integrity_key, data[:-icv] + self.high, b"", data[-icv:])
        elif "gmac" in cipher.keyword:
            covered = data[:4] + self.high + data[4:-icv]
            check_icv(cipher, self.cipher_key, covered, data[8:16], data[-icv:])
        key = self.cipher_key[: cipher.key_length] * (3 if cipher.keyword == "des" else 1)
        salted = SimpleNamespace(crypt_salt=self.cipher_key[cipher.key_length :])
        algorithm = CIPHERS[re.sub(r"\d", "", cipher.keyword)]
        plain = algorithm.decrypt(salted, ipsec.ESP(data), key, icv, self.suite.esn)
        return plain.nh, bytes(plain.data)

    def open_ah(self, ip: bytes, data: bytes) -> tuple[int, bytes]:
        integrity = self.suite.integrity
        assert integrity
        require(data[4:8] == self.spi, "an SPI is not the tunnel's")
        start, end = AH_HEADER + integrity.iv_length, AH_HEADER + integrity.icv_length
        fixed = bytes(ipsec.zero_mutable_fields(IP(ip) / ipsec.AH(icv=b"")))[:IP_HEADER]
        covered = fixed + data[:start].ljust(end, b"\0") + data[end:] + self.high
        check_icv(integrity, self.integrity_key, covered, data[AH_HEADER:start], data[start:end])
        return data[0], data[(data[1] + 2) * 4 :]


def with_payload(ip: bytes, protocol: int, payload: bytes) -> bytes:
    """A transport-mode packet as it was before."""
    start = ip[:2] + (IP_HEADER + len(payload)).to_bytes(2, "big") + ip[4:9] + bytes([protocol])
    return start + lap.checksum(start + ip[12:]).to_bytes(2, "big") + ip[12:] + payload


def unprotect(tunnel: Json, packet: bytes) -> bytes:
    ip, protocol, data = packet[:IP_HEADER], packet[9], packet[IP_HEADER:]
    require(lap.checksum(ip) == 0, "an outer header's checksum is wrong")
    if tunnel.get("udp_encap"):
        require(protocol == lap.UDP, "a packet is not in UDP")
        protocol, data = ESP, data[UDP_HEADER:]
    if "ah" in tunnel:
        require(protocol == AH, "a packet left without AH")
        protocol, data = Protocol("ah", tunnel["ah"]).open_ah(ip, data)
    if "esp" in tunnel:
        require(protocol == ESP, "a packet left without ESP")
        protocol, data = Protocol("esp", tunnel["esp"]).open_esp(data)
    if protocol == IPCOMP and tunnel["compress"]:
        protocol, data = data[0], zlib.decompress(data[IPCOMP_HEADER:], -zlib.MAX_WBITS)
    if tunnel["mode"] == "transport":
        return with_payload(ip, protocol, data)
    require(protocol == IPIP, "a tunnel's next header is not IPv4")
    return data


def check_clear(sent: Sequence[bytes], packet: bytes, hops: int = HOPS_MAX) -> None:
    """It must be one of the lap's packets, changed only as routers change them."""
    index = lap.index_of(packet)
    if not (0 <= index < len(sent) and sent[index][6:8] == packet[6:8]):
        refuse_fragment(packet)
    require(0 <= index < len(sent), "a packet came out that was never sent")
    original = sent[index]
    same = all(packet[part] == original[part] for part in (slice(8), slice(9, 10), slice(12, None)))
    require(same, "a packet's bytes are not those that were sent")
    require(0 <= original[8] - packet[8] <= hops, "a packet's TTL is wrong")
    require(lap.checksum(packet[:IP_HEADER]) == 0, "an inner header's checksum is wrong")


def completed(sent: Sequence[bytes], packet: bytes) -> bytes:
    """A fragment, with the rest of the lap's packet put around it."""
    if not (field := fragments.field_of(packet)):
        return packet
    require(lap.checksum(packet[:IP_HEADER]) == 0, "an inner header's checksum is wrong")
    start = IP_HEADER + 8 * (field & fragments.OFFSET)
    end = start + len(packet) - IP_HEADER
    for original in sent[int.from_bytes(packet[4:6]) :: 1 << 16]:
        more = bool(field & fragments.MORE)
        if original[start:end] == packet[IP_HEADER:] and more == (end < len(original)):
            return fragments.with_header(packet, original[IP_HEADER:])
    raise WrongOutput("a fragment's bytes are not those that were sent")


def holds(tunnel: Json, side: str, address: bytes) -> bool:
    networks = tunnel.get(f"{side}_ts", [tunnel[side]])
    return len(address) == 4 and any(IPv4Address(address) in ip_network(each) for each in networks)


class Oracle:
    """The tunnels are the sender's."""

    def __init__(self, tunnels: Sequence[Json]) -> None:
        self.by_ends = {
            IPv4Address(tunnel["local"]).packed + IPv4Address(tunnel["remote"]).packed: tunnel
            for tunnel in tunnels
        }

    def open(self, packet: bytes) -> bytes:
        refuse_fragment(packet)
        tunnel = self.by_ends.get(packet[12:IP_HEADER])
        if tunnel is None:
            raise WrongOutput("a packet's outer addresses are no tunnel's")
        try:
            inner = unprotect(tunnel, packet)
        except ipsec.IPSecIntegrityError:
            raise WrongOutput("an ICV does not match") from None
        except (IndexError, ValueError, struct.error, zlib.error):
            raise WrongOutput("a packet is malformed") from None
        ours = holds(tunnel, "local", inner[12:16]) and holds(tunnel, "remote", inner[16:IP_HEADER])
        require(ours, "a packet left through the wrong tunnel")
        return inner

    def check_pieces(self, sent: Sequence[bytes], output: Sequence[bytes], protected: bool) -> int:
        """As check(), for a lap that meets fragmentation. A cleartext piece may come alone."""
        try:
            clear = [self.open(one) for one, _ in fragments.joined(output)] if protected else output
        except ValueError:
            raise WrongOutput("a fragment is out of place") from None
        return self.check(sent, [completed(sent, packet) for packet in clear], False)

    def check(self, sent: Sequence[bytes], output: Sequence[bytes], protected: bool) -> int:
        """Returns how many packets it checked, all good."""
        require(bool(output), "no packet came out")
        for packet in output:
            check_clear(sent, self.open(packet) if protected else packet)
        return len(output)
