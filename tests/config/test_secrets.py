"""A live gateway's keys are secret, and each serves once."""

import re
import subprocess

import pytest

from support.manual import PAGES
from support.parser import CIPHER_KEY, INTEGRITY_KEY, SITE, check, refusal, warnings
from support.paths import ESPLANED, ROOT

PORTS = "ports: {lan: {device: net_null0}, wan: {device: net_null1}}\n"
TUNNEL = PORTS + "tunnels: [{name: t, local: 203.0.113.1, remote: 203.0.113.2, interface: t0, %s}]"
GCM = TUNNEL % "esp: {proposal: aes128gcm16, out: {spi: 256, cipher_key: '%s'}}"
PRINTED = re.compile(r"""\b(psk|cipher_key|integrity_key): *(?:"([^"]+)"|([^\s,}`]+))""")
OUT = SITE[SITE.index("      out:") :]


def test_every_key_in_the_examples_and_the_manual_is_refused():
    texts = [path.read_text() for path in [*PAGES, *(ROOT / "examples").glob("*.yaml")]]
    printed = {(name, a or b) for text in texts for name, a, b in PRINTED.findall(text)}
    assert len(printed) >= 11
    for name, key in printed:
        config = TUNNEL % f"ike: {{psk: '{key}'}}" if name == "psk" else GCM % key
        assert "from esplane's examples" in refusal(config, "--run"), key
        assert check(config).returncode == 0


@pytest.mark.parametrize(
    "key",
    [
        "Replace-1",
        "A long, random key",
        "0x" + b"a long random key".hex(),
        bytes(range(20)).hex(),
    ],
)
def test_another_spelling_in_a_file_is_refused_too(tmp_path, key):
    (tmp_path / "key").write_text(key + "\r\n")
    assert "examples" in refusal(TUNNEL % f"ike: {{psk_file: {tmp_path}/key}}", "--run")
    for around in '"', " ":
        (tmp_path / "key").write_text(f"{around}{key}{around}\r\n")
        assert "around the key" in refusal(TUNNEL % f"ike: {{psk_file: {tmp_path}/key}}", "--run")


def test_a_published_key_cut_for_another_suite_is_refused():
    config = PORTS + SITE.replace(CIPHER_KEY, bytes(range(32, 48)).hex(":").upper())
    assert "examples" in refusal(config, "--run")


@pytest.mark.parametrize(
    "again",
    [
        OUT.replace("out:", "in:"),
        OUT.replace("out:", "in:").replace("0x1001", "0x1002").replace(CIPHER_KEY, "ab" * 16),
        SITE.partition("\n")[2].replace("branch", "backup").replace(INTEGRITY_KEY, "ab" * 20),
    ],
)
def test_a_key_that_serves_twice_is_refused_live_and_pointed_out_in_a_replay(again):
    assert "repeats the key on line 1" in refusal(PORTS + SITE + again, "--run")
    assert "repeats the key" in warnings(SITE + again)[0]


def test_manual_keys_with_a_counter_mode_get_a_warning():
    [warning] = warnings(GCM % INTEGRITY_KEY)
    assert "RFC 8221" in warning
    assert warnings(PORTS + SITE) == []
    assert warnings(TUNNEL % "ike: {psk: x}, esp: {proposal: aes128gcm16}") == []


@pytest.mark.parametrize(
    ("text", "mode", "warns"), [(SITE, 0o644, True), (SITE, 0o640, False), (PORTS, 0o644, False)]
)
def test_check_points_out_keys_that_every_user_can_read(tmp_path, text, mode, warns):
    (path := tmp_path / "site.yaml").write_text(text)
    path.chmod(mode)
    done = subprocess.run([ESPLANED, "check", "-c", path], capture_output=True, text=True)
    assert (done.returncode, "every user can read" in done.stderr) == (0, warns)
    assert path.stat().st_mode & 0o777 == mode
