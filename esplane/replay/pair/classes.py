"""A configuration's QoS classes, as a pair of gateways with one tunnel has them."""

import re
from collections.abc import Mapping, Sequence

from esplane.report.tables import Result
from esplane.toolkit.configs import Config

# One gateway's view, and with the line number of a file that the user never sees.
UNMATCHED = re.compile(r'class "(.*)" \(line \d+\) has matched no packet')


def for_tunnel(qos: Config, name: str) -> Config:
    """Without the classes that only other tunnels' packets can reach."""
    kept: list[Config] = []
    for item in qos["classes"]:
        match = item.get("match", {})
        if name not in match.get("tunnel", [name]):
            continue
        if "tunnel" in match:
            match = match | {"tunnel": [name]}
            item = item | {"match": match}
        if not any(earlier.get("match", {}).items() <= match.items() for earlier in kept):
            kept.append(item)
    return qos | {"classes": kept}


def of_both(protecting: Mapping[str, Result]) -> list[Result]:
    """The results are those of the gateways that protect, by direction."""
    return [
        item | {"direction": direction}
        for direction, result in protecting.items()
        for item in result.get("classes", [])
    ]


def mend_warnings(warnings: Sequence[str], classes: Sequence[Result]) -> list[str]:
    """A class is pointed out only if it matched nothing in either direction."""
    used = {item["name"] for item in classes if item["packets"] or item["drops"]}
    named = {found[1] for found in map(UNMATCHED.fullmatch, warnings) if found}
    others = [text for text in warnings if not UNMATCHED.fullmatch(text)]
    return others + [f'class "{name}" has matched no packet' for name in sorted(named - used)]
