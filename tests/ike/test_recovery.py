"""Restarts, deaths, reloads and NATs."""

import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP

from esplane.toolkit.errors import Failure
from support import ike
from support.ike import ike_tunnel, lossless_stream, spis, status, wait_for_state
from support.netns import wait_until
from support.sites import EAST_HOST, EAST_WAN, WEST_HOST, WEST_WAN, TwoSites, mirrored

pytestmark = pytest.mark.root


def connected(lab, tunnel=None, **options):
    sites = ike.start(TwoSites(lab, **options).join(tunnel or ike_tunnel()))
    sites.west.ask("up", name="branch")
    assert sites.west_host.ping(EAST_HOST[4], count=1) == 1
    return sites


def wait_until_in_step(sites, old):
    def in_step():
        ours = spis(sites.west)
        return ours and ours != old and ours == spis(sites.east, "inbound")

    wait_until(in_step, "new SAs, and no others", 40)
    assert sites.west_host.ping(EAST_HOST[4]) == 3


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


def test_a_killed_charon_is_replaced_and_the_peer_told(lab):
    sites = connected(lab, router=True)
    with sites.internet.capture("west") as frames:
        sites.west_host.start(f"ping -i 0.01 -w 60 {EAST_HOST[4]}")
        for gateway in sites.gateways:
            old = spis(sites.west)
            os.kill(ike.charon_pids(gateway)[-1], signal.SIGKILL)
            wait_until_in_step(sites, old)
            assert len(ike.charon_pids(gateway)) == 2
    assert not ike.leaked(frames)


def test_a_frozen_charon_holds_up_only_the_answer_to_a_reload(lab):
    sites = connected(lab, ike_tunnel({"dpd_seconds": 0}))
    [pid] = ike.charon_pids(sites.west)
    os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        with lossless_stream(sites.west_host, sites.east_host):
            ike.many_tunnels(sites, 500, "always")  # more than a socket holds
            answer = pool.submit(sites.west.reload)
            sites.west.process.wait_for("tunnels added 500")
            assert ike.count_up(sites.west) == 1
        sites.west.stop()
        with pytest.raises(Failure, match="has taken the new configuration, but"):
            answer.result()
    assert has_ended(pid)


@pytest.mark.slow
def test_a_charon_that_stays_frozen_is_replaced(lab):
    sites = connected(lab, ike_tunnel({"dpd_seconds": 0}))
    old, [pid] = spis(sites.west), ike.charon_pids(sites.west)
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: has_ended(pid), "its end", 120)
    wait_until_in_step(sites, old)
    assert "charon has stopped answering" in sites.west.process.log
    assert len(ike.charon_pids(sites.east)) == 1


def test_a_stopping_gateway_says_goodbye_and_no_charon_lingers(lab):
    sites = connected(lab, ike_tunnel({"dpd_seconds": 0}))
    pids = [ike.charon_pids(gateway)[0] for gateway in sites.gateways]
    sites.east.stop()
    wait_for_state(sites.west, up=False)
    sites.west.kill()
    wait_until(lambda: all(map(has_ended, pids)), "both charons to end")


def test_a_restarted_peer_that_calls_replaces_the_old_sas(lab):
    sites = connected(lab, ike_tunnel({"dpd_seconds": 0}))
    old = spis(sites.west)
    sites.east.kill()
    sites.east.launch().ask("up", name="branch")
    wait_until_in_step(sites, old)


def test_a_restarted_gateway_calls_a_peer_that_sends_into_its_old_sas(lab):
    sites = connected(lab, ike_tunnel({"dpd_seconds": 0}))
    old = spis(sites.west)
    sites.east.kill()
    sites.east.launch()
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=0.5), "an answer")
    wait_until_in_step(sites, old)


def test_forged_esp_causes_one_call_and_only_to_a_known_peer(lab):
    sites = TwoSites(lab, router=True).join(ike_tunnel())
    sites.east.config["tunnels"][0]["ike"]["psk"] = "another key, so that each call fails at once"
    ike.start(sites)
    forger = sites.internet.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)

    def forge(source):
        before = sites.west.drops.get("unknown_spi", 0)
        forger.sendto(
            bytes(IP(src=source, dst=WEST_WAN[4], proto=50) / (b"spi!" * 16)), (WEST_WAN[4], 0)
        )
        wait_until(lambda: sites.west.drops.get("unknown_spi", 0) > before, "the drop")
        return status(sites.west)["state"]

    assert {forge("203.0.113.77") for _ in range(3)} == {"idle"}
    forge(EAST_WAN[4])
    ike.wait_for_reason(sites.west, "refused our authentication")
    wait_until(lambda: status(sites.west)["state"] == "down", "the call to end")
    with sites.internet.capture("west", "udp port 500") as frames:
        for _ in range(5):
            forge(EAST_WAN[4])
            time.sleep(0.3)
    assert not frames


