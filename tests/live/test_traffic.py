"""What people do across a router, through two gateways and then through plain Linux routers.

The gateways run on AF_PACKET, on the tests' own driver, and one of them on QEMU's NICs.
"""

import contextlib
import hashlib
import random
import re
import socket
import sys

import pytest
from scapy.layers.inet import IP, UDP

from support.netns import Lab
from support.nics.qemu import cloud_guest
from support.nics.quirky import fit_quirky_nics
from support.sites import EAST_HOST, WEST_HOST, WEST_LAN, TwoSites, manual_tunnel
from support.traffic import SLOWEST_TRANSFER, iperf3, udp_pair, wait_for_port

pytestmark = pytest.mark.root

UDP_SEGMENT = 103
# tcpdump's filter for all but ESP, ARP, neighbour discovery and listener reports.
CLEARTEXT = "not (esp or arp or ip6 dst net ff02::/16 or (icmp6 and ip6[40] - 133 < 4))"


EMULATED = pytest.param("qemu", marks=[pytest.mark.slow, pytest.mark.timeout(2000)])


@pytest.fixture(scope="module", params=["esplane", "quirky", EMULATED, "plain"])
def sites(request, tmp_path_factory):
    with contextlib.closing(Lab(tmp_path_factory.mktemp(request.param))) as lab:
        sites = TwoSites(lab)
        sites.protected = request.param != "plain"
        if request.param == "quirky":
            fit_quirky_nics(sites, queues=2)
        if request.param == "qemu":
            guest = cloud_guest(sites.join(manual_tunnel()))
            yield sites
            guest.stop()
        else:
            yield sites.start() if sites.protected else sites.start_plain()


@pytest.fixture(autouse=True)
def wan_shows_cleartext_only_without_the_tunnel(sites):
    with sites.west.capture("wan", CLEARTEXT, limit=10) as frames:
        yield
    assert bool(frames) != sites.protected, frames


@pytest.mark.parametrize("version", [4, 6])
def test_ping_is_answered_once_from_the_first_packet(sites, version):
    with sites.west_host.capture("eth0", f"src {EAST_HOST[version]}") as replies:
        assert sites.west_host.ping(EAST_HOST[version], count=5) == 5
    assert len(replies) == 5


@pytest.mark.parametrize("version", [4, 6])
def test_traceroute_names_both_gateways(sites, version):
    output = sites.west_host.run(f"traceroute -n -q 1 -N 1 -w 10 -m 5 {EAST_HOST[version]}")
    first, second, third = re.findall(r"^ \d  (\S+)", output, re.MULTILINE)
    assert (first, third) == (WEST_LAN[version], EAST_HOST[version])
    assert second in sites.east.run("ip -brief address")


def test_iperf3_runs_over_tcp(sites):
    west, east = sites.west_host, sites.east_host
    for client, server, address in (west, east, EAST_HOST[4]), (east, west, WEST_HOST[4]):
        # A client that sends would stop with an unknown amount still in the sockets.
        received = iperf3(client, server, address, "--bytes 20M --reverse")
        assert received["bytes"] >= 20 << 20


@pytest.mark.parametrize(("megabytes", "version"), [(1, 4), (10, 6), (100, 4)])
def test_http_download_has_the_right_hash(sites, megabytes, version):
    folder = sites.west.lab.folder
    content = random.Random(megabytes).randbytes(megabytes * 1_000_000)
    (folder / "file").write_bytes(content)
    server = sites.east_host.start([sys.executable, "-m", "http.server", "--bind", "::", 8000])
    wait_for_port(sites.east_host, 8000)
    host = EAST_HOST[4] if version == 4 else f"[{EAST_HOST[6]}]"
    command = f"curl -sS --noproxy '*' http://{host}:8000/file | sha256sum"
    output = sites.west_host.run(command, timeout=SLOWEST_TRANSFER)
    server.stop()
    (folder / "file").unlink()
    assert output.split()[0] == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("version", [4, 6])
def test_udp_that_the_sender_leaves_to_its_nic_to_cut_arrives_as_datagrams(sites, version):
    sender, listener = udp_pair(sites.west_host, sites.east_host, EAST_HOST[version])
    data = random.Random(1).randbytes(20 * 1001 + 7)
    sender.send(b"first")
    assert listener.recv(2000) == b"first"
    sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 1001)
    sender.send(data)
    assert [listener.recv(2000) for _ in range(21)] == [
        data[start : start + 1001] for start in range(0, len(data), 1001)
    ]


@pytest.mark.long
def test_sip_call_carries_its_media_both_ways_in_order(sites):
    caller, callee = sites.west_host, sites.east_host
    scenario = caller.run("sipp -sd uac_pcap", check=False)
    scenario = scenario.replace("pcap/", "/usr/share/sip-tester/")
    scenario = scenario.replace('"8000"', '"1500"').replace('"1000"', '"300"')
    (caller.lab.folder / "call.xml").write_text(scenario)
    callee.start(f"sipp -sn uas -i {EAST_HOST[4]} -mp 6000 -rtp_echo -nostdin")
    for port in 5060, 6000:
        wait_for_port(callee, port)

    def media(frames, speaker):
        return [bytes(frame[UDP].payload) for frame in frames if frame[IP].src == speaker[4]]

    def all_is_echoed(frames):
        return len(media(frames, EAST_HOST)) >= len(media(frames, WEST_HOST))

    with caller.capture("eth0", "udp port 6000", until=all_is_echoed) as frames:
        caller.run(f"sipp -sf call.xml -i {WEST_HOST[4]} -mp 7000 -m 1 -nostdin {EAST_HOST[4]}")

    assert len(media(frames, WEST_HOST)) > 30
    assert media(frames, EAST_HOST) == media(frames, WEST_HOST)
