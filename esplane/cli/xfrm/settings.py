"""The part of esplane import that reads Linux's own IPsec state."""

from typing import Any

import click

from esplane.cli.xfrm.dump import Address, Policy, State, parse_dump
from esplane.cli.xfrm.translate import Translation
from esplane.toolkit.errors import InputError

COMMENT = """From ip xfrm state and ip xfrm policy. Keep this file secret.
Linux passes what no policy matches; here that takes default: bypass."""


def translate_dumps(
    texts: dict[str, str], local: tuple[Address, ...], peer: bool, resume: bool
) -> tuple[dict[str, Any], list[str]]:
    """The settings, and notes on how they differ from Linux's."""
    source = ", ".join(texts)
    entries = [each for name in texts for each in parse_dump(name, click.unstyle(texts[name]))]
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
    return settings, notes
