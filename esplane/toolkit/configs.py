"""Configurations as data, for the tools that read one or start gateways of their own."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esplane.toolkit import daemon
from esplane.toolkit.errors import InputError

Config = dict[str, Any]

SIDES = {"local": "remote", "local_ts": "remote_ts", "local_port": "remote_port", "in": "out"}
OPPOSITE = SIDES | {far: near for near, far in SIDES.items()}
FILE_KEYS = (
    "psk_file",
    "certificate",
    "passphrase_file",
    "certificate",
    "private_key",
    "ca",
    "crl",
)
DEVICE_FILE = re.compile(r"\b[rt]x_pcap=([^,]+)")
RESULT_SUFFIXES = (".csv", ".html", ".json", ".md", ".pcap")  # which no file of state has


def as_yaml(part: object) -> str:
    """JSON is YAML, bar the surrogate pairs with which it would escape some characters."""
    return json.dumps(part, ensure_ascii=False)


def mirrored(part: Any) -> Any:
    """The same configuration, as the peer would write it."""
    if isinstance(part, dict):
        return {OPPOSITE.get(key, key): mirrored(value) for key, value in part.items()}
    return [mirrored(item) for item in part] if isinstance(part, list) else part


def ports_of(config: Config) -> Config:
    """By name. With `ports: linux` there are none."""
    ports = config.get("ports", {})
    return ports if isinstance(ports, dict) else {}


def tunnels_called(name: str | None, config: Config, path: Path) -> list[Config]:
    """For --tunnel. Without a name, all of them."""
    if name is None:
        return list(config["tunnels"])
    if named := [tunnel for tunnel in config["tunnels"] if tunnel["name"].lower() == name.lower()]:
        return named
    raise InputError(f'{path}: there is no tunnel called "{name}"')


def make_rereadable(path: Path) -> None:
    """Put a copy in memory behind the descriptor of a pipe, such as /dev/stdin or /dev/fd/63."""
    number = "0" if path == Path("/dev/stdin") else path.name
    if not path.is_fifo():
        return
    if path.parts[1:2] not in (("dev",), ("proc",)) or not number.isdecimal():
        raise InputError(f"{path}: a named pipe cannot be read twice; name outputs that are new")
    with open(os.memfd_create("configuration"), "wb") as copy:
        os.fchmod(copy.fileno(), 0o600)
        copy.write(path.read_bytes())
        os.dup2(copy.fileno(), int(number))


def named_files(path: Path) -> Iterator[tuple[str, Path]]:
    """The files that a configuration names, each with what to call it in a message."""
    make_rereadable(path)
    config = daemon.describe_config(path)
    for tunnel in config["tunnels"]:
        for key in FILE_KEYS:
            names = tunnel.get("ike", {}).get(key, [])
            for name in names if isinstance(names, list) else [names]:
                yield f'the {key} of tunnel "{tunnel["name"]}"', Path(name)
    for name in config.get("x-included", []):
        yield "a file that the configuration includes", Path(name)
    for port, settings in ports_of(config).items():
        for name in DEVICE_FILE.findall(settings.get("device", "")):
            yield f'the capture of port "{port}"', Path(name)
    for folder, _, names in os.walk(config["state_directory"]):
        for name in names:
            if not name.endswith(RESULT_SUFFIXES):
                yield "a file in the state_directory", Path(folder, name)
        break
