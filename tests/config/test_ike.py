"""The ike: section."""

import re

import pytest

from support.parser import parse, reference, refusal, warnings
from support.paths import ROOT

TUNNEL = "tunnels: [{name: t, local: 203.0.113.1, remote: any, interface: t0, %s}]"
PAGE = (ROOT / "docs/ike.md").read_text()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("ike: {}", "needs either psk or psk_file"),
        ("ike: {psk: a, psk_file: b}", "remove either psk or psk_file"),
        ("ike: {psk: a, ca: b}", "needs either psk"),
        ("ike: {certificate: a, private_key: b, ca: c}", "remote_id is missing"),
        (f"ike: {{psk: {'a' * 1025}}}", "from 1 to 1024 bytes"),
        ("ike: {psk: a, proposal: aes256-sha256}", "needs a group"),
        ("ike: {psk: a, proposal: aes256gcm16-ecp256}", "such as prfsha256"),
        ("ike: {psk: a, proposal: aes256-sha256-modp1024}", "legacy_algorithms"),
        ("ike: {psk: a, proposal: null-sha256-ecp256}", "unknown algorithm"),
        ("ike: {psk: a}, esp: {proposal: camellia128-sha256}", "unknown algorithm"),
        ("ike: {psk: a}, esp: {}, ah: {}", "esp or ah, not both"),
        ("ike: {psk: a}, ah: {proposal: aes128gmac}", "use manual keys"),
        ("ike: {psk: a, start: traffic}", "use start: always"),
        ("ike: {psk: a}, remote_port: 9", "IKE finds its own ports"),
        (f"ike: {{psk: a}}, local_ts: {[f'10.0.{n}.1' for n in range(256)]}", "255"),
    ],
    ids=lambda text: text[:40],
)
def test_refusal(settings, words):
    assert words in refusal(TUNNEL % settings)


def test_transport_mode_is_only_between_the_two_ends():
    tunnel = "{name: t, local: 203.0.113.1, remote: 203.0.113.2, mode: transport, ike: {psk: a}"
    assert parse(f"tunnels: [{tunnel}, remote_ts: 203.0.113.0/24}}]")
    for key in "local_ts", "remote_ts":
        assert "only between local and remote" in refusal(f"tunnels: [{tunnel}, {key}: 10.0.0.1}}]")


def test_the_section_survives_a_trip_through_json():
    settings = "ike: {psk: 0x00FF, proposal: 'AES128-SHA1-MODP2048, aes256gcm16-prfsha384-x25519'}"
    config = parse(TUNNEL % settings)
    ike = config["tunnels"][0]["ike"]
    assert (ike["psk"], ike["start"]) == ("0x00ff", "always")
    assert ike["proposal"] == ["aes128-sha1-modp2048", "aes256gcm16-prfsha384-x25519"]
    assert parse(TUNNEL % f"ike: {ike}")["tunnels"] == config["tunnels"]


def test_a_file_of_secrets_is_checked(tmp_path):
    path = tmp_path / "key"
    config = TUNNEL % f"ike: {{psk_file: {path}}}"
    assert "No such file" in warnings(config)[0]
    assert "No such file" in refusal(config, "--run")
    path.write_text("secret\n")
    path.chmod(0o644)
    assert "every user can read" in warnings(config)[0]
    path.chmod(0o600)
    assert warnings(config) == []
    for content in b"one\ntwo\n", "secret".encode("utf-16"):
        path.write_bytes(content)
        assert "one line of UTF-8" in refusal(config)
    assert "holds no certificate" in refusal(TUNNEL % f"ike: {{ca: {path}}}")


def test_the_pages_table_is_the_parsers():
    rows = re.findall(r"^\| `(\w+)` \| *(\w*) \| (.*) \|$", PAGE, re.M)
    keys = reference()["sections"]["ike"]
    assert [row[:2] for row in rows] == [(key["name"], key.get("default", "")) for key in keys]
    assert all(row[2].startswith(key["help"]) for row, key in zip(rows, keys, strict=True))
