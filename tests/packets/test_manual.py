"""The tables of the manual say what the gateway does."""

import re

from support import ip
from support.config import Tunnel
from support.manual import code_spans, table
from support.parser import reference
from support.paths import ROOT

PAGE = ROOT / "docs/protocols.md"


def test_drop_table():
    reasons = reference()["drop_reasons"]
    assert table(PAGE, "name") == [[name, row["meaning"]] for name, row in reasons.items()]
    excepted = re.search(r"All are faults except(.*?)\.", " ".join(PAGE.read_text().split()))[1]
    assert re.findall(r"`(\w+)`", excepted) == [n for n in reasons if not reasons[n]["fault"]]


def test_every_algorithm_is_listed():
    keywords = {row["keyword"] for kind in ("ciphers", "integrities") for row in reference()[kind]}
    assert keywords <= set(code_spans(ROOT / "docs/algorithms.md"))


def test_size_table(gateway):
    tunnels, sizes = [], []
    for name, *columns in table(PAGE, "tunnel | over IPv4"):
        words = name.split()
        suite = (None, words[1]) if words[0] == "AH" else (words[0], None)
        for outer, size in zip((4, 6), columns, strict=True):
            tunnels.append(Tunnel(len(tunnels), *suite, outer=outer, udp_encap="UDP" in words))
            sizes.append(int(size))
    gateway.configure(*tunnels, ports={"wan": {"mtu": 1500}})
    result = gateway.replay([tunnel.outbound(1500, df=True) for tunnel in tunnels])
    assert [ip.parse(error).nexthopmtu for error in result.lan] == sizes
