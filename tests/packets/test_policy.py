"""The ordered policy, and that nothing crosses it in clear (RFC 4301 4.4.1, 5.2, 7)."""

import json
import random
import re
from collections import Counter
from ipaddress import ip_address, ip_network

import pytest
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6PacketTooBig, IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrHopByHop

from support import ip
from support.config import LAN, LAN_HOST, Tunnel
from support.parser import check
from support.peer import Peer

STRANGER = {4: "198.51.100.9", 6: "2001:db8:c::9"}


def test_unmatched_packets_are_discarded_by_default(gateway):
    packets = [ip.udp(LAN_HOST[version], STRANGER[version]) for version in (4, 6)]
    assert gateway.replay(packets, packets).drops == {"no_policy": 4}


def test_first_matching_rule_decides(gateway, tunnel, peer):
    service = {"protocol": "udp", "remote": "10.0.0.0/24"}
    policies = [
        {"action": "discard", "remote_port": 23, **service},
        {"action": "protect", "tunnel": tunnel.name, "remote_port": 5060, **service},
        {"action": "bypass", "remote_port": "1-6000", **service},
    ]
    gateway.configure(tunnel, policies=policies)
    telnet, sip, dns, other = (tunnel.outbound(dport=port) for port in (23, 5060, 53, 6001))

    result = gateway.replay([telnet, sip, dns, other])

    assert result.drops == {"policy_discard": 1}
    first, second, third = result.wan
    assert [peer.unprotect(first), second, peer.unprotect(third)] == [
        ip.forwarded(packet) for packet in (sip, dns, other)
    ]


def test_cleartext_from_the_wan_is_refused_where_a_tunnel_applies(gateway, tunnel):
    transport = Tunnel(1, mode="transport")
    gateway.configure(tunnel, transport, default="bypass")
    wan = [tunnel.inbound(), tunnel.inbound(version=6), transport.inbound()]
    wan += ip.fragments(tunnel.inbound(), 48) + ip.fragments(tunnel.inbound(version=6), 48)
    assert gateway.replay(wan=wan).drops == {"unprotected": len(wan)}


def test_missing_sa_never_means_cleartext(gateway, tunnel, peer):
    wan = [peer.protect(tunnel.inbound())]
    receive_only, send_only = Tunnel(1), Tunnel(0)
    del receive_only.sas["esp", "out"], send_only.sas["esp", "in"]
    gateway.configure(receive_only, send_only, default="bypass")
    result = gateway.replay([receive_only.outbound()], wan)
    assert result.drops == {"no_sa": 1, "unknown_spi": 1}


def test_decrypted_packets_must_match_their_own_tunnel(gateway, tunnel, peer):
    other = Tunnel(1)
    gateway.configure(tunnel, other, default="bypass")
    clear = []
    for version in (4, 6):
        ours, theirs = tunnel.hosts(version)
        clear += [other.inbound(version=version), tunnel.outbound(version=version)]
        clear += [ip.udp(STRANGER[version], ours), ip.udp(theirs, STRANGER[version])]
    result = gateway.replay(wan=list(map(peer.protect, clear)))
    assert result.drops == {"selector_mismatch": len(clear)}


def test_transport_mode_checks_the_sender(gateway):
    tunnel = Tunnel(mode="transport")
    gateway.configure(tunnel)
    result = gateway.replay(wan=[Peer(tunnel).protect(ip.udp(STRANGER[4], tunnel.local))])
    assert result.drops == {"selector_mismatch": 1}


def test_discard_rules_apply_to_decrypted_packets(gateway, tunnel, peer):
    gateway.configure(tunnel, policies=[{"action": "discard", "protocol": "udp", "local_port": 23}])
    clear = [tunnel.inbound(version=v, dport=port) for port in (23, 24) for v in (4, 6)]
    result = gateway.replay(wan=list(map(peer.protect, clear)))
    assert result.lan == list(map(ip.forwarded, clear[2:]))
    assert result.drops == {"policy_discard": 2}


