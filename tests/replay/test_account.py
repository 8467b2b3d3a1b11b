"""A replay's figures, against a count made from nothing but its input and output captures."""

import csv
import random
from collections import Counter, defaultdict
from statistics import fmean

import pytest

from support import ip, pcap
from support.config import Tunnel, write_config
from support.peer import Peer
from support.user import replay

DESK, SERVER = Tunnel().hosts()
PRINTER = "192.0.2.99"
EF, MILLISECOND, LAP = 46 << 2, 10**6, 10 * pcap.SECOND
BYPASSED_PORT, DISCARDED_PORT = 53, 23
POLICIES = [
    {"action": "bypass", "protocol": "udp", "remote_port": BYPASSED_PORT},
    {"action": "discard", "protocol": "udp", "remote_port": DISCARDED_PORT},
]
VOICE = {"name": "voice", "match": {"dscp": "ef"}, "priority": True}
QOS = {"rate": "2Mbit", "limit": 12, "classes": [VOICE, {"name": "bulk"}]}
ESP_HEADERS = 28


def random_packet(chance, number):
    """Its IP identification is its number."""
    port = chance.choice([BYPASSED_PORT, DISCARDED_PORT, *[9] * 8])
    outbound = chance.random() < 0.6
    return ip.udp(
        *((DESK, SERVER) if outbound else (SERVER, DESK)),
        chance.choice([40, 200, 576, 1400, 1500, 3000]) - chance.randrange(8),
        number=number,
        **{"dport" if outbound else "sport": port},
        tos=EF * (chance.random() < 0.2),
        df=chance.random() < 0.2,
        ttl=chance.choice([1, 2, *[64] * 18]),
    )


def direction_of(packet):
    return "outbound" if ip.parse(packet[:20]).src == DESK else "inbound"


