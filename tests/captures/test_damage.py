"""A small file cannot make either reader, Python's or the daemon's, take much memory or time."""

import gzip
import json
import struct
import subprocess
import tracemalloc

import pytest

from esplane.captures import capture
from support import pcap
from support.config import Tunnel, write_config
from support.paths import ESPLANED

FRAME = pcap.ethernet(bytes(Tunnel().outbound(102)))


def block(kind, body, order="<"):
    length = struct.pack(order + "I", 12 + len(body))
    return struct.pack(order + "I", kind) + length + body + length


def sound_pcapng(order="<"):
    section = block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)
    packet = block(6, struct.pack(order + "5I", 0, 0, 1, len(FRAME), len(FRAME)) + FRAME, order)
    return section + interface(order) + packet


def interface(order):
    return block(1, struct.pack(order + "HHI", 1, 0, 0), order)


PCAP = capture.FILE_HEADER + struct.pack("<4I", 1, 0, len(FRAME), len(FRAME)) + FRAME
FILES = {  # one packet and the damage, and then what is repeated
    "block": (sound_pcapng() + struct.pack("<II", 6, 2**32 - 16), b"\0"),
    "section": (sound_pcapng() + struct.pack("<3I", 0x0A0D0D0A, 2**31, 0x1A2B3C4D), b"\0"),
    "interfaces": (sound_pcapng(), interface("<")),
    "big-endian interfaces": (sound_pcapng(">"), interface(">")),
    "record": (PCAP + struct.pack("<4I", 1, 0, 2**31, 2**31), b"\0"),
    "zeros": (PCAP, b"\0"),
}


@pytest.fixture(params=FILES)
def damaged(request, tmp_path):
    start, filler = FILES[request.param]
    path = tmp_path / "damaged.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(filler * (10**6 // len(filler))) * 200)
    return path


def test_python_stops_at_the_damage(damaged):
    warnings = []
    tracemalloc.start()
    try:
        assert [frame for _, frame, _ in capture.read_frames(damaged, warnings.append)] == [FRAME]
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
    assert "damaged after 1 packets" in warnings[0]


def test_the_daemon_stops_at_the_damage(damaged, tmp_path):
    config, stats = write_config(tmp_path / "site.yaml", [Tunnel()]), tmp_path / "stats.json"
    command = [ESPLANED, "replay", "-c", config, "--lan-in", damaged, "--stats", stats]
    subprocess.run(command, check=True, timeout=60)
    result = json.loads(stats.read_text())
    assert result["packets"]["in"] == 1
    assert "damaged after packet 1" in result["warnings"][-1]
