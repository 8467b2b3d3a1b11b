"""Manual keys go on from what they have sent, seen and used, however the gateway ended."""

import time

import pytest

from support import pcap
from support.config import Tunnel
from support.netns import wait_until
from support.peer import Peer
from support.state import lose_memory

BLOCK = 2**22
either_end = pytest.mark.parametrize("end", ["stop", "kill"])


def state_file(running):
    (path,) = running.state.iterdir()
    return path


def test_a_clean_restart_leaves_no_gap(running):
    running.tunnels = [Tunnel(sent=41)]
    assert running.numbers_of_a_run(running.stop) == [42, 43, 44]
    assert running.numbers_of_a_run(running.stop) == [45, 46, 47]


def test_a_crash_loop_never_repeats_a_number_and_wastes_less_each_time(running):
    runs = [running.numbers_of_a_run(running.kill) for _ in range(8)]
    numbers = [number for run in runs for number in run]
    assert numbers == sorted(set(numbers))
    assert runs[0] == [1, 2, 3]
    assert runs[-1][0] - runs[-2][0] == 2**16
    assert numbers[-1] < 2 * BLOCK


def test_an_iv_differs_from_its_number_by_the_same_low_half_in_every_run(running):
    """So unlike numbers have unlike IVs. The high half guards against an old copy of the file."""
    running.tunnels = [tunnel := Tunnel(esp="aes128gcm16")]
    bases = set()
    for end in running.stop, running.kill, running.stop:
        running.numbers_of_a_run(end)
        opened = map(Peer(tunnel).open, pcap.read_packets(running.folder / "wan-out.pcap")[0])
        bases |= {(int.from_bytes(each.iv) - each.sequence) % 2**64 for each in opened}
    assert len(bases) == 3
    assert len({base % 2**32 for base in bases}) == 1


@either_end
@pytest.mark.parametrize("ah", [None, "sha256"])
def test_a_packet_is_taken_once_through_a_restart_under_other_names(running, end, ah):
    running.tunnels = [tunnel := Tunnel(ah=ah)]
    old, new = (Peer(tunnel).protect(tunnel.inbound(), number) for number in (7, 8))
    running.feed("wan", [old]).start().wait_for_packets(1)
    getattr(running, end)()

    running.tunnels = [Tunnel(ah=ah, name="renamed")]
    running.rename_socket().feed("wan", [old, new]).start().wait_for_packets(1)
    running.wait_for_drops(replayed=1)
    assert running.sa("inbound", "renamed")["packets"] == 2


def test_a_recorded_packet_does_not_move_the_peer_after_a_crash(running):
    running.tunnels = [tunnel := Tunnel(udp_encap=True)]
    peer = Peer(tunnel)
    running.feed("wan", [peer.protect(tunnel.inbound(), 1)]).start().wait_for_packets(1)
    running.kill()
    peer.port = 6000
    running.feed("wan", [peer.protect(tunnel.inbound(), 1)]).start().wait_for_drops(replayed=1)
    assert running.sa("outbound")["remote_port"] == 4500


def test_after_a_power_cut_the_file_alone_refuses_what_it_had_saved(running):
    tunnel = running.tunnels[0]
    running.feed("wan", [Peer(tunnel).protect(tunnel.inbound(), 0xABC)]).start()
    wait_until(lambda: f" {0xABC:016x} " in state_file(running).read_text(), "a save")
    running.kill()
    lose_memory(running.folder)
    running.start().wait_for_drops(replayed=1)


@either_end
@pytest.mark.parametrize("limit", [{"packets": 3}, {"bytes": 300}], ids=str)
def test_a_restart_renews_no_limit_of_traffic(running, end, limit):
    running.tunnels = [tunnel := Tunnel(lifetime={"hard": limit})]
    peer = Peer(tunnel)
    for passed in 4, 2:
        running.feed("lan", [tunnel.outbound(100)] * 2)
        running.feed("wan", [peer.protect(tunnel.inbound(100)) for _ in range(2)])
        running.start().wait_for_packets(passed)
        running.wait_for_drops(**{"sa_expired": 2} if passed == 2 else {})
        getattr(running, end)()


def test_seconds_count_on_while_the_gateway_is_stopped(running):
    running.tunnels = [tunnel := Tunnel(lifetime={"hard": {"seconds": 1}})]
    running.start().stop()
    time.sleep(1)
    running.feed("lan", [tunnel.outbound()]).start().wait_for_drops(sa_expired=1)
    wait_until(lambda: "has expired; give it" in (running.tunnel()["reason"] or ""), "a reason")


def test_the_file_is_private_and_holds_no_key(running):
    running.numbers_of_a_run(running.stop)
    path = state_file(running)
    assert path.stat().st_mode & 0o777 == 0o600
    for sa in running.tunnels[0].sas.values():
        for key in sa.cipher_key, sa.integrity_key:
            assert key[:4].hex() not in path.read_text()


def test_a_busy_tunnel_gets_more_numbers_and_stays_behind_the_disk(running):
    running.start_busy_with_small_blocks().wait_for_packets(4 * 2**16)
    sent = running.sa("outbound")["sequence"]
    running.kill()
    assert running.numbers_of_a_run(running.stop)[0] > sent


def test_the_high_bits_of_an_inbound_esn_survive_a_restart(running):
    running.tunnels = [tunnel := Tunnel(esp="aes128gcm16-esn")]
    for sequence in 2**32 - 5, 2**32 + 5:
        running.feed("wan", [Peer(tunnel).protect(tunnel.inbound(), sequence)]).start()
        running.wait_for_packets(1)
        running.stop()
