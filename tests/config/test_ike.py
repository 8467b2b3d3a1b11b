"""The ike: section."""

import base64
import re
from pathlib import Path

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
        ("ike: {psk: [a, b, c]}", "the limit is 2"),
        ("ike: {psk: a, ppk: {id: b}}", "key is missing"),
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


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("0X0aFf", b"\x0a\xff"),
        ("0xa:ff", b"\x0a\xff"),
        ("0sCv8=", b"\x0a\xff"),
        ("0S" + base64.b64encode(bytes(range(200, 256))).decode(), bytes(range(200, 256))),
        ("0s" + base64.urlsafe_b64encode(b"\xfb\xff\xfe").decode(), b"\xfb\xff\xfe"),
    ],
)
def test_a_key_is_spelled_as_in_strongswan(text, key):
    ike = parse(TUNNEL % f"ike: {{psk: ['{text}', b], ppk: {{id: c, key: '{text}'}}}}")["tunnels"][
        0
    ]["ike"]
    assert ike["psk"] == [f"0x{key.hex()}", "b"]
    assert ike["ppk"] == {"id": "c", "key": f"0x{key.hex()}", "required": True}


def test_what_a_strongswan_peer_would_take_otherwise_is_warned_of():
    assert "not hex" in "".join(warnings(TUNNEL % "ike: {psk: 0xygen}"))
    for count, expected in (100, False), (125, True):
        sides = ", ".join(
            f"{side}_ts: {[f'2001:db8:{n}:{2 * i:x}::/64' for i in range(count)]}"
            for n, side in enumerate(["local", "remote"])
        )
        assert ("max_packet" in "".join(warnings(TUNNEL % f"ike: {{psk: a}}, {sides}"))) == expected


def test_ml_kem_is_refused_unless_strongswan_has_it():
    config = TUNNEL % "ike: {psk: a, proposal: aes256-sha256-x25519-ke1_mlkem768}"
    has_it = Path("/usr/lib/ipsec/plugins/libstrongswan-ml.so").exists()
    assert ("has no ML-KEM" in "".join(warnings(config))) != has_it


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
    for content, words in ('"secret"', "quotes"), ("secret \n", "a space"):
        path.write_text(content)
        assert words in refusal(config)
    for content in b"one\ntwo\n", "secret".encode("utf-16"):
        path.write_bytes(content)
        assert "one line of UTF-8" in refusal(config)
    assert "holds no certificate" in refusal(TUNNEL % f"ike: {{ca: {path}}}")


def test_the_pages_table_is_the_parsers():
    rows = re.findall(r"^\| `(\w+)` \| *(\w*) \| (.*) \|$", PAGE, re.M)
    keys = reference()["sections"]["ike"]
    assert [row[:2] for row in rows] == [(key["name"], key.get("default", "")) for key in keys]
    assert all(row[2].startswith(key["help"]) for row, key in zip(rows, keys, strict=True))