@pytest.mark.parametrize("action", ["protect", "discard"])
def test_fragments_never_slip_past_a_port_rule(gateway, tunnel, action):
    rule = {"action": action, "protocol": "udp", "remote_port": 5060}
    rule |= {"tunnel": tunnel.name} if action == "protect" else {}
    rules = [rule | {"remote": remote} for remote in tunnel.settings()["remote_ts"]]
    tunnel.extra |= {"local_ts": [], "remote_ts": []}
    gateway.configure(*[tunnel] * (action == "protect"), policies=[*rules, {"action": "bypass"}])

    def pieces(make, **port):
        four, six = make(200, 4, **port), make(200, 6, **port)
        head, _, payload = ip.split(six)
        # The first fragment ends before the UDP header, and the later ones do not even name UDP.
        options = bytes(IPv6ExtHdrDestOpt(nh=ip.UDP))
        hidden = ip.join(head, 253, options + payload)
        hidden = [ip.patch(piece, 40, [60]) for piece in ip.fragments(hidden, 8)]
        return ip.fragments(four, 64) + ip.fragments(six, 64) + hidden

    result = gateway.replay(pieces(tunnel.outbound, dport=5060), pieces(tunnel.inbound, sport=5060))

    assert result.lan == []
    assert all(packet[9] == ip.ESP and ip.version_of(packet) == 4 for packet in result.wan)
    assert bool(result.wan) == (action == "protect")


def test_a_first_fragment_may_not_hide_its_ports(gateway, tunnel, peer):
    """RFC 7112, RFC 1858: the later fragments would carry them past a discard rule."""
    gateway.configure(
        tunnel, policies=[{"action": "discard", "protocol": "udp", "remote_port": 23}]
    )

    def first_fragments(make):
        head = ip.split(make(version=6))[0]
        options = ip.join(head, 253, bytes(IPv6ExtHdrDestOpt(nh=ip.UDP)) + bytes(16))
        six = ip.patch(ip.fragment(options, 0, 8), 40, [ip.DESTINATION_OPTIONS])
        return [ip.fragment(make(), 0, 0), six]

    wan = list(map(peer.protect, first_fragments(tunnel.inbound)))
    assert gateway.replay(first_fragments(tunnel.outbound), wan).drops == {"malformed": 4}


def test_ports_are_found_behind_extension_headers(gateway, tunnel):
    rule = {"action": "discard", "protocol": "udp", "remote_port": 23}
    gateway.configure(policies=[rule, {"action": "bypass"}])
    head, _, payload = ip.split(tunnel.outbound(version=6, dport=23))
    chain = IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / IPv6ExtHdrDestOpt(nh=ip.UDP)
    chained = ip.join(ip.patch(head, 6, [ip.HOP_BY_HOP]) + bytes(chain), ip.UDP, payload)
    atomic = ip.fragment(ip.join(head, ip.UDP, payload), 0, 1000)
    assert gateway.replay([chained, atomic]).drops == {"policy_discard": 2}


def test_fragments_cross_an_ordinary_tunnel_as_they_are(gateway, tunnel):
    lan = [piece for v in (4, 6) for piece in ip.fragments(tunnel.outbound(3000, v), 1200)]
    clear = [piece for v in (4, 6) for piece in ip.fragments(tunnel.inbound(3000, v), 1200)]
    gateway.assert_carried([(tunnel, *pair) for pair in zip(lan, clear, strict=True)])


def test_other_gateways_esp_is_ordinary_traffic(gateway, tunnel, peer):
    gateway.configure(tunnel, default="bypass")
    esp = ip.split(peer.protect(tunnel.inbound()))[2]
    passing = ip.join(ip.header(STRANGER[4], LAN_HOST[4]), ip.ESP, esp)
    nested = ip.join(ip.header(*tunnel.hosts()), ip.ESP, esp)
    result = gateway.replay([nested], [passing])
    assert result.lan == [ip.forwarded(passing)]
    assert peer.unprotect_all(result.wan) == [ip.forwarded(nested)]


def test_two_thousand_tunnels(gateway):
    tunnels = [Tunnel(n, ("aes128-sha1", "aes128gcm16")[n % 2]) for n in range(2000)]
    gateway.configure(*tunnels)
    some = enumerate(random.Random(3).sample(tunnels, 600))
    gateway.assert_carried([t.exchange(version=(4, 6)[n % 2]) for n, t in some], workers=2)


