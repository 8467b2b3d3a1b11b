"""Reads what `ip xfrm state` and `ip xfrm policy` print, with or without -s and -o."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from esplane.toolkit.errors import InputError
from esplane.toolkit.options import Network

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

ENTRY_START = re.compile(r"\s*src \S+ dst \S+")
IDENTITY = re.compile(
    r"src (?P<src>\S+) dst (?P<dst>\S+)\s+proto (?P<protocol>\S+)(?: spi (?P<spi>0x\w+)\S*)?"
    r" reqid (?P<reqid>\d+)\S* mode (?P<mode>\S+)"
)
TRANSFORM = re.compile(
    r"^(aead|enc|auth|comp)(?:-trunc)? (\S+)(?: 0x(\w*))?(?: \(\d+ bits\))?(?: (\d+))?$", re.M
)
LIMITS = {
    "bytes": r"limit: soft (\d+)?\S*\(bytes\), hard (\d+)?",
    "packets": r"limit: soft (\d+)?\S*\(packets\), hard (\d+)?",
    "seconds": r"expire add: soft (\d+)\(sec\), hard (\d+)",
}


class Selector(NamedTuple):
    src: Network
    dst: Network
    protocol: str | None = None
    sport: int | None = None
    dport: int | None = None

    def reversed(self) -> "Selector":
        return Selector(self.dst, self.src, self.protocol, self.dport, self.sport)

    def overlaps(self, other: "Selector") -> bool:
        return all(
            a[0] in b or b[0] in a for a, b in zip(self[:2], other[:2], strict=True)
        ) and all(a is None or b in (None, a) for a, b in zip(self[2:], other[2:], strict=True))

    def covers(self, other: "Selector") -> bool:
        return all(
            b[0] in a and b[-1] in a for a, b in zip(self[:2], other[:2], strict=True)
        ) and all(a in (None, b) for a, b in zip(self[2:], other[2:], strict=True))


class Identity(NamedTuple):
    """Of a state, or of the states that a policy's template asks for, where 0 means any."""

    src: Address
    dst: Address
    protocol: str
    spi: int
    reqid: int
    mode: str


class Transform(NamedTuple):
    name: str
    key: bytes
    icv_bits: int | None


@dataclass(eq=False)
class State:
    place: str
    identity: Identity
    transforms: dict[str, Transform] = field(repr=False)
    flags: list[str]
    window: int
    sent: int
    seen: int
    encapsulation: tuple[str, int, int] | None
    selector: Selector | None
    lifetime: dict[str, dict[str, int]]
    direction: str | None
    interface_id: str | None


@dataclass(eq=False)
class Policy:
    place: str
    selector: Selector
    direction: str  # in, out or fwd
    blocks: bool = False
    priority: int = 0
    age: int = 0  # of two with one priority, the lower number wins
    templates: list[Identity] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)  # those that a selector cannot express
    interface_id: str | None = None

    @property
    def outbound(self) -> bool:
        return self.direction == "out"

    @property
    def rank(self) -> tuple[int, int]:
        return self.priority, self.age

    @property
    def bypasses(self) -> bool:
        return not (self.blocks or self.templates)


def word(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.M)
    return found[1] if found else None


def number(pattern: str, text: str) -> int | None:
    found = word(pattern, text)
    return int(found, 0) if found else None


def parse_selector(line: str) -> Selector:
    _, src, _, dst, *_ = line.split()
    return Selector(
        ipaddress.ip_network(src, strict=False),
        ipaddress.ip_network(dst, strict=False),
        word(r" proto (\S+)", line),
        number(r" sport (\d+)", line),
        number(r" dport (\d+)", line),
    )


def parse_identity(found: re.Match[str] | None) -> Identity:
    if not found:
        raise ValueError
    return Identity(
        ipaddress.ip_address(found["src"]),
        ipaddress.ip_address(found["dst"]),
        found["protocol"],
        int(found["spi"] or "0", 0),
        int(found["reqid"]),
        found["mode"],
    )


