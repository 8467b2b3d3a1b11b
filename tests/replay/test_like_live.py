"""A replay treats a packet as the live gateway would, or says what it cannot know."""

import json

from support import ip, pcap
from support.config import LAN, LAN_HOST, LOCAL, Tunnel, write_config
from support.peer import Peer
from support.user import esplane

PORTS = {
    "lan": {"device": "net_null0", "address": "192.0.2.1/24"},
    "wan": {"device": "net_null1", "address": f"{LOCAL[4]}/24"},
}
STRANGER = "198.51.100.9"


def said(result):
    return " ".join(result.stats["warnings"])


def test_live_ports_have_an_mtu_of_1500(gateway, tunnel):
    gateway.configure(tunnel, ports=PORTS)
    sizes = list(map(len, gateway.replay([tunnel.outbound(1500)]).wan))
    assert len(sizes) == 2
    assert max(sizes) <= 1500


def test_a_pair_has_that_mtu_and_survives_a_bypass_for_the_rest(tmp_path, tunnel):
    protect = {"action": "protect", "tunnel": tunnel.name, "remote": tunnel.settings()["remote_ts"]}
    policies = [protect, {"action": "bypass", "local": LAN[4]}]
    write_config(tmp_path / "site.yaml", [tunnel], ports=PORTS, policies=policies)
    pcap.write_packets(tmp_path / "in.pcap", [tunnel.outbound(1500)])
    flags = f"-c site.yaml --in in.pcap --inside {LAN[4]} --wan-out wan.pcap --stats s.json"
    esplane("replay", *flags.split(), cwd=tmp_path)
    assert [packet[9] for packet in pcap.read_packets(tmp_path / "wan.pcap")[0]] == [ip.ESP] * 2
    assert json.loads((tmp_path / "s.json").read_text())["drops"] == {}


def test_what_a_router_keeps_to_itself_is_not_forwarded(gateway, tunnel, peer):
    gateway.configure(tunnel, ports=PORTS, default="bypass")
    kept = ["192.0.2.1", "192.0.2.255", LOCAL[4], "224.0.0.251", "127.0.0.1"]
    lan = [ip.udp(LAN_HOST[4], to) for to in [*kept, STRANGER]]
    wan = [
        ip.udp(STRANGER, LOCAL[4]),
        *(ip.udp(source, LAN_HOST[4]) for source in ("0.0.0.1", "192.0.2.7")),
    ]

    result = gateway.replay(lan, [*wan, peer.protect(tunnel.inbound())])

    assert result.drops == {"not_for_us": 7, "bad_source": 1}
    assert (result.wan, result.lan) == ([ip.forwarded(lan[-1])], [ip.forwarded(tunnel.inbound())])
    assert "(7 of them)" in said(result)


def test_it_says_what_only_linux_would_know(gateway, tunnel, peer):
    gateway.configure(tunnel, ports=PORTS)
    assert said(gateway.replay([tunnel.outbound()])) == ""
    gateway.configure(tunnel, ports=PORTS, default="host")
    result = gateway.replay(wan=[peer.protect(ip.udp(tunnel.hosts()[1], "192.0.2.1"))])
    assert "default: host" in said(result)
    assert "decrypted packets for the gateway's own addresses" in said(result)


def test_routed_tunnels_come_last_and_by_longest_prefix(gateway):
    wide = Tunnel(1, interface="wide", local_ts="any", remote_ts="any")
    narrow, plain = Tunnel(2, interface="narrow"), Tunnel(3)
    gateway.configure(wide, narrow, plain, ports=PORTS)
    result = gateway.replay([each.outbound() for each in gateway.tunnels])
    for each, sent in zip(gateway.tunnels, result.wan, strict=True):
        assert Peer(each).unprotect(sent) == ip.forwarded(each.outbound())
    assert "cannot know the routes" in said(result)
