"""The dataplane's copy of Linux's routes."""

import json
import signal

import pytest

from support.sites import TwoSites

pytestmark = pytest.mark.root


@pytest.fixture
def sites(lab):
    sites = TwoSites(lab)
    sites.west.config["default"] = "bypass"
    sites.west.launch()
    return sites


def hops(gateway, prefix, field="gateway"):
    routes = gateway.ask("routes")["routes"]
    return sorted(route[field] for route in routes if route["prefix"] == prefix)


def test_every_own_address_and_broadcast_belongs_to_the_host(sites):
    sites.west.address("lo", "10.255.0.1/32").address("esp-lan", "192.0.2.2/24")
    for prefix in "10.255.0.1/32", "192.0.2.2/32", "192.0.2.255/32", "2001:db8:a::1/128":
        assert hops(sites.west, prefix, "kind") == ["host"]
    assert sites.west_host.ping("10.255.0.1") == 3


def test_best_metric_wins_and_a_route_that_linux_drops_silently_goes(sites):
    west = sites.west.address("esp-wan", "100.64.0.1/24")
    west.run("ip route add 10.0.0.0/8 via 203.0.113.7 metric 20")
    west.run("ip route add 10.0.0.0/8 via 100.64.0.7 src 100.64.0.1 metric 10")
    assert hops(west, "10.0.0.0/8") == ["100.64.0.7"]
    west.run("ip address delete 100.64.0.1/24 dev esp-wan")
    assert hops(west, "10.0.0.0/8") == ["203.0.113.7"]
    west.run("ip route add blackhole 10.0.0.0/8 metric 5")
    assert hops(west, "10.0.0.0/8", "kind") == ["none"]


@pytest.mark.parametrize("spelled_out", [1, 0])
def test_shared_next_hops_and_their_groups_are_followed(sites, spelled_out):
    west = sites.west
    west.sysctl({"net.ipv4.nexthop_compat_mode": spelled_out})
    west.run("""
        ip nexthop add id 1 via 203.0.113.11 dev esp-wan
        ip nexthop add id 2 via fe80::12 dev esp-wan
        ip nexthop add id 3 group 1,2/2
        ip route add 10.0.0.0/8 nhid 3
    """)
    assert hops(west, "10.0.0.0/8") == ["203.0.113.11", "203.0.113.11", "fe80::12"]
    west.run("ip nexthop delete id 1")
    assert hops(west, "10.0.0.0/8") == ["fe80::12"]
    west.run("ip nexthop delete id 2")
    assert hops(west, "10.0.0.0/8") == []


def test_multipath_shares_flows_between_its_next_hops(sites):
    macs = {"02:00:00:00:00:11", "02:00:00:00:00:12"}
    sites.west.run("""
        ip neighbour add 203.0.113.11 lladdr 02:00:00:00:00:11 dev esp-wan
        ip neighbour add 203.0.113.12 lladdr 02:00:00:00:00:12 dev esp-wan
        ip route add 10.0.0.0/8 nexthop via 203.0.113.11 nexthop via 203.0.113.12
    """)
    assert set(hops(sites.west, "10.0.0.0/8", "mac")) == macs
    assert sites.west_host.ping("192.0.2.1", count=1) == 1
    sender = sites.west_host.socket()
    with sites.east.capture("wan", "udp", until=lambda frames: len(frames) == 40) as frames:
        for number in range(40):
            sender.sendto(b"", (f"10.0.0.{number + 1}", 9))
    assert {frame.dst for frame in frames} == macs


def test_routes_whose_announcements_were_lost_arrive_all_the_same(sites):
    west, count = sites.west, 30_000
    lines = [f"route add 10.{n >> 8}.{n & 255}.0/24 via 203.0.113.7" for n in range(count)]
    lines.append("neighbour add 203.0.113.7 lladdr 02:00:00:00:00:07 dev esp-wan")
    (west.lab.folder / "routes").write_text("\n".join(lines))
    west.process.send_signal(signal.SIGSTOP)
    west.run("ip -batch routes")
    lost = west.run("awk 'NR > 1 { lost += $9 } END { print lost }' /proc/net/netlink")
    west.process.send_signal(signal.SIGCONT)
    assert int(lost) > 0

    answer = west.ask("routes")
    assert len(answer["routes"]) + answer["routes_omitted"] > count
    with sites.east.capture("wan", "icmp", until=len) as frames:
        sites.west_host.ping("10.117.47.1", count=1, wait=0.2)
    assert frames[0].dst == "02:00:00:00:00:07"


def test_route_through_another_interface_does_not_fall_to_the_wan(sites):
    sites.west.run("""
        ip route add default via 203.0.113.7
        ip link add name other up type veth peer name other-end
        ip link set other-end up
        ip route add 10.0.0.0/8 dev other
    """)
    assert hops(sites.west, "10.0.0.0/8", "kind") == ["none"]
    assert sites.west_host.ping("10.0.0.1", count=1, wait=0.3) == 0
    assert sites.west.wait_for_drop("no_route") == 1


