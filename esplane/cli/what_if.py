"""The flags with which `esplane replay` asks what another tunnel, link or load would do."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from esplane.cli.compare import RESULTS_MAX
from esplane.replay.fates import DIRECTIONS, OUTBOUND
from esplane.replay.pair.link import Link
from esplane.replay.pair.load import CODECS, Load
from esplane.replay.pair.run import Variant
from esplane.replay.pair.sites import LIVE_MTU, Changes
from esplane.toolkit import options
from esplane.toolkit.errors import InputError
from esplane.toolkit.options import FiniteRange, WholeRange

CALLS_MAX = 16384
LINK_FLAGS = {  # and the fields of a Link
    "link_rate": "mbps",
    "link_delay": "delay_ms",
    "link_jitter": "jitter_ms",
    "link_loss": "loss",
    "link_overhead": "overhead_bytes",
    "link_queue": "queue_packets",
}
PAIR_FLAGS = ("inside", "tunnel", "proposal", "mtu", "qos", *LINK_FLAGS, "seed")


@dataclass(frozen=True)
class Quantity:
    units: Mapping[str, float]
    least: float
    most: float
    example: str

    def read(self, text: str) -> float | None:
        """Only 0 needs no unit."""
        found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(\S*)\s*", text)
        if not found or (found[2] not in self.units and (found[2] or float(found[1]))):
            return None
        value = float(found[1]) * self.units.get(found[2], 0)
        return value if self.least <= value <= self.most else None

    def each_way(self, text: str) -> dict[str, float | None]:
        """As a click type: one value, or two as OUT/IN."""
        ways = [self.read(part) for part in text.lower().replace("bit/s", "bit").split("/")]
        if len(ways) > 2 or None in ways:
            raise click.BadParameter(f"{text!r} is not {self.example}, or two as OUT/IN.")
        return dict(zip(DIRECTIONS, (ways[0], ways[-1]), strict=True))


RATE = Quantity(
    {"bit": 1e-6, "kbit": 1e-3, "mbit": 1, "gbit": 1e3},
    1e-3,
    1e6,
    "a rate from 1kbit to 1000Gbit, such as 10Mbit",
)
TIME = Quantity(
    {"us": 1e-3, "µs": 1e-3, "ms": 1, "s": 1e3}, 0, 6e4, "a time of up to 60s, such as 40ms"
)
SHARE = Quantity({"%": 0.01}, 0, 1, "a share of up to 100%, such as 0.5%")


def several(flag: str, each: Any, metavar: str, text: str) -> Any:
    """A flag that can be repeated, or take values of the type `each` with commas between them."""

    def read(context: click.Context, option: click.Parameter, lists: Sequence[str]) -> list[Any]:
        parts = [part.strip() for words in lists for part in words.split(",")]
        if not all(parts):
            raise click.BadParameter("one of its values is empty.")
        return list(dict.fromkeys(each.convert(part, option, context) for part in parts))

    return click.option(flag, multiple=True, callback=read, metavar=metavar, help=text)


OPTIONS = (
    several("--proposal", click.STRING, "P", "The pair's ESP algorithms. Several are compared."),
    several("--mtu", WholeRange(576, 65535), "N", "The WAN's MTU. Several are compared."),
    several(
        "--qos",
        click.Choice(["off", "on"], case_sensitive=False),
        "off|on",
        "On is the file's qos:, or else priority for DSCP EF. off,on compares the two.",
    ),
    several(
        "--workers",
        WholeRange(1, options.WORKERS_MAX),
        "N",
        "Worker threads; by default as the cores suggest. Several are compared.",
    ),
    click.option(
        "--link-rate",
        type=RATE.each_way,
        metavar="RATE",
        help="Of the link between the pair, as in 10Mbit, or OUT/IN as in 10Mbit/50Mbit.",
    ),
    click.option(
        "--link-delay", type=TIME.each_way, metavar="TIME", help="Its delay one way, as in 40ms."
    ),
    click.option(
        "--link-jitter",
        type=TIME.each_way,
        metavar="TIME",
        help="How far that varies, up and down.",
    ),
    click.option("--link-loss", type=SHARE.each_way, metavar="X%", help="What it loses at random."),
    click.option(
        "--link-overhead",
        type=WholeRange(0, 256),
        metavar="BYTES",
        help=f"Its framing of each packet.  [default: {Link.overhead_bytes}]",
    ),
    click.option(
        "--link-queue",
        type=WholeRange(1, 10**6),
        metavar="N",
        help=f"Packets that can wait for it.  [default: {Link.queue_packets}]",
    ),
    click.option(
        "--calls",
        type=WholeRange(1, CALLS_MAX),
        metavar="N",
        help="Add N calls, both ways, with DSCP EF.",
    ),
    click.option(
        "--codec",
        type=click.Choice(list(CODECS), case_sensitive=False),
        help=f"Theirs.  [default: {Load.codec}]",
    ),
    click.option("--backup", is_flag=True, help="Add a TCP upload that would fill --link-rate."),
    click.option(
        "--duration",
        type=FiniteRange(0.1, 86400),
        metavar="SECONDS",
        help="Of those two. By default the capture's, or 10.",
    ),
    click.option(
        "--seed",
        type=WholeRange(0, 2**32),
        default=1,
        metavar="N",
        help="Of the link's loss and jitter, and of that load.  [default: 1]",
    ),
    click.option(
        "--clock",
        type=click.Choice(["real", "virtual"], case_sensitive=False),
        help="In virtual time this machine's speed and load change nothing. That is the default "
        "for a pair with a link or a QoS rate.",
    ),
)


def what_if_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def links(flags: dict[str, Any]) -> dict[str, Link]:
    given = {field: flags[flag] for flag, field in LINK_FLAGS.items() if flags[flag] is not None}

    def link(direction: str) -> Link:
        own = {key: one[direction] if isinstance(one, dict) else one for key, one in given.items()}
        return Link(**own, seed=flags["seed"])

    return {direction: link(direction) for direction in DIRECTIONS} if given else {}


def load(flags: dict[str, Any]) -> Load | None:
    if not flags["calls"]:
        options.refuse_flags("goes with --calls", ["codec"])
    if not flags["calls"] and not flags["backup"]:
        options.refuse_flags("goes with --calls or --backup", ["duration"])
        return None
    paces = ("loop", "topspeed", "multiplier", "mbps", "pps")
    options.refuse_flags("cannot go with --calls or --backup, which keep their own time", paces)
    if flags["backup"] and not flags["link_rate"]:
        raise InputError("--backup needs --link-rate, which it sets out to fill")
    backup_mbps = flags["link_rate"][OUTBOUND] if flags["backup"] else 0
    codec = flags["codec"] or Load.codec
    return Load(flags["calls"] or 0, codec, backup_mbps, flags["duration"], flags["seed"])


def variants(flags: dict[str, Any]) -> dict[str, Variant]:
    """Every combination, named by what differs."""
    labels = {"proposal": "{}", "mtu": "MTU {}", "qos": "QoS {}", "workers": "workers {}"}
    plain_mtu = LIVE_MTU if flags["backup"] and not flags["config"] else None
    found = {}
    for values in itertools.product(*(flags[name] or [None] for name in labels)):
        proposal, mtu, qos, workers = values
        words = zip(labels.items(), values, strict=True)
        name = ", ".join(text.format(one) for (flag, text), one in words if len(flags[flag]) > 1)
        changes = Changes(proposal, mtu or plain_mtu, qos == "on" if qos else None)
        found[name] = Variant(changes, workers)
        if len(found) > RESULTS_MAX:
            raise InputError(f"one run compares at most {RESULTS_MAX} combinations")
    return found
