"""KEY=VALUE changes to a machine: any key of its file, and two short forms for the design."""

from collections.abc import Iterable, Mapping

from esplane.sim import settings
from esplane.sim.machine import Machine
from esplane.toolkit.errors import InputError

STAGE_TASKS = {
    1: ["encrypt, encapsulate, hash"],
    2: ["encrypt", "encapsulate, hash"],
    3: ["encrypt", "encapsulate", "hash"],
}


def split(assignment: str, flag: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f'{flag}: "{assignment}" is not KEY=VALUE, such as links.in_mbps=100')
    return key.strip().lower(), value.strip()


def stages_yaml(text: str, flag: str) -> str:
    counts = [count.strip() for count in text.split("+")]
    if len(counts) not in STAGE_TASKS or not all(count.isdecimal() for count in counts):
        raise InputError(f'{flag}: stages is engines per stage, as 6, 4+2 or 3+1+2, not "{text}"')
    pairs = zip(STAGE_TASKS[len(counts)], counts, strict=True)
    return "[" + ", ".join(f"{{tasks: [{tasks}], engines: {n}}}" for tasks, n in pairs) + "]"


def turn(
    machine: Machine, design: str, values: Mapping[str, object], flag: str = "--set"
) -> Machine:
    machine.design(design)
    for key, value in values.items():
        if key == "stages":
            value = stages_yaml(str(value), flag)
        path = ["designs", design, key] if key in ("threads", "stages") else key.split(".")
        machine = settings.with_value(machine, path, value, flag)
    return machine


def assignments(texts: Iterable[str], flag: str = "--set") -> dict[str, str]:
    return dict(split(text, flag) for text in texts)
