"""The state directory when it is shared or damaged, and when its disk is slow or fails."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from esplane.toolkit.errors import Failure
from support import pcap
from support.config import Tunnel
from support.netns import wait_until
from support.running import Running, scrape
from support.state import Disk


def test_numbers_follow_their_keys_from_one_socket_to_another_and_back(running):
    first = running.socket
    assert running.numbers_of_a_run(running.stop) == [1, 2, 3]
    assert running.rename_socket().numbers_of_a_run(running.stop) == [4, 5, 6]
    running.socket, running.settings["control_socket"] = first, str(first)
    assert running.numbers_of_a_run(running.stop) == [7, 8, 9]


def test_two_gateways_share_a_directory_even_if_their_files_would_have_one_name(running):
    (folder := running.folder / "other").mkdir()
    (sockets := running.socket.with_name("a")).mkdir()
    other = Running(folder, sockets / "b")
    running.cleanups.callback(other.kill)
    running.socket = sockets.with_name("a-b")
    running.settings["control_socket"] = str(running.socket)
    other.settings["state_directory"], other.tunnels = str(running.state), [Tunnel(1)]

    def run_the_other():
        assert other.numbers_of_a_run(other.stop, 2) == [1, 2]
        running.stop()

    assert running.numbers_of_a_run(run_the_other) == [1, 2, 3]
    assert other.numbers_of_a_run(other.stop, 2) == [3, 4]
    assert running.numbers_of_a_run(running.stop) == [4, 5, 6]


def test_a_damaged_record_stops_its_own_tunnel_and_is_kept(running):
    running.tunnels = [Tunnel(0), Tunnel(1, sent=0xABC)]
    running.numbers_of_a_run(running.stop)
    (path,) = running.state.iterdir()
    time.sleep(0.1)  # so that the file's time shows the edit too
    path.write_text(damaged := path.read_text().replace(f" {0xABC:016x}", f" {0xAB:016x}"))
    further = []

    def look_and_stop():
        stopped = running.tunnel("t1")
        assert (stopped["up"], stopped["sas"]) == (False, [])
        assert stopped["reason"].startswith(f"{path}:") and "restore it" in stopped["reason"]
        assert stopped["reason"] in running.log
        damage, *others = running.ask("stats")["warnings"]
        assert damage == stopped["reason"]
        further.append(["changed since a gateway wrote it" in text for text in others])
        running.stop()

    assert running.numbers_of_a_run(look_and_stop) == [4, 5, 6]
    assert running.numbers_of_a_run(look_and_stop) == [7, 8, 9]
    assert further == [[True], []]  # the second run has its numbers from a file of its own
    assert path.read_text() == damaged
    path.unlink()
    assert running.numbers_of_a_run(running.stop) == [10, 11, 12]


@pytest.mark.parametrize(
    "contents", [b"", bytes(5000), b"esplane-sequences 1\nunclean-st"], ids=len
)
def test_a_ruined_file_stops_the_keys_that_it_may_have_had_under_any_socket(running, contents):
    running.start().stop()
    (path,) = running.state.iterdir()
    path.write_bytes(contents)
    assert "is damaged" in running.rename_socket().start().tunnel()["reason"]
    running.tunnels.append(Tunnel(1))
    with pytest.raises(Failure, match=r"is damaged.*the running configuration stays"):
        running.reload()
    running.stop()
    assert [each.read_bytes() for each in running.state.iterdir()] == [contents]


def test_there_is_no_file_until_an_sa_needs_one(running):
    running.tunnels = []
    running.start()
    assert not running.state.exists()
    running.tunnels = [tunnel := Tunnel()]
    del tunnel.sas["esp", "out"]
    running.reload()
    assert running.sa("inbound") and len(list(running.state.iterdir())) == 1
    assert "no outbound keys" in running.tunnel()["reason"]


def test_a_file_that_is_deleted_under_the_gateway_is_written_again(running):
    def delete_and_stop():
        next(running.state.iterdir()).unlink()
        running.stop()

    running.numbers_of_a_run(delete_and_stop)
    assert running.numbers_of_a_run(running.stop) == [4, 5, 6]


def test_a_reload_writes_its_records_in_place_until_the_file_is_full(running):
    (path,) = running.start().state.iterdir()
    inode = path.stat().st_ino
    running.tunnels.append(Tunnel(1, sent=100))
    running.reload()
    assert path.stat().st_ino == inode
    running.tunnels += [Tunnel(n, sent=100) for n in range(2, 40)]
    running.reload()
    running.kill()
    running.tunnels = [Tunnel(n) for n in range(1, 40)]
    tunnels = running.start().ask("tunnels")["tunnels"]
    assert {tunnel["sas"][0]["sequence"] for tunnel in tunnels} == {100 + 2**22}


def test_a_stalled_disk_holds_up_only_the_reload_that_needs_numbers(running):
    disk = Disk(running)
    running.start()
    disk.stall.touch()
    wait_until(disk.stalled.exists, "a save to stall")
    running.tunnels = [Tunnel(replay_window=64)]
    assert running.reload() == {"changed": 1}
    running.tunnels.append(Tunnel(1))
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(running.reload)
        try:
            with pytest.raises(TimeoutError):
                reload.result(0.3)
            assert [tunnel["up"] for tunnel in running.ask("tunnels")["tunnels"]] == [True]
        finally:
            disk.stall.unlink()
        assert reload.result() == {"added": 1}
    assert running.tunnel("t1")["up"]


def test_a_failing_disk_keeps_a_new_tunnel_down_until_it_mends(running):
    (disk := Disk(running)).broken.touch()
    running.start().process.wait_for("cannot reserve sequence numbers: Input/output error")
    assert (running.tunnel()["up"], running.tunnel()["sas"]) == (False, [])
    assert "state_directory must be" in running.tunnel()["reason"]
    running.tunnels.append(Tunnel(1))
    with pytest.raises(Failure, match=r"Input/output error.*the running configuration stays"):
        running.reload()

    disk.broken.unlink()
    wait_until(lambda: running.tunnel()["up"], "the tunnel")
    assert running.reload() == {"added": 1}


def test_on_a_failing_disk_a_tunnel_stops_at_its_last_saved_number(running):
    running.tunnels = [Tunnel(esp="aes128gcm16")]
    disk, metrics = Disk(running), running.serve_metrics()
    running.start_busy_with_small_blocks()
    disk.broken.touch()
    wait_until(lambda: not running.tunnel()["up"], "the last number", 120)
    last, exhausted = running.sa("outbound")["sequence"], running.tunnel()["drops"]
    wait_until(lambda: running.tunnel()["drops"] != exhausted, "drops")
    assert set(running.tunnel()["drops"]) == {"sequence_exhausted"}
    assert running.sa("outbound")["sequence"] == last
    assert scrape(metrics)['tunnel_up{tunnel="t0"}'] == 0
    records = next(running.state.glob("sequences-*")).read_text().splitlines()[3:-1]
    assert last <= max(int(line.split()[1], 16) for line in records)

    def warnings():  # the set-up edits the ledger, which may count as restoring it
        return [text for text in running.ask("stats")["warnings"] if "been restored" not in text]

    suite, fault = warnings()
    assert "RFC 8221" in suite and "cannot reserve sequence numbers" in fault

    disk.broken.unlink()
    wait_until(lambda: running.sa("outbound")["sequence"] > last, "traffic to resume")
    assert warnings() == [suite]


def test_a_restored_ledger_is_announced_whichever_keys_are_in_use(running):
    def low_half_of_the_nonce():
        return pcap.read_packets(running.folder / "wan-out.pcap")[0][0][32:36]

    backup, own = running.folder / "backup", [Tunnel(esp="aes128gcm16")]
    running.tunnels = own
    running.numbers_of_a_run(running.stop)
    shutil.copytree(running.state, backup)
    assert running.numbers_of_a_run(running.stop)[0] == 4
    used = low_half_of_the_nonce()
    shutil.rmtree(running.state)
    backup.rename(running.state)

    running.tunnels = [Tunnel(1)]
    running.numbers_of_a_run(running.stop)
    assert "been restored" in running.log
    running.tunnels = own
    assert running.numbers_of_a_run(running.stop)[0] == 4
    assert low_half_of_the_nonce() != used


@pytest.mark.parametrize("how", ["renamed back", "copied over", "copied over in its own run"])
def test_a_restored_ledger_is_announced_and_its_nonces_start_elsewhere(running, how):
    def low_halves_of_nonces():
        return {packet[32:36] for packet in pcap.read_packets(running.folder / "wan-out.pcap")[0]}

    def back_up_and_stop():
        shutil.copytree(running.state, backup)
        time.sleep(0.2)
        running.stop()

    backup, running.tunnels = running.folder / "backup", [Tunnel(esp="aes128gcm16")]
    running.numbers_of_a_run(running.stop)
    running.numbers_of_a_run(back_up_and_stop)
    if how != "copied over in its own run":
        running.numbers_of_a_run(running.stop)
    assert "been restored" not in running.log
    first = int.from_bytes(min(low_halves_of_nonces()))
    if how == "renamed back":
        shutil.rmtree(running.state)
        backup.rename(running.state)
    else:
        shutil.copytree(backup, running.state, dirs_exist_ok=True)

    def look_and_stop():
        (warning,) = (text for text in running.ask("stats")["warnings"] if "been restored" in text)
        assert "reuse sequence numbers" in warning and warning in running.log
        running.stop()

    number = running.numbers_of_a_run(look_and_stop)[0]
    base = first - (4 if how == "copied over in its own run" else 7)
    assert ((base + number) % 2**32).to_bytes(4) not in low_halves_of_nonces()
    assert "been restored" not in str(running.start().ask("stats")["warnings"])