@pytest.mark.parametrize("workers", [1, 6])
def test_hub_carries_traffic_from_spoke_to_spoke(gateway, workers):
    everyone = [LAN[4], "10.0.0.0/8"]
    east, west = Tunnel(1, local_ts=everyone), Tunnel(2, "aes256gcm16", outer=6, local_ts=everyone)
    for spoke in (east, west):
        spoke.extra["remote_ts"] = spoke.subnets[4] + "0/24"
    gateway.configure(east, west)
    clear = [ip.udp(east.hosts()[1], west.hosts()[1], 60 + n % 900, number=n) for n in range(1500)]

    result = gateway.replay(wan=list(map(Peer(east).protect, clear)), workers=workers)

    assert (result.drops, result.lan) == ({}, [])
    assert Peer(west).unprotect_all(result.wan) == list(map(ip.forwarded, clear))


class RandomPolicy:
    """Rules drawn from a few addresses and ports, so that they overlap, and a first-match model."""

    PORTS = (0, 1, 53, 54, 1023, 1024, 65535)

    def __init__(self, seed, tunnels):
        self.dice = random.Random(seed)
        self.rules = [self.rule(tunnels) for _ in range(self.dice.choice((20, 60, 200)))]
        self.remove_hidden_rules(tunnels)

    def remove_hidden_rules(self, tunnels):
        """The parser refuses a file that has one. Rule n is on line n + 2, and then tunnels."""
        others = f"tunnels: {json.dumps([tunnel.settings() for tunnel in tunnels])}"
        while True:
            rules = "".join(f"- {json.dumps(rule)}\n" for rule in self.rules)
            done = check(f"policies:\n{rules}{others}")
            if not done.returncode:
                return
            hidden, taker = map(int, re.search(r":(\d+):.* line (\d+)", done.stderr).groups())
            del self.rules[(hidden if hidden - 2 < len(self.rules) else taker) - 2]

    def address(self, version):
        base = int(ip_address("44.0.0.0" if version == 4 else "2001::"))
        places = (0, 3, 8, 15, 23) if version == 4 else (0, 31, 63, 64, 100)
        return ip_address(base + sum(self.dice.getrandbits(1) << place for place in places))

    def rule(self, tunnels):
        dice, version = self.dice, self.dice.choice((4, 6))
        rule = {"action": dice.choice(("protect", "bypass", "discard"))}
        if rule["action"] == "protect":
            rule["tunnel"] = dice.choice(tunnels).name
        lengths = (0, 8, 9, 16, 17, 24, 29, 32) if version == 4 else (0, 28, 63, 64, 65, 97, 128)
        for end in ("local", "remote"):
            rule[end] = str(ip_network((self.address(version), dice.choice(lengths)), strict=False))
        if dice.random() < 0.8:
            rule["protocol"] = dice.choice((6, 17))
            for end in dice.sample(("local_port", "remote_port"), dice.randint(0, 2)):
                rule[end] = "{}-{}".format(*sorted(dice.choices(self.PORTS[1:], k=2)))
        return rule

    def flow(self):
        version = self.dice.choice((4, 6))
        ends = {end: self.address(version) for end in ("local", "remote")}
        ports = {end: self.dice.choice(self.PORTS) for end in ("local_port", "remote_port")}
        return ends | ports | {"protocol": self.dice.choice((6, 17, 17, 47))}

    def first_match(self, flow):
        def in_range(port, text):
            first, last = map(int, text.split("-"))
            return first <= port <= last

        for rule in self.rules:
            if (
                rule.get("protocol", flow["protocol"]) == flow["protocol"]
                and all(in_range(flow[key], rule[key]) for key in rule if key.endswith("_port"))
                and all(flow[end] in ip_network(rule[end]) for end in ("local", "remote"))
            ):
                return rule
        return {"action": "default"}


def packet_of(flow, source, destination):
    ports = {"sport": flow[f"{source}_port"], "dport": flow[f"{destination}_port"]}
    head, _, payload = ip.split(ip.udp(flow[source], flow[destination], fill=b"\x50", **ports))
    return ip.join(head, flow["protocol"], payload)


