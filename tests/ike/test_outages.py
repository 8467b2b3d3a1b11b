"""Cuts, reboots and new addresses, with traffic that keeps coming. `make bench-ike` times them."""

import time
from pathlib import Path

import pytest

from support import ike
from support.ike import cut, ike_tunnel, lossless_stream, spis, status, wait_for_answer
from support.netns import wait_until
from support.paths import ESPLANED
from support.sites import EAST_HOST, EAST_WAN, WEST_HOST, TwoSites

pytestmark = [pytest.mark.root, pytest.mark.long]

NO_PROBES = {"dpd_seconds": 0}


def hub_and_spoke(lab, spoke=NO_PROBES, keys=ike.PSK):
    """The east cannot call. With no probes, the west keeps its SAs as a stock peer would."""
    sites = TwoSites(lab, router=True).join(ike_tunnel(spoke))
    sites.east.config["tunnels"][0] |= {"remote": "any", "ike": {"psk": keys, "dpd_seconds": 1}}
    ike.start(sites).west.ask("up", name="branch")
    return sites


def test_a_hub_keeps_a_silent_spokes_sas_and_uses_them_again(lab):
    sites = hub_and_spoke(lab)
    old = spis(sites.east)
    with cut(sites):
        ike.wait_for_state(sites.east, up=False)
        assert "does not answer" in status(sites.east)["reason"]
    wait_for_answer(sites)
    assert spis(sites.east) == old
    wait_until(lambda: status(sites.east)["reason"] is None, "the reason to go")


def test_traffic_with_no_reply_finds_a_peer_that_has_rebooted(lab):
    sites = hub_and_spoke(lab, {"dpd_seconds": 3600})
    sites.east.kill()
    sites.east.config["tunnels"][0]["ike"]["start"] = "never"
    sites.east.launch()
    wait_for_answer(sites)
    assert len(spis(sites.west)) == 1 and spis(sites.west) == spis(sites.east, "inbound")


@pytest.mark.parametrize("sender", ["spoke", "hub"])
@pytest.mark.parametrize("keys", [ike.PSK, [f"{ike.PSK} anew", ike.PSK]], ids=["one", "rotating"])
def test_a_hub_that_has_crashed_calls_its_spoke_back(lab, sender, keys):
    sites = hub_and_spoke(lab, keys=keys)
    state = Path(sites.east.config["state_directory"])
    wait_until(
        lambda: [p for p in state.glob("callers*") if p.suffix != ".new"],
        "the spoke's address on the disk",
    )
    sites.east.kill()
    sites.east.launch()
    host, far = (sites.west_host, EAST_HOST) if sender == "spoke" else (sites.east_host, WEST_HOST)
    wait_until(lambda: host.ping(far[4], count=1, wait=0.5), "an answer")
    assert len(spis(sites.west)) == 1


def test_a_peer_whose_name_moves_is_followed(lab):
    sites = TwoSites(lab).join(ike_tunnel({"start": "always"}))
    sites.west.config["tunnels"][0]["remote"] = "east.example"
    hosts = lab.folder / "hosts"
    hosts.write_text("")
    (lab.folder / "nsswitch").write_text("hosts: files\n")
    sites.east.launch()
    run = "mount --bind hosts /etc/hosts; mount --bind nsswitch /etc/nsswitch.conf"
    run += f"; exec {ESPLANED} run -c {sites.west.write()}"
    sites.west.process = sites.west.start(["unshare", "--mount", "sh", "-ec", run])
    ike.wait_for_reason(sites.west.ready(), "east.example has no address")
    hosts.write_text("203.0.113.77 east.example\n")
    ike.wait_for_reason(sites.west, "east.example does not answer")
    hosts.write_text(f"{EAST_WAN[4]} east.example\n")
    wait_for_answer(sites)


def test_both_ends_calling_at_once_lose_nothing(lab):
    sites = ike.start(TwoSites(lab, router=True).join(ike_tunnel()))
    west, east = sites.gateways
    for gateway, host in (west, WEST_HOST), (east, EAST_HOST):  # no packet waits for a neighbour
        gateway.ping(host[4], count=1)
    west.ping(EAST_WAN[4], count=1, wait=0.2)
    # A path that takes its time makes the two calls cross.
    for side in "west", "east":
        sites.internet.run(f"tc qdisc add dev {side} root tbf rate 400kbit burst 1600 latency 5s")
    with lossless_stream(sites.west_host, sites.east_host, gap=0.02):
        wait_until(lambda: spis(west) and spis(east), "the first SAs")
        time.sleep(1.5)
        wait_until(lambda: ike.is_settled(west) and ike.is_settled(east), "one pair of SAs")
