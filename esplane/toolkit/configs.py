"""Configurations as data, for the gateways that a tool starts by itself."""

import json
from pathlib import Path
from typing import Any

from esplane.toolkit.errors import InputError

Config = dict[str, Any]

SIDES = {"local": "remote", "local_ts": "remote_ts", "local_port": "remote_port", "in": "out"}
OPPOSITE = SIDES | {far: near for near, far in SIDES.items()}


def as_yaml(part: object) -> str:
    """JSON is YAML, bar the surrogate pairs with which it would escape some characters."""
    return json.dumps(part, ensure_ascii=False)


def mirrored(part: Any) -> Any:
    """The same configuration, as the peer would write it."""
    if isinstance(part, dict):
        return {OPPOSITE.get(key, key): mirrored(value) for key, value in part.items()}
    return [mirrored(item) for item in part] if isinstance(part, list) else part


def tunnels_called(name: str | None, config: Config, path: Path) -> list[Config]:
    """For --tunnel. Without a name, all of them."""
    if name is None:
        return list(config["tunnels"])
    if named := [tunnel for tunnel in config["tunnels"] if tunnel["name"].lower() == name.lower()]:
        return named
    raise InputError(f'{path}: there is no tunnel called "{name}"')
