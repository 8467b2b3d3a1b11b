"""Linux beside the dataplane: the twins, the raw interfaces, neighbours and link state."""

import contextlib
import socket

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import (
    ICMPv6ND_RA,
    ICMPv6NDOptPrefixInfo,
    IPv6,
    IPv6ExtHdrFragment,
    fragment6,
)
from scapy.layers.l2 import ARP, Ether

from support import ike
from support.netns import wait_until
from support.sites import (
    EAST_HOST,
    EAST_LAN,
    EAST_WAN,
    WEST_HOST,
    WEST_LAN,
    WEST_ROUTER,
    WEST_WAN,
    TwoSites,
    manual_tunnel,
    subnets,
)
from support.traffic import check_stream, cleartext, udp_pair

pytestmark = pytest.mark.root


def test_twin_has_the_ports_identity_and_linux_answers_once(lab):
    sites = TwoSites(lab)
    sites.west.address("lan", f"{WEST_LAN[4]}/24")
    sites.start()
    twin, raw = sites.west.link("esp-lan"), sites.west.link("lan")
    assert twin["address"] == raw["address"]
    assert {address["local"] for address in twin["addr_info"]} >= set(WEST_LAN.values())

    with sites.west_host.capture("eth0", f"ether src {raw['address']} and (arp or ip)") as frames:
        assert sites.west_host.ping(WEST_LAN[4], count=1) == 1
    assert len([frame for frame in frames if ARP in frame and frame.op == 2]) == 1
    assert len([frame for frame in frames if ICMP in frame]) == 1
    for address in WEST_LAN.values():
        check_stream(sites.west_host, sites.west, address, 100_000)


def test_wan_reaches_only_what_host_allow_names(lab):
    sites = TwoSites(lab, router=True).start()
    assert sites.internet.ping(WEST_WAN[4], count=1, wait=0.3) == 0
    sites.west.config["host"] = {"allow": [{"protocol": "icmp"}]}
    sites.west.reload()
    assert sites.internet.ping(WEST_WAN[4]) == 3


def test_neighbour_discovery_in_fragments_is_not_put_together_for_linux(lab):
    sites = TwoSites(lab, router=True).start()
    advertisement = IPv6(src="fe80::66", dst=WEST_WAN[6], hlim=255) / IPv6ExtHdrFragment()
    advertisement /= ICMPv6ND_RA() / ICMPv6NDOptPrefixInfo(prefix="2001:db8:66::")
    with sites.internet.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        for piece in fragment6(advertisement, 72):
            frame = Ether(src="02:00:00:00:00:66", dst=sites.west.link("wan")["address"]) / piece
            wire.sendto(bytes(frame), ("west", 0))
    assert sites.west.wait_for_drop("malformed") == 1


def test_gateway_itself_reaches_the_far_lan_through_the_tunnel(lab):
    sites = TwoSites(lab).start()
    with sites.west.capture("wan") as frames:
        for version in 4, 6:
            assert sites.west.ping(EAST_HOST[version]) == 3
            assert sites.west.ping(EAST_LAN[version], options="-s 1450") > 0
            assert sites.east_host.ping(WEST_LAN[version]) == 3
            check_stream(sites.west, sites.east_host, EAST_HOST[version], 100_000)
    assert cleartext(frames) == []

    sites.west.config["tunnels"] = []
    sites.west.reload()
    assert sites.west.run("ip route show dev esplane") == ""


def test_linuxs_icmp_error_goes_through_a_tunnel_that_takes_only_udp(lab):
    """RFC 4301 6.2."""
    sites = TwoSites(lab, router=True)
    sites.join(manual_tunnel(local_ts="10.1.0.0/16", remote_ts="10.2.0.0/16"))
    lans = subnets(WEST_LAN)[0], subnets(EAST_LAN)[0]
    for gateway, (local, remote) in (sites.west, lans), (sites.east, reversed(lans)):
        rule = {"action": "protect", "tunnel": "t0", "protocol": "udp"}
        gateway.config["policies"] = [rule | {"local": local, "remote": remote}]
    sender = sites.start().east_host.socket()
    sender.connect((WEST_LAN[4], 9))
    with sites.west.capture("wan") as frames:
        sender.send(b"secret")
        with pytest.raises(ConnectionRefusedError):
            sender.recv(100)
    assert frames and not cleartext(frames)


def test_linux_forwards_nothing_around_the_policy_even_after_a_crash(lab):
    sites = TwoSites(lab)
    sites.west.forward()
    sites.start()
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    sites.west.kill()
    assert sites.west.link("esp-lan") is None

    # As a network manager might, once the twins have gone.
    sites.west.address("lan", f"{WEST_LAN[4]}/24").address("wan", f"{WEST_WAN[4]}/24")
    sites.west.run(f"ip route add default via {EAST_WAN[4]}")
    east_mac = sites.east.link("wan")["address"]
    sites.west.run(f"ip neighbour add {EAST_WAN[4]} lladdr {east_mac} dev wan")
    with sites.east.capture("wan", "ip") as frames:
        assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
        assert sites.west.ping(EAST_HOST[4], count=1, wait=0.3) == 0
    assert frames == []

    # The manual's way to give the machine back to Linux, which shows what held the traffic.
    sites.west.run("tc qdisc delete dev lan clsact; tc qdisc delete dev wan clsact")
    sites.west.run("nft delete table inet esplane; ip route flush proto 50")
    with sites.east.capture("wan", "ip", until=len) as frames:
        sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3)
    assert len(frames) == 1

    sites.west.launch()
    assert sites.west_host.ping(EAST_HOST[4]) == 3


