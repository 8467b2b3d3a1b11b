"""A tunnel's traffic never leaves in clear, or by a wider tunnel, because of the rules' order."""

import itertools
import random
from ipaddress import ip_network

import pytest

from support.parser import check, refusal, warnings

LAN, FAR, LAN6, FAR6 = "192.0.2.0/24", "10.2.0.0/16", "2001:db8:a::/48", "2001:db8:b::/48"
HALVES = ["10.2.0.0/17", "10.2.128.0/17"]
PORTS = {
    "lan": {"device": "net_null0", "address": "192.0.2.1/24"},
    "wan": {"device": "net_null1", "address": "203.0.113.1/24"},
}


def tunnel(name="partner", remote_ts=FAR, local_ts=(LAN, LAN6), **more):
    ends = {"local": "203.0.113.1", "remote": "any", "ike": {"psk": "x"}}
    return {"name": name, "local_ts": list(local_ts), "remote_ts": remote_ts} | ends | more


def rule(action="bypass", **match):
    return {"action": action} | match | ({"tunnel": "partner"} if action == "protect" else {})


def site(*tunnels, policies=()):
    return {"ports": PORTS, "policies": list(policies), "tunnels": list(tunnels or [tunnel()])}


SIP = {"remote": FAR, "protocol": "udp", "remote_port": "5060-5061"}
HIDDEN = {
    "a bypass for the LAN": site(policies=[rule(local=LAN)]),
    "a bypass of the same size": site(policies=[rule(local=LAN, remote=FAR)]),
    "one IP version": site(tunnel(remote_ts=[FAR, FAR6]), policies=[rule(remote="::/0")]),
    "two halves": site(policies=[rule(remote=half) for half in HALVES]),
    "a discard and a bypass": site(
        policies=[rule("discard", remote=HALVES[1]), rule(remote=HALVES[0])]
    ),
    "a wider tunnel": site(tunnel("hub", "10.0.0.0/8"), tunnel()),
    "a tunnel with more networks": site(tunnel("hub", [FAR, "10.3.0.0/16"]), tunnel()),
    "two tunnels": site(tunnel("a", HALVES[0]), tunnel("b", HALVES[1]), tunnel()),
    "a protect policy": site(
        policies=[rule(remote_port=5060), rule(remote_port=5061), rule("protect", **SIP)]
    ),
    "all but its own policy": site(policies=[rule("protect", remote=HALVES[1]), rule()]),
    "the only LAN in local_ts": site(tunnel(local_ts=["0.0.0.0/0"]), policies=[rule(local=LAN)]),
    "routed, behind a bypass": site(tunnel(interface="p0"), policies=[rule(local=LAN)]),
    "routed, ahead of a wider tunnel": site(tunnel(interface="p0"), tunnel("hub", "10.0.0.0/8")),
}
MEANT = {
    "a backup": site(tunnel("first"), tunnel(), policies=[rule(remote="10.2.0.9")]),
    "exceptions": site(policies=[rule(remote=HALVES[0]), rule(protocol="udp"), rule(local_port=9)]),
    "narrow before wide": site(tunnel(), tunnel("hub", "10.0.0.0/8")),
    "its policy first": site(
        policies=[rule(remote="10.2.0.9"), rule("protect", remote=FAR), rule()]
    ),
    "routed tunnels": site(tunnel("hub", "10.0.0.0/8", interface="h0"), tunnel(interface="p0")),
    "routed to anywhere": site(tunnel(remote_ts="any", interface="p0"), policies=[rule()]),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_hidden_tunnel_is_refused_by_name(name):
    assert 'tunnel "partner": ' in refusal(HIDDEN[name])


@pytest.mark.parametrize("name", MEANT)
def test_exceptions_and_backups_are_no_fault(name):
    assert warnings(MEANT[name]) == []


def test_the_refusal_has_the_lines_the_traffic_and_the_cure():
    config = "policies: [{action: bypass}]\ntunnels:\n- {name: t, local: 203.0.113.1, remote: any,"
    assert refusal(f"{config} local_ts: {LAN}, remote_ts: {FAR}, ike: {{psk: x}}}}") == (
        f'3: tunnel "t": {LAN} <-> {FAR} would leave in clear, since the bypass policy on line 1 '
        "takes it; narrow that, or put a protect policy for this tunnel first"
    )


def test_a_live_gateway_refuses_a_discard_that_a_bypass_undoes():
    config = site(policies=[rule(protocol="tcp"), rule("discard", protocol="tcp", local_port=23)])
    assert "should discard" in refusal(config, "--run")


def test_shadowed_rules_are_those_that_no_packet_reaches():
    chance = random.Random(2)

    def network():
        return ip_network((chance.getrandbits(3) << 29, chance.randint(1, 3)), strict=False)

    def packets(local, remote, protocol, ports):
        ends = ({int(each[0]) for each in end.subnets(new_prefix=3)} for end in (local, remote))
        protocols = ["tcp", "udp", "sctp"] if protocol == "any" else [protocol]
        return set(itertools.product(*ends, protocols, range(ports[0], ports[1] + 1)))

    ports = [(1, 9), (1, 1), (2, 2), (1, 2), (2, 9), (3, 9)]
    rules = [
        (network(), network(), chance.choice(["any", "tcp", "udp"]), chance.choice(ports))
        for _ in range(150)
    ]
    config = "policies:\n" + "".join(
        f"- {{action: bypass, local: {a}, remote: {b}, protocol: {p}, remote_port: {lo}-{hi}}}\n"
        for a, b, p, (lo, hi) in rules
    )
    taken, expected = set(), []
    for line, each in enumerate(rules, 2):
        expected += [line] * (packets(*each) <= taken)
        taken |= packets(*each)
    assert 20 < len(expected) <= 100, "warnings stop at 100"
    assert [int(warning.partition(":")[0]) for warning in warnings(config)] == expected


@pytest.mark.parametrize(
    ("address", "status"), [("192.0.2.1/25", 2), ("192.0.2.2/24", 0), ("fe80::1/64", 0)]
)
def test_two_ports_cannot_share_an_address_unless_it_is_link_local(address, status):
    ports = {"lan": {"address": ["192.0.2.1/24", "fe80::1/64"]}, "wan": {"address": address}}
    done = check({"ports": ports})
    assert done.returncode == status
    assert ('also the address of port "lan"' in done.stderr) == bool(status)
