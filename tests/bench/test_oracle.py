"""The check that guards every run accepts what scapy protects, and refuses each kind of fault."""

import pytest

from esplane.bench import lap
from esplane.bench.oracle import Oracle, WrongOutput
from esplane.captures.loads import find_load
from esplane.toolkit.configs import mirrored
from esplane.toolkit.errors import Failure
from support import ip
from support.config import Tunnel
from support.peer import Peer

SUITES = [
    {"esp": "aes128-sha1"},
    {"esp": "aes256ctr-sha512-esn"},
    {"esp": "aes192-aesxcbc"},
    {"esp": "3des-md5"},
    {"esp": "des-sha256_96"},
    {"esp": "null-sha384"},
    {"esp": "aes128gcm16-esn"},
    {"esp": "aes256gcm8"},
    {"esp": "aes128ccm12"},
    {"esp": "aes128gmac"},
    {"esp": "aes256gmac-esn"},
    {"esp": "chacha20poly1305"},
    {"esp": "aes128gcm16", "udp_encap": True},
    {"esp": "aes128-sha1", "mode": "transport"},
    {"esp": None, "ah": "sha256-esn"},
    {"esp": None, "ah": "aes128gmac"},
    {"esp": None, "ah": "sha1", "mode": "transport"},
    {"esp": "aes128-sha1", "ah": "md5"},
]


def as_the_peer_has_it(tunnel):
    return mirrored({"mode": "tunnel", "compress": False} | tunnel.settings())


def setting(**suite):
    """scapy as the sender, the oracle that checks it, and a lap."""
    tunnel = Tunnel(**suite)
    senders = [as_the_peer_has_it(tunnel)]
    return Peer(tunnel), Oracle(senders), lap.make_lap(find_load("mix"), senders, 8, text=True)


@pytest.mark.parametrize("suite", SUITES, ids=str)
def test_good_packets_pass_and_a_flipped_bit_does_not(suite):
    peer, oracle, clear = setting(**suite)
    output = [peer.protect(packet) for packet in clear]
    assert oracle.check(clear, output, protected=True) == 8
    with pytest.raises(WrongOutput, match="ICV"):
        oracle.check(clear, [*output, ip.flip_last_bit(output[0])], protected=True)


def test_compressed_packets_are_inflated():
    peer, oracle, clear = setting(compress=True)
    longest = max(clear, key=len)
    squeezed = peer.protect(longest, compressed=True)
    assert len(squeezed) < len(longest)
    assert oracle.open(squeezed) == longest


def test_a_wrong_payload_under_a_good_icv_is_caught():
    peer, oracle, clear = setting()
    with pytest.raises(WrongOutput, match="not those that were sent"):
        oracle.check(clear, [peer.protect(ip.flip_last_bit(clear[0]))], protected=True)


def test_cleartext_in_place_of_esp_is_caught():
    _, oracle, clear = setting(mode="transport")
    with pytest.raises(WrongOutput, match="without ESP"):
        oracle.check(clear, clear, protected=True)


def test_a_packet_in_another_tunnel_is_caught():
    tunnels = [Tunnel(0), Tunnel(1)]
    senders = [as_the_peer_has_it(tunnel) for tunnel in tunnels]
    clear = lap.make_lap(find_load("64"), senders[:1], 1)
    with pytest.raises(WrongOutput, match="wrong tunnel"):
        Oracle(senders).check(clear, [Peer(tunnels[1]).protect(clear[0])], protected=True)


def test_clear_output_may_have_crossed_two_routers_but_needs_its_checksum():
    _, oracle, clear = setting()
    assert oracle.check(clear, [ip.forwarded(clear[3], hops=2)], protected=False) == 1
    with pytest.raises(WrongOutput, match="checksum"):
        oracle.check(clear, [ip.patch(clear[3], 10, b"\0\1")], protected=False)


def test_no_output_is_no_pass():
    _, oracle, clear = setting()
    with pytest.raises(WrongOutput, match="no packet"):
        oracle.check(clear, [], protected=True)


def test_fragments_name_the_mtu():
    peer, oracle, clear = setting()
    with pytest.raises(Failure, match="MTU"):
        oracle.check(clear, ip.fragments(peer.protect(max(clear, key=len)), 600), protected=True)
