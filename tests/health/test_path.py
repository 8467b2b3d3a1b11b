"""What a tunnel says of its path, against faults that the test makes and counts."""

import random
import re

import pytest

from support import ip
from support.config import Tunnel
from support.netns import wait_until
from support.peer import Peer
from support.running import scrape
from support.user import esplane


def damaged_path(seed, count):
    """Sequence numbers as they arrive, and what was done to them. The last is left alone."""
    draw = random.Random(seed)
    lost = set(draw.sample(range(1, count), count // 10))
    kept = [number for number in range(1, count) if number not in lost]
    copies = draw.sample(kept, count // 20)
    arriving = sorted(kept + copies, key=lambda n: n + draw.choice([0, 0, 0, draw.randrange(25)]))
    firsts = list(dict.fromkeys(arriving))
    reordered = sum(number < max(firsts[: index + 1]) for index, number in enumerate(firsts))
    return [*arriving, count], {
        "lost": len(lost),
        "reordered": reordered,
        "duplicated": len(copies),
    }


def receive(running, packets):
    running.feed("wan", packets).start()
    wait_until(
        lambda: (
            (counts := running.ask("stats")["packets"])["in"] == len(packets)
            and not counts["in_flight"]
        ),
        "every packet",
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"replay_window": 0},
        {"replay_window": 8},
        {"esp": "aes128gcm16-esn", "seen": 2**32 - 99},
        {"ah": "sha256"},
    ],
    ids=["default", "no window", "small window", "across 2^32", "AH over ESP"],
)
def test_loss_reordering_and_copies_are_counted_exactly(running, settings):
    running.tunnels = [tunnel := Tunnel(**settings)]
    numbers, faults = damaged_path(len(str(settings)), 200)
    peer, start = Peer(tunnel), settings.get("seen", 0)
    receive(running, [peer.protect(tunnel.inbound(), start + number) for number in numbers])
    assert all(faults.values())
    assert running.tunnel()["path"] == faults


def test_the_counts_outlast_new_keys_and_are_in_the_table_and_the_metrics(running, tunnel, peer):
    address = running.serve_metrics()
    receive(running, [peer.protect(tunnel.inbound(), number) for number in (1, 5, 3, 3, 3, 10)])
    running.tunnels[0].sas = Tunnel(7).sas
    running.reload()
    assert running.sa("inbound")["packets"] == 0
    assert running.tunnel()["path"] == {"lost": 6, "reordered": 1, "duplicated": 2}
    metrics = scrape(address)
    names = "lost", "reordered_total", "duplicated_total"
    assert [metrics[f'tunnel_path_{name}{{tunnel="t0"}}'] for name in names] == [6, 1, 2]
    shown = esplane("show", "tunnels", "--socket", running.socket).stdout
    assert re.search(r"lost +reordered +duplicated.*\n.* 6 \(60.0%\) +1 +2 ", shown)


def test_neither_a_forgery_nor_a_peers_restart_counts_as_loss(running, tunnel, peer):
    packets = [peer.protect(tunnel.inbound(), number) for number in (1, 900, 2, 2**22, 2**22 + 2)]
    packets[1] = ip.flip_last_bit(packets[1])
    receive(running, packets)
    assert running.tunnel()["path"] == {"lost": 1, "reordered": 0, "duplicated": 0}
