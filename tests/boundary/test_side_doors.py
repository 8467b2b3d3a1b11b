"""Packets that reach Linux, or that Linux answers, outside the usual way (docs/security.md)."""

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import HBHOptUnknown, ICMPv6EchoRequest, IPv6, IPv6ExtHdrHopByHop

from support.wires import (
    ADDRESSES,
    FAR,
    LAN,
    NEAR,
    ROUTERS,
    STRANGER,
    in_both,
    in_version,
    route,
    tunnel,
    udp,
)

pytestmark = pytest.mark.root

OWN_WAN = ADDRESSES["wan"]
CLOUD = tunnel("b", None, None, routed=True)
NO_OTHER_DEFAULT = "ip -4 route del default dev management; ip -6 route del default dev management"


def test_linux_brings_the_lan_nothing_in_a_far_sites_name(wires):
    wires.gateway.sysctl({"net.ipv4.conf.management.forwarding": 1})
    wires.start(tunnel("a"), CLOUD, default="host")
    wires.change(route("add", "10.2.0.0/16", "b"))
    wires.gateway.run(f"""nft 'table inet site {{ chain forwarded_ports {{
        type nat hook prerouting priority dstnat; iifname esp-wan dnat ip to {NEAR}; }}; }}'""")
    wires.carries("wan", udp(STRANGER, OWN_WAN), "lan")
    assert not wires.fate("wan", udp(FAR, OWN_WAN))
    for version in 4, 6:
        wires.carries("management", udp(STRANGER, NEAR, version=version), "lan")
        for source in FAR, "10.2.0.10":
            assert not wires.fate("management", udp(source, NEAR, version=version))


def test_what_linux_answers_without_tracking_it_stays_out_of_the_clear(wires):
    cloud = CLOUD | {"interface": {"name": "to-b", "address": "169.254.10.2/30"}}
    wires.gateway.sysctl({"net.ipv4.ipfrag_time": 1})
    wires.gateway.sysctl({"net.ipv4.icmp_ratelimit": 0, "net.ipv6.icmp.ratelimit": 0})
    wires.start(cloud, default="host")
    wires.change(NO_OTHER_DEFAULT + "\n" + route("add", "10.2.0.0/16", "b"))

    def send(source):
        to_all = IPv6(src=in_version(source, 6), dst="ff02::1")
        causes = (
            to_all / ICMPv6EchoRequest(),
            to_all / IPv6ExtHdrHopByHop(options=[HBHOptUnknown(otype=0x9E)]) / UDP(),
            IP(src=source, dst="169.254.10.2", flags="MF") / UDP(),
        )
        marks = [wires.new_mark() for _ in causes]
        for cause, mark in zip(causes, marks, strict=True):
            wires.send("b", bytes(cause / (mark * 2)))
        return marks

    for version in 4, 6:
        wires.carries("linux", wires.own(OWN_WAN, STRANGER, version=version), "wan")
    unrouted, routed = send(FAR), send("10.2.0.10")
    wires.until(lambda: wires.places_of(routed[2]), "the error about a lone fragment")
    wires.barrier("b")
    assert [wires.places_of(mark) for mark in unrouted] == [set()] * 3
    wires.carries("b", udp(FAR, "255.255.255.255"), "linux")  # hellos come before any route


def test_subnet_of_a_tunnels_interface_stays_the_tunnels_while_that_is_down(wires):
    interface = {"name": "to-b", "address": in_both("10.9.0.1/24")}
    wires.start(CLOUD | {"interface": interface}, default="bypass")
    wires.change("ip link set to-b down")
    for version in 4, 6:
        wires.carries("lan", udp(NEAR, STRANGER, version=version), "wan")
        assert not wires.fate("lan", udp(NEAR, "10.9.0.2", version=version))
        assert not wires.fate("wan", udp("10.9.0.2", NEAR, version=version))
        assert not wires.fate("linux", wires.own(None, "10.9.0.2", version=version))
    wires.reload(tunnel("a"), default="bypass")
    wires.carries("lan", udp(NEAR, "10.9.0.2"), "wan")


@pytest.mark.parametrize("priority", [10, 100])
def test_a_routing_rule_leads_linuxs_own_packets_past_no_routed_tunnel(wires, priority):
    wires.start(CLOUD)
    script = [route("add", "10.2.0.0/16", "b")]
    for version in 4, 6:
        router = in_version(ROUTERS["management"], version)
        script += [f"ip -{version} route add default via {router} table 100"]
        script += [f"ip -{version} rule add priority {priority} table 100"]
    wires.change("\n".join(script))

    def own(to, version):
        return wires.own(ADDRESSES["lan"], to, version=version)

    for version in 4, 6:
        wires.carries("linux", own(STRANGER, version), "management")
        wires.carries("linux", own("10.2.0.10", version), "b")
    wires.change(route("del", "10.2.0.0/16", "b"))
    for version in 4, 6:
        assert not wires.fate("linux", own("10.2.0.10", version))


@pytest.mark.parametrize("removal", ["qdisc del dev wan clsact", "filter del dev wan ingress"])
def test_the_filters_that_keep_linux_off_a_port_are_put_back(wires, removal):
    gateway = wires.start(tunnel("a"), default="host").gateway
    gateway.run(f"tc {removal}")
    gateway.process.wait_for("lost its tc filters")
    for hook in "ingress", "egress":
        assert "bpf" in gateway.run(f"tc filter show dev wan {hook}")


def test_host_without_an_address_is_heard_and_a_mapped_one_is_not(wires):
    wires.start(CLOUD, default="host").change("ip route add 0.0.0.0/1 dev to-b")
    wires.carries("lan", udp("0.0.0.0", "255.255.255.255"), "linux")
    for origin in "wan", "lan":
        wires.carries(origin, udp(STRANGER, OWN_WAN, version=6), "linux")
        assert not wires.fate(origin, udp(f"::ffff:{NEAR}", OWN_WAN, version=6))


def test_loopback_stays_the_machines_own_under_route_localnet(wires):
    wires.gateway.sysctl({"net.ipv4.conf.all.route_localnet": 1})
    wires.start(CLOUD, default="host").change(route("add", "10.1.0.0/16", "b"))
    for origin, source in ("lan", NEAR), ("wan", STRANGER), ("b", FAR):
        wires.carries(origin, udp(source, OWN_WAN), "linux")
        assert not wires.fate(origin, udp(source, "127.0.0.1"))
        assert not wires.fate(origin, udp("127.0.0.2", OWN_WAN))


@pytest.mark.parametrize("version", [4, 6])
def test_nobody_poses_as_the_management_network(wires, version):
    wires.start(tunnel("a", [LAN], ["0.0.0.0/0"]), CLOUD)
    wires.carries("a", udp(STRANGER, NEAR, version=version), "lan")
    for origin in "ab":
        assert not wires.fate(origin, udp("172.16.0.77", NEAR, version=version))
    wires.reload(default="bypass")
    wires.carries("wan", udp(STRANGER, NEAR, version=version), "lan")
    assert not wires.fate("wan", udp("172.16.0.77", NEAR, version=version))
