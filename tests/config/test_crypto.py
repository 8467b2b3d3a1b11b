"""crypto_engine and crypto_devices."""

import pytest

from support.parser import parse, refusal

ENGINE = "crypto_engine: cryptodev\n"


def test_one_device_or_a_list():
    assert parse(ENGINE + "crypto_devices: 3D:01.0")["crypto_devices"] == ["3D:01.0"]
    devices = ["crypto_aesni_mb0", "crypto_scheduler0,worker=crypto_aesni_mb0,mode=round-robin"]
    assert parse(f"{ENGINE}crypto_devices: {devices}")["crypto_devices"] == devices


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENGINE, "1: crypto_engine: cryptodev needs crypto_devices"),
        (ENGINE + "crypto_devices: []", "1: crypto_engine: cryptodev needs crypto_devices"),
        ("crypto_devices: crypto_openssl0", "1: crypto_devices needs crypto_engine: cryptodev"),
        (ENGINE + "crypto_devices: 'crypto_scheduler0,worker=a'", "2: a scheduler needs a mode"),
        (
            ENGINE + "crypto_devices: 'crypto_scheduler0,mode=multi-core'",
            "2: mode=multi-core needs",
        ),
        (ENGINE + "crypto_devices: [net_null0]", "2: crypto_devices must be PCI addresses, or"),
        (ENGINE + "crypto_devices: [crypto_a,socket_id=0]", "2: a crypto device with arguments"),
        (ENGINE + "crypto_devices: [crypto_a, 'crypto_a,x=1']", "2: two crypto devices have one"),
    ],
)
def test_refusals(text, message):
    assert refusal(text).startswith(message)
