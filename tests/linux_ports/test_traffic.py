"""`ports: linux`: what two such gateways carry, judged by Linux's own stacks."""

import socket

import pytest
from scapy.layers.inet import IP, UDP
from scapy.utils import rdpcap

from support import ike
from support.netns import wait_until
from support.paths import ESPLANE
from support.sites import (
    EAST_HOST,
    EAST_LAN,
    EAST_WAN,
    WEST_HOST,
    WEST_LAN,
    WEST_ROUTER,
    WEST_WAN,
    LinuxSites,
    manual_tunnel,
    subnets,
)
from support.traffic import check_stream, udp_pair

pytestmark = pytest.mark.root

EVERYTHING = ["0.0.0.0/0", "::/0"]
BETWEEN_SITES = " or ".join(f"net {net}" for net in subnets(WEST_LAN) + subnets(EAST_LAN))
UDP_SEGMENT, IP_MTU_DISCOVER, IP_PMTUDISC_DO = 103, 10, 2


def watch_for_cleartext(sites):
    return sites.internet.capture("any", f"not esp and ({BETWEEN_SITES})")


@pytest.mark.parametrize(
    "settings",
    [{"udp_encap": True}, {"udp_encap": True, "outer": 6}, {}, {"outer": 6, "ah": "sha256"}],
    ids=["in UDP", "in UDP and IPv6", "bare", "with AH in IPv6"],
)
def test_forwarded_and_own_traffic_of_both_versions_crosses(lab, settings):
    sites = LinuxSites(lab).join(manual_tunnel(**settings))
    sites.west.sysctl({"net.ipv4.conf.all.rp_filter": 1})
    sites.east.config["qos"] = {"rate": "1Gbit"}
    sites.start()
    with watch_for_cleartext(sites) as leaked:
        for version in 4, 6:
            check_stream(sites.west_host, sites.east_host, EAST_HOST[version])
            check_stream(sites.west, sites.east, EAST_LAN[version])
            wait_until(
                lambda v=version: sites.west_host.ping(EAST_HOST[v], 1, "-s 3000", 1), "fragments"
            )
    assert not [frame.summary() for frame in leaked]
    assert set(sites.east.drops) <= {"too_big"}
    # Each gateway is one hop, as a router is.
    assert "ttl=62" in sites.west_host.run(f"ping -c 1 {EAST_HOST[4]}")
    assert sites.internet.ping(WEST_WAN[4], 1) == 1


def test_a_machine_with_one_interface_serves_its_own_subnet_and_no_stranger(lab):
    """As in a cloud, where the LAN's hosts and the router to the peer are on one link."""
    sites, neighbour = LinuxSites(lab), lab.host("neighbour")
    sites.west.run("ip link del lan")
    lab.cable(neighbour, "eth0", sites.internet, "neighbour")
    sites.internet.run("""
        ip link add name subnet up type bridge; ip address flush dev west
        ip link set west master subnet; ip link set neighbour master subnet
    """)
    sites.internet.address("subnet", f"{WEST_ROUTER[4]}/25")
    neighbour.address("eth0", "203.0.113.10/25", "10.7.0.1/32", via=[WEST_WAN[4]])
    sites.join(manual_tunnel(local_ts=["203.0.113.8/29", "10.7.0.0/16"])).start()
    check_stream(neighbour, sites.east_host, EAST_HOST[4])
    # Only the default route leads to that network, so it could be anybody.
    with sites.east_host.capture("eth0", "host 10.7.0.1") as let_in:
        neighbour.ping(EAST_HOST[4], 1, "-I 10.7.0.1", wait=0.2)
        assert neighbour.ping(EAST_HOST[4], 1) == 1
    assert not let_in
    sites.west.run("ip route add 10.7.0.0/16 via 203.0.113.10")
    wait_until(lambda: neighbour.ping(EAST_HOST[4], 1, "-I 10.7.0.1", wait=1), "the route to count")