def test_new_lifetimes_and_windows_end_no_sa_and_hold_for_the_next(lab):
    sites = connected(lab)
    old = spis(sites.west)
    changed = {"replay_window": 0, "lifetime": {"hard": {"bytes": 10**12}}}
    with lossless_stream(sites.west_host, sites.east_host):
        sites.west.config["tunnels"] = [
            ike_tunnel({"rekey_seconds": 900, "ike_rekey_seconds": 9000}, **changed)
        ]
        sites.west.reload()
    assert spis(sites.west) == old
    sites.west.ask("rekey", name="branch")
    assert status(sites.west)["rekey_in_s"] <= 900
    assert ike.sas(sites.west, "inbound")[0]["replay_window"] == 0

    def ike_rekey_in():
        listing = ike.swanctl(sites.west, "--list-sas")
        return min(map(int, re.findall(r"established .* rekeying in (\d+)s", listing)))

    assert ike_rekey_in() > 9000
    ike.swanctl(sites.west, "--rekey --ike branch")
    wait_until(lambda: ike_rekey_in() <= 9000, "the next IKE SA")


@pytest.mark.slow
def test_a_dead_peer_is_noticed_and_called_again(lab):
    sites = connected(lab, ike_tunnel({"dpd_seconds": 1}))
    old = spis(sites.west)
    sites.east.kill()
    wait_for_state(sites.west, up=False)
    assert "does not answer" in status(sites.west)["reason"]
    sites.east.launch()
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=1), "an answer", 40)
    wait_until_in_step(sites, old)


def test_an_sa_that_cannot_be_replaced_expires_closed(lab):
    sites = connected(lab, ike_tunnel(lifetime={"hard": {"seconds": 3}}), router=True)
    sites.internet.run("nft 'add table f; add chain f f {type filter hook forward priority 0;}'")
    sites.internet.run("nft add rule f f udp dport 500 drop")
    wait_for_state(sites.west, up=False)
    with sites.internet.capture("west") as frames:
        assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
    assert not ike.leaked(frames)
    sites.internet.run("nft delete table f")
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=1), "an answer", 40)


def test_a_reload_disturbs_only_the_tunnel_that_changed(lab):
    odd = 'Zürich "2" {a.b}'
    ipv4 = ike_tunnel(local_ts="192.0.2.0/24", remote_ts="198.51.100.0/24")
    ipv6 = ike_tunnel(name=odd, local_ts="2001:db8:a::/64", remote_ts="2001:db8:b::/64")
    sites = connected(lab, ipv4)
    west, east = sites.gateways
    kept = spis(west)

    def set_second(*tunnels):
        east.config["tunnels"][1:] = map(mirrored, tunnels)
        west.config["tunnels"][1:] = tunnels
        east.reload()
        west.reload()

    with lossless_stream(sites.west_host, sites.east_host):
        for change, proposal in (
            ({}, "aes256gcm16-esn"),
            ({"esp": {"proposal": "aes128-sha256"}}, "aes128-sha256"),
            (
                {"ike": {"psk": "0x00ff", "local_id": "both", "remote_id": "both"}},
                "aes256gcm16-esn",
            ),
        ):
            set_second(ipv6 | change)
            wait_until(lambda: sites.west_host.ping(EAST_HOST[6], count=1, wait=1), "an answer")
            assert ike.sas(west, name=odd)[0]["esp"]["proposal"] == proposal
        set_second()
    assert spis(west) == kept


def test_a_peer_behind_a_nat_is_followed_when_its_mapping_changes(lab):
    sites = TwoSites(lab, router=True).join(ike_tunnel({"dpd_seconds": 0}))
    sites.east.config["tunnels"][0]["remote"] = "any"
    ike.masquerade(sites.internet, "east", "20000-20999")
    ike.start(sites).west.ask("up", name="branch")
    assert sites.east_host.ping(WEST_HOST[4]) == 3
    [sa] = ike.sas(sites.east)
    assert sa["remote"] != WEST_WAN[4] and sa["remote_port"] // 1000 == 20

    ike.masquerade(sites.internet, "east", "30000-30999")
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=0.5), "an answer")
    assert ike.sas(sites.east)[0]["remote_port"] // 1000 == 30
    sites.east.ask("rekey", name="branch")
    assert sites.east_host.ping(WEST_HOST[4]) == 3


@pytest.mark.parametrize("seconds", [1, pytest.param(None, marks=pytest.mark.slow)])
def test_a_quiet_tunnel_behind_a_nat_sends_keepalives(lab, seconds):
    sites = TwoSites(lab, router=True).join(ike_tunnel({"dpd_seconds": 0}))
    sites.east.config["tunnels"][0]["remote"] = "any"
    if seconds:
        sites.west.config["tunnels"][0]["keepalive_seconds"] = seconds
    ike.masquerade(sites.internet, "east")
    ike.start(sites)
    with sites.internet.capture("west", "udp[4:2] = 9") as frames:
        sites.west.ask("up", name="branch")
        wait_until(lambda: sites.east.drops.get("keepalive"), "a keepalive", 60)
    seen = {(f[IP].src, f.sport, f.dport, bytes(f[UDP])[8:9]) for f in frames}
    assert seen == {(WEST_WAN[4], 4500, 4500, b"\xff")}
