"""Each protocol, mode and algorithm that Linux has, both ways, in one boot of user-mode-linux."""

import itertools
from dataclasses import dataclass

import pytest

from support import ip
from support.config import Tunnel
from support.gateway import Gateway
from support.matrix import AH, BUNDLES, ENCRYPTION_ONLY, ESP, tunnels_for
from support.peers.xfrm import echo_through_linux

pytestmark = [pytest.mark.root, pytest.mark.long]

# Linux has no GMAC in AH.
SUITES = [s for s in ESP + ENCRYPTION_ONLY + AH + BUNDLES if "gmac" not in (s[1] or "")]
SOME_ESP = [("aes128-sha1", None), ("aes256gcm16", None), ("null-sha256", None)]
FEATURES = {
    "plain": SUITES,
    "udp_encap": SOME_ESP,
    "compress": [*SOME_ESP, (None, "sha256"), BUNDLES[0]],
}
GROUPS = list(itertools.product(FEATURES, ("tunnel", "transport"), (4, 6)))
SIZES = (60, 77, 500, 1301)  # the extended sequence numbers wrap after the second


@dataclass
class Exchange:
    tunnel: Tunnel
    version: int
    clear: bytes
    received: bytes | None = None  # by a socket in Linux
    echo: bytes | None = None  # as Linux protected it


def plan(feature, mode, outer, numbers):
    settings = {} if feature == "plain" else {feature: True}
    fill = b"the same words " if feature == "compress" else None
    for tunnel in tunnels_for(FEATURES[feature], numbers, mode=mode, outer=outer, **settings):
        # Linux sends one IP version in the other only through a policy with a single template.
        mixed = mode == "tunnel" and feature != "compress" and len(tunnel.proposals) == 1
        for size, version in zip(SIZES, (4, 6, 6, 4) if mixed else [outer] * 4, strict=True):
            yield Exchange(tunnel, version, tunnel.outbound(size, version, number=size, fill=fill))


def configure(gateway, exchanges):
    gateway.configure(*dict.fromkeys(each.tunnel for each in exchanges))


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("linux"), itertools.count()
    groups = {group: list(plan(*group, numbers)) for group in GROUPS}
    exchanges = [each for group in groups.values() for each in group]
    gateway = Gateway(folder)
    configure(gateway, exchanges)
    sent = gateway.replay([each.clear for each in exchanges], workers=2).wan

    rows = [(e.tunnel.hosts(e.version)[1], p) for e, p in zip(exchanges, sent, strict=True)]
    answers, _ = echo_through_linux(folder, gateway.tunnels, rows)
    for each, answer in zip(exchanges, answers, strict=True):
        each.received, each.echo = answer
    return groups


def udp_data(packet):
    return ip.split(packet)[2][8:]


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: "{}-{}-ipv{}".format(*group))
def test_linux_opens_our_packets_and_we_open_its_echoes(gateway, groups, group):
    exchanges = groups[group]
    refused = [(e.tunnel.proposals, len(e.clear)) for e in exchanges if not e.echo]
    assert refused == []
    assert [each.received for each in exchanges] == [udp_data(each.clear) for each in exchanges]

    configure(gateway, exchanges)
    result = gateway.replay(wan=[each.echo for each in exchanges], workers=2)

    assert result.drops == {}
    for each, packet in zip(exchanges, result.lan, strict=True):
        head, protocol, payload = ip.split(packet)
        layers = ip.parse(head)
        assert (layers.dst, layers.src) == each.tunnel.hosts(each.version)
        assert (protocol, payload) == (ip.UDP, ip.datagram(head, 40001, 40000, each.received))
        if group[0] == "compress" and len(packet) > 1000:
            assert len(each.echo) < 500
