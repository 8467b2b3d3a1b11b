"""esplane import, on what a real Linux kernel and iproute2 print."""

import pytest

from support import pcap
from support.parser import check, parse, reference
from support.peers.uml import Guest
from support.user import esplane

pytestmark = [pytest.mark.root, pytest.mark.long]

HERE, THERE = "203.0.113.1", "203.0.113.2"
OUT, IN = f"src {HERE} dst {THERE}", f"src {THERE} dst {HERE}"
LAN, FAR = "192.0.2.0/24", "198.51.100.0/24"
DUMP = "ip xfrm state; ip xfrm policy"


def key(length, byte=1):
    return "0x" + f"{byte:02x}" * length


def gcm(byte):
    return f"aead 'rfc4106(gcm(aes))' {key(20, byte)} 128"


def both_policies(selector_out, selector_in, templates_out, templates_in):
    return [
        f"policy add {selector_out} dir out {templates_out}",
        f"policy add {selector_in} dir in {templates_in}",
        f"policy add {selector_in} dir fwd {templates_in}",
    ]


SITE = [
    f"state add {OUT} proto esp spi 0x1001 reqid 1 mode tunnel {gcm(1)} flag esn replay-window 1"
    " replay-oseq 7 replay-oseq-hi 1 encap espinudp 4500 61000 0.0.0.0 limit byte-hard 9000",
    f"state add {IN} proto esp spi 0x1002 reqid 2 mode tunnel {gcm(2)} flag esn replay-window 256"
    " replay-seq 9 replay-seq-hi 2 encap espinudp 61000 4500 0.0.0.0",
    *both_policies(
        f"src {LAN} dst {FAR} priority 100",
        f"src {FAR} dst {LAN} priority 100",
        f"tmpl {OUT} proto esp reqid 1 mode tunnel",
        f"tmpl {IN} proto esp reqid 2 mode tunnel",
    ),
]


@pytest.fixture(scope="module")
def guest_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guest")


@pytest.fixture(scope="module")
def linux(guest_folder):
    with Guest(guest_folder) as guest:

        def dump(commands, show=DUMP):
            script = ["state flush", "policy flush", *commands]
            return guest.run("".join(f"ip xfrm {line}\n" for line in script) + show)

        yield dump


def imported(dump, *flags):
    done = esplane("import", *flags, input=dump)
    assert check(done.stdout).stderr == ""
    return parse(done.stdout), done.stderr


def test_a_site_to_site_tunnel_with_esn_behind_a_nat(linux):
    config, notes = imported(linux(SITE))
    [tunnel] = config["tunnels"]
    assert (notes, config["policies"]) == ("", [])
    assert (tunnel["local"], tunnel["local_ts"], tunnel["remote_ts"]) == (HERE, [LAN], [FAR])
    assert (tunnel["udp_encap"], tunnel["remote_port"]) == (True, 61000)
    assert tunnel["replay_window"] == 256
    assert tunnel["esp"] == {
        "proposal": ["aes128gcm16-esn"],
        "out": {"spi": 0x1001, "cipher_key": key(20, 1), "sequence": 1 << 32 | 7},
        "in": {"spi": 0x1002, "cipher_key": key(20, 2), "sequence": 2 << 32},
    }


def test_the_detailed_one_line_form_adds_lifetimes_and_resume_the_window(linux):
    dump = linux(SITE, "ip -s -o xfrm policy; ip -s -o xfrm state").replace("\n", "\r\n")
    [tunnel] = imported("\ufeff" + dump, "--resume")[0]["tunnels"]
    assert tunnel["lifetime"]["hard"]["bytes"] == 9000
    assert tunnel["esp"]["in"]["sequence"] == 2 << 32 | 9


def test_the_peer_is_the_mirror_image(linux):
    [tunnel] = imported(linux(SITE), "--peer")[0]["tunnels"]
    assert (tunnel["local"], tunnel["local_ts"], tunnel["local_port"]) == (THERE, [FAR], 61000)
    assert (tunnel["esp"]["in"]["spi"], tunnel["esp"]["out"]["spi"]) == (0x1001, 0x1002)