def test_nothing_leaves_in_clear_while_the_gateways_start_and_stop(lab):
    sites = TwoSites(lab, router=True).join(ike.ike_tunnel())
    sites.west.forward().config["default"] = "bypass"
    mac = sites.west.link("lan")["address"]
    sites.west_host.run(f"ip neighbour add {WEST_LAN[4]} lladdr {mac} dev eth0")
    with sites.internet.capture("west") as frames:
        flood = sites.west_host.start(f"ping -n -O -i 0.002 -c 30000 {EAST_HOST[4]}")
        flood.wait_for("no answer yet")
        sites.start()
        flood.wait_for("bytes from")
        sites.west.stop()
    assert frames and not ike.leaked(frames)


def test_carrier_follows_the_link_and_traffic_comes_back_with_it(lab):
    sites = TwoSites(lab, router=True).start()
    sites.internet.sysctl({"net.ipv6.conf.west.keep_addr_on_down": 1})
    sites.internet.run("ip link set west down")
    wait_until(lambda: not sites.west.has_carrier("esp-wan"), "the carrier to go")
    sites.internet.run("ip link set west up")
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=0.2), "traffic")
    # Links are polled, so traffic may be back first.
    wait_until(lambda: sites.west.has_carrier("esp-wan"), "the carrier to return")

    sites.west.run("ip link set lan down; ip link set lan up")
    sites.west.run("ip link set esp-wan down; ip link set esp-wan up")
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=0.2), "traffic")
    check_stream(sites.west_host, sites.east_host, EAST_HOST[4])


def hasten_neighbour_discovery(gateway, twin):
    for version in 4, 6:
        timers = {"base_reachable_time_ms": 100, "retrans_time_ms": 100}
        timers |= {"delay_first_probe_time": 0, "ucast_solicit": 5}
        gateway.sysctl({f"net.ipv{version}.neigh.{twin}.{key}": timers[key] for key in timers})


@pytest.mark.parametrize("version", [4, 6])
def test_neighbour_is_confirmed_without_a_gap_and_followed_to_a_new_mac(lab, version):
    sites = TwoSites(lab).start()
    hasten_neighbour_discovery(sites.east, "esp-lan")
    sender, listener = udp_pair(sites.west_host, sites.east_host, EAST_HOST[version])
    twin = sites.east.link("esp-lan")["address"]
    probes = "arp[7] = 1" if version == 4 else "icmp6 and ip6[40] = 135"

    def carries_through_two_probes(frames):
        sender.send(b"one way")
        assert listener.recv(100) == b"one way"
        return len(frames) >= 2

    expression = f"ether src {twin} and not multicast and {probes}"
    with sites.east_host.capture("eth0", expression, until=carries_through_two_probes):
        pass

    # This host says nothing, so only a probe that fails can tell.
    sites.east_host.run("ip link set eth0 address 02:00:00:00:00:77")
    listener.settimeout(0.1)

    def arrives():
        sender.send(b"again")
        with contextlib.suppress(TimeoutError):
            return listener.recv(100)

    wait_until(arrives, "the new MAC to be learned")


def test_wan_address_uses_its_own_gateway_beside_a_management_default_route(lab):
    sites = TwoSites(lab, router=True)
    office = lab.host("office")
    lab.cable(sites.west, "mgmt", office, "eth0")
    office.address("eth0", "10.9.9.1/24", "10.8.8.8/32")
    sites.west.address("mgmt", "10.9.9.2/24", via=["10.9.9.1"])
    rules = sites.west.run("ip rule")
    for gateway in sites.gateways:
        gateway.config["host"] = {"allow": [{"protocol": "icmp"}]}
    sites.start()

    assert sites.west_host.ping(EAST_HOST[4]) == 3
    assert sites.west.ping(EAST_WAN[4], options=f"-I {WEST_WAN[4]}") == 3
    assert sites.west.ping("10.8.8.8") == 3
    sites.west.stop()
    assert sites.west.run("ip rule") == rules


def test_lan_gateway_leads_to_the_local_ts_behind_it(lab):
    sites = TwoSites(lab, router=True)
    sites.west_host.address("lo", "10.1.0.5/32")
    sites.west.config["ports"]["lan"]["gateway"] = WEST_HOST[4]
    sites.join(manual_tunnel(local_ts=["10.1.0.0/16"], remote_ts=["198.51.100.0/24"])).start()
    assert sites.east_host.ping("10.1.0.5") == 3


def test_default_host_lets_nftables_filter_and_masquerade_the_rest(lab):
    sites = TwoSites(lab, router=True)
    sites.west.config["default"] = "host"
    sites.start()
    sites.west.run("""nft -f - <<END
        table inet site {
            chain out {
                type nat hook postrouting priority srcnat
                oifname esp-wan masquerade
            }
            chain through {
                type filter hook forward priority filter
                tcp dport 23 reject with icmpx admin-prohibited
            }
        }\nEND""")
    for version in 4, 6:
        sender, listener = udp_pair(sites.west_host, sites.internet, WEST_ROUTER[version])
        sender.send(b"who am I?")
        assert listener.recvfrom(100)[1][0] == WEST_WAN[version]
        check_stream(sites.west_host, sites.internet, WEST_ROUTER[version])

        sender, listener = udp_pair(sites.west_host, sites.east_host, EAST_HOST[version])
        sender.send(b"and now?")
        assert listener.recvfrom(100)[1][0] == WEST_HOST[version]
    with pytest.raises(OSError, match="No route to host"):
        sites.west_host.socket(kind=socket.SOCK_STREAM).connect((WEST_ROUTER[4], 23))

    sites.west.config["default"] = "discard"
    sites.west.reload()
    assert sites.west_host.ping(WEST_ROUTER[4], count=1, wait=0.3) == 0
    assert sites.west.run("cat /proc/sys/net/ipv6/conf/all/forwarding") == "0\n"