def parse_lifetime(text: str) -> dict[str, dict[str, int]]:
    lifetime: dict[str, dict[str, int]] = {}
    for unit, pattern in LIMITS.items():
        found = re.search(pattern, text)
        for kind, limit in zip(("soft", "hard"), found.groups() if found else (), strict=False):
            if limit and int(limit):
                lifetime.setdefault(kind, {})[unit] = int(limit)
    return lifetime


def parse_sequence(name: str, text: str) -> int:
    high = number(rf"\b{name}-hi (0x\w+)", text) or 0
    return high << 32 | (number(rf"[:,] {name} (0x\w+)", text) or 0)


def parse_state(place: str, text: str) -> State:
    if "<<Keys hidden>>" in text:
        raise InputError(f"{place}: the keys are hidden: run `ip xfrm state` without nokeys")
    encap = re.search(r"^encap type (\S+) sport (\d+) dport (\d+)", text, re.M)
    selector = word(r"^sel (.*)", text)
    return State(
        place,
        parse_identity(IDENTITY.match(text)),
        transforms={
            kind: Transform(name, bytes.fromhex(key), int(bits) if bits else None)
            for kind, name, key, bits in TRANSFORM.findall(text)
        },
        flags=(word(r"^replay-window .* flag (.*)", text) or "").split(),
        window=number(r"^replay_window (\d+)", text) or number(r"^replay-window (\d+)", text) or 0,
        sent=parse_sequence("oseq", text),
        seen=parse_sequence("seq", text),
        encapsulation=(encap[1], int(encap[2]), int(encap[3])) if encap else None,
        selector=parse_selector(selector) if selector else None,
        lifetime=parse_lifetime(text),
        direction=word(r"^dir (in|out)", text),
        interface_id=word(r"^if_id (\S+)", text),
    )


def parse_policy(place: str, text: str) -> Policy:
    first_line = text.partition("\n")[0]
    direction = word(r"^dir (in|out|fwd) ", text)
    if not direction:
        raise ValueError
    templates = text.split("\ntmpl ")[1:]
    return Policy(
        place,
        parse_selector(first_line),
        direction,
        blocks=" action block " in text,
        # Linux asks its sub-policies before all others.
        priority=(number(r" priority (\d+)", text) or 0) - (" ptype sub" in text) * (1 << 32),
        templates=[parse_identity(IDENTITY.match(template)) for template in templates],
        conditions=re.findall(r" (type|code|key|dev) ", first_line)
        + re.findall(r"^(mark|if_id|security context) ", text, re.M)
        + re.findall(r" (ptype sub)", text),
        interface_id=word(r"^if_id (\S+)", text),
    )


def split_entries(text: str) -> Iterator[tuple[int, str]]:
    """Each entry's line number, and its lines with their spacing made regular."""
    start, lines = 0, list[str]()
    for line_number, line in enumerate(text.splitlines(), 1):
        parts = [" ".join(part.split()) for part in line.split("\\")]
        if ENTRY_START.match(parts[0]):
            if start:
                yield start, "\n".join(lines)
            start, lines = line_number, []
        lines += filter(None, parts)
    if start:
        yield start, "\n".join(lines)


def parse_dump(name: str, text: str) -> Iterator[State | Policy]:
    if "\0" in text:
        raise InputError(f"{name}: this is not plain text; if it is UTF-16, save it as UTF-8")
    for line_number, entry in split_entries(text):
        place = f"{name}:{line_number}"
        try:
            if "/" not in entry.split()[1]:
                yield parse_state(place, entry)
            elif not re.search(r"^socket ", entry, re.M):  # an IKE daemon's own sockets
                yield parse_policy(place, entry)
        except ValueError:
            # Python's own message could quote a key.
            raise InputError(f"{place}: this entry is cut short or altered") from None
