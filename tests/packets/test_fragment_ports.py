"""A later fragment is judged by the ports of its first one (RFC 4301 7.3, 7.4)."""

import pytest

from support import ip
from support.config import LAN_HOST

STRANGER = {4: "198.51.100.9", 6: "2001:db8:c::9"}
DNS, TFTP = 53, 69
# Each lets DNS through and stops TFTP.
PASS_DNS = {"policies": [{"action": "bypass", "protocol": "udp", "remote_port": DNS}]}
STOP_TFTP = {"policies": [{"action": "discard", "protocol": "udp", "remote_port": TFTP}]}

pytestmark = pytest.mark.parametrize("version", [4, 6])
either_policy = pytest.mark.parametrize("policy", [PASS_DNS, STOP_TFTP | {"default": "bypass"}])


def outbound(version, port, identification=7):
    packet = ip.udp(LAN_HOST[version], STRANGER[version], 400, dport=port, number=port)
    return ip.fragments(packet, 128, identification)


def inbound(version, port, identification=7, hosts=None):
    hosts = hosts or (STRANGER[version], LAN_HOST[version])
    return ip.fragments(ip.udp(*hosts, 400, sport=port, number=port), 128, identification)


def mingled(one, other):
    return [piece for pair in zip(one, other, strict=True) for piece in pair]


def forwarded(pieces):
    return list(map(ip.forwarded, pieces))


@either_policy
def test_fragments_share_their_datagrams_fate(gateway, tunnel, version, policy):
    gateway.configure(tunnel, **policy)
    lan, wan = outbound(version, DNS), inbound(version, DNS)

    result = gateway.replay(
        mingled(lan, outbound(version, TFTP, 8)), mingled(wan, inbound(version, TFTP, 8))
    )

    assert (result.wan, result.lan) == (forwarded(lan), forwarded(wan))


@either_policy
def test_one_that_comes_ahead_of_its_first_does_not_pass(gateway, tunnel, version, policy):
    gateway.configure(tunnel, **policy)
    first, second, *rest = outbound(version, DNS)

    result = gateway.replay([second, first, *rest[::-1], *outbound(version, TFTP, 8)[::-1]])

    assert result.wan == forwarded([first, *rest[::-1]])


@either_policy
@pytest.mark.parametrize("order", [1, -1])
def test_reused_identification_inherits_nothing(gateway, tunnel, version, policy, order):
    gateway.configure(tunnel, **policy)
    allowed = outbound(version, DNS)

    result = gateway.replay(allowed + outbound(version, TFTP)[::order] + allowed)

    assert result.wan == forwarded(allowed + allowed)


def test_fragments_out_of_an_sa_that_names_ports(gateway, tunnel, peer, version):
    near, far = tunnel.hosts(version)
    rule = {"action": "protect", "tunnel": tunnel.name, "protocol": "udp", "remote_port": DNS}
    tunnel.extra |= {"local_ts": [], "remote_ts": []}
    gateway.configure(tunnel, policies=[rule | {"local": near, "remote": far}])
    allowed, other = (inbound(version, port, port, (far, near)) for port in (DNS, TFTP))
    orphans = inbound(version, DNS, 9, (far, near))[1:]

    result = gateway.replay(wan=list(map(peer.protect, mingled(allowed, other) + orphans)))

    assert result.lan == forwarded(allowed)
    assert result.drops == {"selector_mismatch": len(other + orphans)}