def test_a_capture_of_what_linux_sent_is_decrypted(linux, guest_folder, tmp_path):
    send_and_capture = f"""
        ip link add wan type dummy && ip link set wan up
        ip address add {HERE}/24 dev wan && ip address add 192.0.2.1/24 dev wan
        ip route add {FAR} via {THERE} src 192.0.2.1
        tcpdump -Z root -i wan -c 1 --immediate-mode -w wan.pcap udp 2> listening &
        until grep -qs listening listening; do sleep 0.1; done
        bash -c 'echo -n hello > /dev/udp/198.51.100.9/9' && wait
    """
    dump = linux(SITE, send_and_capture + DUMP)
    esplane("import", "--peer", "-o", "peer.yaml", input=dump, cwd=tmp_path)
    assert (tmp_path / "peer.yaml").stat().st_mode & 0o777 == 0o600
    flags = ["--wan-in", guest_folder / "wan.pcap", "--lan-out", "clear.pcap"]
    esplane("replay", "-c", "peer.yaml", *flags, cwd=tmp_path)
    [packet], _ = pcap.read_packets(tmp_path / "clear.pcap")
    assert packet.endswith(b"hello")


def test_states_alone_need_the_local_address(linux):
    dump = linux(SITE, "ip xfrm state")
    assert "--local" in esplane("import", input=dump, status=2).stderr
    tunnels = imported(dump, "--local", HERE)[0]["tunnels"]
    assert [t["esp"]["in"]["spi"] for t in tunnels if "in" in t["esp"]] == [0x1002]


def test_hidden_keys_and_cut_text_are_refused(linux):
    hidden = linux(SITE, "ip xfrm state list nokeys")
    assert "-:1: the keys are hidden" in esplane("import", input=hidden, status=2).stderr
    dump = linux([f"state add {OUT} proto esp spi 256 enc aes {key(16)} auth sha1 {key(20)}"])
    for cut in (dump[:50], dump[: dump.index("enc ")]):
        assert "cut short" in esplane("import", "--local", HERE, input=cut, status=2).stderr


def test_rules_keep_the_order_of_their_priorities(linux):
    rules = [
        f"policy add src {LAN} dst {FAR} proto tcp dport 23 dir out priority 5 action block",
        f"policy add src {LAN} dst 0.0.0.0/0 dir out priority 900",
        *both_policies(
            f"src {LAN} dst {FAR} proto udp dport 53 priority 7",
            f"src {FAR} dst {LAN} proto udp sport 53 priority 7",
            "",
            "",
        ),
        f"policy add src {FAR} dst {LAN} proto udp sport 123 dir fwd priority 7",
        f"policy add src {LAN} dst {FAR} proto icmp type 8 dir out priority 8",
    ]
    config, notes = imported(linux(SITE + rules))
    between = {"local": [LAN], "remote": [FAR]}
    assert config["policies"] == [
        {"action": "discard", **between, "protocol": [6], "remote_port": [23]},
        {"action": "bypass", **between, "protocol": [17], "remote_port": [53]},
        {"action": "protect", "tunnel": "xfrm1", **between},
        {"action": "bypass", "local": [LAN], "remote": ["0.0.0.0/0"]},
    ]
    assert "left out: cannot match on type" in notes


def test_ipcomp_inside_esp_inside_ah_over_ipv6(linux):
    commands = []
    for number, (src, dst, direction) in enumerate([(1, 2, "out"), (2, 1, "in")], 1):
        ends = f"src 2001:db8::{src} dst 2001:db8::{dst}"
        commands += [
            f"state add {ends} proto comp spi 2 mode tunnel comp deflate",
            f"state add {ends} proto esp spi 0x10{number} {gcm(number)}",
            f"state add {ends} proto ah spi 0x20{number} auth 'hmac(sha1)' {key(16, number)}",
            f"policy add src 2001:db8:{src}::/48 dst 2001:db8:{dst}::/48 dir {direction}"
            f" tmpl {ends} proto comp mode tunnel tmpl proto esp tmpl proto ah",
        ]
    [tunnel] = imported(linux(commands))[0]["tunnels"]
    assert (tunnel["mode"], tunnel["compress"], tunnel["local"]) == ("tunnel", True, "2001:db8::1")
    assert (tunnel["esp"]["in"]["spi"], tunnel["ah"]["out"]["spi"]) == (0x102, 0x201)
    assert tunnel["ah"]["out"]["integrity_key"] == key(16, 1) + "00" * 4


