"""ESP on DPDK's software crypto devices. `make test-cryptodev` runs this whole folder on each."""

import re

import pytest

from support import ip
from support.config import DEVICES, Tunnel, on_device
from support.matrix import tunnels_for
from support.peer import Peer

# One of each way to lay out an operation.
SUITES = ["aes128-sha1", "aes256ctr-sha512", "null-sha256", "aes128gcm16", "aes256gcm8"]
SUITES += ["aes128ccm12", "chacha20poly1305", "aes192gmac", "aes256-aesxcbc"]
LACKING = {"aes192gmac-esn"}
LACKING_IN_OPENSSL = {
    name + esn
    for name in ("aes256gcm8", "chacha20poly1305", "aes256-aesxcbc")
    for esn in ("", "-esn")
}


@pytest.fixture(autouse=True)
def own_choice_of_device(monkeypatch):
    monkeypatch.delenv("CRYPTO_DEVICE", raising=False)


def offloaded(result):
    return sum(worker["offloaded"] for worker in result.stats["workers"])


@pytest.mark.parametrize("device", DEVICES)
def test_a_suite_runs_on_the_device_or_the_log_says_that_it_does_not(gateway, device):
    tunnels = list(tunnels_for([(name, None) for name in SUITES] + [("aes128-sha1", "sha256")]))
    gateway.configure(*tunnels, **on_device(device))
    exchanges = [tunnel.exchange(size) for size in (61, 1403) for tunnel in tunnels]

    result, _ = gateway.assert_carried(exchanges, workers=2)

    on_cpu = re.findall(r"crypto: (\S+) runs on the CPU, since crypto_\w+ lacks it", result.stderr)
    assert sorted(on_cpu) == sorted(
        LACKING | (LACKING_IN_OPENSSL if device == "openssl" else set())
    )
    assert "crypto: AH runs on the CPU" in result.stderr
    assert offloaded(result) == 4 * (len(tunnels) - len(on_cpu))
    assert result.stats["crypto_engine"].startswith(f"crypto_{device}0, and on the CPU")


@pytest.mark.parametrize("device", DEVICES)
def test_a_device_refuses_a_flipped_bit(gateway, device):
    tunnels = list(tunnels_for([("aes128-sha1", None), ("aes128gcm16", None)]))
    gateway.configure(*tunnels, **on_device(device))
    packets = [Peer(tunnel).protect(tunnel.inbound(200)) for tunnel in tunnels]
    forged = [ip.flip_bit(each, 8 * at) for each in packets for at in (27, 34, 99, len(each) - 1)]

    result = gateway.replay(wan=forged + packets)

    assert result.drops == {"bad_icv": len(forged)}
    assert result.lan == [tunnel.carried(tunnel.inbound(200)) for tunnel in tunnels]
    assert offloaded(result) == len(forged + packets)


def test_more_workers_than_queue_pairs_on_unlike_devices(gateway):
    tunnel = Tunnel()
    devices = ["crypto_aesni_mb0,max_nb_queue_pairs=1", "crypto_openssl0"]
    gateway.configure(tunnel, crypto_engine="cryptodev", crypto_devices=devices)
    lan = [tunnel.outbound(100 + n, number=n) for n in range(100)]

    result = gateway.replay(lan, workers=3, flags=["--loop", 10, "--stall-seed", 5])

    opened = list(map(Peer(tunnel).open, result.wan))
    assert [each.packet for each in opened] == list(map(tunnel.carried, lan)) * 10
    assert [each.sequence for each in opened] == list(range(1, 1001))
    assert offloaded(result) == 1000
