"""Opens and checks a gateway's output with OpenSSL and zlib, sharing no code with the gateway."""

import hmac
import zlib
from collections.abc import Sequence
from ipaddress import IPv4Address
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

from esplane.bench import lap
from esplane.bench.program import Json
from esplane.toolkit.errors import Failure
from esplane.toolkit.keys import Algorithm, suite_of

IP_HEADER, UDP_HEADER, ESP_HEADER, AH_HEADER, IPCOMP_HEADER = 20, 8, 8, 12, 4
IPIP, ESP, AH, IPCOMP = 4, 50, 51, 108
HOPS_MAX = 2
FRAGMENT_BITS = 0x3FFF


class WrongOutput(Failure):
    def __init__(self, what: str) -> None:
        super().__init__(f"the gateway's output is wrong, so no speed is reported: {what}")


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise WrongOutput(otherwise)


def refuse_fragment(packet: bytes) -> None:
    if int.from_bytes(packet[6:8], "big") & FRAGMENT_BITS:
        raise Failure("packets came back in fragments: choose smaller ones, or raise the MTUs")


def triple_des(key: bytes) -> Any:
    try:
        from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
    except ImportError:  # before cryptography 43
        return getattr(algorithms, "TripleDES")(key)  # noqa: B009
    return TripleDES(key)


def xcbc(key: bytes, message: bytes) -> bytes:
    """RFC 3566 4."""
    constants = b"".join(bytes([number]) * 16 for number in (1, 2, 3))
    derived = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(constants)
    mask = derived[16:32]
    if len(message) % 16:
        message += b"\x80" + bytes(15 - len(message) % 16)
        mask = derived[32:]
    last = bytes(a ^ b for a, b in zip(message[-16:], mask, strict=True))
    chain = Cipher(algorithms.AES(derived[:16]), modes.CBC(bytes(16))).encryptor()
    return chain.update(message[:-16] + last)[-16:]


def check_icv(integrity: Algorithm, key: bytes, message: bytes, icv: bytes) -> None:
    if integrity.iv_length:  # AES-GMAC in AH, RFC 4543 4
        iv = icv[: integrity.iv_length]
        expected = iv + aead.AESGCM(key[:-4]).encrypt(key[-4:] + iv, b"", message)
    elif integrity.keyword == "aesxcbc":
        expected = xcbc(key, message)
    else:
        expected = hmac.digest(key, message, integrity.keyword.removesuffix("_96"))
    require(icv == expected[: integrity.icv_length], "an ICV does not match")


def decrypt(cipher: Algorithm, key: bytes, iv: bytes, text: bytes) -> bytes:
    if cipher.keyword == "null":
        return text
    if cipher.keyword.endswith("ctr"):  # RFC 3686 4
        counter = modes.CTR(key[-4:] + iv + (1).to_bytes(4, "big"))
        return Cipher(algorithms.AES(key[:-4]), counter).decryptor().update(text)
    require(len(text) % len(iv) == 0, "a payload is not a whole number of blocks")
    block = triple_des((key * 3)[:24]) if cipher.keyword.endswith("des") else algorithms.AES(key)
    plain: bytes = Cipher(block, modes.CBC(iv)).decryptor().update(text)
    return plain


def open_combined(cipher: Algorithm, salted: bytes, header: bytes, rest: bytes) -> bytes:
    """RFCs 4106, 4309, 4543 and 7634."""
    key, salt = salted[: cipher.key_length], salted[cipher.key_length :]
    iv, sealed = rest[: cipher.iv_length], rest[cipher.iv_length :]
    text, icv = sealed[: -cipher.icv_length], sealed[-cipher.icv_length :]
    if "ccm" in cipher.keyword:
        return aead.AESCCM(key, len(icv)).decrypt(salt + iv, sealed, header)
    if "chacha" in cipher.keyword:
        return aead.ChaCha20Poly1305(key).decrypt(salt + iv, sealed, header)
    gcm = Cipher(algorithms.AES(key), modes.GCM(salt + iv, icv, len(icv))).decryptor()
    if "gmac" in cipher.keyword:
        gcm.authenticate_additional_data(header + iv + text)
        return text + gcm.finalize()
    gcm.authenticate_additional_data(header)
    return gcm.update(text) + gcm.finalize()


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
        cipher, integrity = self.suite.cipher, self.suite.integrity
        assert cipher
        require(data[:4] == self.spi, "an SPI is not the tunnel's")
        if cipher.icv_length:
            header = data[:4] + self.high + data[4:ESP_HEADER]
            plain = open_combined(cipher, self.cipher_key, header, data[ESP_HEADER:])
        else:
            start, end = ESP_HEADER + cipher.iv_length, len(data) - self.suite.icv_length
            if integrity:
                check_icv(integrity, self.integrity_key, data[:end] + self.high, data[end:])
            plain = decrypt(cipher, self.cipher_key, data[ESP_HEADER:start], data[start:end])
        end = len(plain) - 2 - plain[-2]
        require(plain[end:-2] == bytes(range(1, plain[-2] + 1)), "ESP's padding is not 1, 2, 3...")
        return plain[-1], plain[:end]

    def open_ah(self, ip: bytes, data: bytes) -> tuple[int, bytes]:
        """RFC 4302 3.3.3: the ICV takes the fields that change on the way as zeros."""
        integrity = self.suite.integrity
        assert integrity
        require(data[4:8] == self.spi, "an SPI is not the tunnel's")
        end = AH_HEADER + integrity.icv_length
        fixed = ip[:1] + b"\0" + ip[2:6] + bytes(3) + ip[9:10] + bytes(2) + ip[12:]
        blank = data[: AH_HEADER + integrity.iv_length].ljust(end, b"\0")
        message = fixed + blank + data[end:] + self.high
        check_icv(integrity, self.integrity_key, message, data[AH_HEADER:end])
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


def check_clear(sent: Sequence[bytes], packet: bytes) -> None:
    """It must be one of the lap's packets, changed only as routers change them."""
    refuse_fragment(packet)
    index = lap.index_of(packet)
    require(0 <= index < len(sent), "a packet came out that was never sent")
    original = sent[index]
    same = all(packet[part] == original[part] for part in (slice(8), slice(9, 10), slice(12, None)))
    require(same, "a packet's bytes are not those that were sent")
    require(0 <= original[8] - packet[8] <= HOPS_MAX, "a packet's TTL is wrong")
    require(lap.checksum(packet[:IP_HEADER]) == 0, "an inner header's checksum is wrong")


class Oracle:
    """The tunnels are the sender's."""

    def __init__(self, tunnels: Sequence[Json]) -> None:
        self.tunnels = {
            (lap.host(tunnel, "local"), lap.host(tunnel, "remote")): tunnel for tunnel in tunnels
        }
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
        except InvalidTag:
            raise WrongOutput("an ICV does not match") from None
        except (IndexError, ValueError, zlib.error):
            raise WrongOutput("a packet is malformed") from None
        owner = self.tunnels.get((inner[12:16], inner[16:IP_HEADER]))
        require(owner is tunnel, "a packet left through the wrong tunnel")
        return inner

    def check(self, sent: Sequence[bytes], output: Sequence[bytes], protected: bool) -> int:
        """Returns how many packets it checked, all good."""
        require(bool(output), "no packet came out")
        for packet in output:
            check_clear(sent, self.open(packet) if protected else packet)
        return len(output)
