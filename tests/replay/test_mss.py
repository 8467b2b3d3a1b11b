"""A pair carries TCP as senders would send it behind a gateway that clamps the MSS."""

import random

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6

from support import ip, pcap
from support.config import LAN, Tunnel, write_config
from support.user import replay

TIMESTAMPS = [("NOP", None), ("NOP", None), ("Timestamp", (1, 2))]
INNER_MTU = 1438  # of aes128-sha1 in 1500 bytes


def upload(sizes, version=4, port=443, flags="A", df=True):
    """The packets, and all their data."""
    near, far = Tunnel().hosts(version)
    head = IP(src=near, dst=far, flags=2 * df) if version == 4 else IPv6(src=near, dst=far)
    data, packets, sent = random.Random(port).randbytes(sum(sizes)), [], 0
    for size in sizes:
        tcp = TCP(sport=5, dport=port, flags=flags, seq=(sent - 2000) % 2**32, options=TIMESTAMPS)
        packets.append(bytes(head / tcp / data[sent : sent + size]))
        sent += size
    return packets, data


def run(folder, packets, *flags):
    path = pcap.write_packets(folder / "in.pcap", packets)
    inputs = ["--in", path, "--inside", ",".join(LAN.values()), "--lan-out", folder / "out"]
    summary, stats = replay(folder, *inputs, *flags)
    return summary, stats, pcap.read_packets(folder / "out")[0]


def stream(packets, port):
    """Its data and its segments, which must be in order and have true checksums."""
    data, segments = b"", [one for one in map(ip.parse, packets) if one[TCP].dport == port]
    for segment in segments:
        again = segment.copy()
        del again[TCP].chksum
        assert ip.parse(bytes(again))[TCP].chksum == segment[TCP].chksum
        assert segment[TCP].seq == (len(data) - 2000) % 2**32
        data += bytes(segment[TCP].payload)
    return data, segments


def test_connections_are_cut_into_full_segments_that_hold_the_same_data(tmp_path):
    uploads = {
        1: upload([1448] * 30 + [100], port=1),
        2: upload([1428] * 30, 6, port=2),
        3: upload([60_000, 9000], port=3, df=False),
        4: upload([1448] * 3, port=4, flags="PA"),
    }
    turns = [packets[n : n + 1] for n in range(31) for packets, _ in uploads.values()]
    offered = [packet for turn in turns for packet in turn]
    summary, stats, out = run(tmp_path, offered, "--mtu", 1500)
    for port, (_, data) in uploads.items():
        carried, segments = stream(out, port)
        assert carried == data
        if port != 4:
            assert {len(one) for one in segments[:-1]} == {INNER_MTU}
    assert [(len(one), str(one[TCP].flags)) for one in segments] == [
        (INNER_MTU, "A"),
        (114, "PA"),
    ] * 3
    assert stats["tcp_cut"] == {"packets": len(offered), "segments": len(out), "mss": [1378, 1398]}
    protected = stats["account"]["protected"]
    assert (protected["packets"], protected["clear_bytes"]) == (
        len(offered),
        sum(map(len, offered)),
    )
    assert (protected["pieces"], protected["fragmented"], stats["drops"]) == (len(out), 0, {})
    assert "MSS of 1378 or 1398" in summary


def test_a_packet_larger_than_ip_allows_is_cut_too(tmp_path):
    (first,), data = upload([1448])
    large = ip.patch(first, 2, bytes(2)) + bytes(100_000)  # offload leaves the length at 0
    _, stats, out = run(tmp_path, [large], "--mtu", 1500)
    assert (stream(out, 443)[0], stats["drops"]) == (data + bytes(100_000), {})


def test_what_bypasses_the_tunnel_is_not_clamped(tmp_path):
    bypass = {"action": "bypass", "protocol": "tcp", "remote_port": 80}
    site = write_config(tmp_path / "site.yaml", [Tunnel()], policies=[bypass])
    packets = upload([1448], port=80)[0] + upload([1448])[0]
    assert list(map(len, run(tmp_path, packets, "-c", site, "--mtu", 1500)[2])) == [
        1500,
        INNER_MTU,
        114,
    ]


@pytest.mark.parametrize("form", ["--in", "--lan-in"])
def test_where_tcp_is_not_cut_the_missing_load_is_pointed_out(tmp_path, form):
    site = write_config(
        tmp_path / "site.yaml", [Tunnel(clamp_mss=False)], ports={"wan": {"mtu": 1500}}
    )
    path = pcap.write_packets(tmp_path / "in.pcap", upload([10] * 9 + [1448] * 2)[0])
    summary, _ = replay(tmp_path, "-c", site, form, path, *["--inside", LAN[4]] * (form == "--in"))
    assert "2 TCP packets did not fit the MTU, so that load is missing" in summary
