"""Changing keys, post-quantum keys, and what charon is left with."""

import os
import re
import socket
from pathlib import Path

import pytest

from esplane.toolkit.errors import Failure
from support import ike
from support.ike import ike_tunnel, lossless_stream, spis, status, wait_for_answer
from support.netns import wait_until
from support.sites import TwoSites

pytestmark = pytest.mark.root

OLD, NEW = "the key of last year", "the key of this year"
PPK = {"id": "ppk.example", "key": "0x" + "5a" * 32}


def change(gateway, **settings):
    gateway.config["tunnels"][0]["ike"] |= settings
    gateway.reload()


def test_a_key_is_changed_under_traffic_and_the_old_one_then_lets_nobody_in(lab):
    sites = ike.start(TwoSites(lab).join(ike_tunnel({"psk": OLD})))
    west, east = sites.gateways
    wait_for_answer(sites)
    first = spis(west)
    with lossless_stream(sites.west_host, sites.east_host):
        for gateway in west, east:
            change(gateway, psk=[NEW, OLD])
        assert spis(west) == first
        change(west, psk=NEW)
        wait_until(lambda: len(spis(west)) == 1 and spis(west) != first, "new SAs")
        second = spis(west)
        change(east, psk=NEW)
    assert spis(west) == second
    change(west, psk=OLD)
    with pytest.raises(Failure, match="refused our authentication"):
        west.ask("up", name="branch")


def test_a_peer_with_only_the_second_key_is_called_and_answered_until_that_goes(lab):
    sites = TwoSites(lab).join(ike_tunnel({"psk": [NEW, OLD]}))
    west, east = sites.gateways
    east.config["tunnels"][0]["ike"] = {"psk": OLD}
    assert ike.start(sites).west.ask("up", name="branch")["up"]
    east.ask("down", name="branch")
    ike.wait_for_state(west, up=False)
    assert east.ask("up", name="branch")["up"]
    change(west, psk=NEW)
    ike.wait_for_state(west, up=False)


def test_a_ppk_is_used_and_required(lab):
    sites = ike.start(TwoSites(lab).join(ike_tunnel({"ppk": PPK})))
    west, east = sites.gateways
    assert west.ask("up", name="branch")["up"]
    assert status(west)["ike"].endswith("/PPK")
    change(east, ppk=PPK | {"id": "other.example"}, start="never")
    ike.wait_for_state(west, up=False)
    with pytest.raises(Failure, match="and the ppk"):
        west.ask("up", name="branch")
    ike.wait_for_reason(east, 'key "ppk.example"; our ppk is "other.example"')
    east.config["tunnels"][0]["ike"] = {"psk": ike.PSK}
    east.reload()
    with pytest.raises(Failure, match="uses no post-quantum key"):
        west.ask("up", name="branch")
    change(west, ppk=PPK | {"required": False})
    assert west.ask("up", name="branch")["up"]
    assert "PPK" not in status(west)["ike"]


def test_a_private_key_leaves_charon_with_its_last_tunnel(lab):
    settings = ike.Authority(lab.folder).issue("west.example", "east.example") | {"psk": None}
    west = TwoSites(lab).join(ike_tunnel(settings)).west
    other = {"name": "other", "remote": "203.0.113.9", "remote_ts": "10.0.0.0/8"}
    west.config["tunnels"].append(ike_tunnel(settings, **other))
    ike.wait_for_charon(west.launch())
    for tunnels, keys in ([ike_tunnel(settings)], 1), ([ike_tunnel()], 0):
        west.config["tunnels"] = tunnels
        west.reload()
        with west.socket(socket.AF_UNIX, socket.SOCK_STREAM) as vici:
            vici.connect(west.config["control_socket"] + ".vici")
            vici.sendall(b"\0\0\0\x0a\0\x08get-keys")
            answer = vici.recv(
                int.from_bytes(vici.recv(4, socket.MSG_WAITALL), "big"), socket.MSG_WAITALL
            )
        assert len(re.findall(b"[0-9a-f]{40}", answer)) == keys


def test_every_thread_of_charon_is_unprivileged(lab):
    west = TwoSites(lab).join(ike_tunnel()).west.launch()
    ike.wait_for_charon(west)
    threads = list(Path(f"/proc/{ike.charon_pids(west)[0]}/task").iterdir())
    assert len(threads) > 1
    for thread in threads:
        fields = dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())
        assert str(os.getuid()) not in (fields["Uid"] + fields["Gid"] + fields["Groups"]).split()
        assert [int(fields[name], 16) for name in ("CapPrm", "CapEff", "NoNewPrivs")] == [0, 0, 1]