def test_a_trace_has_each_packet_as_it_came_and_as_it_left(lab):
    sites = LinuxSites(lab).join(manual_tunnel()).start()
    assert sites.west_host.ping(EAST_HOST[4], 1) == 1
    trace = sites.west.start(
        [ESPLANE, "trace", "-n", 2, "--pcap", "t.pcapng", "-c", sites.west.path]
    )
    wait_until(
        lambda: sites.west_host.ping(EAST_HOST[4], 1) and trace.poll() is not None, "a trace"
    )
    sources = {frame[IP].src for frame in rdpcap(str(lab.folder / "t.pcapng"))}
    assert sources == {WEST_HOST[4], WEST_WAN[4], EAST_WAN[4], EAST_HOST[4]}


def test_a_large_udp_frame_arrives_as_its_datagrams_and_gives_esp_its_df(lab):
    sites = LinuxSites(lab).join(manual_tunnel(udp_encap=True)).start()
    for version, df in (4, True), (4, False), (6, False):
        sender, receiver = udp_pair(sites.west_host, sites.east_host, EAST_HOST[version])
        sender.setsockopt(socket.SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO * df)
        sent = [bytes([number]) * 1001 for number in range(40)] + [b"end"]
        sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 1001)
        with sites.internet.capture("west", "udp", until=len) as frames:
            sender.send(b"".join(sent))
            assert [receiver.recv(65536) for _ in sent] == sent
        assert len(frames) < 10
        assert {bool(frame[IP].flags.DF) for frame in frames} == {df}


def test_links_that_cannot_offload_and_a_narrow_path_carry_tcp(lab):
    sites = LinuxSites(lab).join(manual_tunnel(udp_encap=True))
    sites.west.run("ethtool -K wan tx off; ip link set wan mtu 1492")
    sites.internet.run("ethtool -K east tx off; ip link set east mtu 1300")
    sites.start()
    check_stream(sites.west_host, sites.east_host, EAST_HOST[4])
    wait_until(lambda: ike.status(sites.west, "t0")["path_mtu"] == 1300, "the path's MTU")


def test_a_narrow_path_is_learned_for_bare_esp_in_ipv6(lab):
    sites = LinuxSites(lab).join(manual_tunnel(outer=6))
    sites.east.run("ip link set wan mtu 1400")
    sites.internet.run("ip link set east mtu 1400")
    sites.start().west_host.ping(EAST_HOST[4], 1, "-s 1380", wait=0.3)
    wait_until(lambda: ike.status(sites.west, "t0")["path_mtu"] == 1400, "the path's MTU")
    assert sites.west_host.ping(EAST_HOST[4], 1, "-s 1380 -M dont") == 1


def behind_any_address(lab):
    names = {"local_id": "west", "remote_id": "east"}
    sites = LinuxSites(lab).join(ike.ike_tunnel(names, udp_encap=True))
    east = sites.east.config["tunnels"][0]
    east |= {"remote": "any", "ike": east["ike"] | {"local_id": "east", "remote_id": "west"}}
    return sites


@pytest.mark.parametrize("keys", ["manual", "ike"])
def test_a_tunnel_without_local_follows_the_machines_address(lab, keys):
    if keys == "ike":
        sites = ike.start(behind_any_address(lab))
    else:
        sites = LinuxSites(lab).join(manual_tunnel(udp_encap=True)).start()
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], 1, wait=1), "the tunnel")
    sites.west.run("ip -4 address flush dev wan")
    sites.west.address("wan", "203.0.113.9/25", via=[WEST_ROUTER[4]])
    with sites.internet.capture("west", "udp port 4500") as frames:
        wait_until(lambda: sites.west_host.ping(EAST_HOST[4], 1, wait=1), "the new address")
    assert {frame[IP].src for frame in frames} == {"203.0.113.9", EAST_WAN[4]}


@pytest.mark.parametrize("outer", [4, 6])
def test_ike_makes_a_full_tunnel_and_the_machine_stays_reachable(lab, outer):
    sites = LinuxSites(lab).join(ike.ike_tunnel(outer=outer, remote_ts=EVERYTHING))
    ike.start(sites)
    with watch_for_cleartext(sites) as leaked, sites.internet.capture("west", "udp") as udp:
        for version in 4, 6:
            check_stream(sites.west_host, sites.east_host, EAST_HOST[version])
            assert sites.west_host.ping(WEST_LAN[version], 1) == 1
            assert sites.internet.ping(WEST_WAN[version], 1) == 1
    assert not [frame.summary() for frame in leaked]
    # IKE has seen no NAT.
    assert {(frame[UDP].sport, frame[UDP].dport) for frame in udp} == {(500, 500)}