def test_transport_mode_protects_only_what_its_policy_names(linux):
    commands = [
        f"state add {OUT} proto esp spi 0x101 {gcm(1)}",
        f"state add {IN} proto esp spi 0x102 {gcm(2)}",
        f"policy add src {HERE} dst 203.0.113.0/24 proto gre dir out tmpl proto esp",
        f"policy add dst {HERE} src 203.0.113.0/24 proto gre dir in tmpl proto esp",
    ]
    config, _ = imported(linux(commands))
    [tunnel] = config["tunnels"]
    assert (tunnel["mode"], tunnel["remote"], tunnel["remote_ts"]) == ("transport", THERE, [])
    assert [(p["action"], p["remote"], p["protocol"]) for p in config["policies"]] == [
        ("protect", [f"{THERE}/32"], [47]),
        ("discard", ["203.0.113.0/24"], [47]),
    ]


def test_in_a_rekey_the_newest_state_sends_and_both_receive(linux):
    newer = [line.replace("0x100", "0x200").replace("0x0", "0xf") for line in SITE[:2]]
    tunnels = imported(linux(SITE + newer))[0]["tunnels"]
    spis = [
        {way: t["esp"][way]["spi"] for way in ("out", "in") if way in t["esp"]} for t in tunnels
    ]
    assert spis == [{"out": 0x2001, "in": 0x2002}, {"in": 0x1002}]


def test_an_xfrm_interface_becomes_a_routed_tunnel(linux):
    commands = [
        line.replace(" dir ", " if_id 7 dir ") if "policy" in line else line + " if_id 7"
        for line in SITE
    ]
    config, notes = imported(linux(commands))
    assert config["tunnels"][0]["interface"]["name"] == "xfrm1"
    assert "needs its routes" in notes


def test_what_cannot_be_carried_is_discarded_and_reported(linux):
    commands = [
        f"state add {OUT} proto esp spi 0x3001 reqid 3 mode beet {gcm(3)}",
        f"policy add src {LAN} dst 10.0.0.0/8 dir out tmpl {OUT} proto esp reqid 3 mode beet",
    ]
    config, notes = imported(linux(SITE + commands))
    assert config["policies"] == [{"action": "discard", "local": [LAN], "remote": ["10.0.0.0/8"]}]
    assert "mode beet is not supported" in notes


def test_every_algorithm_that_linux_has(linux):
    tables = reference()
    cases = {}

    def auth(row):
        material = key(row["key_length"], len(cases) + 100)
        return f"auth-trunc '{row['linux_name']}' {material} {row['icv_length'] * 8}"

    for row in tables["ciphers"]:
        length = row["key_length"] + row["salt_length"]
        material = "0x" + bytes(range(len(cases), len(cases) + 2 * length, 2)).hex()
        transform = f"'{row['linux_name']}' {material if length else repr('')}"
        if row["icv_length"]:
            cases["esp", row["keyword"]] = f"aead {transform} {row['icv_length'] * 8}"
        else:
            sha1 = auth(tables["integrities"][0])
            cases["esp", row["keyword"] + "-sha1"] = f"enc {transform} {sha1}"
    for row in tables["integrities"]:
        if "linux_name" in row:
            cases["ah", row["keyword"]] = auth(row)
    cases["esp", "aes128"] = f"enc 'cbc(aes)' {key(16, 255)}"
    commands = [
        f"state add {IN} proto {protocol} spi {spi} reqid {spi} mode tunnel {transforms}"
        for spi, ((protocol, _), transforms) in enumerate(cases.items(), 256)
    ]
    tunnels = imported(linux(commands), "--local", HERE)[0]["tunnels"]
    found = {
        tunnel[protocol]["in"]["spi"]: (protocol, *tunnel[protocol]["proposal"])
        for tunnel in tunnels
        for protocol in {"esp", "ah"} & set(tunnel)
    }
    assert found == dict(enumerate(cases, 256))
