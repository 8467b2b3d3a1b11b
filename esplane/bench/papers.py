"""What three papers found, each as a ratio that the cost matrix measures again."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from esplane.bench.program import Json
from esplane.bench.scenario import OUTBOUND

TIE = 1.1  # ratios closer to 1 than this are within a run's noise


class Pick(NamedTuple):
    label: str
    size: int = 1400
    payload: str = "random"


def cost(cell: Json) -> float:
    return float(cell["cpu_us_per_kb"])


def goodput_on(mbps: int) -> Callable[[Json], float]:
    return lambda cell: cell["goodput"][str(mbps)]["mbps"]


class Finding(NamedTuple):
    paper: str
    claim: str
    then: float  # the paper's own ratio of the first to the second
    first: Pick
    second: Pick
    measure: Callable[[Json], float] = cost


PLAIN, CBC = Pick("plain forwarding"), Pick("ESP aes128-sha1")
AES, SHA1, AH = Pick("ESP aes128"), Pick("ESP null-sha1"), Pick("AH sha1")
DES, TRIPLE_DES = Pick("ESP des"), Pick("ESP 3des")
TEXT, RANDOM = (Pick("ESP aes128-sha1, IPComp", payload=kind) for kind in ("text", "random"))

# From Lin's table 1 (the file of 100 MB), Ferrante's section II and Iatrou's section 4.
FINDINGS = (
    Finding("Lin", "SHA-1 costs more than MD5", 199.94 / 141.10, AH, Pick("AH md5")),
    Finding("Lin", "AH costs the same as ESP without a cipher", 147.62 / 141.10, AH, SHA1),
    Finding("Lin", "DES costs more than SHA-1", 147.62 / 96.83, DES, SHA1),
    Finding("Lin", "3DES costs more than DES", 96.83 / 67.35, TRIPLE_DES, DES),
    Finding("Ferrante", "3DES costs more than AES", 3, TRIPLE_DES, AES),
    Finding("Ferrante", "AES costs more than SHA-1", 1.17, AES, SHA1),
    Finding("Ferrante", "AES with SHA-1 costs more than AES alone", 1.38, CBC, AES),
    Finding(
        "Ferrante",
        "With AES, SHA-256 costs more than SHA-1",
        53.8 / 34.8,
        Pick("ESP aes128-sha256"),
        CBC,
    ),
    Finding(
        "Ferrante",
        "AH over ESP costs the same as ESP's own ICV",
        1,
        Pick("AH sha1 over ESP aes128"),
        CBC,
    ),
    Finding("Ferrante", "IPComp on text costs more than no IPComp", 53.8 / 11.74, TEXT, CBC),
    Finding(
        "Ferrante", "IPComp on random data costs more than no IPComp", 53.8 / 27.44, RANDOM, CBC
    ),
    Finding(
        "Ferrante",
        "At 10 Mbit/s, IPComp on text carries more than plain IP",
        11.67 / 9.58,
        TEXT,
        PLAIN,
        goodput_on(10),
    ),
    Finding(
        "Ferrante",
        "At 100 Mbit/s, IPComp on text carries less than plain IP",
        1 / 7.6,
        TEXT,
        PLAIN,
        goodput_on(100),
    ),
    Finding(
        "Iatrou",
        "At 10 Mbit/s, tunnel mode carries nearly as much as transport mode",
        0.97,
        CBC,
        Pick("ESP aes128-sha1, transport"),
        goodput_on(10),
    ),
    Finding(
        "Iatrou",
        "At 1000 Mbit/s, ESP carries far less than plain IP",
        0.3,
        CBC,
        PLAIN,
        goodput_on(1000),
    ),
    Finding(
        "Iatrou",
        "Small packets cost more a byte than large ones",
        2,
        CBC._replace(size=64),
        CBC._replace(size=9000),
    ),
)


def rank(ratio: float) -> int:
    return (ratio > TIE) - (ratio < 1 / TIE)


def verdict(then: float, now: float) -> str:
    if rank(then) == rank(now):
        return "holds"
    if not rank(now):
        return "now a tie"
    return "reversed" if rank(then) else "no longer a tie"


def judge(cells: Sequence[Json]) -> list[Json]:
    """The findings whose two cells were measured."""
    picks = {
        Pick(cell["label"], cell["size"], cell["payload"]): cell
        for cell in reversed(cells)
        if cell["direction"] == OUTBOUND
    }
    return [
        {
            "paper": finding.paper,
            "claim": finding.claim,
            "then": finding.then,
            "now": now,
            "verdict": verdict(finding.then, now),
            "slow_spell": picks[finding.first]["slow_spell"] or picks[finding.second]["slow_spell"],
        }
        for finding in FINDINGS
        if finding.first in picks and finding.second in picks
        for now in [finding.measure(picks[finding.first]) / finding.measure(picks[finding.second])]
    ]