def test_ike_and_esp_share_port_4500_behind_a_nat(lab):
    sites = behind_any_address(lab)
    ike.masquerade(sites.internet, "east")
    ike.start(sites).west.ask("up", name="branch")
    with ike.lossless_stream(sites.west_host, sites.east_host):
        before = ike.spis(sites.west)
        sites.west.ask("rekey", name="branch")
        wait_until(lambda: before[0] not in ike.spis(sites.west), "new keys")


@pytest.mark.parametrize("far", [subnets(EAST_LAN), ["0.0.0.0/1", "128.0.0.0/1", "::/1"]])
def test_a_routed_tunnel_carries_what_is_routed_into_it_and_never_its_own_esp(lab, far):
    tunnel = ike.ike_tunnel(local_ts=None, remote_ts=None, interface="to-far")
    sites = ike.start(LinuxSites(lab).join(tunnel))
    for gateway, networks in (sites.west, far), (sites.east, subnets(WEST_LAN)):
        ike.wait_for_state(gateway)
        gateway.run("\n".join(f"ip route add {network} dev to-far" for network in networks))
    with watch_for_cleartext(sites) as leaked:
        for version in 4, 6:
            check_stream(sites.west_host, sites.east_host, EAST_HOST[version])
        sites.west.ask("rekey", name="branch")
        sites.west.kill()
        assert sites.west_host.ping(EAST_HOST[4], 1, wait=1) == 0
    assert not [frame.summary() for frame in leaked]


def test_a_default_route_into_a_tunnel_does_not_fall_to_the_uplinks(lab):
    sites = LinuxSites(lab).join(manual_tunnel(local_ts=None, remote_ts=None, interface="to-far"))
    sites.west.run(f"ip route add default via {WEST_ROUTER[4]} metric 100; ip route del default")
    sites.start()
    sites.west.run("ip route add default dev to-far metric 50")
    sites.east.run(f"ip route add {subnets(WEST_LAN)[0]} dev to-far")
    with watch_for_cleartext(sites) as leaked:
        check_stream(sites.west_host, sites.east_host, EAST_HOST[4])
        sites.west.kill()
        assert sites.west_host.ping(EAST_HOST[4], 1, wait=1) == 0
    assert not [frame.summary() for frame in leaked]


def test_the_files_default_route_into_a_tunnel_beats_the_machines(lab):
    sites = LinuxSites(lab).join(manual_tunnel(local_ts=None, remote_ts=None, interface="to-far"))
    sites.west.config["routes"] = {"to": "default", "tunnel": "t0"}
    sites.east.config["routes"] = {"to": subnets(WEST_LAN), "tunnel": "t0"}
    sites.start()
    with watch_for_cleartext(sites) as leaked:
        for version in 4, 6:
            check_stream(sites.west_host, sites.east_host, EAST_HOST[version])
        sites.west.kill()
        assert sites.west_host.ping(EAST_HOST[4], 1, wait=1) == 0
    assert not [frame.summary() for frame in leaked]


def test_a_default_route_into_a_tunnel_that_cannot_have_ipv6_closes_that(lab):
    sites = LinuxSites(lab).join(manual_tunnel(interface="vpn"))
    sites.west.config["routes"] = [{"to": "default", "tunnel": "t0"}]
    sites.east.config["routes"] = [{"to": subnets(WEST_LAN), "tunnel": "t0"}]
    sites.west.config["tunnels"][0] |= {"local_ts": "192.0.2.0/24", "remote_ts": "198.51.100.0/24"}
    sites.west.sysctl({"net.ipv6.conf.default.disable_ipv6": 1})
    sites.start()
    with watch_for_cleartext(sites) as leaked:
        assert sites.west_host.ping(EAST_HOST[6], 1, wait=0.3) == 0
        assert sites.west_host.ping(EAST_HOST[4], 1) == 1
    assert not leaked


