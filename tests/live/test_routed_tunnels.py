"""Tunnels that are interfaces in Linux, chosen by routes."""

import socket

import pytest
from scapy.data import ETH_P_IP
from scapy.layers.inet import IP, UDP
from scapy.layers.ipsec import ESP

from esplane.toolkit.errors import InputError
from support.netns import wait_until
from support.peers.frr import start_frr, wait_for_route
from support.sites import (
    EAST_HOST,
    EAST_LAN,
    EAST_WAN,
    WEST_LAN,
    WEST_WAN,
    TwoSites,
    manual_tunnel,
    mirrored,
    subnets,
)
from support.traffic import check_stream, cleartext

pytestmark = pytest.mark.root

WEST_SUBNET, EAST_SUBNET = subnets(WEST_LAN)[0], subnets(EAST_LAN)[0]


def join(one, other, number, **settings):
    """Both gateways get the interface vpnN, in 169.254.N.0/30 and fd00:N::/64."""
    tunnel = manual_tunnel(number, local_ts=None, remote_ts=None, **settings)
    for gateway, side, end in (one, tunnel, 1), (other, mirrored(tunnel), 2):
        addresses = [f"169.254.{number}.{end}/30", f"fd00:{number}::{end}/64"]
        interface = {"name": f"vpn{number}", "address": addresses}
        gateway.config["tunnels"].append(side | {"interface": interface})
    return tunnel["esp"]["out"]["spi"]


def take_down(gateway, index):
    """Returns what gives the tunnel its outbound SA again."""
    esp = gateway.config["tunnels"][index]["esp"]
    sa = esp.pop("out")
    gateway.reload()

    def bring_up():
        esp["out"] = sa
        gateway.reload()

    return bring_up


def catch_up(gateway):
    """Until Linux has seen the carriers change, and the dataplane has Linux's routes."""
    gateway.wait_for_links()
    gateway.ask("routes")


def add_routes(gateway, *routes):
    gateway.run("\n".join(f"ip route add {route}" for route in routes))
    catch_up(gateway)


def spis_of_a_ping(sites):
    """Of the west's packets, for a ping that is answered."""
    for gateway in sites.gateways:
        catch_up(gateway)
    with sites.west.capture("wan", f"esp and src {WEST_WAN[4]}") as frames:
        assert sites.west_host.ping(EAST_HOST[4], count=1, options="-s 1000") == 1
    return [frame[ESP].spi for frame in frames if len(frame) > 1000]


def test_routes_choose_the_tunnel_and_linux_uses_its_interface(lab):
    sites = TwoSites(lab)
    join(sites.west, sites.east, 1)
    sites.start()
    assert sites.west.link("vpn1")["mtu"] == 1446
    assert sites.west.ping("169.254.1.2") == 3
    assert sites.west.ping("fd00:1::2") == 3
    assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0

    add_routes(sites.west, f"{EAST_SUBNET} via 169.254.1.2", f"{subnets(EAST_LAN)[1]} dev vpn1")
    add_routes(sites.east, f"{WEST_SUBNET} dev vpn1", f"{subnets(WEST_LAN)[1]} via fd00:1::1")
    with sites.west.capture("wan") as frames:
        for address in EAST_HOST.values():
            check_stream(sites.west_host, sites.east_host, address, 100_000)
    assert cleartext(frames) == []


def test_tunnel_that_is_down_loses_to_its_backup_but_not_to_a_wider_route_or_cleartext(lab):
    sites = TwoSites(lab)
    first, second = join(sites.west, sites.east, 1), join(sites.west, sites.east, 2)
    sites.west.config["default"] = "bypass"
    sites.start()
    in_clear = f"via {EAST_WAN[4]}"
    add_routes(sites.west, f"{EAST_SUBNET} dev vpn1 metric 10", "198.51.0.0/16 dev vpn2")
    add_routes(sites.west, f"{EAST_SUBNET} {in_clear} metric 15", f"default {in_clear}")
    add_routes(sites.east, f"{WEST_SUBNET} dev vpn1")
    assert spis_of_a_ping(sites) == [first]

    bring_first_up = take_down(sites.west, 0)
    assert not sites.west.has_carrier("vpn1")
    catch_up(sites.west)
    assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
    add_routes(sites.west, f"{EAST_SUBNET} dev vpn2 metric 20")
    assert spis_of_a_ping(sites) == [second]

    take_down(sites.west, 1)
    with sites.west.capture("wan") as frames:
        assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
        assert sites.west.ping(EAST_HOST[4], count=1, wait=0.3) == 0
    assert cleartext(frames) == []
    sites.west.wait_for_drop("no_sa")

    bring_first_up()
    assert sites.west.has_carrier("vpn1")
    assert spis_of_a_ping(sites) == [first]


def test_reply_may_come_by_another_tunnel_under_a_strict_reverse_path_filter(lab):
    sites = TwoSites(lab)
    join(sites.west, sites.east, 1)
    join(sites.west, sites.east, 2)
    sites.west.sysctl({"net.ipv4.conf.all.rp_filter": 1, "net.ipv4.conf.default.rp_filter": 1})
    sites.start()
    add_routes(sites.west, f"{EAST_SUBNET} dev vpn1")
    add_routes(sites.east, f"{WEST_SUBNET} dev vpn2")
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    assert sites.west.ping(EAST_HOST[4], options=f"-I {WEST_LAN[4]}") == 3
    for machines, ours in (0, "0"), (1, "2"):
        sites.west.sysctl({"net.ipv4.conf.all.rp_filter": machines})
        setting = "cat /proc/sys/net/ipv4/conf/vpn2/rp_filter"
        wait_until(lambda o=ours, s=setting: sites.west.run(s).strip() == o, "it to follow")


