"""Outputs keep secrets from other users, and spare the files that a configuration names."""

import os
import subprocess

import pytest

from support import pcap
from support.config import LAN, Tunnel, write_config
from support.paths import ESPLANE
from support.peer import Peer
from support.user import esplane

REPLAY = "replay -c site.yaml --lan-in in.pcap"


@pytest.mark.parametrize(
    "command",
    [
        f"{REPLAY} --wan-out key",
        f"{REPLAY} --report symbolic",
        f"{REPLAY} --csv hard",
        f"{REPLAY} --stats state/ledger",
        "replay -c - --lan-in in.pcap --stats key",
        f"replay -c site.yaml --in in.pcap --inside {LAN[4]} --lan-out key",
        "trace -c site.yaml --pcap key",
        "sim -c site.yaml --wan-out key",
        "run -c site.yaml --stats key",
    ],
)
def test_no_output_replaces_a_file_that_the_configuration_names(tmp_path, command):
    (tmp_path / "state").mkdir()
    kept = [tmp_path / "key", tmp_path / "state/ledger"]
    for path in kept:
        path.write_text("the only copy")
    (tmp_path / "symbolic").symlink_to("key")
    os.link(tmp_path / "key", tmp_path / "hard")
    tunnel = Tunnel(esp=None, ike={"psk_file": str(kept[0])})
    settings = {"state_directory": str(tmp_path / "state"), "control_socket": str(tmp_path / "s")}
    config = write_config(tmp_path / "site.yaml", [tunnel], **settings)
    pcap.write_packets(tmp_path / "in.pcap", [tunnel.outbound()])

    done = esplane(*command.split(), cwd=tmp_path, input=config.read_text(), status=2)

    assert "would overwrite" in done.stderr
    assert [path.read_text() for path in kept] == ["the only copy"] * 2


@pytest.mark.parametrize(
    "flags",
    [
        "-c site.yaml --wan-in esp.pcap --lan-out clear.pcap",
        "-c site.yaml --wan-in esp.pcap --lan-out - > clear.pcap",
        f"--in in.pcap --inside {LAN[4]} --lan-out clear.pcap",
    ],
)
def test_decrypted_packets_are_their_owners_alone(tmp_path, tunnel, flags):
    write_config(tmp_path / "site.yaml", [tunnel])
    pcap.write_packets(tmp_path / "in.pcap", [tunnel.inbound()])
    pcap.write_packets(tmp_path / "esp.pcap", [Peer(tunnel).protect(tunnel.inbound())])
    (clear := tmp_path / "clear.pcap").touch()
    clear.chmod(0o644)

    subprocess.run(f"{ESPLANE} replay {flags}", shell=True, cwd=tmp_path, check=True)

    assert len(pcap.read_packets(clear)[0]) == 1
    assert clear.stat().st_mode & 0o777 == 0o600


def test_a_piped_configuration_still_runs_when_an_output_exists(tmp_path, tunnel):
    config = write_config(tmp_path / "site.yaml", [tunnel]).read_text()
    pcap.write_packets(tmp_path / "in.pcap", [tunnel.outbound()])
    (tmp_path / "out.pcap").touch()
    esplane(
        *["replay", "-c", "-", "--lan-in", "in.pcap", "--wan-out", "out.pcap"],
        cwd=tmp_path,
        input=config,
    )
    assert len(pcap.read_packets(tmp_path / "out.pcap")[0]) == 1
