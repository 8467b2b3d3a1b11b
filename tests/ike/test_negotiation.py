"""What charon is told, what it agrees to, and who else can talk to it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, summarize_address_range
from pathlib import Path

import pytest

from support import ike
from support.ike import ike_tunnel
from support.netns import wait_until
from support.sites import EAST_HOST, WEST_HOST, WEST_WAN, TwoSites

pytestmark = pytest.mark.root

# Replaces the east's connection, since our own configuration has no ranges.
WITH_RANGE = """
connections {
    branch {
        local { auth = psk \n}
        remote { auth = psk \n}
        children {
            branch {
                reqid = 1
                local_ts = 198.51.100.100-198.51.100.150
                remote_ts = 192.0.2.0/24
                esp_proposals = aes256gcm16
            }
        }
    }
}
"""


@pytest.fixture
def sites(lab):
    return ike.start(TwoSites(lab).join(ike_tunnel()))


def test_a_range_of_addresses_is_carried_exactly(sites, lab):
    sites.east.config["tunnels"][0]["ike"]["start"] = "never"  # or it would ask for the rest
    sites.east.reload()
    (lab.folder / "range.conf").write_text(WITH_RANGE)
    ike.swanctl(sites.east, f"--load-conns --file {lab.folder}/range.conf")
    sites.west.ask("up", name="branch")
    prefixes = summarize_address_range(ip_address("198.51.100.100"), ip_address("198.51.100.150"))
    expected = [f"192.0.2.0/24 <-> {prefix}" for prefix in prefixes]
    assert [sa["selectors"] for sa in ike.status(sites.west)["sas"]] == [expected] * 2
    assert sites.east_host.ping(WEST_HOST[4], count=1, wait=0.3) == 0


def test_tfc_padding_is_not_turned_down(sites):
    log = ike.swanctl(sites.west, "--initiate --child branch")
    assert "parsed IKE_AUTH response" in log and "TFC" not in log


def test_vici_is_open_to_its_owner_alone(sites):
    assert Path(sites.west.config["control_socket"] + ".vici").stat().st_mode & 0o777 == 0o600


def test_a_reload_waits_for_charon_and_passes_on_its_refusal(sites):
    settings = {"proposal": "aes256-sha256-ecp256-ke1_x25519"}
    sites.west.config["tunnels"] = [ike_tunnel(settings)]
    [pid] = ike.charon_pids(sites.west)
    os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(sites.west.reload)
        try:
            with pytest.raises(TimeoutError):
                reload.result(0.5)
        finally:
            os.kill(pid, signal.SIGCONT)
        warnings = "".join(reload.result()["warnings"])
    refused = 'strongSwan refused the settings of "branch"' in warnings and "version 6" in warnings
    assert refused == ("strongSwan 5." in sites.west.process.log)


@pytest.mark.parametrize("start", ["traffic", "always"])
def test_a_peer_with_an_sa_for_each_pair_gets_them_all_and_rekeys_keep_them(lab, start):
    sites = TwoSites(lab).join(ike_tunnel({"start": start}))
    sites.east.config["tunnels"][0]["ike"] = {"psk": ike.PSK, "sa_per_pair": True, "start": "never"}
    west = ike.start(sites).west
    if start == "traffic":
        for address in EAST_HOST.values():
            ike.wait_for_answer(sites, address)
    wait_until(lambda: len(ike.sas(west)) == 2, "both SAs")
    old = ike.spis(west)
    west.ask("rekey", name="branch")
    wait_until(lambda: not set(old) & set(ike.spis(west)), "both rekeys")
    assert sorted(sa["selectors"] for sa in ike.sas(west)) == [
        [pair] for pair in ike.status(west)["selectors"]
    ]


def test_an_offer_above_charons_usual_limit_gets_through(lab):
    sides = {
        f"{side}_ts": [f"2001:db8:{n}:{2 * i:x}::/64" for i in range(130)]
        for n, side in enumerate(["local", "remote"], 1)
    }
    sites = ike.start(TwoSites(lab).join(ike_tunnel(**sides)))
    assert sites.west.ask("up", name="branch")["up"]


# What the east's charon is told behind its gateway's back, and what the west then says.
ODD_CALLS = [
    ("version = 1", "speaks IKEv1"),
    ("vips = 0.0.0.0", "asks for a virtual address"),
    ("remote { id = bank.example \n}", 'identity "bank.example"; with no local_id'),
    ("remote { id = *.example \n}", "refused our authentication"),
]


def test_calls_that_esplane_would_never_make_have_their_reasons(sites, lab):
    west, east = sites.gateways
    path = lab.folder / "call.conf"
    vici = f"unix://{east.config['control_socket']}.vici"
    for settings, words in ODD_CALLS:
        more = f"remote_addrs = {WEST_WAN[4]}\n{settings}\nchildren"
        path.write_text(WITH_RANGE.replace("children", more))
        ike.swanctl(east, f"--load-conns --file {path}")
        east.run(f"swanctl --initiate --child branch --uri {vici}", check=False)
        ike.wait_for_reason(west, words)
        east.run(f"swanctl --terminate --ike branch --force --uri {vici}", check=False)
    west.config["tunnels"][0]["remote"] = "203.0.113.77"
    west.reload()
    east.run(f"swanctl --initiate --child branch --uri {vici}", check=False)
    ike.wait_for_reason(west, "203.0.113.130 called, and no tunnel")
