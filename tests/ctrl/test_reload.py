"""A reload changes what the file changes, and nothing else."""

import copy
import os
import signal

import pytest

from esplane.toolkit.errors import Failure, InputError
from support.config import Tunnel
from support.netns import wait_until
from support.peer import Peer
from support.user import esplane, refused


def number_sent(gateway, tunnel):
    opened = Peer(tunnel).open(gateway.protect(tunnel.outbound()))
    assert opened.packet == tunnel.carried(tunnel.outbound())
    return opened.sequence


@pytest.mark.root
def test_tunnels_come_and_go_while_another_keeps_its_numbers_and_window(wired):
    kept, leaving, coming = Tunnel(0), Tunnel(1), Tunnel(2)
    wired.tunnels = [leaving, kept]
    wired.start()
    first, late = (Peer(kept).protect(kept.inbound(), sequence) for sequence in (9, 5))
    assert number_sent(wired, kept) == 1
    wired.unprotect(first)

    wired.tunnels = [kept, coming]
    assert wired.reload() == {"added": 1, "removed": 1}

    assert (number_sent(wired, kept), number_sent(wired, coming)) == (2, 1)
    assert wired.unprotect(late) == kept.carried(kept.inbound())
    wired.send("wan", first, Peer(leaving).protect(leaving.inbound()))
    wired.send("lan", leaving.outbound())
    wired.wait_for_drops(replayed=1, unknown_spi=1, no_policy=1)


@pytest.mark.root
def test_the_same_keys_never_go_back_whatever_else_changes(wired):
    wired.start()
    changes = [
        {},
        {"remote": "198.18.9.9"},
        {"udp_encap": True},
        {"outer": 6},
        {"replay_window": 64},
        {"compress": True},
        {"name": "renamed"},
    ]
    for number, change in enumerate(changes, 1):
        wired.tunnels = [tunnel := Tunnel(**change)]
        wired.reload()
        assert number_sent(wired, tunnel) == number, change
        wired.send("wan", *[Peer(tunnel).protect(tunnel.inbound(), number - 1)] * (number > 1))
        wired.unprotect(Peer(tunnel).protect(tunnel.inbound(), number))
    wired.wait_for_drops(replayed=len(changes) - 1)


@pytest.mark.root
def test_a_tunnel_that_is_removed_and_put_back_goes_on(wired):
    wired.tunnels = [tunnel := Tunnel(ah="sha256")]
    wired.start()
    received = Peer(tunnel).protect(tunnel.inbound())
    wired.unprotect(received)
    assert number_sent(wired, tunnel) == 1
    for wired.tunnels in [Tunnel(1)], [tunnel]:
        wired.reload()
    peer = Peer(tunnel)
    assert peer.open(wired.protect(tunnel.outbound())).sequence == peer.ah_receiver.last == 2
    wired.send("wan", received)
    wired.wait_for_drops(replayed=1)


@pytest.mark.root
def test_new_keys_start_afresh_and_a_raised_sequence_is_obeyed(wired):
    wired.start()
    assert number_sent(wired, Tunnel()) == 1
    wired.tunnels = [rekeyed := Tunnel()]
    for sa in rekeyed.sas.values():
        sa.cipher_key = sa.cipher_key[::-1]
    assert wired.reload() == {"changed": 1}
    assert number_sent(wired, rekeyed) == 1
    assert wired.unprotect(Peer(rekeyed).protect(rekeyed.inbound()))

    rekeyed.sas["esp", "out"].sequence = 50_000_000
    wired.reload()
    assert number_sent(wired, rekeyed) == 50_000_001
    assert wired.tunnel()["outbound"] == {"packets": 3, "bytes": 300}


@pytest.mark.root
def test_a_protect_policy_widens_the_selectors_of_its_tunnel_in_place(wired):
    tunnel, stranger = Tunnel(0), Tunnel(7)
    peer = Peer(tunnel)
    wired.start()
    wired.send("wan", peer.protect(stranger.inbound()))
    wired.wait_for_drops(selector_mismatch=1)

    wired.settings["policies"] = [{"action": "protect", "tunnel": "t0", "remote": "10.0.7.0/24"}]
    assert wired.reload() == {"changed": 1}
    assert len(wired.tunnel()["selectors"]) == 3
    assert wired.ask("policies")["total"] == 4
    assert wired.unprotect(peer.protect(stranger.inbound())) == tunnel.carried(stranger.inbound())
    assert peer.unprotect(wired.protect(stranger.outbound()))
    assert wired.sa("inbound")["drops"] == {"selector_mismatch": 1}


