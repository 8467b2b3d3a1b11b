"""Proposals as they are pasted from other gateways' files."""

import pytest

from support.ike import ike_tunnel
from support.parser import parse, refusal


def config(section, text, legacy=False):
    tunnel = ike_tunnel()
    tunnel.setdefault(section, {})["proposal"] = text
    return {"legacy_algorithms": legacy, "tunnels": [tunnel]}


def spelt(section, text, legacy=False):
    return ",".join(parse(config(section, text, legacy))["tunnels"][0][section]["proposal"])


@pytest.mark.parametrize(
    ("section", "text", "meant"),
    [
        ("ike", "aes256-sha256-modp2048, aes-sha1-x448!", "aes256-sha256-modp2048,aes-sha1-x448"),
        ("ike", "AES256-SHA2_512;MODP3072", "aes256-sha512-modp3072"),
        ("ike", "aes_gcm256-sha2;dh19+dh31", "aes256gcm16-sha256-ecp256-x25519"),
        ("ike", "aes_gcm_16_128-hmac_sha2_384-dh20", "aes128gcm16-sha384-ecp384"),
        ("ike", "aes_ctr192;dh14", "aes192ctr-modp2048-sha512-sha256"),
        ("ike", "chacha20_poly1305-sha2_256-dh28", "chacha20poly1305-sha256-ecp256bp"),
        ("esp", "aes_gcm-null", "aes256gcm16-aes128gcm16"),
        ("esp", "aes_gcm_a128-none;dh21", "aes128gcm8-ecp521"),
        ("esp", "aes_ccm_c256", "aes256ccm16"),
        ("esp", "null-sha2_256", "null-sha256"),
        ("esp", "null_auth_aes_gmac128-null", "aes128gmac"),
        ("esp", "aes_cbc128", "aes128-sha512-sha256-sha1"),
        ("esp", "aes128gcm16-prfsha256-x25519-none!", "aes128gcm16-x25519-modpnone"),
        ("ah", "sha2_384;dh15", "sha384-modp3072"),
    ],
)
def test_a_pasted_proposal_is_respelt(section, text, meant):
    assert spelt(section, text) == meant


@pytest.mark.parametrize("section", ["ike", "esp", "ah"])
def test_default_is_strongswans_without_the_weak(section):
    words = set(spelt(section, "default").replace(",", "-").split("-"))
    assert {"sha1", "ecp512bp"} <= words and not {"3des", "md5", "modp1024"} & words


@pytest.mark.parametrize("section", ["ike", "esp"])
def test_every_group_has_its_name_and_number(section):
    weak = {1: "modp768", 22: "modp1024s160", 23: "modp2048s224", 24: "modp2048s256", 25: "ecp192"}
    for number, name in (weak | {26: "ecp224", 27: "ecp224bp"}).items():
        assert spelt(section, f"aes-sha1;dh{number}", number in weak) == f"aes-sha1-{name}"
    for name in weak.values():
        assert "legacy_algorithms" in refusal(config(section, f"aes-sha1-{name}"))


def test_further_key_exchanges():
    for text in "aes-sha1-mlkem1024", "aes-sha1-x25519-ke1_mlkem768-ke1_none-ke7_ecp384":
        assert spelt("ike", text) == spelt("esp", text) == text
    for words, text in (
        ("needs a group", "ke1_mlkem768"),
        ("unknown algorithm", "x25519-ke8_mlkem768"),
        ("unknown algorithm", "dh99"),
        ("legacy_algorithms", "x25519-ke1_modp768"),
    ):
        assert words in refusal(config("ike", f"aes-sha1-{text}"))
