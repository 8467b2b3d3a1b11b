"""Health between two live gateways, with a router between them that the test breaks."""

import json
import time

import pytest
from health.journal import events, wait_for_event

from esplane.toolkit.configs import mirrored
from support import ike
from support.ike import ike_tunnel, status, wait_for_state
from support.netns import wait_until
from support.running import scrape
from support.sites import EAST_HOST, EAST_LAN, WEST_HOST, LinuxSites, TwoSites, manual_tunnel

pytestmark = [pytest.mark.root, pytest.mark.long]

QUICK = {"interval_seconds": 0.1, "failures": 8}


def block(sites, match=None):
    rule = f"; add rule inet t c {match} drop" if match else ""
    chain = "add chain inet t c { type filter hook forward priority 0; }"
    sites.internet.run(["nft", f"flush ruleset; add table inet t; {chain}{rule}"])


def metrics(gateway):
    with gateway.entered():
        return scrape(("127.0.0.1", 9100))


def test_silence_and_a_dead_pair_show_and_idle_is_not_down(lab):
    sites = TwoSites(lab, router=True)
    west, networks = sites.west, {"local_ts": "192.0.2.0/24", "remote_ts": "198.51.100.0/24"}
    tunnel = ike_tunnel({"sa_per_pair": True}, **networks)
    sites.east.config["tunnels"] = [mirrored(tunnel)]
    west.config["tunnels"] = [
        tunnel | {"remote_ts": ["198.51.100.0/24", "10.1.0.0/24", "10.2.0.0/24"]},
        ike_tunnel(name="idle", remote="any", local_ts="192.0.2.0/24", remote_ts="10.3.0.0/24"),
    ]
    west.config["metrics"] = 9100
    ike.start(sites)
    assert sites.west_host.ping(EAST_HOST[4], 1) == 1
    block(sites, "iifname east meta l4proto esp")
    for address in EAST_HOST[4], "10.1.0.1":
        sites.west_host.start(f"ping -q -i 0.2 -c 600 {address}")
    assert "selectors" in wait_for_event(west, "refusal", tunnel="branch", drop=None)["reason"]
    wait_for_event(west, "silence", tunnel="branch")
    wait_until(lambda: status(west)["pairs"] == ["silent", "down", "idle"], lambda: status(west))
    assert "heard nothing" in status(west)["reason"]
    seen = metrics(west)
    assert [seen[f'tunnels{{state="{state}"}}'] for state in ("up", "idle", "down")] == [1, 1, 0]
    assert seen['tunnel_silent{tunnel="branch"}'] == seen["tunnels_silent"] == 1
    assert seen['tunnel_pairs{tunnel="branch",state="down"}'] == 1
    assert seen['tunnel_down{tunnel="idle"}'] == 0

    block(sites)
    wait_for_event(west, "silence_ended")
    assert status(west)["pairs"] == ["up", "down", "idle"]
    assert status(west)["path"]["lost"] > 3


def test_a_monitored_spoke_that_does_not_call_is_down_and_not_idle(lab):
    sites = TwoSites(lab).join(ike_tunnel())
    sites.west.config["tunnels"][0] |= {"remote": "any", "monitor": QUICK | {"to": EAST_HOST[4]}}
    west = ike.start(sites).west
    assert status(west)["state"] == "down" and "has not called" in status(west)["reason"]
    sites.east.ask("up", name="branch")
    wait_until(lambda: status(west)["state"] == "up", "the call")
    assert status(west)["reason"] is None


