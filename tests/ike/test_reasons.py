"""A tunnel that cannot come up says why, at both ends, and lets nothing through."""

import os
import shutil

import pytest

from esplane.toolkit.errors import Failure, InputError
from support import ike
from support.ike import ike_tunnel, status, wait_for_reason
from support.netns import wait_until
from support.paths import ESPLANED
from support.sites import EAST_HOST, EAST_WAN, WEST_ROUTER, TwoSites, manual_tunnel, mirrored

pytestmark = pytest.mark.root

PLUGIN = ESPLANED.with_name("libstrongswan-esplane.so")
# What the east has instead, then what the west and the east say.
MISTAKES = [
    ({"ike": {"psk": "another key"}}, "refused our authentication", "failed authentication as"),
    ({"ike": {"psk": ike.PSK, "remote_id": "x.example"}}, "authentication", '"203.0.113.1"'),
    (
        {"ike": {"psk": ike.PSK, "proposal": "aes192-sha1-modp8192"}},
        "none of our IKE proposals",
        "no IKE proposal that matches: IKE:AES_GCM_16_256",
    ),
    ({"esp": {"proposal": "aes192ctr-sha1"}}, "none of our ESP", "matches: ESP:AES_GCM_16_256"),
    ({"remote_ts": "10.0.0.0/8", "local_ts": "172.16.0.0/12"}, "selectors", "192.0.2.0/24"),
]


def test_each_mistake_has_its_reason(lab):
    sites = ike.start(TwoSites(lab, router=True).join(ike_tunnel()))
    west, east = sites.gateways
    with sites.internet.capture("west") as frames:
        for change, callers, answerers in MISTAKES:
            east.config["tunnels"] = [mirrored(ike_tunnel()) | change]
            east.reload()
            with pytest.raises(Failure):  # this may join a retry that began before the reload
                west.ask("up", name="branch")
            with pytest.raises(Failure, match=callers):
                west.ask("up", name="branch")
            assert callers in status(west)["reason"]
            wait_for_reason(east, answerers)
        assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
    assert not ike.leaked(frames)

    east.config["tunnels"] = [mirrored(ike_tunnel())]
    east.reload()
    wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1, wait=1), "an answer", 40)
    assert status(west)["reason"] is None


def test_bad_certificates_have_their_reasons(lab, tmp_path):
    ours, other = ike.Authority(tmp_path), ike.Authority(tmp_path, "Other CA")
    sites = TwoSites(lab).join(ike_tunnel())
    west, east = sites.gateways
    east.config["tunnels"][0]["ike"] = ours.issue("east.example", "west.example")
    ike.start(sites)
    for authority, days, words in (ours, -1, "has expired"), (other, 1, "no authority in ca"):
        settings = authority.issue("west.example", "east.example", days)
        west.config["tunnels"][0]["ike"] = settings | {"ca": ours.path}
        west.reload()
        with pytest.raises(Failure, match="refused our authentication"):
            west.ask("up", name="branch")
        wait_for_reason(east, words)


def test_a_silent_peer(lab):
    west = TwoSites(lab).join(ike_tunnel({"start": "always"})).west.launch()
    wait_for_reason(west, f"{EAST_WAN[4]} does not answer")
    assert status(west)["state"] == "connecting"


def test_more_settings_for_one_peer_than_charon_takes_leave_the_other_tunnels_alone(lab):
    sites = TwoSites(lab).join(ike_tunnel())
    for number in range(5):
        networks = [f"10.{number}.{each}.0/24" for each in range(256)]
        settings = {"name": f"wide{number}", "remote": "203.0.113.9", "remote_ts": networks}
        sites.west.config["tunnels"].append(ike_tunnel({"sa_per_pair": True}, **settings))
    west = ike.start(sites).west
    wait_for_reason(west, "too many tunnels or networks", "wide0")
    assert west.ask("up", name="branch")["up"]


def test_another_daemon_has_the_port(lab):
    west = TwoSites(lab).join(ike_tunnel()).west
    with west.socket() as squatter:
        squatter.bind(("", 500))
        wait_for_reason(west.launch(), "stop the other IKE daemon")
    ike.wait_for_charon(west)


def launch_copy(gateway, folder):
    """Runs the daemon from another folder, where it then looks for the plugin."""
    program = shutil.copy(ESPLANED, folder)
    gateway.process = gateway.start([program, "run", "-c", gateway.write()])
    return gateway.ready()


def test_without_the_plugin_manual_tunnels_work_and_the_others_say_what_to_do(lab, tmp_path):
    sites = TwoSites(lab).join(manual_tunnel())
    sites.west.config["tunnels"].append(ike_tunnel(local_ts="10.1.0.0/16", remote_ts="10.2.0.0/16"))
    sites.east.launch()
    launch_copy(sites.west, tmp_path)
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    with pytest.raises(Failure, match=r"is missing: IKE needs strongSwan .*`make`"):
        sites.west.ask("up", name="branch")


def test_a_plugin_for_another_strongswan_is_refused(lab, tmp_path):
    version = (ESPLANED.parent / "strongswan/version").read_bytes().strip()
    (tmp_path / PLUGIN.name).write_bytes(PLUGIN.read_bytes().replace(version, b"4" + version[1:]))
    os.symlink(ESPLANED.with_name("charon"), tmp_path / "charon")
    west = launch_copy(TwoSites(lab).join(ike_tunnel()).west, tmp_path)
    wait_for_reason(west, f"built for strongSwan 4{version[1:].decode()}, and this is")
    assert not ike.charon_pids(west)


@pytest.mark.parametrize("make_tunnel", [ike_tunnel, manual_tunnel])
def test_a_tunnel_is_down_and_silent_until_its_local_address_comes(lab, make_tunnel):
    floating = "203.0.113.9"
    sites = TwoSites(lab, router=True).join(make_tunnel(name="branch", local=floating)).start()
    with sites.internet.capture("west", f"ip and dst {EAST_WAN[4]}") as frames:
        assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
        with pytest.raises((Failure, InputError), match=f"local address {floating} is not"):
            sites.west.ask("up", name="branch")
    assert not frames
    assert (status(sites.west)["up"], status(sites.west)["state"]) == (False, "down")
    assert floating in status(sites.west)["reason"]

    sites.west.run(f"ip address add {floating}/32 dev esp-wan")
    ike.wait_for_state(sites.west)
    assert status(sites.west)["reason"] is None
    assert sites.west_host.ping(EAST_HOST[4]) == 3


def test_a_missing_route_or_link_is_not_laid_on_the_peer(lab):
    sites = TwoSites(lab, router=True).join(ike_tunnel())
    del sites.west.config["ports"]["wan"]["gateway"]
    west = sites.west.launch()
    with pytest.raises(Failure, match="this machine has no route"):
        west.ask("up", name="branch")
    west.run(f"ip route add default via {WEST_ROUTER[4]}")
    wait_for_reason(west, "does not answer")
    sites.internet.run("ip link set dev west down")
    wait_for_reason(west, "link")