def test_neighbour_outside_its_link_draws_no_traffic(sites):
    sites.west.run("""
        ip route add 10.0.0.0/8 via 203.0.113.7
        ip neighbour add 10.0.0.1 lladdr 02:00:00:00:00:66 dev esp-lan
        ip neighbour add 192.0.2.66 lladdr 02:00:00:00:00:66 dev esp-lan
    """)
    assert hops(sites.west, "10.0.0.1/32") == []
    assert hops(sites.west, "192.0.2.66/32", "mac") == ["02:00:00:00:00:66"]


@pytest.mark.parametrize(
    ("version", "prefix", "net"), [(4, "10.0.0.0/8", "203.0.113."), (6, "fd10::/16", "fe80::")]
)
def test_routes_of_one_metric_keep_linuxs_order(sites, version, prefix, net):
    west = sites.west
    one, two, three, four = (f"via {net}{n} dev esp-wan" for n in (11, 12, 13, 14))
    for change in (
        f"add {prefix} {one}",
        f"append {prefix} {two}",
        f"prepend {prefix} {three}",
        f"delete {prefix} {one}",
        f"replace {prefix} nexthop {one} nexthop {four}",
        f"replace {prefix} {four}",
        f"delete {prefix} {four}",
    ):
        west.run(f"ip route {change}")
        first = json.loads(west.run(f"ip -j -{version} route show {prefix}"))[:1]
        expected = [hop["gateway"] for route in first for hop in route.get("nexthops", [route])]
        assert hops(west, prefix) == sorted(expected), change


def test_churn_during_dumps_loses_no_route_and_keeps_none_that_went(sites):
    """Linux's IPv6 dump skips routes when earlier ones go. Each address prompts a dump."""
    west, router = sites.west, "via fe80::1 dev esp-lan"
    stable = {f"2001:db8:c:{n + 1:x}::/64" for n in range(1000)}
    passing = [f"2001:db8:1:{n + 1:x}::/64 {router}" for n in range(1000)]
    churn = [f"route add {route}" for route in passing]
    for route in passing:
        churn += [f"route delete {route}", f"route replace fd02::/64 {router}"]
    (west.lab.folder / "stable").write_text("\n".join(f"route add {x} {router}" for x in stable))
    (west.lab.folder / "churn").write_text("\n".join(churn))
    west.run("ip -batch stable")
    west.start(["timeout", "60", "sh", "-c", "while ip -batch churn; do :; done"])
    for _ in range(10):
        west.address("esp-wan", "100.64.0.1/24")
        west.run("ip route add 10.0.0.0/8 via 100.64.0.7 src 100.64.0.1")
        west.run("ip address delete 100.64.0.1/24 dev esp-wan")
        found = {route["prefix"] for route in west.ask("routes")["routes"]}
        assert stable - found == set()
        assert "10.0.0.0/8" not in found


@pytest.mark.parametrize("state", ["permanent", "noarp"])
def test_static_neighbour_is_used_and_its_new_mac_followed(sites, state):
    west = sites.west
    west.run("ip route add 10.0.0.0/8 via 203.0.113.7")
    for mac in "02:00:00:00:00:07", "02:00:00:00:00:08":
        west.run(f"ip neighbour replace 203.0.113.7 lladdr {mac} nud {state} dev esp-wan")
        assert hops(west, "10.0.0.0/8", "mac") == hops(west, "203.0.113.7/32", "mac") == [mac]
    west.run("ip neighbour delete 203.0.113.7 dev esp-wan")
    assert hops(west, "10.0.0.0/8", "kind") == ["unresolved"]
    assert hops(west, "203.0.113.7/32") == []


def test_neighbours_that_are_pinned_while_the_gateway_probes_them_stay_permanent(sites):
    """The gateway has Linux probe a stale entry, which would make a permanent one dynamic."""
    west = sites.west
    lines = [
        f"neighbour replace 192.0.2.{n} lladdr 02:00:00:00:00:07 nud {state} dev esp-lan"
        for n in range(50, 250)
        for state in ("stale", "permanent")
    ]
    (west.lab.folder / "neighbours").write_text("\n".join(lines))
    for _ in range(10):
        west.run("ip -batch neighbours")
        west.ask("routes")
        assert west.run("ip neighbour show nud permanent dev esp-lan").count("\n") == 200


def test_route_over_a_neighbour_takes_its_traffic_and_gives_it_back(sites):
    west = sites.west
    west.run("ip neighbour add 192.0.2.66 lladdr 02:00:00:00:00:66 dev esp-lan")
    west.run("ip route add 192.0.2.64/26 via 203.0.113.7")
    assert hops(west, "192.0.2.66/32") == []
    west.run("ip route delete 192.0.2.64/26")
    assert hops(west, "192.0.2.66/32", "mac") == ["02:00:00:00:00:66"]
