"""Two gateways bring a tunnel up, and keep it keyed."""

import contextlib
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest

from support import ike
from support.ike import PSK, ike_tunnel, lossless_stream, spis, status, wait_for_state
from support.netns import wait_until
from support.paths import ESPLANE
from support.sites import EAST_HOST, EAST_WAN, WEST_HOST, TwoSites
from support.traffic import check_stream

pytestmark = pytest.mark.root


def esplane(gateway, *words):
    command = [ESPLANE, *words, "-c", gateway.path]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_first_packet_brings_the_tunnel_up(lab):
    sites = ike.start(TwoSites(lab, router=True).join(ike_tunnel()))
    assert status(sites.west)["state"] == "idle"
    with sites.internet.capture("west") as frames:
        wait_until(lambda: sites.west_host.ping(EAST_HOST[4], count=1), "an answer")
        assert sites.east_host.ping(WEST_HOST[6]) == 3
        check_stream(sites.west_host, sites.east_host, EAST_HOST[4], 50_000)
    assert frames and not ike.leaked(frames)

    tunnel = status(sites.west)
    assert (tunnel["state"], tunnel["reason"]) == ("up", None)
    assert 3200 < tunnel["rekey_in_s"] <= 3600
    assert {sa["esp"]["proposal"] for sa in tunnel["sas"]} == {"aes256gcm16-esn"}
    assert spis(sites.west) == spis(sites.east, "inbound")
    listing = ike.swanctl(sites.west, "--list-sas")
    assert "ESTABLISHED" in listing and spis(sites.west)[0].removeprefix("0x") in listing

    sites.west.ask("rekey", name="branch")
    assert "ESP:AES_GCM_16-256/ECP_256/ESN" in ike.swanctl(sites.west, "--list-sas")
    charon = Path("/proc", str(ike.charon_pids(sites.west)[0]))
    public = [(charon / name).read_text() for name in ("cmdline", "environ", "fd/5")]
    assert PSK not in "".join([*public, sites.west.process.log, json.dumps(tunnel)])


def test_up_rekey_and_down(lab):
    sites = ike.start(TwoSites(lab).join(ike_tunnel({"start": "never"}, outer=6)))
    assert sites.west_host.ping(EAST_HOST[4], count=1, wait=0.3) == 0
    assert esplane(sites.west, "up", "branch").stdout == "branch is up.\n"
    first = spis(sites.west)
    assert esplane(sites.west, "rekey", "branch").returncode == 0
    assert spis(sites.west)[0] not in first
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    assert "AES_GCM_16_256" in esplane(sites.west, "show", "tunnels").stdout

    assert esplane(sites.west, "down", "branch").returncode == 0
    wait_for_state(sites.east, up=False)
    assert esplane(sites.east, "up", "branch").returncode == 1
    sites.west.stop()
    sites.west.launch()
    assert esplane(sites.east, "up", "branch").returncode == 1
    assert "esplane down" in status(sites.west)["reason"]
    assert sites.west.ask("up", name="branch")["up"]
    assert esplane(sites.west, "up", "brunch").returncode == 2


@pytest.mark.long
def test_a_hundred_rekeys_under_load_lose_nothing(lab):
    sites = ike.start(TwoSites(lab, router=True).join(ike_tunnel()))
    west, east = sites.gateways
    west.ask("up", name="branch")
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    used = set(spis(west) + spis(east))

    def has_new_keys(gateway):
        sending = spis(gateway)
        return len(sending) == 1 and sending[0] not in used

    with (
        sites.internet.capture("west", "not esp") as frames,
        lossless_stream(sites.west_host, sites.east_host),
        ThreadPoolExecutor() as pool,
    ):
        for turn in range(100):
            askers = [[west], [east], [west, east]][turn % 3]
            list(pool.map(lambda gateway: gateway.ask("rekey", name="branch"), askers))
            wait_until(lambda: all(map(has_new_keys, (west, east))), "the rekey's end")
            used.update(spis(west) + spis(east))
    assert len(used) >= 2 * 101
    assert not ike.leaked(frames)


def test_a_rekey_reaches_an_sa_that_charon_is_still_installing(lab):
    west = ike.start(TwoSites(lab).join(ike_tunnel())).west
    for _ in range(30):
        west.ask("up", name="branch")
        assert west.ask("rekey", name="branch")["up"]
        west.ask("down", name="branch")


@pytest.mark.parametrize(
    "settings",
    [
        {"ike": {"rekey_seconds": 1, "ike_rekey_seconds": 3600}},
        {"lifetime": {"soft": {"bytes": 50_000}}},
        {"lifetime": {"hard": {"packets": 4000}}},
    ],
    ids=["seconds", "bytes", "packets"],
)
def test_a_limit_starts_a_rekey(lab, settings):
    sites = ike.start(TwoSites(lab).join(ike_tunnel(**settings)))
    sites.west.ask("up", name="branch")
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    used = set()
    with lossless_stream(sites.west_host, sites.east_host):
        wait_until(lambda: len(used) >= 2 or used.add(spis(sites.west)[0]), "a rekey", 60)


def test_rekeying_the_ike_sa_keeps_the_tunnel(lab):
    sites = TwoSites(lab).join(ike_tunnel())
    sites.west.config["tunnels"][0]["ike"]["ike_rekey_seconds"] = 1
    ike.start(sites).west.ask("up", name="branch")
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    first, later = spis(sites.west), r"branch: #([3-9]|\d\d+), ESTABLISHED"
    with lossless_stream(sites.west_host, sites.east_host):
        wait_until(lambda: re.search(later, ike.swanctl(sites.west, "-l")), "two rekeys")
    assert spis(sites.west) == first
    assert status(sites.west)["ike"] and status(sites.east)["ike"]


