import csv
import gzip
import subprocess

import pytest

from esplane.captures import capture
from esplane.toolkit.errors import InputError
from support import ip, pcap

PACKETS = [ip.udp("192.0.2.1", "198.51.100.1", 100 + n, number=n) for n in range(5)]


def ip_packets(path, warnings=None):
    warn = capture.ignore if warnings is None else warnings.append
    return [frame[14:] for _, frame, _ in capture.read_frames(path, warn)]


def as_pcapng(path):
    subprocess.run(["editcap", "-F", "pcapng", path, path.with_suffix(".pcapng")], check=True)
    return path.with_suffix(".pcapng")


def test_every_public_capture_gives_the_packets_that_its_index_lists(shared):
    with (shared / "captures/INDEX.tsv").open() as index:
        for row in csv.DictReader(index, delimiter="\t"):
            path, warnings = shared / "captures" / row["file"], []
            sizes = [size for _, size in capture.read_sizes(path, warnings.append)]
            assert len(ip_packets(path)) == int(row["frames"]), path
            assert len(sizes) == int(row["ipv4"]) + int(row["ipv6"]), path
            assert (max(sizes), warnings) == (int(row["largest_ip_len"]), []), path


@pytest.mark.parametrize("kind", ["pcap", "pcapng", "gzip"])
def test_a_file_cut_anywhere_in_its_last_packet_gives_the_rest_and_a_warning(tmp_path, kind):
    path = pcap.write_packets(tmp_path / "whole.pcap", PACKETS)
    whole = (as_pcapng(path) if kind == "pcapng" else path).read_bytes()
    if kind == "gzip":
        whole = gzip.compress(whole, compresslevel=0)
    for missing in range(9, 130):
        path.write_bytes(whole[:-missing])
        warnings = []
        assert ip_packets(path, warnings) == PACKETS[:4]
        assert len(warnings) == 1


def test_pcapng_files_joined_with_cat_keep_their_own_link_types(tmp_path):
    ethernet = as_pcapng(pcap.write_packets(tmp_path / "ethernet.pcap", PACKETS))
    raw = as_pcapng(pcap.write_frames(tmp_path / "raw.pcap", PACKETS, link_type=101))
    (tmp_path / "both").write_bytes(ethernet.read_bytes() + raw.read_bytes())
    assert ip_packets(tmp_path / "both") == PACKETS * 2


def test_nanoseconds_survive_writing_and_pcapng(tmp_path):
    time_ns, frame = pcap.START + 123_456_789, pcap.ethernet(PACKETS[0])
    with (tmp_path / "one.pcap").open("wb") as file:
        capture.CaptureWriter(file).write(time_ns, frame, 1514)
    assert list(capture.read_frames(as_pcapng(tmp_path / "one.pcap"))) == [(time_ns, frame, 1514)]


@pytest.mark.parametrize(
    "content", [b"", b"tunnels: []\n", gzip.compress(b"text", mtime=0), b"\x1f\x8b!"]
)
def test_what_is_not_a_capture_is_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="not a pcap"):
        ip_packets(tmp_path / "file")


def test_a_radio_capture_is_refused_by_its_link_type(tmp_path):
    with pytest.raises(InputError, match="link type 127"):
        ip_packets(pcap.write_frames(tmp_path / "radio.pcap", PACKETS, link_type=127))
