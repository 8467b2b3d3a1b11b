"""esplane export: a configuration's keys, for other tools."""

import ipaddress
import json
from pathlib import Path
from typing import Any

import click

from esplane.cli.config_files import create_secret_files
from esplane.toolkit import daemon, keys
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import say, warn
from esplane.toolkit.options import OUTPUT_FILE, config_option
from esplane.toolkit.outputs import make_folder


def authentication_name(integrity: keys.Algorithm | None) -> str:
    if not integrity:
        return "NULL"
    unchecked = f"ANY {integrity.icv_length * 8} bit authentication [no checking]"
    return integrity.wireshark_name or unchecked


def obstacle(tunnel: dict[str, Any]) -> str | None:
    """Why Wireshark can have no row for the tunnel, if so."""
    if "esp" not in tunnel:
        return "AH does not encrypt, so Wireshark needs no key"
    if not {"in", "out"} & set(tunnel["esp"]):
        return "its keys are not in the file"
    cipher = keys.suite_of(tunnel["esp"]["proposal"][0]).cipher
    if cipher and not cipher.wireshark_name:
        return f"Wireshark 4.0 cannot decrypt {cipher.keyword}"
    return None


def wireshark_rows(tunnel: dict[str, Any]) -> list[str]:
    esp, local, remote = tunnel["esp"], tunnel.get("local", "*"), tunnel["remote"]
    if isinstance(local, list):  # ports, whose address may change
        local = "*"
    suite = keys.suite_of(esp["proposal"][0])
    rows = []
    for direction, source, destination in (("out", local, remote), ("in", remote, local)):
        if sa := esp.get(direction):
            columns = (
                f"IPv{ipaddress.ip_address(remote).version}",
                source,
                destination,
                f"{sa['spi']:#010x}",
                suite.cipher and suite.cipher.wireshark_name,
                sa.get("cipher_key", ""),
                authentication_name(suite.integrity),
                sa.get("integrity_key", ""),
            )
            rows.append(",".join(f'"{column}"' for column in columns) + "\n")
    return rows


@click.group()
def export() -> None:
    """Write a configuration's keys for other tools."""


@export.command()
@config_option
@click.option("-o", "--output", type=OUTPUT_FILE, required=True, help="A new file, named esp_sa.")
def wireshark(config: Path, output: Path) -> None:
    """Write the manual ESP keys as Wireshark's table of SAs.

    Wireshark reads the file esp_sa in its configuration folder:

    \b
      esplane export wireshark -c site.yaml -o keys/esp_sa
      WIRESHARK_CONFIG_DIR=keys tshark -o esp.enable_encryption_decode:TRUE -r wan.pcap
    """
    rows, notes = [], []
    described = json.loads(daemon.call("check", "-c", config, "--json", "--with-keys"))
    for tunnel in described["tunnels"]:
        if cause := obstacle(tunnel):
            notes.append(f'tunnel "{tunnel["name"]}" is left out: {cause}')
        else:
            rows += wireshark_rows(tunnel)
    if not rows:
        raise InputError(f"{config}: nothing to export: {notes[0] if notes else 'no tunnels'}")
    make_folder(output.parent, 0o700)
    create_secret_files({output: "".join(rows)})
    for note in notes:
        warn(note)
    say(f"Wrote {output}. Whoever reads it can decrypt and forge these tunnels' packets.")