@pytest.mark.parametrize("seed", range(4))
def test_random_policies_against_a_model(gateway, seed):
    tunnels = [Tunnel(number, "aes128gcm16") for number in range(3)]
    peers = {tunnel.name: Peer(tunnel) for tunnel in tunnels}
    policy = RandomPolicy(seed, tunnels)
    gateway.configure(*tunnels, policies=policy.rules)
    flows = [policy.flow() for _ in range(500)]
    rules = list(map(policy.first_match, flows))
    lan = [packet_of(flow, "local", "remote") for flow in flows]
    wan = [packet_of(flow, "remote", "local") for flow in flows]

    result = gateway.replay(lan, wan)

    count = Counter(rule["action"] for rule in rules)
    assert all(count[action] for action in ("protect", "bypass", "discard"))
    assert result.drops == +Counter(
        policy_discard=2 * count["discard"],
        no_policy=2 * count["default"],
        unprotected=count["protect"],
    )
    bypassed = [p for p, rule in zip(wan, rules, strict=True) if rule["action"] == "bypass"]
    assert result.lan == list(map(ip.forwarded, bypassed))
    passed = [
        (p, r) for p, r in zip(lan, rules, strict=True) if r["action"] in ("protect", "bypass")
    ]
    for (clear, rule), sent in zip(passed, result.wan, strict=True):
        carried = peers[rule["tunnel"]].unprotect(sent) if "tunnel" in rule else sent
        assert carried == ip.forwarded(clear)


def test_icmp_errors_about_tunnel_traffic_come_from_any_router(gateway, tunnel, peer):
    """RFC 4301 6.2. A redirect is no such error: it would let the peer steer a host on the LAN."""
    ours = tunnel.hosts()[0]

    def message(source, kind, quoted):
        return bytes(IP(src=source, dst=ours) / ICMP(type=kind) / quoted[:28])

    genuine = message(STRANGER[4], "time-exceeded", tunnel.outbound())
    unrelated = message(STRANGER[4], "time-exceeded", ip.udp(ours, STRANGER[4]))
    redirect = message("192.0.2.1", "redirect", tunnel.outbound())

    result = gateway.replay(wan=list(map(peer.protect, (genuine, unrelated, redirect))))

    assert (result.lan, result.drops) == ([ip.forwarded(genuine)], {"selector_mismatch": 2})


def too_big(source, destination, quoted):
    if ip.version_of(quoted) == 4:
        return bytes(IP(src=source, dst=destination) / ICMP(type=3, code=4) / quoted)
    return bytes(IPv6(src=source, dst=destination) / ICMPv6PacketTooBig() / quoted)


@pytest.mark.parametrize("default", ["discard", "bypass"])
@pytest.mark.parametrize("version", [4, 6])
def test_a_lan_routers_error_goes_into_the_tunnel_that_it_is_about(
    gateway, tunnel, peer, version, default
):
    """RFC 4301 6.2. In clear it would show what it quotes, and dropped it would stall TCP."""
    gateway.configure(Tunnel(1), tunnel, default=default)
    router, (ours, theirs) = {4: "172.16.0.1", 6: "fd00::1"}[version], tunnel.hosts(version)
    genuine = too_big(router, theirs, tunnel.inbound(version=version))
    unrelated = too_big(router, STRANGER[version], ip.udp(STRANGER[version], ours))
    misdirected = too_big(router, STRANGER[version], tunnel.inbound(version=version))

    result = gateway.replay([unrelated, genuine, misdirected])

    if default == "bypass":
        assert result.wan[::2] == [ip.forwarded(unrelated), ip.forwarded(misdirected)]
        del result.wan[::2]
    assert peer.unprotect_all(result.wan) == [ip.forwarded(genuine)]


def test_a_rule_for_icmp_comes_before_what_an_error_quotes(gateway, tunnel):
    gateway.configure(tunnel, policies=[{"action": "discard", "protocol": "icmp"}])
    error = too_big("172.16.0.1", tunnel.hosts()[1], tunnel.inbound())
    assert gateway.replay([error]).drops == {"policy_discard": 1}


def test_protect_rule_widens_its_tunnel_in_both_directions(gateway, tunnel, peer):
    rule = {"action": "protect", "tunnel": tunnel.name, "remote": "198.51.100.0/24"}
    gateway.configure(tunnel, policies=[rule])
    out, back = ip.udp(LAN_HOST[4], STRANGER[4]), ip.udp(STRANGER[4], LAN_HOST[4])
    result = gateway.replay([out], [peer.protect(back)])
    assert peer.unprotect_all(result.wan) + result.lan == [ip.forwarded(out), ip.forwarded(back)]
