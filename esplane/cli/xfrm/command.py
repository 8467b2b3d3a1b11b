"""esplane import: a configuration from Linux's own IPsec state."""

import ipaddress
import sys
from pathlib import Path

import click

from esplane.cli.config_files import checked_text, create_secret_files
from esplane.cli.xfrm.dump import Address, Policy, State, parse_dump
from esplane.cli.xfrm.translate import Translation
from esplane.toolkit.errors import InputError
from esplane.toolkit.messages import warn
from esplane.toolkit.options import OUTPUT_FILE

DUMP_BYTES_MAX = 128 << 20
COMMENT = """From ip xfrm state and ip xfrm policy. Keep this file secret.
Linux passes what no policy matches; here that takes default: bypass."""


def read_dump(name: str) -> list[State | Policy]:
    with click.open_file(name, "rb") as file:
        data = file.read(DUMP_BYTES_MAX + 1)
    if len(data) > DUMP_BYTES_MAX:
        raise InputError(f"{name}: passes the limit of {DUMP_BYTES_MAX >> 20} MiB")
    return list(parse_dump(name, click.unstyle(data.decode("utf-8-sig", errors="replace"))))


@click.command("import")
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "-o",
    "--output",
    type=OUTPUT_FILE,
    default="-",
    help="A new file. By default, standard output.",
)
@click.option(
    "--local",
    type=ipaddress.ip_address,
    multiple=True,
    metavar="ADDRESS",
    help="The Linux machine's outer address, where no policy shows it.",
)
@click.option("--peer", is_flag=True, help="Write the other end, which decrypts what Linux sent.")
@click.option(
    "--resume",
    is_flag=True,
    help="Refuse packets that Linux has already received, to take over a live tunnel.",
)
def import_(
    files: tuple[str, ...],
    output: Path,
    local: tuple[Address, ...],
    peer: bool,
    resume: bool,
) -> None:
    """Make a configuration from the output of `ip xfrm state` and `ip xfrm policy`.

    The two may be in separate FILES or in one, or come from standard input:

    \b
      (ip xfrm state; ip xfrm policy) | esplane import -o site.yaml
    """
    if not files and sys.stdin.isatty():
        raise InputError("nothing to import: give FILES, or pipe in the output of `ip xfrm`")
    files = files or ("-",)
    source = ", ".join(files)
    entries = [entry for name in files for entry in read_dump(name)]
    states = [entry for entry in entries if isinstance(entry, State)]
    policies = [entry for entry in entries if isinstance(entry, Policy)]
    if not states:
        raise InputError(f"{source}: no states: give the output of `ip xfrm state`, run as root")
    translation = Translation(states, set(local), peer)
    # Linux lists the newest first, and of two with one priority the older wins.
    for policy in reversed(policies):
        translation.add_policy(policy)
    translation.add_unclaimed_states(has_policies=bool(policies))
    settings = translation.settings(resume)
    notes = list(dict.fromkeys(translation.notes))
    if "tunnels" not in settings:
        raise InputError(notes[0] if notes else f"{source}: no ESP or AH states")
    text = checked_text(COMMENT, settings, source)
    create_secret_files({output: text})
    for note in notes:
        warn(note)