def pieces_by_packet(path):
    """By lap and number: the time, the length, and the clear packet of each piece."""
    found = defaultdict(list)
    for packet, time in zip(*pcap.read_packets(path), strict=True):
        inner = packet[ESP_HEADERS:] if packet[9] == ip.ESP else packet
        found[(time - pcap.START) // LAP, int.from_bytes(inner[4:6])].append((time, packet))
    return found


def jitter(delays):
    estimate, estimates = 0, []
    for before, delay in zip(delays[:1] + delays, delays, strict=False):
        estimate += (abs(delay - before) - estimate) / 16
        estimates.append(estimate)
    return estimates


def count_way(offered, on_wan, came_out):
    """offered is a list of (key, time, packet)."""
    fates, delays = defaultdict(Counter), defaultdict(list)
    for key, time, packet in offered:
        fates["offered"].update(packets=1, bytes=len(packet))
        if sum(len(piece) - 20 for _, piece in came_out[key]) < len(packet) - 20:
            fates["dropped"].update(packets=1, bytes=len(packet))
            continue
        wire = [piece for _, piece in on_wan[key]]
        fates["protected" if wire[0][9] == ip.ESP else "bypassed"].update(
            packets=1,
            clear_bytes=len(packet),
            wire_bytes=sum(map(len, wire)),
            pieces=len(wire),
            fragmented=int(len(wire) > 1),
        )
        delays["voice" if packet[1] == EF else "bulk"].append((came_out[key][-1][0] - time) / 1000)
    return fates, delays


@pytest.mark.parametrize(
    ("seed", "flags"),
    [
        (1, ""),
        (2, "--link-rate 1Mbit/3Mbit --link-queue 8 --link-delay 9ms --link-loss 9%"),
        (3, "--link-jitter 4ms --link-delay 20ms --link-loss 3% --clock real"),
    ],
)
def test_every_figure_agrees_with_the_captures(tmp_path, seed, flags):
    chance, loops = random.Random(seed), seed
    packets = [random_packet(chance, number) for number in range(400)]
    times = [
        pcap.START,
        *sorted(pcap.START + chance.randrange(900 * MILLISECOND) for _ in packets[1:]),
    ]
    local = ip.udp(DESK, PRINTER, 77)  # it ends each lap, long after the others have come out
    pcap.write_packets(tmp_path / "in.pcap", [*packets, local], [*times, pcap.START + LAP])
    tunnel = Tunnel(esp="null-sha256")  # so that the WAN's capture shows whose each piece is
    site = write_config(
        tmp_path / "site.yaml", [tunnel], ports={"wan": {"mtu": 1500}}, policies=POLICIES, qos=QOS
    )
    outputs = [
        word
        for name in ("wan-out", "lan-out", "csv", "report")
        for word in (f"--{name}", tmp_path / name)
    ]
    inputs = ["--in", tmp_path / "in.pcap", "--inside", "192.0.2.0/24", "-c", site, "--loop", loops]
    summary, stats = replay(tmp_path, *inputs, *outputs[: 8 if seed == 1 else 6], *flags.split())

    on_wan, came_out = (pieces_by_packet(tmp_path / name) for name in ("wan-out", "lan-out"))
    total = defaultdict(Counter)
    for name, way in stats["directions"].items():
        offered = [
            ((lap, number), times[number] + lap * LAP, packet)
            for lap in range(loops)
            for number, packet in enumerate(packets)
            if direction_of(packet) == name
        ]
        fates, delays = count_way(offered, on_wan, came_out)
        account = way["account"] | {
            "dropped": sum(map(Counter, way["account"]["dropped"].values()), Counter())
        }
        assert len(fates) == 4
        assert {fate: account[fate] for fate in fates} == fates
        assert fates["protected"]["fragmented"] > 0
        assert {"too_big", "policy_discard", "ttl_exceeded", "queue_full"} <= set(stats["drops"])
        carried = fates["protected"] + fates["bypassed"]
        assert way["protected_bytes"] == carried["wire_bytes"]
        assert (
            sum(slot[name]["clear_bytes"] for slot in stats["timeline"]) == carried["clear_bytes"]
        )
        every, estimates = (
            [*delays["voice"], *delays["bulk"]],
            [*jitter(delays["voice"]), *jitter(delays["bulk"])],
        )
        measured = [way["delay_us"]["mean"], way["delay_us"]["max"], way["jitter_us"]["mean"]]
        assert measured == pytest.approx([fmean(every), max(every), fmean(estimates)], abs=0.01)
        for item in (item for item in stats["classes"] if item["direction"] == name):
            assert item["packets"] == len(delays[item["name"]])
            assert item["delay_us"]["mean"] == pytest.approx(fmean(delays[item["name"]]), abs=0.01)
        windows = Counter()
        for _, time, packet in offered:
            windows[(time - pcap.START) // round(way["rates"]["peak_window_s"] * 1e9)] += len(
                packet
            )
        seconds = (times[-1] - pcap.START + (loops - 1) * LAP) / pcap.SECOND
        rates = {
            "mean_mbps": 8e-6 * windows.total() / seconds,
            "peak_mbps": 8e-6 * max(windows.values()) / way["rates"]["peak_window_s"],
        }
        assert way["rates"]["offered"] == pytest.approx(rates, rel=0.003)
        for fate, counts in fates.items():
            total[fate] += counts

    out, lost = (
        total["protected"]["packets"] + total["bypassed"]["packets"],
        total["dropped"]["packets"],
    )
    assert stats["account"]["dropped"]["stays_inside"] == {"packets": loops, "bytes": 77 * loops}
    assert (stats["comparison"]["identical"], stats["comparison"]["altered"]) == (out, 0)
    assert f"{401 * loops:,} in, {out:,} out, {lost:,} dropped, {loops} ended by design" in summary
    assert f"{total['bypassed']['packets']} packets crossed the WAN in clear" in summary
    rows = list(csv.reader((tmp_path / "csv").read_text().splitlines()))
    assert ["account.protected", "", "wire_bytes", str(total["protected"]["wire_bytes"])] in rows
    if seed == 1:
        assert f">{out}</dd>" in (tmp_path / "report").read_text()


def test_one_gateway_counts_its_errors_apart_and_fragments_with_their_packet(tmp_path, tunnel):
    site = write_config(tmp_path / "site.yaml", [tunnel], ports={"wan": {"mtu": 1500}})
    lan = [tunnel.outbound(1500, df=True)] * 3 + [tunnel.outbound(1500), tunnel.outbound(100)]
    whole, forged = (Peer(tunnel).protect(tunnel.inbound(1000), sequence=n) for n in (1, 2))
    wan = [*ip.fragments(whole, 400), *ip.fragments(ip.flip_last_bit(forged), 800, 8)]
    inputs = [
        pcap.write_packets(tmp_path / name, one) for name, one in (("lan", lan), ("wan", wan))
    ]
    outputs = ["--wan-out", tmp_path / "wan-out", "--lan-out", tmp_path / "lan-out"]
    summary, stats = replay(
        tmp_path, "-c", site, "--lan-in", inputs[0], "--wan-in", inputs[1], *outputs
    )
    sent, _ = pcap.read_packets(tmp_path / "wan-out")
    errors = [one for one in pcap.read_packets(tmp_path / "lan-out")[0] if one[9] == 1]
    out, back = (way["account"] for way in stats["directions"].values())
    assert out["own"] == {"packets": 3, "bytes": sum(map(len, errors))}
    assert list(out["protected"].values()) == [2, 1600, sum(map(len, sent)), 3, 1]
    assert list(back["protected"].values())[:3] == [1, 1000, sum(map(len, wan[:3]))]
    assert back["dropped"]["bad_icv"] == {"packets": 1, "bytes": sum(map(len, wan[3:]))}
    assert "10 in, 3 out, 4 dropped, 3 ended by design" in summary
    assert "3 ICMP errors" in summary
    assert f"30.0% {4500 / sum(map(len, lan + wan)):.1%}" in " ".join(summary.split())


def test_a_rate_that_was_not_reached_is_said(tmp_path, tunnel):
    site = write_config(tmp_path / "site.yaml", [tunnel])
    path = pcap.write_packets(tmp_path / "in.pcap", [tunnel.outbound(186)] * 100)
    flags = ["-c", site, "--lan-in", path, "--loop", 400, "--wan-out", tmp_path / "out"]
    summary, stats = replay(tmp_path, *flags, "--mbps", 10**6)
    seconds = (pcap.read_packets(tmp_path / "out")[1][-1] - pcap.START) / pcap.SECOND
    assert stats["pace"]["reached"] == pytest.approx(40_000 * 200 * 8e-6 / seconds, rel=0.001)
    assert stats["account"]["protected"]["packets"] == 40_000  # more than one block of records
    assert "did not keep up: asked for 1,000 Gbit/s of frames" in summary
    summary, stats = replay(tmp_path, *flags[:4], "--mbps", 0.2, "--clock", "virtual")
    assert stats["directions"]["outbound"]["rates"]["offered"]["mean_mbps"] == pytest.approx(0.186)
    assert (stats["pace"]["reached"], stats["warnings"]) == (0.2, [])