def test_transport_mode_protects_what_the_machines_say_to_each_other(lab):
    tunnel = manual_tunnel(mode="transport", local_ts=None, remote_ts=None)
    sites = LinuxSites(lab).join(tunnel, keep_local=True).start()
    with sites.internet.capture("west", "ip and not esp") as leaked:
        check_stream(sites.west, sites.east, EAST_WAN[4])
        assert sites.west.ping(EAST_WAN[4], 1) == 1  # whose socket has no address
    assert not [frame.summary() for frame in leaked]


def test_linuxs_nat_maps_overlapping_networks(lab):
    """Each site is known to the other by a network that it does not have."""
    tunnel = manual_tunnel(local_ts="10.1.0.0/24", remote_ts="10.2.0.0/24")
    sites = LinuxSites(lab).join(tunnel)
    for gateway, lan, alias, far in (sites.west, WEST_LAN, 1, 2), (sites.east, EAST_LAN, 2, 1):
        real = subnets(lan)[0]
        gateway.sysctl({"net.ipv4.conf.all.rp_filter": 2})
        gateway.run(f"""nft -f - <<END
            table ip site {{
                chain in {{ type nat hook prerouting priority dstnat
                    dnat ip prefix to ip daddr map {{ 10.{alias}.0.0/24 : {real} }}
                }}
                chain out {{ type nat hook postrouting priority srcnat
                    ip daddr 10.{far}.0.0/24 snat ip prefix to \
                        ip saddr map {{ {real} : 10.{alias}.0.0/24 }}
                }}
            }}\nEND""")
    sites.start()
    with sites.internet.capture("any", f"net 10.0.0.0/8 or host {WEST_HOST[4]}") as leaked:
        wait_until(lambda: sites.west_host.ping("10.2.0.10", 1, wait=1), "an answer")
        assert sites.west_host.ping("10.2.0.10") == 3
    assert not [frame.summary() for frame in leaked]


def test_a_reload_loses_nothing_of_the_tunnels_that_stay(lab):
    sites = LinuxSites(lab).join(manual_tunnel()).start()
    assert sites.west_host.ping(EAST_HOST[4], 1) == 1
    tunnels = sites.west.config["tunnels"]
    with ike.lossless_stream(sites.west_host, sites.east_host):
        tunnels.append(manual_tunnel(1, local_ts="10.0.0.0/24", udp_encap=True, local_port=4600))
        tunnels.append(manual_tunnel(2, local_ts=None, remote_ts=None, interface="to-far"))
        sites.west.reload()
        del tunnels[1:]
        sites.west.reload()
    assert "10.0.0.0/24" not in sites.west.run("ip rule")


def add_second_uplink(lab, sites):
    """As usual, its default route is in a table of its own. Returns its address."""
    lab.cable(sites.west, "wan2", sites.internet, "second")
    sites.west.address("wan2", "100.65.0.1/24")
    sites.internet.address("second", "100.65.0.254/24")
    sites.west.run("ip route add default via 100.65.0.254 table 7")
    sites.west.run("ip rule add from 100.65.0.1 table 7 priority 100")
    return "100.65.0.1"


@pytest.mark.parametrize("loss", ["carrier", "route", "blackhole"])
def test_traffic_moves_to_the_other_uplink_with_no_monitor_and_comes_back(lab, loss):
    sites = LinuxSites(lab)
    second = add_second_uplink(lab, sites)
    sites.join(manual_tunnel(0), True).join(manual_tunnel(1, local=second), True)
    sites.east.config["tunnels"].reverse()  # it cannot see the west's links
    sites.start()
    machine, take, mend = {
        "carrier": (sites.internet, "ip link set west down", "ip link set west up"),
        "route": (sites.west, "ip route del default", f"ip route add default via {WEST_ROUTER[4]}"),
        "blackhole": (
            sites.west,
            *(f"ip route {v} blackhole {EAST_WAN[4]}" for v in ("add", "del")),
        ),
    }[loss]
    machine.run(take)
    ike.wait_for_reason(sites.west, "is down" if loss == "carrier" else "has no route", "t0")
    assert ike.status(sites.west, "t0")["carrier"] == "t1"
    check_stream(sites.west_host, sites.east_host, EAST_HOST[4])
    machine.run(mend)
    ike.wait_for_state(sites.west, name="t0")


