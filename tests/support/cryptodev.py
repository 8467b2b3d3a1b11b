"""DPDK's software crypto devices, as a configuration names them."""

import os

from support.paths import ROOT

LAST_CPU = max(os.sched_getaffinity(0))
DEVICES = {
    "aesni_mb": ["crypto_aesni_mb0"],
    "openssl": ["crypto_openssl0"],
    "scheduler": [
        "crypto_aesni_mb0",
        f"crypto_scheduler0,worker=crypto_aesni_mb0,mode=multi-core,corelist={LAST_CPU}",
    ],
}
# tests/crypto/faulty_device.c, which makes any of them misbehave.
FAULTY_DEVICE = ROOT / "build/tests/crypto/libfaulty_device.so"


def on_device(name):
    return {"crypto_engine": "cryptodev", "crypto_devices": DEVICES[name]}
