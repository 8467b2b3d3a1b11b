"""What three papers found, each as a ratio that the cost matrix measures again."""

from collections.abc import Sequence
from typing import NamedTuple

from esplane.bench.program import Json
from esplane.bench.scenario import OUTBOUND

TIE = 1.1  # ratios closer to 1 than this are within a run's noise


class Pick(NamedTuple):
    label: str
    size: int = 1400
    payload: str = "random"


class Finding(NamedTuple):
    claim: str
    then: float  # the paper's own ratio of the first to the second
    first: Pick
    second: Pick
    link_mbps: int | None = None  # for a ratio of goodputs on that link, and not of CPU time

    def figure(self, cell: Json) -> float:
        link = self.link_mbps
        return float(cell["goodput"][str(link)]["mbps"] if link else cell["cpu_us_per_kb"])


PLAIN, CBC = Pick("plain forwarding"), Pick("ESP aes128-sha1")
AES, SHA1, AH = Pick("ESP aes128"), Pick("ESP null-sha1"), Pick("AH sha1")
DES, TRIPLE_DES = Pick("ESP des"), Pick("ESP 3des")
SHA256, BUNDLE = Pick("ESP aes128-sha256"), Pick("AH sha1 over ESP aes128")
TRANSPORT = Pick("ESP aes128-sha1, transport")
SMALL, JUMBO = CBC._replace(size=64), CBC._replace(size=9000)
TEXT, RANDOM = (Pick("ESP aes128-sha1, IPComp", payload=kind) for kind in ("text", "random"))

# From Lin's table 1 (the file of 100 MB), Ferrante's section II and Iatrou's section 4.
FINDINGS = {
    "Lin": [
        Finding("SHA-1 costs more than MD5", 199.94 / 141.10, AH, Pick("AH md5")),
        Finding("AH costs the same as ESP without a cipher", 147.62 / 141.10, AH, SHA1),
        Finding("DES costs more than SHA-1", 147.62 / 96.83, DES, SHA1),
        Finding("3DES costs more than DES", 96.83 / 67.35, TRIPLE_DES, DES),
    ],
    "Ferrante": [
        Finding("3DES costs more than AES", 3, TRIPLE_DES, AES),
        Finding("AES costs more than SHA-1", 1.17, AES, SHA1),
        Finding("AES with SHA-1 costs more than AES alone", 1.38, CBC, AES),
        Finding("With AES, SHA-256 costs more than SHA-1", 53.8 / 34.8, SHA256, CBC),
        Finding("AH over ESP costs the same as ESP's own ICV", 1, BUNDLE, CBC),
        Finding("IPComp on text costs more than no IPComp", 53.8 / 11.74, TEXT, CBC),
        Finding("IPComp on random data costs more than no IPComp", 53.8 / 27.44, RANDOM, CBC),
        Finding("IPComp on text carries more than plain IP", 11.67 / 9.58, TEXT, PLAIN, 10),
        Finding("IPComp on text carries less than plain IP", 1 / 7.6, TEXT, PLAIN, 100),
    ],
    "Iatrou": [
        Finding("tunnel mode carries nearly as much as transport mode", 0.97, CBC, TRANSPORT, 10),
        Finding("ESP carries far less than plain IP", 0.3, CBC, PLAIN, 1000),
        Finding("Small packets cost more a byte than large ones", 2, SMALL, JUMBO),
    ],
}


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
            "paper": paper,
            "claim": f"At {finding.link_mbps} Mbit/s, " * bool(finding.link_mbps) + finding.claim,
            "then": finding.then,
            "now": now,
            "verdict": verdict(finding.then, now),
            "slow_spell": picks[finding.first]["slow_spell"] or picks[finding.second]["slow_spell"],
        }
        for paper, findings in FINDINGS.items()
        for finding in findings
        if finding.first in picks and finding.second in picks
        for now in [finding.figure(picks[finding.first]) / finding.figure(picks[finding.second])]
    ]
