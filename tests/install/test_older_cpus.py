"""One build serves every x86-64 CPU: it must choose its instructions when it runs."""

import shlex

import pytest

from support.matrix import AH, ESP, tunnels_for
from support.paths import ESPLANED

pytestmark = pytest.mark.slow

CPUS = {
    "AVX2 but no AVX-512": "Haswell-noTSX",
    "AVX but no AVX2": "SandyBridge",
    "no AVX": "Westmere",
}


@pytest.mark.parametrize("cpu", CPUS.values(), ids=CPUS)
def test_scapy_agrees_with_a_replay_on_an_emulated_cpu(gateway, tmp_path, cpu):
    emulated = tmp_path / "emulated"
    emulated.write_text(f'#!/bin/sh\nexec qemu-x86_64 -cpu {cpu} {shlex.quote(str(ESPLANED))} "$@"')
    emulated.chmod(0o755)
    gateway.configure(*tunnels_for(ESP + AH))
    exchanges = [tunnel.exchange(size) for tunnel in gateway.tunnels for size in (61, 1403)]
    gateway.assert_carried(exchanges, program=emulated)
