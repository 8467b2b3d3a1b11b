"""Proposals, as the daemon's parser judges and spells them."""

import functools
import json
import re
from typing import NamedTuple

from esplane.cli.config_files import PLACE
from esplane.cli.swan.settings import Reader, Setting
from esplane.toolkit import daemon
from esplane.toolkit.configs import as_yaml
from esplane.toolkit.errors import InputError

GROUP = re.compile(r"\b(?:modp\d|ecp|x25519|x448|curve|mlkem)\w*")


class Verdict(NamedTuple):
    spelt: list[str]
    fault: str


@functools.cache
def judge(kind: str, text: str, legacy: bool) -> Verdict:
    tunnel = {"name": "t", "local": "192.0.2.1", "remote": "192.0.2.2", "mode": "transport"}
    sections = {"ike": {"psk": "unused"}}
    sections.setdefault(kind, {})["proposal"] = text
    config = as_yaml({"legacy_algorithms": legacy, "tunnels": [tunnel | sections]})
    try:
        described = json.loads(daemon.call("check", "-c", "/dev/stdin", "--json", stdin=config))
    except InputError as error:
        return Verdict([], PLACE.sub("", str(error)).removeprefix('tunnel "t": '))
    return Verdict(described["tunnels"][0][kind]["proposal"], "")


class Proposals:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.legacy = False

    def carry(self, kind: str, setting: Setting | None) -> list[str]:
        """Leaves out those with an algorithm that esplane lacks."""
        if not setting:
            return ["default"]
        carried, unknown = list[str](), list[str]()
        for text in re.findall(r"[^\s,!]+", setting.word.encode(errors="replace").decode()):
            spelt, fault = judge(kind, text, False)
            if "legacy_algorithms" in fault:
                weakness = fault.partition("; for a peer")[0]
                spelt, fault = judge(kind, text, True)
                if spelt:
                    self.legacy = True
                    self.reader.note(f"{setting}: {weakness}; legacy_algorithms is set for it")
            if fault.startswith("unknown"):
                unknown.append(f"{text} has an {fault.partition(';')[0]}")
            elif fault:
                raise setting.error(fault)
            carried += [text] if text == "default" else spelt
        if not carried:
            raise setting.error(unknown[0] if unknown else "names no proposal")
        for each in unknown:
            self.reader.note(f"{setting.place}: {each}, and is left out")
        return list(dict.fromkeys(carried))


def spelt_out(kind: str, proposals: list[str]) -> list[str]:
    return [each for text in proposals for each in judge(kind, text, True).spelt]


def with_groups_of(ike: list[str], kind: str, proposals: list[str]) -> list[str]:
    """libreswan's pfs=yes: a proposal that names no group has the IKE SA's."""
    groups = "-".join(dict.fromkeys(GROUP.findall(" ".join(spelt_out("ike", ike)))))
    completed = (
        text if GROUP.search(text) else f"{text}-{groups}" for text in spelt_out(kind, proposals)
    )
    return list(dict.fromkeys(completed))
