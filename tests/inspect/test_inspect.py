"""esplane inspect, against faults that the test plants and counts by itself."""

import json
import random
import struct
import subprocess
import tracemalloc

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, fragment6
from scapy.layers.ipsec import AH, ESP

from esplane.inspect import tally
from esplane.inspect.tally import inspect_capture
from support import pcap
from support.paths import ESPLANE
from support.user import check_page, esplane, refused

A, B = "203.0.113.1", "203.0.113.2"
FOUR, SIX = IP(src=A, dst=B), IPv6(src="2001:db8::1", dst="2001:db8::2")
HEAD = bytes(IP(src=A, dst=B, proto=50) / bytes(40))[:20]


def esp(number, spi=0x1001):
    return HEAD + struct.pack("!II32x", spi, number % 2**32)


def inspect(folder, packets, seconds=None, **flags):
    times = seconds and [pcap.START + round(time * 1e9) for time in seconds]
    return inspect_capture(pcap.write_packets(folder / "wan.pcap", packets, times), **flags)


@pytest.mark.parametrize("seed", range(12))
def test_the_counts_are_those_of_a_set_of_every_number(tmp_path, seed):
    dice = random.Random(seed)
    first = dice.choice([1, 70_000, 2**31 - 500, 2**32 - 500])
    sent = [n for n in range(first, first + 1500) for _ in range(dice.choice([0, 2] + [1] * 9))]
    numbers = sorted(sent, key=lambda n: n + (dice.random() < 0.1) * dice.expovariate(0.01))
    seen, highest, lateness = set(), 0, []
    for number in numbers:
        if number not in seen and number < highest:
            lateness.append(highest - number)
        seen.add(number)
        highest = max(highest, number)
    expected = {
        "packets": len(numbers),
        "lost": max(seen) - min(seen) + 1 - len(seen),
        "reordered": len(lateness),
        "duplicated": len(numbers) - len(seen),
    }

    result = inspect(tmp_path, list(map(esp, numbers)), [n / 50 for n in range(len(numbers))])

    [sa] = result["sas"]
    assert {name: sa[name] for name in expected} == expected
    assert sa["window_needed"] == max(lateness) + 1
    assert sa["too_late_by_window"]["64"] == sum(late >= 64 for late in lateness)
    for slots in sa["timeline"], result["timeline"]:
        assert {name: sum(slot[name] for slot in slots) for name in expected} == expected
        assert min(slot["lost"] for slot in slots) >= 0


def test_every_way_to_carry_an_sa_is_found_and_nothing_else(tmp_path):
    nat, body = FOUR / UDP(sport=4500, dport=61000), bytes(40)
    packets = [
        nat / ESP(spi=1, seq=1, data=body),
        FOUR / AH(spi=2, seq=1, nh=50, payloadlen=4, icv=bytes(12)) / ESP(spi=3, seq=1, data=body),
        SIX / IPv6ExtHdrDestOpt(nh=50) / bytes(ESP(spi=4, seq=1, data=body)),
        FOUR / UDP(sport=10000, dport=10000) / bytes(ESP(spi=5, seq=1, data=body)),
        bytes(nat / b"\xff") + b"padding of Ethernet",
        nat / body,
        FOUR / UDP(sport=500, dport=500) / b"IKE_SA_INIT",
        FOUR / UDP(sport=53, dport=53) / b"a question",
        esp(1)[:24],
    ]
    result = inspect(tmp_path, packets, ports=[10000])
    found = [(sa["spi"], sa["protocol"]) for sa in result["sas"]]
    assert found == [(1, "esp-in-udp"), (2, "ah"), (3, "esp"), (4, "esp"), (5, "esp-in-udp")]
    assert result["others"] == {"keepalives": 1, "ike": 2, "other_ip": 1, "truncated": 1}
    assert "tcpdump -s" in result["warnings"][0]


@pytest.mark.parametrize("version", [4, 6])
def test_fragments_count_once_and_a_missing_one_is_noticed(tmp_path, version):
    def pieces(number):
        payload = bytes(ESP(spi=9, seq=number, data=bytes(3000)))
        if version == 4:
            return (IP(src=A, dst=B, id=number, proto=50) / payload).fragment(1200)
        return fragment6(SIX / IPv6ExtHdrFragment(id=number, nh=50) / payload, 1280)

    [sa] = inspect(tmp_path, [*pieces(1), *pieces(2)[::-1], *pieces(3)[::2]])["sas"]
    assert (sa["packets"], sa["fragmented"], sa["incomplete"], sa["lost"]) == (3, 3, 1, 0)


def test_a_rekey_is_told_from_an_sa_that_runs_beside_another(tmp_path):
    lives = {
        1: (0, 101, 5000),
        2: (100, 200, 1),
        3: (203, 300, 1),
        4: (1, 301, 1),
        5: (400, 410, 7000),
    }
    timed = sorted(
        (time, esp(first + time - start, spi))
        for spi, (start, end, first) in lives.items()
        for time in range(start, end + 1)
    )
    result = inspect(tmp_path, [packet for _, packet in timed], [time for time, _ in timed])
    found = [(one["old_spi"], one["new_spi"], one["t_s"], one["gap_s"]) for one in result["rekeys"]]
    assert found == [(1, 2, 100, -1), (2, 3, 203, 3)]


def test_memory_does_not_grow_with_a_lossy_capture(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "GAPS_OF_SA_MAX", 256)
    peaks = []
    for count in 2000, 16_000:
        packets = [esp(2 * number) for number in range(count)] + [esp(1)]
        times = [pcap.START + n * 10**9 // count for n in range(count + 1)]
        path = pcap.write_packets(tmp_path / "wan.pcap", packets, times)
        tracemalloc.start()
        result = inspect_capture(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (result["sas"][0]["lost"], result["sas"][0]["too_old"]) == (count - 1, 1)
        assert "too many gaps" in result["warnings"][0]
    assert peaks[1] < peaks[0] + 100_000  # the gaps alone would add 336,000


def test_the_command_reads_a_pipe_and_writes_a_summary_json_and_a_page(tmp_path):
    path = pcap.write_packets(tmp_path / "wan.pcap", map(esp, [1, 3, 50, 2, 50]))
    summary = esplane("inspect", path, "--report", tmp_path / "page.html").stdout
    for text in "0x00001001", "Replay window needed", "1 at 32":
        assert text in summary and text in (tmp_path / "page.html").read_text()
    assert check_page(tmp_path / "page.html", summary) == 2
    piped = subprocess.check_output([ESPLANE, "inspect", "-", "--json"], input=path.read_bytes())
    assert json.loads(piped)["sas"][0]["window_needed"] == 49
    assert "would overwrite" in refused("inspect", path, "--report", path)


@pytest.mark.parametrize("numbers", [(1, 2, 0x70000000, 3), (500_000, 1, 2), (1, 2, 0x70000000)])
def test_a_jump_in_the_numbers_is_not_blamed_on_the_path(tmp_path, numbers):
    [warning] = inspect(tmp_path, list(map(esp, numbers)))["warnings"]
    assert "jump" in warning


def test_a_capture_without_esp_says_where_to_capture(tmp_path):
    [warning] = inspect(tmp_path, [FOUR / UDP(sport=53, dport=53)])["warnings"]
    assert "no ESP or AH" in warning