def test_both_ends_calling_at_once_leaves_one_sa(lab):
    sites = ike.start(TwoSites(lab).join(ike_tunnel({"start": "always"})))

    def settled(one, other):
        """A call that is still under way counts as an IKE SA too."""
        ike_sas = ike.swanctl(one, "--list-sas").count("IKEv2")
        return ike_sas == len(spis(one)) == 1 and spis(one) == spis(other, "inbound")

    def agreed():
        return settled(sites.west, sites.east) and settled(sites.east, sites.west)

    wait_until(lambda: all(map(spis, sites.gateways)), "an SA at each end")
    wait_until(agreed, "one SA")
    assert sites.west_host.ping(EAST_HOST[4]) == 3


def test_each_pair_of_networks_can_have_its_own_sa(lab):
    sites = ike.start(TwoSites(lab).join(ike_tunnel({"sa_per_pair": True})))
    for count, version in enumerate([4, 6], 1):
        wait_until(lambda v=version: sites.west_host.ping(EAST_HOST[v], count=1), "an answer")
        assert [len(sa["selectors"]) for sa in ike.sas(sites.west)] == [1] * count


def test_certificates_from_an_intermediate_authority(lab, tmp_path):
    authority = ike.Authority(tmp_path, "Branch CA", parent=ike.Authority(tmp_path))
    sites = TwoSites(lab).join(ike_tunnel())
    sites.west.config["tunnels"][0]["ike"] = authority.issue("west.example", "east.example")
    sites.east.config["tunnels"][0]["ike"] = authority.issue("east.example", "west.example")
    ike.start(sites).west.ask("up", name="branch")
    assert sites.west_host.ping(EAST_HOST[4]) == 3
    assert status(sites.east)["remote_id"] == "west.example"


def test_a_key_in_a_file_as_windows_saves_it_is_the_same_key(lab):
    sites = TwoSites(lab).join(ike_tunnel({"psk": f"0x{PSK.encode().hex()}"}))
    (lab.folder / "key.txt").write_bytes(f"{PSK}\r\n".encode("utf-8-sig"))
    sites.east.config["tunnels"][0]["ike"] = {"psk_file": "key.txt"}
    assert ike.start(sites).west.ask("up", name="branch")["up"]


def test_transport_mode_between_the_gateways_themselves(lab):
    tunnel = ike_tunnel(mode="transport", local_ts=None, remote_ts=None)
    sites = ike.start(TwoSites(lab, router=True).join(tunnel))
    with sites.internet.capture("west") as frames:
        sites.west.ask("up", name="branch")
        assert sites.west.ping(EAST_WAN[4]) == 3
    assert "TRANSPORT" in ike.swanctl(sites.west, "--list-sas")
    assert frames and not ike.leaked(frames)


def test_a_name_stays_text_in_the_log_the_metrics_and_charons_settings(lab):
    name, twin = 'Zürich "a\\n"} %s%n {b.c=1', 'Zärich "a\\n"} %s%n {b.c=1'
    sites = TwoSites(lab)
    sites.join(ike_tunnel(name=name, remote_ts="198.51.100.0/24"))
    sites.join(ike_tunnel(name=twin, remote_ts="2001:db8:b::/64"))
    sites.west.config["metrics"] = 9100
    west = ike.start(sites).west
    for each in name, twin:
        assert west.ask("up", name=each)["name"] == each
        west.process.wait_for(f'"{each}" is up')
        assert f'tunnel "{each}" is up' in west.process.log.splitlines()
    assert all(sites.west_host.ping(address) == 3 for address in EAST_HOST.values())

    children = re.findall(r"^  (.*): TUNNEL", ike.swanctl(west, "--list-conns"), re.M)
    assert len(set(children)) == 2
    assert all(re.fullmatch(r"Z__rich\w+#\d+", child) for child in children)
    with west.entered(), contextlib.closing(HTTPConnection("127.0.0.1", 9100)) as server:
        server.request("GET", "/metrics")
        lines = server.getresponse().read().decode().splitlines()
    assert r'esplane_tunnel_up{tunnel="Zürich \"a\\n\"} %s%n {b.c=1"} 1' in lines


def test_icmp_types_are_negotiated(lab):
    sites = TwoSites(lab).join(ike_tunnel({"start": "never"}, local_ts=None, remote_ts=None))
    rule = {"action": "protect", "tunnel": "branch", "protocol": "icmp"}
    west, east = WEST_HOST[4], EAST_HOST[4]
    sites.west.config["policies"] = [rule | {"local": west, "remote": east, "icmp_type": [0, 8]}]
    sites.east.config["policies"] = [rule | {"local": east, "remote": west}]
    ike.start(sites).west.ask("up", name="branch")
    assert sites.west_host.ping(east) == 3

    # An ICMP timestamp request, which the east's rule covers and its SA does not.
    probe = "import socket; socket.socket(2, 3, 1).sendto(bytes([13, 0, 242, 255] + [0] * 16), "
    sites.east_host.run(f"python3 -c \"{probe}('{west}', 0))\"")
    wait_until(lambda: sites.east.ask("stats")["drops"].get("no_sa") == 1, "the drop")
