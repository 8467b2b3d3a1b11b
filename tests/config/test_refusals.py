"""A bad file gets one message with its line and cause, and never a key."""

import random
import re

import pytest

from support.parser import CIPHER_KEY, INTEGRITY_KEY, SITE, check, refusal

TUNNEL = SITE.removeprefix("tunnels:\n")
RECEIVING = SITE.replace("out:", "in:")
WITHOUT_INTEGRITY = SITE.replace("-sha1", "").partition("        integrity_key")[0]
PASSWORD = "opensesame"


@pytest.mark.parametrize(
    ("config", "line", "cause"),
    [
        (SITE.replace(CIPHER_KEY, CIPHER_KEY[2:]), 11, "16-byte cipher_key, this one has 15"),
        (SITE.replace(CIPHER_KEY, CIPHER_KEY[1:]), 11, "odd number of hex digits"),
        (SITE.replace("aes128-sha1", "aes128ctr-sha1"), 11, "16 of key, then 4 of salt"),
        (SITE.replace("branch", r'"one\ntwo"'), 2, "one line, without control characters"),
        (SITE.replace("branch", r'"one\Ntwo"'), 2, "one line, without control characters"),
        ("ports:\n  " + "ü" * 16 + ": {role: lan, twin: a}", 2, "name is at most 31 bytes"),
        (SITE.replace("    local: 203.0.113.1\n", ""), 2, "local is missing"),
        ("ports: linus", 1, "linux, or written as"),
        ("ports: Linux\ndefault: discard", 2, "Linux keeps what matches nothing"),
        ("ports: linux\nhost: {allow: {protocol: icmp}}", 2, "Linux's firewall says who"),
        (
            "ports: linux\npolicies:\n" + "- {action: discard, local: 10.0.0.1}\n" * 1001,
            1003,
            "1000 p",
        ),
        (SITE.replace("0x1001", "255"), 10, "spi 255 is reserved"),
        (SITE.replace("0x1001", "0x100000000"), 10, "from 0 to 4294967295"),
        (SITE.replace("0x1001", "00001001"), 10, "hex after 0x"),
        (SITE + "        sequence: 4294967296", 13, "needs -esn"),
        (SITE.replace("aes128", "blowfish"), 8, 'unknown algorithm "blowfish"'),
        (SITE.replace("aes128-", ""), 8, "write null-sha256"),
        (SITE.replace("aes128", "aes128gcm16"), 8, "has its own integrity check"),
        (SITE.replace("aes128", "aes128-aes256"), 8, "only IKE can choose"),
        (SITE.replace("sha1", "sha1-ecp256"), 8, "needs an ike: section"),
        (SITE.replace("aes128", "3des"), 8, "64-bit blocks.*legacy_algorithms: true"),
        (SITE.replace("aes128", "des"), 8, "56-bit key.*legacy_algorithms: true"),
        (SITE.replace("sha1", "md5"), 8, "md5 is unsafe"),
        (WITHOUT_INTEGRITY, 8, "without integrity is unsafe"),
        (WITHOUT_INTEGRITY.replace("aes128", "null") + "legacy_algorithms: true", 8, "nothing"),
        (SITE.partition("        integrity_key")[0], 10, "integrity_key is missing"),
        (SITE.replace("esp:", "ah:"), 8, "AH does not encrypt"),
        (SITE + "    ah: {proposal: sha1}\n    udp_encap: true", 14, "cannot go with ah"),
        (SITE + "    ah: {proposal: sha1}", 13, "must both have out"),
        (SITE + "    ike: {psk: x}", 10, "remove either out: or ike:"),
        (SITE.replace("203.0.113.2", "2001:db8::2"), 4, "local is IPv4 and remote is IPv6"),
        (SITE.replace("203.0.113.2", "any"), 4, "needs an ike: section"),
        (SITE.replace("203.0.113.2", "203.0.113.256"), 4, 'not "203.0.113.256"'),
        (SITE.replace("100.0/24", "100.0/33"), 6, "length from 0 to 32"),
        (SITE.replace("198.51.100.0/24", "::/0"), 6, "no packet can match"),
        (SITE.replace("local_ts", "locl_ts"), 5, '"locl_ts"; did you mean local_ts'),
        (re.sub(".*_ts.*\n", "", SITE), 2, "nothing leads into it"),
        (SITE + "    colour: red", 13, 'unknown key "colour"; the keys here are name, local'),
        (SITE + "    Local: 203.0.113.1", 13, "duplicate key"),
        (SITE + "    replay_window: -1", 13, "whole number"),
        (SITE + "    lifetime: {soft: {bytes: 9}, hard: {bytes: 8}}", 13, "soft lifetime"),
        (SITE + "    interface: a/b", 13, "Linux interface"),
        (SITE + "    interface: esp-lan\nports: {lan: {}}", 13, "already taken"),
        (SITE + TUNNEL.replace("branch", "Branch"), 13, "duplicate name.*line 2"),
        (RECEIVING + RECEIVING[9:].replace("branch", "b"), 21, "duplicate inbound spi 0x1001"),
        (SITE.replace("branch", '"a\\nb"'), 2, "control characters"),
        (SITE + "policies: [{action: protect, tunnel: brunch}]", 13, 'no such tunnel "brunch"'),
        ("policies: [{action: protect}]", 1, "needs the name of a tunnel"),
        ("policies:\n- action: bypass\n  remote:", 3, "leave it out to match any"),
        ("policies: [{action: bypass, remote: []}]", 1, "leave it out to match any"),
        ("policies: [{action: bypass, protocol: gre, local_port: 1}]", 1, "47 has no ports"),
        ("policies: [{action: bypass, local_port: 9-8}]", 1, "a range such as"),
        ("default: protect", 1, "discard, bypass or host"),
        ("ports: {dmz: {}}", 1, "role: lan or role: wan"),
        ("ports:\n  lan: {}\n  LAN: {}", 3, "duplicate name"),
        ("ports: {lan: {device: net_af_packet0,iface=x}}", 1, "comma needs quotes"),
        ("ports: {the-second-floor: {role: lan}}", 1, "set twin"),
        ("cores: [1, 0-2]", 1, "CPU 1 twice"),
        ("metrics: 0", 1, "a port"),
        ("# nothing\n", 1, "empty"),
        ("workers: 1\n---\nworkers: 2", 3, "second YAML document"),
        ("x-a: &a [*a]", 1, "no anchor"),
        ("workers: 1\ncores: [0\nbusy_poll: true", 3, "starts on line 2"),
        (SITE.replace("    local:", "\tlocal:"), 3, "a tab indents"),
        (SITE.replace("branch", "Zürich").encode("cp1252"), 2, "save the file as UTF-8"),
        (SITE.encode("utf-16")[:-1], 12, "incomplete UTF-16.*save the file as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_fault_is_named_with_its_line(config, line, cause):
    assert re.match(f"{line}: .*{cause}", refusal(config))


def test_only_a_running_gateway_needs_ports():
    assert "needs a lan port" in refusal(SITE, "--run")
    assert "device is missing" in refusal("ports: {lan: {device: a}, wan: {}}", "--run")
    assert check("ports: {lan: {device: a}, wan: {device: b}}", "--run").returncode == 0


def test_an_spi_may_repeat_at_another_local_address():
    other = RECEIVING[9:].replace("branch", "b").replace("113.1", "113.5")
    assert check(RECEIVING + other).returncode == 0


def shows_a_key(message):
    digits = re.sub("[^0-9a-f]", "", message.lower())
    keys = (CIPHER_KEY, INTEGRITY_KEY)
    return any(key[i : i + 8] in digits for key in keys for i in range(len(key) - 7))


@pytest.mark.parametrize(
    "key", [CIPHER_KEY, "0x" + CIPHER_KEY[:16], bytes.fromhex(CIPHER_KEY[:24]).hex(":")]
)
def test_a_key_in_place_of_any_word_is_not_shown(key):
    config = SITE + "    mtu: 1\nports: {lan: {address: a}}\n"
    config = config.replace("address: a", "address: 192.0.2.1")
    for word in re.finditer(r"[\w./-]+", config):
        assert not shows_a_key(refusal(config[: word.start()] + key + config[word.end() :]))


def test_no_slip_of_the_fingers_shows_a_key():
    chance = random.Random(1)
    refused = 0
    for _ in range(100):
        at = chance.randrange(SITE.index("out:"), len(SITE))
        slip = chance.choice(["", *"\n:,\"'{[*&!%@ "])
        done = check(SITE[:at] + slip + SITE[at + chance.randrange(3) :])
        assert done.returncode in (0, 2)
        assert not shows_a_key(done.stderr)
        refused += done.returncode == 2
    assert refused > 50


@pytest.mark.parametrize(
    "ike",
    ["%s", "{%s}", "{psk %s}", "{psk:%s}", "{psk: a,%s}", "{%s: 1}", "{pks: %s}", "{psk: *%s}"],
)
def test_a_password_is_not_shown(ike):
    assert PASSWORD not in refusal(SITE + "    ike: " + ike % PASSWORD)