def test_an_uplink_with_a_table_of_its_own_is_no_lan(lab):
    sites = LinuxSites(lab).join(manual_tunnel(remote_ts=EVERYTHING))
    add_second_uplink(lab, sites)
    sites.start()
    with sites.internet.capture("second", f"host {WEST_HOST[4]}") as leaked:
        sites.west_host.ping("100.65.0.254", 1, wait=0.3)
        assert sites.west_host.ping(EAST_HOST[4], 1) == 1
    assert not leaked


def test_a_full_tunnel_that_takes_the_login_says_so(lab):
    sites = LinuxSites(lab).join(manual_tunnel(local_ts=WEST_WAN[4], remote_ts="0.0.0.0/0"))
    assert f"of {WEST_WAN[4]}, so nobody can log in" in sites.west.launch().process.log


@pytest.mark.parametrize("routed", [False, True])
def test_a_monitor_moves_traffic_to_the_backup_when_a_path_dies(lab, routed):
    sites, second = LinuxSites(lab), "203.0.113.131"
    sites.east.address("wan", f"{second}/25")
    for n, remote in enumerate([EAST_WAN[4], second]):
        sites.join(manual_tunnel(n, remote=remote, interface=f"to{n}" if routed else None), True)
    for gateway, near, far in (sites.west, WEST_LAN, EAST_LAN), (sites.east, EAST_LAN, WEST_LAN):
        monitor = {"to": far[4], "from": near[4], "interval_seconds": 0.1, "failures": 5}
        gateway.config["tunnels"] = [t | {"monitor": monitor} for t in gateway.config["tunnels"]]
        routes = [{"to": subnets(far), "tunnel": f"t{n}", "metric": 10 + n} for n in range(2)]
        gateway.config["routes"] = routes * routed
    sites.start()
    check_stream(sites.west_host, sites.east_host, EAST_HOST[4])
    sites.internet.run(f"ip route add blackhole {EAST_WAN[4]}")
    ike.wait_for_state(sites.west, up=False, name="t0")
    check_stream(sites.west_host, sites.east_host, EAST_HOST[4])


@pytest.mark.parametrize("version", [4, 6])
def test_a_routed_tunnel_that_is_down_falls_to_no_route_in_clear(lab, version):
    tunnel = ike.ike_tunnel({"start": "never"}, local_ts=None, remote_ts=None, interface="to-far")
    sites = LinuxSites(lab).join(tunnel)
    west, far = sites.west.launch(), subnets(EAST_LAN)[version == 6]
    west.run(f"ip route add {far} dev to-far metric 10")
    west.run(f"ip route add {far} via {WEST_ROUTER[version]} metric 20")
    west.ask("routes")  # which waits until the gateway has read them
    with watch_for_cleartext(sites) as leaked:
        assert sites.west_host.ping(EAST_HOST[version], 2, wait=0.3) == 0
    assert not [frame.summary() for frame in leaked]

    west.run(f"ip route delete {far} dev to-far")
    lookup = f"ip route get {EAST_HOST[version]}"
    wait_until(lambda: "via" in west.run(lookup, check=False), "the operator's route to serve")


def test_a_route_in_another_table_is_guarded_too(lab):
    tunnel = ike.ike_tunnel({"start": "never"}, local_ts=None, remote_ts=None, interface="to-far")
    sites = LinuxSites(lab).join(tunnel)
    west = sites.west.launch()
    west.run(f"ip rule add from {WEST_HOST[4]} table 51820")
    west.run(f"ip route add {subnets(EAST_LAN)[0]} dev to-far table 51820")
    west.ask("routes")
    with watch_for_cleartext(sites) as leaked:
        for change in west.kill, west.launch, west.stop:
            assert sites.west_host.ping(EAST_HOST[4], 1, wait=0.3) == 0
            change()
    assert not [frame.summary() for frame in leaked]