def test_reload_adds_renames_readdresses_and_removes_interfaces(lab):
    sites = TwoSites(lab)
    join(sites.west, sites.east, 1)
    west = sites.start().west
    add_routes(west, "10.0.0.0/8 dev vpn1")
    first = west.config["tunnels"][0]

    join(west, sites.east, 2)
    first["interface"]["address"] = addresses = ["169.254.1.5/30", "fd00:1::1/126"]
    first["mtu"] = 1300
    for gateway in sites.gateways:
        gateway.reload()
        catch_up(gateway)
    assert west.ping("169.254.2.2") == 3
    link = west.link("vpn1")
    found = [f"{a['local']}/{a['prefixlen']}" for a in link["addr_info"] if a["scope"] == "global"]
    assert found == addresses
    assert link["mtu"] == 1300
    assert "vpn1" in west.run("ip route show 10.0.0.0/8")

    first["interface"]["name"] = "wan"
    with pytest.raises(InputError, match="Linux already has an interface wan"):
        west.reload()
    first["interface"]["name"] = "cloud"
    del west.config["tunnels"][1]
    west.reload()
    assert [bool(west.link(name)) for name in ("cloud", "vpn1", "vpn2")] == [True, False, False]


@pytest.mark.parametrize("routed", [True, False])
def test_hub_forwards_from_spoke_to_spoke(lab, routed):
    hub = lab.gateway("hub")
    hub.run("ip link add name lan type veth peer name unused")
    hub.port("lan", address="10.0.0.1/24").port("wan", address="203.0.113.100/24")
    spokes = {number: lab.gateway(f"spoke{number}") for number in (1, 2)}
    hosts = {number: lab.host(f"host{number}") for number in spokes}
    wan = lab.switch("wan", *((gateway, "wan") for gateway in (hub, *spokes.values())))
    for number, spoke in spokes.items():
        lab.cable(hosts[number], "eth0", spoke, "lan")
        hosts[number].address("eth0", f"10.{number}.0.10/24", via=[f"10.{number}.0.1"])
        spoke.port("lan", address=f"10.{number}.0.1/24")
        spoke.port("wan", address=f"203.0.113.{number}/24")
        ends = {"local": "203.0.113.100", "remote": f"203.0.113.{number}"}
        if routed:
            join(hub, spoke, number, **ends)
        else:
            selectors = {"local_ts": "10.0.0.0/8", "remote_ts": f"10.{number}.0.0/24"}
            hub.config["tunnels"].append(manual_tunnel(number, **ends, **selectors))
            spoke.config["tunnels"].append(mirrored(hub.config["tunnels"][-1]))
        spoke.launch(wait=False)
    hub.launch()
    for number, spoke in spokes.items():
        spoke.ready()
        if routed:
            add_routes(hub, f"10.{number}.0.0/24 dev vpn{number}")
            add_routes(spoke, f"10.0.0.0/8 dev vpn{number}")

    with wan.capture("port0") as frames:
        assert "ttl=61" in hosts[1].run("ping -c 1 -W 10 10.2.0.10")
        check_stream(hosts[1], hosts[2], "10.2.0.10", 100_000)
    assert cleartext(frames) == []


def bgp(end, subnet):
    """A session in each of the two tunnels."""
    neighbours = "".join(
        f" neighbor 169.254.{number}.{3 - end} {setting}\n"
        for number in (1, 2)
        for setting in ("remote-as external", "timers connect 1", f"weight {30 - number}")
    )
    return (
        f"router bgp 6500{end}\n bgp router-id 0.0.0.{end}\n no bgp ebgp-requires-policy\n"
        f"{neighbours} address-family ipv4 unicast\n  network {subnet}\n"
    )


@pytest.mark.long
def test_frr_learns_routes_by_bgp_and_moves_them_when_a_tunnel_goes_down(lab):
    sites = TwoSites(lab)
    first, second = join(sites.west, sites.east, 1), join(sites.west, sites.east, 2)
    sites.start()
    start_frr(sites.west, bgp(1, WEST_SUBNET))
    start_frr(sites.east, bgp(2, EAST_SUBNET))
    wait_for_route(sites.west, EAST_SUBNET, "vpn1")
    wait_for_route(sites.east, WEST_SUBNET, "vpn1")
    assert "nhid" in sites.west.run(f"ip route show {EAST_SUBNET}")
    assert spis_of_a_ping(sites) == [first]
    take_down(sites.west, 0)
    wait_for_route(sites.west, EAST_SUBNET, "vpn2")
    assert spis_of_a_ping(sites) == [second]


def test_a_peer_cannot_send_the_lan_what_routers_do_not_forward(lab):
    sites = TwoSites(lab)
    join(sites.west, sites.east, 1)
    sites.start()
    catch_up(sites.west)
    with sites.west.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as interface:
        for source in "127.0.0.1", "224.0.0.5":
            packet = IP(src=source, dst=EAST_HOST[4]) / UDP(dport=9)
            interface.sendto(bytes(packet), ("vpn1", ETH_P_IP))
    wait_until(lambda: sites.east.drops.get("not_for_us") == 2, "two drops")
