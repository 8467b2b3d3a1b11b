"""The text of the new configuration, once the daemon has judged it."""

from typing import Any

from esplane.cli.config_files import PLACE, as_text
from esplane.cli.swan.settings import Reader
from esplane.cli.swan.tunnels import WAN_PORT
from esplane.toolkit import daemon
from esplane.toolkit.errors import InputError

COMMENT = "Imported from another gateway's files. Add ports, and keep this file secret."


def warnings_of(settings: dict[str, Any], source: str) -> list[str]:
    """There are no ports yet, so an address stands in for the one that the WAN's will have."""
    tunnels = [
        each | {"local": "2001:db8::1" if ":" in each["remote"] else "203.0.113.255"}
        if each["local"] == WAN_PORT
        else each
        for each in settings["tunnels"]
    ]
    text = as_text("", settings | {"tunnels": tunnels})
    try:
        said = daemon.run("check", "-c", "/dev/stdin", stdin=text).stderr
    except InputError as error:
        raise InputError(f"{source}: {PLACE.sub('', str(error))}") from None
    return [PLACE.sub("", line.removeprefix("warning: ")) for line in said.splitlines()]


def final_text(reader: Reader, settings: dict[str, Any], source: str) -> str:
    if "tunnels" not in settings:
        raise InputError("\n".join([*reader.notes, f"{source}: has no connection to import"]))
    for warning in warnings_of(settings, source):
        if "legacy_algorithms" in warning:  # a weak certificate, which the old gateway took
            settings = {"legacy_algorithms": True} | settings
            warning += " (it is now set)"
        reader.note(warning)
    return as_text(COMMENT, settings)