def test_a_bad_file_leaves_the_gateway_as_it_was_and_still_finds_it(running):
    running.start()
    running.config.write_text(running.config.read_text() + "tunnels: [\n")

    assert f"{running.config}:" in refused("reload", "-c", running.config)
    with pytest.raises(InputError, match="the running configuration stays"):
        running.ask("reload")
    shown = esplane("show", "tunnels", "-c", running.config)
    assert "t0" in shown.stdout
    assert shown.stderr.startswith(f"warning: {running.config}:")


def test_what_is_read_only_at_the_start_needs_a_restart(running):
    running.start()
    running.tunnels.append(Tunnel(1))
    original = running.settings
    ports = copy.deepcopy(original["ports"])
    ports["wan"]["mtu"] = 1400
    changes = {"workers": 3, "busy_poll": True, "metrics": 9999, "state_directory": "elsewhere"}
    for key, value in (changes | {"ports": ports}).items():
        running.settings = original | {key: value}
        with pytest.raises(InputError, match=f"{key.rstrip('s')}.* needs a restart"):
            running.reload()
    assert running.ask("tunnels")["total"] == 1


def test_a_pipe_is_not_waited_for(running):
    os.mkfifo(pipe := running.folder / "pipe")
    with pytest.raises(InputError, match="needs an ordinary file"):
        running.start().ask("reload", path=str(pipe))


def test_sighup_reloads_and_survives_a_bad_file(running):
    running.start()
    running.config.write_text("nonsense: true\n")
    running.process.send_signal(signal.SIGHUP)
    running.process.wait_for("the running configuration stays")

    running.tunnels.append(Tunnel(1))
    running.write()
    running.process.send_signal(signal.SIGHUP)
    wait_until(lambda: running.ask("tunnels")["total"] == 2, "the second tunnel")


def test_relative_paths_mean_the_same_from_any_folder(running):
    running.settings["state_directory"] = "state"
    running.write()
    running.write = lambda: "gateway.yaml"
    running.start()
    answer = esplane("reload", "-c", running.config, cwd="/").stdout
    assert answer == "Reloaded. Tunnels: 0 added, 0 removed, 0 changed.\n"


def test_the_answer_and_the_log_name_what_changed(running):
    running.tunnels.append(Tunnel(1))
    running.start()
    assert running.ask("reload")["changes"] == []

    running.tunnels[1].extra |= {"remote_ts": "10.9.0.0/16", "clamp_mss": False}
    running.tunnels.reverse()
    running.settings |= {"default": "bypass", "host": {"allow": [{"protocol": "icmp"}]}}
    running.settings["policies"] = [{"action": "discard", "protocol": "gre"}]
    running.write()
    answer = running.ask("reload")

    assert answer["changed"] == 1
    assert answer["changes"] == [
        'tunnel "t1": remote_ts, clamp_mss',
        "the order of the tunnels",
        *("policies", "default", "host.allow"),
    ]
    assert all(f"changed: {change}\n" in running.log for change in answer["changes"])


def test_a_start_and_a_reload_take_the_keys_from_other_users(running):
    running.write().chmod(0o646)
    running.start()
    assert running.config.stat().st_mode & 0o777 == 0o640
    running.config.chmod(0o604)
    running.reload()
    assert running.config.stat().st_mode & 0o777 == 0o600


def test_a_reload_that_would_hide_a_tunnel_is_refused(running):
    running.start().settings["policies"] = [{"action": "bypass"}]
    with pytest.raises(InputError, match=r'tunnel "t0".* in clear'):
        running.reload()


@pytest.mark.root
def test_a_reload_that_linux_refuses_late_leaves_nothing_behind(wired):
    """The keys are reserved and one interface is made before the second one fails."""
    wired.start()
    wired.tunnels += [
        Tunnel(1, interface="good"),
        Tunnel(2, interface={"name": "bad", "address": "::1/128"}),  # for loopback alone
    ]
    with pytest.raises(Failure, match=r"cannot give bad.*the running configuration stays"):
        wired.reload()
    assert (wired.ask("tunnels")["total"], wired.namespace.link("good")) == (1, None)

    wired.tunnels.pop()
    assert wired.reload() == {"added": 1}
    assert wired.tunnel("t1")["up"] and wired.namespace.link("good")
    wired.stop()
