"""BGP inside IKE tunnels: the cloud example, and the two gateways of docs/redundancy.md."""

import json
import re
import secrets
import select
import time

import pytest
import yaml

from support import ike
from support.netns import wait_until
from support.paths import ROOT
from support.peers.frr import start_frr, vtysh, wait_for_route
from support.sites import EAST_HOST, WEST_HOST, mirrored
from support.traffic import udp_pair

pytestmark = [pytest.mark.root, pytest.mark.slow]

WEST, EAST = "192.0.2.0/24", "198.51.100.0/24"
DATAGRAM = 1300  # far more than BGP and BFD send meanwhile


def host_behind(lab, router, interface, address):
    host = lab.host(f"{router.label}-host")
    lab.cable(host, "eth0", router, interface)
    return host.address("eth0", f"{address}/24", via=[address.removesuffix("0")])


def far_site(lab, wan_addresses, tunnels):
    far = lab.gateway("far")
    far.port("lan", address="198.51.100.1/24").port("wan", address=wan_addresses)
    far.config["tunnels"] = tunnels
    return far, host_behind(lab, far, "lan", EAST_HOST[4])


def far_bgp(neighbours, setting):
    lines = [f" neighbor {n} {s}" for n in neighbours for s in ("remote-as 65000", setting)]
    return "\n".join(
        [
            "router bgp 64512\n bgp router-id 198.51.100.1\n no bgp ebgp-requires-policy",
            *lines,
            f" address-family ipv4 unicast\n  network {EAST}\n",
        ]
    )


def test_the_cloud_example_fails_over_and_back(lab):
    site, nat = lab.gateway("site"), lab.host("nat").forward()
    site.config |= yaml.safe_load((ROOT / "examples/cloud.yaml").read_text())
    for tunnel in site.config["tunnels"]:
        tunnel["ike"]["psk"] = secrets.token_hex(32)
    ends = [
        {
            "name": tunnel["name"],
            "local": tunnel["remote"],
            "remote": "203.0.113.1",
            "interface": {"name": tunnel["name"], "address": f"169.254.{10 + number}.1/30"},
            "ike": {"psk": tunnel["ike"]["psk"], "remote_id": "203.0.113.1", "start": "never"},
        }
        for number, tunnel in enumerate(site.config["tunnels"])
    ]
    cloud, _ = far_site(lab, [f"{end['local']}/24" for end in ends], ends)
    host = host_behind(lab, site, "lan0", WEST_HOST[4])
    lab.cable(site, "wan0", nat, "inside")
    lab.cable(cloud, "wan", nat, "outside")
    ike.masquerade(
        nat.address("inside", "10.255.0.1/24").address("outside", "203.0.113.1/24"), "outside"
    )
    start_frr(cloud.launch(), far_bgp(["169.254.10.2", "169.254.11.2"], "passive"))
    start_frr(site.launch(), (ROOT / "examples/cloud.bgpd.conf").read_text())

    def traffic_takes(name):
        wait_for_route(site, EAST, name)
        wait_for_route(cloud, WEST, name)
        wait_until(lambda: host.ping(EAST_HOST[4], count=1, wait=1), "an answer")
        before = ike.status(site, name)
        assert host.ping(EAST_HOST[4], options="-s 1394 -M do") == 3
        for way in "outbound", "inbound":
            assert ike.status(site, name)[way]["bytes"] - before[way]["bytes"] >= 3 * 1422

    with nat.capture("outside") as frames:
        traffic_takes("cloud1")
        nat.run("ip route add blackhole 203.0.113.101")
        traffic_takes("cloud2")
        ike.wait_for_state(site, up=False, name="cloud1")
        nat.run("ip route delete blackhole 203.0.113.101")
        traffic_takes("cloud1")
    assert not ike.leaked(frames)


def echo_all(pairs, timeout):
    """How many of the flows carried a datagram there and back."""
    for near, _ in pairs:
        near.send(bytes(DATAGRAM))
    answered, deadline = set(), time.monotonic() + timeout
    nears, fars = zip(*pairs, strict=True)
    while len(answered) < len(pairs) and (left := deadline - time.monotonic()) > 0:
        for end in select.select(nears + fars, [], [], left)[0]:
            data, sender = end.recvfrom(DATAGRAM)
            if end in fars:
                end.sendto(data, sender)
            else:
                answered.add(end)
    return len(answered)


def test_two_gateways_share_the_load_and_one_takes_over(lab):
    page = (ROOT / "docs/redundancy.md").read_text()
    [gateway_yaml] = re.findall(r"```yaml\n(.*?)```", page, re.S)
    gateway_yaml = re.sub(r"psk: [^,}\n]+", f"psk: {secrets.token_urlsafe(32)}x", gateway_yaml)
    gateway_bgp, router_bgp = re.findall(r"```\n(router bgp.*?)```", page, re.S)

    def for_b(text):
        return re.sub(r"(10\.0\.|169\.254\.|203\.0\.113\.)1\b", r"\g<1>2", text)

    router, a, b = lab.host("router").forward(), lab.gateway("a"), lab.gateway("b")
    router.sysctl({"net.ipv4.fib_multipath_hash_policy": 1})
    host = host_behind(lab, router, "lan", WEST_HOST[4])
    router.address("lan", "192.0.2.1/24")
    ends = []
    for number, (gateway, text) in enumerate([(a, gateway_yaml), (b, for_b(gateway_yaml))], 1):
        gateway.config |= yaml.safe_load(text)
        lab.cable(gateway, "lan0", router, f"to-{gateway.label}")
        router.address(f"to-{gateway.label}", f"10.0.{number}.9/24")
        [tunnel] = gateway.config["tunnels"]
        interface = {"name": f"vpn{number}", "address": f"169.254.{number}.6/30"}
        ends.append(mirrored(tunnel) | {"name": gateway.label, "interface": interface})
    far, far_host = far_site(lab, "203.0.113.100/24", ends)
    lab.switch("internet", (a, "wan0"), (b, "wan0"), (far, "wan"))
    start_frr(far.launch(), far_bgp(["169.254.1.5", "169.254.2.5"], "bfd"))
    start_frr(a.launch(), gateway_bgp)
    start_frr(b.launch(), for_b(gateway_bgp))
    start_frr(router, router_bgp)
    wait_for_route(router, EAST, "to-a", "to-b")
    wait_for_route(far, WEST, "vpn1", "vpn2")
    for speaker in router, far:
        wait_until(
            lambda s=speaker: (
                [p["status"] for p in json.loads(vtysh(s, "show bfd peers json"))] == ["up"] * 2
            ),
            "BFD",
        )

    servers = [f"198.51.100.{100 + number}" for number in range(32)]
    far_host.address("eth0", *(f"{server}/24" for server in servers))
    flows = [udp_pair(host, far_host, server) for server in servers]
    wait_until(lambda: echo_all(flows, 1) == 32, "every flow")
    before = [ike.status(gateway, "far") for gateway in (a, b)]
    assert echo_all(flows, 10) == 32
    for gateway, earlier in zip((a, b), before, strict=True):
        for way in "outbound", "inbound":
            assert ike.status(gateway, "far")[way]["bytes"] - earlier[way]["bytes"] >= 2 * DATAGRAM

    killed = time.monotonic()
    a.kill()
    wait_until(lambda: echo_all(flows, 0.1) == 32, "every flow to resume")
    outage = time.monotonic() - killed
    print(f"every flow resumed after {outage:.2f} s")
    assert outage < 3
