"""Pre-shared keys: how they are written, which one a connection uses, and ipsec.secrets."""

import base64
import contextlib
import fnmatch
import ipaddress
import re
from collections.abc import Iterator
from typing import NamedTuple

from esplane.cli.swan.settings import Reader
from esplane.toolkit.errors import InputError

ANY_IDENTITY = {"", "%any", "%any6", "*", "0.0.0.0", "::"}
KINDS = "PSK|PPKS|RSA|ECDSA|PKCS8|P12|BLISS|PIN|EAP|XAUTH|NTLM|PPK"
ENTRY = re.compile(rf"([^\n]*?):\s*({KINDS})\b(.*)", re.I | re.S)
WORD = re.compile(r""""([^"]*)"|'([^']*)'|(#.*)|(\S+)""")
NO_MATCH, BY_ANY, BY_PATTERN, EXACT = range(4)


class Secret(NamedTuple):
    owners: list[str]
    key: bytes


class Entry(NamedTuple):
    """A line of ipsec.secrets."""

    place: str
    owners: list[str]
    kind: str
    words: list[str]
    quoted: bool  # the last word, which is then no hex or base64

    @property
    def key(self) -> bytes:
        text = self.words[-1]
        return (
            text.encode(errors="surrogateescape") if self.quoted else decode_key(text, self.place)
        )


def decode_key(text: str, place: str) -> bytes:
    prefix, rest = text[:2].lower(), text[2:]
    try:
        if prefix == "0x":
            digits = re.sub("[:_]", "", rest)
            return bytes.fromhex("0" * (len(digits) % 2) + digits)
        if prefix == "0s":
            return base64.b64decode(rest[: len(rest) // 4 * 4], b"-_", True)  # as charon cuts it
    except ValueError:
        form = "hex" if prefix == "0x" else "base64"
        raise InputError(f"{place}: a key that begins with {prefix} must go on in {form}") from None
    return text.encode(errors="surrogateescape")


def spell_key(key: bytes) -> str:
    """As esplane's configuration takes it."""
    if re.fullmatch(rb"(?i)(?!0[xs])[ -~]+", key):
        return key.decode()
    return "0x" + key.hex()


def canonical(identity: str) -> str:
    """One spelling for the identities that strongSwan takes to be the same."""
    text = re.sub(r"^(@@?(?!#)|fqdn:|dns:|email:|rfc822:|userfqdn:)", "", identity.lower())
    if "=" in text:
        pairs = text[1:].split("/") if text.startswith("/") else text.split(",")
        text = ",".join(re.sub(r"\s*=\s*", "=", pair.strip()) for pair in pairs)
        return re.sub(r"\b(emailaddress|email)=", "e=", text)
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(text))
    return text


def fit(owner: str, identity: str | None) -> int:
    if owner in ANY_IDENTITY:
        return BY_ANY
    if identity is None:
        return NO_MATCH
    owner, identity = canonical(owner), canonical(identity)
    if owner == identity:
        return EXACT
    with contextlib.suppress(ValueError):
        return BY_PATTERN * (ipaddress.ip_address(identity) in ipaddress.ip_network(owner, False))
    return BY_PATTERN * ("*" in owner and fnmatch.fnmatchcase(identity, owner))


def choose_keys(secrets: list[Secret], ours: str | None, theirs: str | None) -> list[bytes]:
    """Those that fit the peer best, and of them those that fit us best."""
    ranked: dict[tuple[int, int], list[bytes]] = {}
    for owners, key in secrets:
        peer, own = (max(fit(each, one) for each in owners or [""]) for one in (theirs, ours))
        if peer or all(fit(each, ours) for each in owners):  # else it is another peer's
            ranked.setdefault((peer, own), []).append(key)
    return list(dict.fromkeys(ranked[max(ranked)])) if ranked else []


def split_words(text: str) -> list[tuple[str, bool]]:
    """Each with whether it was quoted."""
    return [
        (match[4] or match[1] or match[2] or "", not match[4])
        for match in WORD.finditer(text)
        if not match[3]
    ]


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """An indented line goes on with an entry that has no secret yet, or has an open brace."""
    first, whole = 0, ""
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        entry = ENTRY.match(whole)
        complete = whole.startswith("include") or (entry and entry[3].strip())
        in_braces = entry and entry[3].lstrip().startswith("{") and "}" not in entry[3]
        if in_braces or (whole and not complete and line[0] in " \t"):
            whole += " " + line.strip()
            continue
        if whole:
            yield first, whole
        first, whole = number, line.strip()
    if whole:
        yield first, whole


def read_entries(reader: Reader, name: str, depth: int = 0) -> Iterator[Entry]:
    """No message quotes a line, which may be a key."""
    for number, line in logical_lines(reader.read(name)):
        place = f"{name}:{number}"
        if include := re.match(r'include\s+"?([^\s"]+)', line):
            for each in reader.included(include[1], name, place, depth):
                yield from read_entries(reader, each, depth + 1)
            continue
        match = ENTRY.match(line)
        words = split_words(match[3]) if match else []
        if not match or not words or (not words[-1][1] and words[-1][0][0] in "\"'\u201c\u2018"):
            raise InputError(
                f'{place}: expected identities, a colon, a type such as PSK, and "key"'
            )
        if match[2].upper() == "PSK" and len(words) > 1:
            raise InputError(f"{place}: a key with spaces needs plain quotes around it")
        owners = [word for word, _ in split_words(match[1])]
        yield Entry(place, owners, match[2].upper(), [word for word, _ in words], words[-1][1])
