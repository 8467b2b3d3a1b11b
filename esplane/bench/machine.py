"""The hardware and the versions that a result came from."""

import os
import platform
import zlib
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from esplane.bench import program
from esplane.bench.program import Json

FORMAT_VERSION = 1
FEATURES = ("aes", "avx2", "avx512f", "vaes", "vpclmulqdq", "sha_ni", "gfni")


@cache
def cpu_info() -> dict[str, str]:
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    pairs = (line.partition(":") for line in first.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


def cpu_signature() -> str:
    """Differs between CPUs for which -march=native does."""
    return f"{zlib.crc32(repr([cpu_info().get(key) for key in ('model', 'flags')]).encode()):08x}"


def hardware() -> Json:
    info = cpu_info()
    flags = info["flags"].split()
    return {
        "cpu": info["model name"],
        "family": int(info["cpu family"]),
        "model": int(info["model"]),
        "cpus": len(os.sched_getaffinity(0)),
        "features": [feature for feature in FEATURES if feature in flags],
        "virtual": "hypervisor" in flags,
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"),
        "load_average": round(os.getloadavg()[0], 2),
    }


def result_head(kind: str) -> Json:
    """The fields that every benchmark's result starts with. Call it before measuring."""
    return {
        "version": FORMAT_VERSION,
        "kind": kind,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": hardware(),
        "versions": {**program.versions(), "linux": platform.release()},
        "warnings": [],
    }


def describe(result: Json) -> str:
    about, versions = result["hardware"], result["versions"]
    return (
        f"{about['cpu']} (family {about['family']}, model {about['model']}), "
        f"{about['cpus']} {'virtual ' * about['virtual']}CPUs with {', '.join(about['features'])}; "
        f"esplane {versions['esplane']}, DPDK {versions['dpdk']}, ipsec-mb {versions['ipsec_mb']}"
    )
