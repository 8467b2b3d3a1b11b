"""Rules that name ICMP types and codes (RFC 4301 4.4.1.1)."""

import pytest
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6EchoReply, ICMPv6EchoRequest, IPv6

from support import ip
from support.config import LAN_HOST
from support.parser import parse, refusal, warnings

STRANGER = {4: "198.51.100.9", 6: "2001:db8:c::9"}
MESSAGES = {
    "request": (4, ICMP(type="echo-request")),
    "reply": (4, ICMP(type="echo-reply")),
    "no host": (4, ICMP(type="dest-unreach", code="host-unreachable")),
    "no port": (4, ICMP(type="dest-unreach", code="port-unreachable")),
    "request6": (6, ICMPv6EchoRequest()),
    "reply6": (6, ICMPv6EchoReply()),
    "no host6": (6, ICMPv6DestUnreach(code="Address unreachable")),
    "no port6": (6, ICMPv6DestUnreach(code="Port unreachable")),
}


def message(name, outbound=True, size=40):
    version, layer = MESSAGES[name]
    source, destination = (LAN_HOST[version], STRANGER[version])[:: 1 if outbound else -1]
    return bytes((IP if version == 4 else IPv6)(src=source, dst=destination) / layer / bytes(size))


@pytest.mark.parametrize(
    ("match", "names"),
    [
        ({"protocol": "icmp", "icmp_type": 8}, ["request"]),
        ({"protocol": "icmp", "icmp_type": 0}, ["reply"]),
        ({"protocol": "icmpv6", "icmp_type": "128-129"}, ["request6", "reply6"]),
        ({"protocol": "icmpv6", "icmp_type": "echo-reply"}, ["reply6"]),
        ({"icmp_type": "echo-request"}, ["request", "request6"]),
        ({"protocol": "icmp", "icmp_type": "0-8", "icmp_code": "1-2"}, ["no host"]),
        (
            {"icmp_type": "destination-unreachable", "icmp_code": "port-unreachable"},
            ["no port", "no port6"],
        ),
        ({"local_port": "0-65534"}, []),
        ({"remote_port": 2048}, []),
    ],
)
def test_a_rule_takes_the_messages_that_it_names(gateway, tunnel, match, names):
    gateway.configure(tunnel, policies=[{"action": "bypass", **match}])
    result = gateway.replay(*([message(name, out) for name in MESSAGES] for out in (True, False)))
    assert result.wan == [ip.forwarded(message(name)) for name in names]
    assert result.lan == [ip.forwarded(message(name, False)) for name in names]


@pytest.mark.parametrize("name", ["request", "request6"])
def test_fragments_do_not_slip_past_a_type(gateway, tunnel, name):
    pieces = ip.fragments(message(name, size=200), 104)
    rule = {"action": "discard", "icmp_type": "echo-request"}
    gateway.configure(tunnel, policies=[rule], default="bypass")
    assert gateway.replay(pieces).drops == {"policy_discard": 2}

    gateway.configure(tunnel, policies=[{"action": "discard", "local_port": 7}], default="bypass")
    assert gateway.replay(pieces).wan == list(map(ip.forwarded, pieces))


def test_a_class_takes_a_type(gateway, tunnel):
    pings = {"name": "pings", "match": {"icmp_type": "echo-request"}, "outer_dscp": "ef"}
    everything = {"action": "protect", "tunnel": tunnel.name}
    gateway.configure(tunnel, policies=[everything], qos={"classes": [pings]})
    result = gateway.replay([message(name) for name in MESSAGES])
    assert sorted(packet[1] >> 2 for packet in result.wan) == [0] * 6 + [46] * 2


@pytest.mark.parametrize(
    ("match", "cause"),
    [
        ({"icmp_type": 8}, "give one protocol"),
        ({"protocol": "icmp", "icmp_code": 1}, "needs an icmp_type"),
        ({"protocol": "tcp", "icmp_type": 8}, "only with protocol icmp"),
        ({"protocol": "icmp", "icmp_type": 256}, "a number up to 255"),
        ({"protocol": "icmp", "icmp_type": "packet-too-big"}, "icmp has no packet-too-big"),
        ({"local": "10.0.0.0/8", "icmp_type": "packet-too-big"}, "no packet can match"),
        ({"icmp_type": "echo-reply", "local_port": 1}, "ICMP has no ports"),
        ({"icmp_type": "redirect", "icmp_code": "net-unreachable"}, "destination-unreachable"),
    ],
)
def test_a_match_that_makes_no_sense_is_refused(match, cause):
    assert cause in refusal({"policies": [{"action": "bypass", **match}]})


def test_names_are_kept_and_ports_shadow_no_type():
    types = {"action": "bypass", "protocol": "icmp", "icmp_type": ["echo-request", 3, "11-12"]}
    config = {"policies": [{"action": "discard", "local_port": "1-65535"}, types]}
    assert parse(config)["policies"][1]["icmp_type"] == types["icmp_type"]
    assert warnings(config) == []