def test_two_monitors_take_a_routed_tunnel_down_have_it_negotiated_again_and_let_it_up(lab):
    sites = TwoSites(lab, router=True)
    tunnel = ike_tunnel(local_ts=None, remote_ts=None)
    for gateway, own, other in (sites.west, 1, 2), (sites.east, 2, 1):
        gateway.config["tunnels"] = [
            (tunnel if own == 1 else mirrored(tunnel))
            | {"interface": {"name": "vpn", "address": f"169.254.0.{own}/30"}}
            | {"monitor": QUICK | {"to": f"169.254.0.{other}"}}
        ]
    sites.east.config["tunnels"][0]["ike"] = tunnel["ike"] | {"start": "never"}
    ike.start(sites)
    wait_until(lambda: status(sites.west)["monitor"]["answered"], "the monitor to call and ping")
    before = ike.spis(sites.west)
    block(sites, "meta l4proto esp")
    for gateway in sites.gateways:
        ike.wait_for_reason(gateway, "does not answer the monitor")
        assert not gateway.has_carrier("vpn")
    wait_for_event(sites.west, "rekey", old_spi=before[0])
    assert not status(sites.west)["up"]
    block(sites)
    for gateway in sites.gateways:
        wait_for_state(gateway)
    sites.west.wait_for_links()
    sites.east.wait_for_links()
    assert sites.west.ping("169.254.0.2", 1) == 1


def test_both_ends_find_the_backup_though_their_answers_took_the_dead_primary(lab):
    sites = TwoSites(lab, router=True).join(manual_tunnel(0)).join(manual_tunnel(1, outer=6))
    for gateway, far in (sites.west, EAST_HOST), (sites.east, WEST_HOST):
        for tunnel in gateway.config["tunnels"]:
            tunnel["monitor"] = QUICK | {"to": far[4]}
    sites.start()
    wait_until(lambda: status(sites.west, "t1")["monitor"]["answered"], "answers")
    block(sites, "ip protocol esp")
    for gateway in sites.gateways:
        wait_for_state(gateway, False, "t0")
    for gateway in sites.gateways:
        wait_for_state(gateway, True, "t1")
    assert sites.west_host.ping(EAST_HOST[6], 1) == 1


def test_traffic_calls_a_backup_too_and_takes_it_for_a_pair_that_the_primary_lacks(lab):
    sites = TwoSites(lab).join(ike_tunnel(name="first")).join(ike_tunnel(name="second", outer=6))
    sites.east.config["tunnels"][0] |= {"local_ts": "198.51.100.0/24", "remote_ts": "192.0.2.0/24"}
    west = ike.start(sites).west
    sites.west_host.ping(EAST_LAN[4], 1, wait=1)
    for gateway in sites.gateways:
        for name in "first", "second":
            wait_for_state(gateway, True, name)

    def carrier_of_a_ping(address):
        before = status(west, "second")["outbound"]["packets"]
        assert sites.west_host.ping(address, 1) == 1
        return "second" if status(west, "second")["outbound"]["packets"] > before else "first"

    assert [carrier_of_a_ping(EAST_HOST[version]) for version in (4, 6)] == ["first", "second"]
    working = ike.spis(west, name="first")
    time.sleep(1.2)  # the missing pair is noticed, which must not disturb the one that works
    assert ike.spis(west, name="first") == working
    sites.east.ask("down", name="first")
    wait_for_event(west, "down", tunnel="first", carrier="second")
    assert carrier_of_a_ping(EAST_HOST[4]) == "second"
    assert [event["tunnel"] for event in events(west, "down")] == ["first"]


def test_monitors_of_far_hosts_recover_where_linux_forwards_and_counts_on_the_interface(lab):
    sites = LinuxSites(lab).join(manual_tunnel(interface="vpn"))
    ends = (sites.west, EAST_HOST[4]), (sites.east, WEST_HOST[4])
    for gateway, far in ends:
        gateway.config["tunnels"][0]["monitor"] = QUICK | {"to": far}
    block(sites, "meta l4proto esp")
    sites.start()
    for gateway, far in ends:
        gateway.run(f"ip route replace {far} dev vpn")
        ike.wait_for_reason(gateway, "does not answer the monitor", "t0")
    block(sites)
    for gateway, _ in ends:
        wait_for_state(gateway, name="t0")
        gateway.wait_for_links()

    def counted():
        [link] = json.loads(sites.west.run("ip -json -stats link show vpn"))
        return min(link["stats64"][way]["bytes"] for way in ("rx", "tx"))

    assert sites.west_host.ping(EAST_HOST[4], 20, "-s 1300") == 20
    assert counted() >= 20 * 1328
