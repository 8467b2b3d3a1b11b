"""Reloads while two tunnels are saturated in both directions."""

import subprocess

import pytest

from support.config import Tunnel
from support.paths import ESPLANED, ROOT
from support.peer import Peer

# Only the churning tunnel's packets can meet these.
CHURN_DROPS = {"no_sa", "no_policy", "unknown_spi"}
SIZES = {"t0": 100, "t1": 300}


def churn(turn):
    """Tunnel 1 is changed in place, replaced and removed in turn, beside one that is always new."""
    variants = [{}, {"remote": "198.18.9.9"}, {"compress": True}, None]
    variant = variants[turn % len(variants)]
    busy = [] if variant is None else [Tunnel(1, replay_window=0, **variant)]
    return [*busy, Tunnel(0, replay_window=0), Tunnel(2 + turn)]


def start_loaded(running, program):
    running.tunnels = churn(0)
    busy = [(tunnel, SIZES[tunnel.name]) for tunnel in running.tunnels[:2]] * 16
    running.feed("lan", [tunnel.outbound(size) for tunnel, size in busy], forever=True)
    protected = [Peer(tunnel).protect(tunnel.inbound(size)) for tunnel, size in busy]
    running.feed("wan", protected, forever=True)
    running.start("--workers", 2, "--stats", running.folder / "stats.json", program=program)
    running.wait_for_packets(1000)


def reload_through(running, turns):
    for turn in turns:
        running.tunnels = churn(turn)
        running.reload()


def check_the_steady_tunnel_lost_nothing(running):
    stats = running.final_stats()
    assert set(stats["drops"]) <= CHURN_DROPS
    carried = sum(
        size["packets"]
        for direction in stats["directions"].values()
        for size in direction["delay_by_size"]
        if size["min_bytes"] <= SIZES["t0"] <= size["max_bytes"]
    )
    # Every other packet of each port is the steady tunnel's.
    assert 0 <= stats["packets"]["in"] - 2 * carried <= 2


def test_reloads_under_load_lose_nothing_on_the_other_tunnel(running):
    start_loaded(running, ESPLANED)
    reload_through(running, range(1, 41))
    check_the_steady_tunnel_lost_nothing(running)


@pytest.fixture
def sanitized(monkeypatch):
    """The daemon under test if it has AddressSanitizer, or else a build that does."""
    # Freed memory is held back to catch its use: little, so that the rest can show growth.
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=4")
    if b"__asan_init" in ESPLANED.read_bytes():
        return ESPLANED
    build = ROOT / "build-asan"
    if not (build / "build.ninja").exists():
        options = ["-Db_sanitize=address,undefined", "-Doptimization=1"]
        subprocess.run(["meson", "setup", build, *options], cwd=ROOT, check=True)
    subprocess.run(["ninja", "-C", build, "esplaned"], check=True)
    return build / "esplaned"


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_thousand_reloads_under_address_sanitizer(running, sanitized):
    start_loaded(running, sanitized)
    reload_through(running, range(1, 301))
    warm = running.process.resident_kb()
    reload_through(running, range(301, 1001))
    grown = running.process.resident_kb() - warm
    print(f"grew by {grown} kB")
    check_the_steady_tunnel_lost_nothing(running)  # a leak would make the exit status 1
    assert "runtime error" not in running.log
    assert grown < 1024
