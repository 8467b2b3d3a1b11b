"""esplane check, init and export, as a user runs them."""

import json
import os
import subprocess

import pytest

from support import pcap
from support.config import Tunnel, write_config
from support.parser import CIPHER_KEY, SITE, check, parse, reference
from support.peer import Peer
from support.user import esplane


def test_check_sums_up_a_good_file_and_passes_on_its_warnings(tmp_path):
    (tmp_path / "a.yaml").write_text(SITE + "policies: [{action: discard}]")
    done = esplane("check", "-c", "a.yaml", cwd=tmp_path)
    assert done.stdout == "a.yaml: ok, 1 tunnel, 1 policy, 0 ports\n"
    assert done.stderr.startswith("warning: a.yaml:2: ")


def test_check_exits_2_with_the_file_line_and_cause(tmp_path):
    (tmp_path / "site.yaml").write_text(SITE.replace(CIPHER_KEY, CIPHER_KEY[2:]))
    assert esplane("check", "-c", "site.yaml", cwd=tmp_path, status=2).stderr == (
        'site.yaml:11: tunnel "branch": aes128 needs a 16-byte cipher_key, this one has 15\n'
    )


def test_a_relative_path_starts_at_the_file(tmp_path):
    (tmp_path / "a.yaml").write_text("control_socket: a.sock")
    config = json.loads(esplane("check", "-c", tmp_path / "a.yaml", "--json").stdout)
    assert config["control_socket"] == str(tmp_path / "a.sock")


def initialised(folder, *flags):
    esplane("init", "-o", folder, *flags)
    paths = sorted(folder.iterdir())
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600, 0o600]
    for path in paths:
        done = check(path.read_text(), "--run")
        assert (done.returncode, done.stderr) == (0, "")
    return [parse(path.read_text()) for path in paths]


def test_init_writes_two_ends_of_an_ike_tunnel_with_a_fresh_key(tmp_path):
    a, b = (site["tunnels"][0] for site in initialised(tmp_path / "one"))
    assert (a["local"], a["local_ts"]) == (b["remote"], b["remote_ts"])
    assert (b["local"], b["local_ts"]) == (a["remote"], a["remote_ts"])
    assert "gcm" in a["esp"]["proposal"][0]
    assert a["ike"]["psk"] == b["ike"]["psk"]
    assert a["ike"]["psk"] != initialised(tmp_path / "two")[0]["tunnels"][0]["ike"]["psk"]


def test_init_crosses_manual_keys_and_takes_the_sites_own_settings(tmp_path):
    flags = "--manual --proposal AES256-SHA512 --lan 10.1.0.0/16 10.2.0.9/16 --names no 007"
    flags += " --wan 2001:db8::1 2001:db8::2 --wan-device 0000:03:00.1 uplink"
    b, a = initialised(tmp_path, *flags.split())
    esp_a, esp_b = a["tunnels"][0]["esp"], b["tunnels"][0]["esp"]
    assert (esp_a["out"], esp_a["in"]) == (esp_b["in"], esp_b["out"])
    assert (a["tunnels"][0]["name"], a["ports"]["lan"]["address"]) == ("007", ["10.1.0.1/16"])
    assert a["ports"]["wan"]["device"] == "0000:03:00.1"
    assert b["ports"]["wan"]["device"] == "net_af_packet1,iface=uplink"


def test_init_gives_manual_keys_no_counter_mode_and_extended_numbers(tmp_path):
    for site in initialised(tmp_path, "--manual"):
        assert site["tunnels"][0]["esp"]["proposal"] == ["aes256-sha256-esn"]


def test_init_leaves_linux_its_ports_and_gives_the_public_addresses_as_identities(tmp_path):
    a, b = initialised(tmp_path, "--ports", "Linux", "--wan", "198.18.0.1", "198.19.0.1")
    (west,), (east,) = a["tunnels"], b["tunnels"]
    assert (a["ports"], "local" in west, west["remote"]) == ("linux", False, "198.19.0.1")
    assert west["ike"]["local_id"] == east["ike"]["remote_id"] == "198.18.0.1"


def test_init_writes_nothing_if_either_file_exists(tmp_path):
    (tmp_path / "site-b.yaml").write_text("mine")
    assert "already exists" in esplane("init", cwd=tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--proposal 3des-sha1", "legacy_algorithms"),
        ("--manual --proposal rot13", "rot13"),
        ("--lan 10.0.0.0/8 10.1.0.0/16", "overlap"),
        ("--names ../a b", "no /"),
        ("--ports linux --wan-device eth0 eth0", "Linux sees to that"),
    ],
)
def test_init_refuses_what_would_not_work(tmp_path, flags, cause):
    assert cause in esplane("init", *flags.split(), cwd=tmp_path, status=2).stderr
    assert not any(tmp_path.iterdir())


def test_tshark_decrypts_with_the_exported_table(tmp_path):
    tables = reference()
    proposals = [
        row["keyword"] + ("" if row["icv_length"] else "-sha1")
        for row in tables["ciphers"]
        if "wireshark_name" in row
    ]
    proposals += [f"aes128-{r['keyword']}" for r in tables["integrities"] if "linux_name" in r]
    tunnels = [Tunnel(i, proposal, outer=(4, 6)[i % 2]) for i, proposal in enumerate(proposals)]
    config = write_config(tmp_path / "a.yaml", [*tunnels, Tunnel(99, "chacha20poly1305")])
    pcap.write_packets(tmp_path / "wan.pcap", [Peer(t).protect(t.inbound()) for t in tunnels])

    done = esplane("export", "wireshark", "-c", config, "-o", tmp_path / "keys/esp_sa")

    assert '"t99" is left out' in done.stderr
    assert (tmp_path / "keys/esp_sa").stat().st_mode & 0o777 == 0o600
    command = "tshark -r wan.pcap -T fields -E occurrence=l -e ip.src -e esp.icv_good"
    command += " -o esp.enable_encryption_decode:TRUE -o esp.enable_authentication_check:TRUE"
    environment = os.environ | {"WIRESHARK_CONFIG_DIR": str(tmp_path / "keys")}
    rows = subprocess.check_output(command.split(), cwd=tmp_path, env=environment, text=True)
    for tunnel, row in zip(tunnels, rows.splitlines(), strict=True):
        source, good = row.split("\t")
        assert source == tunnel.hosts()[1]
        assert good in ("1", "True") or "xcbc" in tunnel.proposals["esp"]


def test_export_takes_any_address_for_a_port(tmp_path):
    ports = {"wan": {"address": "dhcp"}}
    config = write_config(tmp_path / "a.yaml", [Tunnel(local="wan")], ports=ports)
    out, back = esplane("export", "wireshark", "-c", config, "-o", "-").stdout.splitlines()
    assert out.split(",")[1] == back.split(",")[2] == '"*"'


def test_export_never_replaces_a_file(tmp_path):
    (config := tmp_path / "a.yaml").write_text(SITE)
    esplane("export", "wireshark", "-c", config, "-o", config, status=2)
    assert config.read_text() == SITE
