"""`address: dhcp` and `local: PORT`, against dnsmasq."""

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from support.netns import wait_until
from support.peers.dhcp import serve_dhcp
from support.sites import EAST_HOST, TwoSites, manual_tunnel

pytestmark = [pytest.mark.root, pytest.mark.long]


def leased_sites(lab, **tunnel):
    sites = TwoSites(lab, router=True).join(manual_tunnel(local="203.0.113.41", **tunnel))
    sites.west.config["ports"]["wan"] = {"device": "wan", "address": "dhcp"}
    sites.west.config["tunnels"][0]["local"] = "wan"
    return sites


def addresses(gateway):
    known = gateway.link("esp-wan")["addr_info"]
    return [f"{each['local']}/{each['prefixlen']}" for each in known if each["family"] == "inet"]


def test_a_tunnel_waits_for_a_lease_and_follows_the_next(lab):
    sites = leased_sites(lab).start()
    west, east = sites.gateways
    with sites.internet.capture("west", "ip and not port 67") as frames:
        assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
    assert not frames
    assert "DHCP" in west.ask("tunnels")["tunnels"][0]["reason"]
    west.path.write_text("an edit that is half done")

    for address in "203.0.113.41", "203.0.113.42":
        server = serve_dhcp(sites.internet, "west", address, "255.255.255.128")
        east.config["tunnels"][0]["remote"] = address
        east.reload()
        wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=0.2), address)
        assert addresses(west) == [f"{address}/25"]
        server.stop()
    assert "203.0.113.41" not in west.run("ip rule; ip route show table all")
    assert west.reload()["changed"] == 0
    assert sites.west_host.ping(EAST_HOST[4]) == 3

    west.kill()
    wait_until(lambda: not sites.internet.run(f"ip netns pids {west.name}"), "udhcpc to go")


def test_a_servers_subnet_draws_nothing_out_of_a_routed_tunnel(lab):
    sites = leased_sites(lab, interface="vpn", local_ts=None, remote_ts=None)
    sites.west.config |= {"default": "bypass", "routes": {"to": "10.0.0.0/8", "tunnel": "t0"}}
    sites.internet.address("west", "10.1.0.1/16")
    serve_dhcp(sites.internet, "west", "10.1.0.9", "255.255.0.0")
    west = sites.west.launch()
    assert wait_until(lambda: addresses(west), "a lease") == ["10.1.0.9/32"]
    with sites.internet.capture("west", "icmp or esp", until=len) as frames:
        wait_until(lambda: west.ask("tunnels")["tunnels"][0]["up"], "the tunnel")
        sites.west_host.ping("10.1.0.1", count=2, wait=0.3)
    assert {frame.proto for frame in frames} == {50}

    # Linux would answer with "port unreachable", and quote it to the far site.
    forged = Ether(dst=west.link("esp-wan")["address"], src="02:00:00:00:00:09")
    forged /= IP(src="10.2.0.5", dst="10.1.0.9") / UDP(sport=67, dport=68) / bytes(400)
    raw = sites.internet.socket(17, 3)
    raw.bind(("west", 0))
    with sites.internet.capture("west", "esp and greater 400") as frames:
        for _ in range(3):
            raw.send(bytes(forged))
            sites.west_host.ping("10.1.0.1", count=1, wait=0.2)
    assert not frames


@pytest.mark.parametrize("local_ts", ["0.0.0.0/0", "192.0.2.0/24"])
def test_a_servers_subnet_draws_nothing_from_behind_the_lans_router(lab, local_ts):
    sites = leased_sites(lab, local_ts=local_ts)
    if local_ts != "0.0.0.0/0":
        sites.west.config["routes"] = {"to": "10.0.0.0/8", "via": "192.0.2.10"}
    sites.internet.address("west", "10.1.0.1/16")
    serve_dhcp(sites.internet, "west", "10.1.0.9", "255.255.0.0")
    west = sites.west.launch()
    assert wait_until(lambda: addresses(west), "a lease") == ["10.1.0.9/32"]
