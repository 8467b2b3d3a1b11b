"""One busy tunnel, through any number of workers, comes out whole and in order."""

import functools
import os
import random

import pytest
from scapy.layers.inet import IP
from scapy.layers.ipsec import AH, ESP, SecurityAssociation

from support import ip, pcap
from support.config import Tunnel
from support.installed import run
from support.peer import Peer
from support.user import esplane

COUNT = 1500


@functools.cache
def load():
    """Clear packets out, clear packets in, and the latter as the peer sends them."""
    tunnel, sizes = Tunnel(), random.Random(1)
    shapes = [(sizes.randint(48, 1600), sizes.choice((4, 4, 6))) for _ in range(COUNT)]
    outbound = [tunnel.outbound(*shape, number=n) for n, shape in enumerate(shapes)]
    inbound = [tunnel.inbound(*shape, number=n) for n, shape in enumerate(shapes)]
    return outbound, inbound, list(map(Peer(tunnel).protect, inbound))


@pytest.mark.parametrize("engine", ["auto", "ipsec-mb"])
@pytest.mark.parametrize(("workers", "stall_seed"), [(1, None), (2, None), (6, None), (6, 7)])
def test_both_directions_at_once(gateway, tunnel, peer, engine, workers, stall_seed):
    outbound, inbound, protected = load()
    gateway.configure(tunnel, crypto_engine=engine)
    stalls = ["--stall-seed", stall_seed] if stall_seed else []

    result = gateway.replay(outbound, protected, workers=workers, flags=stalls)

    assert result.drops == {}
    assert result.lan == list(map(ip.forwarded, inbound))
    opened = list(map(peer.open, result.wan))
    assert [each.packet for each in opened] == list(map(ip.forwarded, outbound))
    assert [each.sequence for each in opened] == list(range(1, COUNT + 1))
    assert len(result.stats["workers"]) == workers
    sides = {"outbound": (outbound, result.wan), "inbound": (inbound, protected)}
    for name, (clear, wire) in sides.items():
        counted = result.stats["directions"][name]
        assert counted["packets"] == counted["delay_us"]["count"] == COUNT
        assert counted["clear_bytes"] == sum(map(len, clear))
        assert counted["protected_bytes"] == sum(map(len, wire))


@pytest.mark.parametrize("engine", ["auto", "ipsec-mb"])
def test_full_batches_of_every_length_with_forgeries_among_them(gateway, engine):
    """Each length ends at another place in the cipher's and the hash's blocks."""
    tunnels = [Tunnel(0), Tunnel(1), Tunnel(2, "aes256-sha1-esn"), Tunnel(3, "aes128-sha256")]
    peers = [Peer(tunnel) for tunnel in tunnels]
    gateway.configure(*tunnels, crypto_engine=engine)
    plan = [(size % 2 if size % 11 else 2 + size % 2, size) for size in range(28, 700)]
    outbound = [tunnels[n].outbound(size, number=size) for n, size in plan]
    wan, genuine = [], []
    for n, size in plan:
        clear = tunnels[n].inbound(size, number=size)
        wan.append(peers[n].protect(clear))
        if size % 7:
            genuine.append(ip.forwarded(clear))
        else:
            wan[-1] = ip.flip_bit(wan[-1], -size)

    result = gateway.replay(outbound, wan, workers=1)

    assert result.lan == genuine
    assert result.drops == {"bad_icv": len(wan) - len(genuine)}
    sent = [peers[n].unprotect(packet) for (n, _), packet in zip(plan, result.wan, strict=True)]
    assert sent == list(map(ip.forwarded, outbound))
    [worker] = result.stats["workers"]
    assert worker["packets"] / worker["batches"] >= 16


def test_one_tunnel_uses_every_worker(gateway, tunnel):
    lan = [tunnel.outbound(64, number=n) for n in range(1000)]
    result = gateway.replay(lan, workers=6, flags=["--loop", 60, "--stall-seed", 3])
    assert all(worker["packets"] for worker in result.stats["workers"])
    assert [int.from_bytes(packet[24:28]) for packet in result.wan] == list(range(1, 60_001))


def test_tshark_decrypts_what_we_send(gateway):
    proposals = ["aes128-sha1", "aes256-sha256", "aes192ctr-sha384", "null-sha512", "3des-md5"]
    proposals += ["aes128gcm16", "aes256gcm12", "aes192gcm8"]
    tunnels = [Tunnel(n, esp, outer=(4, 6)[n % 2]) for n, esp in enumerate(proposals)]
    tunnels.append(Tunnel(len(tunnels), udp_encap=True))
    gateway.configure(*tunnels)
    lan = [t.outbound(size, (4, 6)[size % 2]) for size in range(60, 1500, 37) for t in tunnels]

    wan = [packet for n in (1, 2, 6) for packet in gateway.replay(lan, workers=n).wan]

    capture = pcap.write_packets(gateway.folder / "all.pcap", wan)
    esplane("export", "wireshark", "-c", gateway.config, "-o", gateway.folder / "esp_sa")
    command = ["tshark", "-n", "-r", capture, "-Tfields", "-eesp.icv_good", "-eesp.contained_data"]
    command += ["-oesp.enable_encryption_decode:TRUE", "-oesp.enable_authentication_check:TRUE"]
    rows = run(*command, env=os.environ | {"WIRESHARK_CONFIG_DIR": str(gateway.folder)})
    expected = [f"1\t{ip.forwarded(packet).hex()}" for packet in lan] * 3
    assert rows.replace("True", "1").splitlines() == expected


@pytest.mark.parametrize("mode", ["tunnel", "transport"])
@pytest.mark.parametrize("protocol", [ESP, AH])
def test_unmodified_scapy_association(gateway, protocol, mode):
    """The other tests put scapy's parts together themselves. This one leaves it all to scapy."""
    tunnel = Tunnel(mode=mode) if protocol is ESP else Tunnel(esp=None, ah="sha1", mode=mode)
    gateway.configure(tunnel)
    outer = IP(src=tunnel.remote, dst=tunnel.local) if mode == "tunnel" else None

    def association(direction):
        sa = tunnel.sas[protocol.__name__.lower(), direction]
        cipher = {"crypt_algo": "AES-CBC", "crypt_key": sa.cipher_key} if sa.cipher_key else {}
        mac = {"auth_algo": "HMAC-SHA1-96", "auth_key": sa.integrity_key}
        return SecurityAssociation(protocol, sa.spi, tunnel_header=outer, **cipher, **mac)

    result = gateway.replay([tunnel.outbound()], [association("in").encrypt(IP(tunnel.inbound()))])

    assert result.lan == [tunnel.carried(tunnel.inbound())]
    [sent] = result.wan
    assert bytes(association("out").decrypt(IP(sent))) == tunnel.carried(tunnel.outbound())
