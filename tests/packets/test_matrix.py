"""Every protocol, mode, IP version and algorithm against scapy, mixed in the same batches."""

import itertools

import pytest
from scapy.layers import inet6
from scapy.layers.inet import IP, UDP, IPOption_NOP, IPOption_Router_Alert, IPOption_RR

from support import ip
from support.config import Tunnel
from support.matrix import AH, BUNDLES, ENCRYPTION_ONLY, ESP, tunnels_for
from support.parser import reference
from support.peer import Peer
from support.suites import AH_MACS, CIPHERS

SIZES = (48, 61, 250, 1403)


@pytest.mark.parametrize("feature", ["plain", "udp_encap", "compress"])
@pytest.mark.parametrize("outer", [4, 6])
@pytest.mark.parametrize("mode", ["tunnel", "transport"])
def test_every_suite_both_ways(gateway, mode, outer, feature):
    suites = ESP + ENCRYPTION_ONLY + ([] if feature == "udp_encap" else AH + BUNDLES)
    settings = {} if feature == "plain" else {feature: True}
    if feature != "plain":  # neither depends on which cipher goes with which MAC
        suites = suites[::4]
    tunnels = list(tunnels_for(suites, mode=mode, outer=outer, **settings))
    gateway.configure(*tunnels, crypto_engine="auto" if outer == 4 else "ipsec-mb")
    compress = feature == "compress"
    fill = b"the same words " if compress else None
    plan = [(tunnel, size, (4, 6)[n % 2]) for n, size in enumerate(SIZES) for tunnel in tunnels]
    exchanges = [tunnel.exchange(*shape, fill=fill) for tunnel, *shape in plan]

    _, all_opened = gateway.assert_carried(exchanges, compress, workers=2)

    for (tunnel, size, _), opened in zip(plan, all_opened, strict=True):
        first = next(iter(tunnel.sas.values())).sequence + 1
        assert opened.sequence == first + SIZES.index(size)
        if size == SIZES[-1]:
            assert opened.compressed == compress


@pytest.mark.parametrize("engine", ["auto", "ipsec-mb"])
def test_every_suite_refuses_a_flipped_bit(gateway, engine):
    tunnels = list(tunnels_for(ESP + AH + BUNDLES))
    gateway.configure(*tunnels, crypto_engine=engine)
    forged = []
    for tunnel in tunnels:
        packet = Peer(tunnel).protect(tunnel.inbound(200))
        sequence_byte = 31 if "ah" in tunnel.proposals else 27
        places = (sequence_byte, 34, len(packet) // 2, len(packet) - 1)
        forged += [ip.flip_bit(packet, 8 * place + 2) for place in places]
    assert gateway.replay(wan=forged).drops == {"bad_icv": len(forged)}


def test_the_matrix_has_every_algorithm():
    assert {row["keyword"] for row in reference()["ciphers"]} == set(CIPHERS)
    assert {row["keyword"] for row in reference()["integrities"]} == set(AH_MACS)


def with_options(source, destination):
    """Packets with IPv4 options or IPv6 extension headers, some of which AH must leave out."""
    if ":" not in source:
        alert, route = IPOption_Router_Alert(), IPOption_RR(routers=["192.0.2.1", "0.0.0.0"])
        lists = ([alert], [route], [IPOption_NOP(), route, alert], [IPOption_NOP()] * 40)
        heads = [IP(src=source, dst=destination, options=options) for options in lists]
    else:
        base = inet6.IPv6(src=source, dst=destination, fl=0x12345)
        changing = inet6.HBHOptUnknown(otype=0x3E, optdata=b"en route")
        hop = inet6.IPv6ExtHdrHopByHop(options=[inet6.RouterAlert(), changing])
        options = inet6.IPv6ExtHdrDestOpt(options=[inet6.HBHOptUnknown(otype=0x1E, optdata=b"x")])
        route = inet6.IPv6ExtHdrRouting(addresses=["2001:db8:c::1"], segleft=0)
        heads = [base / hop, base / options, base / hop / options / route / options]
        heads.append(base / inet6.IPv6ExtHdrRouting(addresses=["2001:db8:c::1", "2001:db8:c::2"]))
    return [bytes(head / UDP(sport=40000, dport=40001) / b"some data") for head in heads]


@pytest.mark.parametrize("mode", ["tunnel", "transport"])
def test_options_and_extension_headers(gateway, mode):
    suites = [("aes128-sha1", None), ("aes128gcm16", None), (None, "sha256"), BUNDLES[0]]
    kinds = itertools.product(suites, (4, 6))
    tunnels = [Tunnel(n, *suite, outer=outer, mode=mode) for n, (suite, outer) in enumerate(kinds)]
    gateway.configure(*tunnels)
    exchanges = [
        (t, *pair)
        for t in tunnels
        for pair in zip(*(with_options(*t.hosts(t.outer)[::way]) for way in (1, -1)), strict=True)
    ]

    result, _ = gateway.assert_carried(exchanges)

    if mode == "tunnel":  # RFC 4301 5.1.2: they are never copied out
        lengths = [ip.HEADER_LENGTH[tunnel.outer] for tunnel, *_ in exchanges]
        assert [len(ip.split(sent)[0]) for sent in result.wan] == lengths


@pytest.mark.parametrize("outer", [4, 6])
def test_options_in_the_outer_header_are_passed_over(gateway, outer):
    tunnels = [Tunnel(0, outer=outer), Tunnel(1, None, "sha1", outer=outer)]
    gateway.configure(*tunnels)
    wan, expected = [], []
    for peer in map(Peer, tunnels):
        for packet in with_options(peer.tunnel.remote, peer.tunnel.local):
            wan.append(peer.protect(peer.tunnel.inbound(), head=ip.split(packet)[0]))
            expected.append(ip.forwarded(peer.tunnel.inbound()))
    assert gateway.replay(wan=wan).lan == expected
