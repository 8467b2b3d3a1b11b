"""The far end of a tunnel, in Linux's own IPsec."""

import functools
import json
import shutil

from support.parser import reference
from support.paths import ROOT
from support.peers.uml import Guest

ECHO_SETUP = """
sysctl -q -w net.ipv6.ip_nonlocal_bind=1 net.ipv6.conf.default.router_solicitations=0
ip tuntap add wire mode tun
ip link set wire addrgenmode none up
ip route add default dev wire
ip -6 route add default dev wire
for network in 10.0.0.0/8 198.18.0.0/16 2001:db8:b::/48 2001:db8:eeee::/48; do
    ip route add local $network dev lo
done
for network in 0.0.0.0/0 ::/0; do
    ip xfrm policy add dst $network proto udp dport 4500 dir in
done
ip -batch xfrm.batch
"""


@functools.cache
def _linux_names(table):
    """The daemon's. A wrong one shows, since Linux then cannot open the packets."""
    return {row["keyword"]: row.get("linux_name") for row in reference()[table]}


def _algorithms(sa):
    suite, words = sa.suite, []
    if suite.cipher:
        name = _linux_names("ciphers")[suite.cipher_name]
        key = f"0x{sa.cipher_key.hex()}" if sa.cipher_key else '""'
        bits = suite.cipher.icv_length * 8
        words.append(f"aead {name} {key} {bits}" if bits else f"enc {name} {key}")
    if suite.mac:
        name = _linux_names("integrities")[suite.mac_name]
        words.append(f"auth-trunc {name} 0x{sa.integrity_key.hex()} {suite.mac.icv_length * 8}")
    return " ".join(words)


def _state(tunnel, protocol, direction, mode):
    """What follows the protocol and the mode. The direction is as the gateway sees it."""
    flags = ["af-unspec"] if mode == "tunnel" else []
    if protocol == "comp":
        # Linux cannot send the well-known index to one address in several tunnels.
        index = 2 if direction == "out" else 256 + next(iter(tunnel.sas.values())).spi % 0x8000
        words = f"spi {index} comp deflate"
    else:
        sa = tunnel.sas[protocol, direction]
        counter = "replay-seq" if direction == "out" else "replay-oseq"
        words = f"spi {sa.spi} {_algorithms(sa)} replay-window 32 {counter} {sa.sequence}"
        # Unless it is told, Linux pads AH to 8 bytes in IPv4 too, against RFC 4302 2.6.
        flags += ["align4"] * (protocol == "ah") + ["esn"] * sa.suite.esn
        if tunnel.extra.get("udp_encap"):
            words += f" encap espinudp 4500 4500 {'0.0.0.0' if tunnel.outer == 4 else '::'}"
    return f"{words} flag {' '.join(flags)}" if flags else words


def _peer_commands(tunnel):
    protocols = ["comp"] * bool(tunnel.extra.get("compress")) + list(tunnel.proposals)
    modes = ["transport" if tunnel.transport else "tunnel", "transport", "transport"]
    for direction, theirs, step in (("out", "in", 1), ("in", "out", -1)):
        ends = "src {} dst {}".format(*(tunnel.local, tunnel.remote)[::step])
        templates = ""
        for protocol, mode in zip(protocols, modes, strict=False):
            kind = f"{ends} proto {protocol}"
            yield f"xfrm state add {kind} {_state(tunnel, protocol, direction, mode)} mode {mode}"
            optional = (protocol, theirs) == ("comp", "in")
            templates += f" tmpl {kind} mode {mode}" + " level use" * optional
        for source, destination in {tunnel.hosts(version)[::step] for version in (4, 6)}:
            selector = f"src {source} dst {destination} dir {theirs}"
            yield f"xfrm policy add {selector} priority 1{templates}"


def echo_through_linux(folder, tunnels, packets):
    """Gives the answers of tests/linux/echo.py to (address, packet) pairs, and Linux's SAs."""
    (folder / "packets.json").write_text(json.dumps([(to, data.hex()) for to, data in packets]))
    commands = [line for tunnel in tunnels for line in _peer_commands(tunnel)]
    (folder / "xfrm.batch").write_text("\n".join(commands) + "\n")
    shutil.copy(ROOT / "tests/linux/echo.py", folder)
    with Guest(folder) as guest:
        guest.run(ECHO_SETUP + "python3 echo.py; cat /proc/net/xfrm_stat > xfrm_stat", timeout=300)
        states = guest.run("ip xfrm state")
    answers = json.loads((folder / "answers.json").read_text())
    return [[text and bytes.fromhex(text) for text in answer] for answer in answers], states
