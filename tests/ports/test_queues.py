"""Ports with several queues: all are read, and no flow or SA is parted between two."""

import collections
import signal

import pytest
from scapy.layers.inet import IP, UDP, fragment

from support import pcap
from support.config import Tunnel
from support.netns import wait_until
from support.nics.quirky import fit_quirky_nics
from support.peer import Peer
from support.sites import EAST_HOST, WEST_HOST, TwoSites
from support.traffic import check_stream, udp_pair

QUEUES = 3


def test_each_sa_and_each_flow_leaves_by_one_queue_in_order(running):
    running.tunnels = [Tunnel(number) for number in range(4)]
    peers = [Peer(tunnel) for tunnel in running.tunnels]
    arriving = {port: [[] for _ in range(QUEUES)] for port in ("lan", "wan")}
    for count in range(20):
        for flow in range(12):
            near, far = f"192.0.2.{10 + flow}", f"10.0.{flow % 4}.1"
            payload = UDP(sport=5000, dport=5000) / (count.to_bytes(2) * 20)
            arriving["lan"][flow % QUEUES].append(IP(src=near, dst=far) / payload)
            # Fragments have no ports, and must still stay with their flow.
            packet = IP(src=far, dst=near, id=count) / payload
            for piece in fragment(packet, 24) if count % 2 else [packet]:
                arriving["wan"][flow % 4 % QUEUES].append(peers[flow % 4].protect(bytes(piece)))
    for port, queues in arriving.items():
        device = f"net_pcap_{port}"
        for number, packets in enumerate(queues):
            source = pcap.write_packets(running.folder / f"{port}{number}.in", packets)
            device += f",rx_pcap={source},tx_pcap={running.folder}/{port}{number}.out"
        running.settings["ports"][port] |= {"device": device, "queues": QUEUES}
    running.start("--stats", "stats.json", "--workers", 2).wait_for_packets(240 + 360)
    assert running.final_stats()["drops"] == {}

    def left(port, key):
        found = collections.defaultdict(list)
        for number in range(QUEUES):
            for packet in pcap.read_packets(running.folder / f"{port}{number}.out")[0]:
                found[key(IP(packet)), number].append(IP(packet))
        assert len({number for _, number in found}) > 1
        return found.values()

    sequences = [[each.seq for each in sa] for sa in left("wan", lambda packet: packet.spi)]
    assert sequences == [list(range(1, 61))] * 4
    places = [[(each.id, each.frag) for each in flow] for flow in left("lan", lambda p: p.dst)]
    assert places == [[(n, offset) for n in range(20) for offset in (0, 3)[: 1 + n % 2]]] * 12


def add_hosts(sites):
    """More addresses for the west's host, so that its traffic spreads."""
    addresses = [f"192.0.2.{number}" for number in range(20, 44)]
    sites.west_host.address("eth0", *(f"{address}/24" for address in addresses))
    return addresses


def check_every_host(sites, addresses, sizes):
    """Each datagram comes once, and in its sender's order."""
    listener = sites.east_host.socket()
    listener.bind((EAST_HOST[4], 9))
    for address in addresses:
        sender = sites.west_host.socket()
        sender.bind((address, 0))
        for number, size in enumerate(sizes):
            sender.sendto(bytes([number]) * size, listener.getsockname())
        got = [listener.recvfrom(9000) for _ in sizes]
        assert [(data[0], source) for data, (source, _) in got] == [
            (number, address) for number in range(len(sizes))
        ]
    for address in EAST_HOST.values():
        check_stream(sites.west_host, sites.east_host, address, 100_000)


def warmed(sites):
    assert sites.start().west_host.ping(EAST_HOST[4], count=1) == 1
    return sites


@pytest.mark.root
def test_rss_spreads_hosts_and_keeps_a_flow_with_its_fragments(lab):
    sites = TwoSites(lab)
    nics = fit_quirky_nics(sites, queues=QUEUES)
    check_every_host(warmed(sites), add_hosts(sites), [100, 3000] * 10)
    processes = [gateway.process for gateway in sites.gateways]
    for gateway in sites.gateways:
        gateway.stop()
    assert all(received >= 40 for received, _ in nics["west-lan"].counts(processes[0].log))
    sent = [sent for _, sent in nics["east-lan"].counts(processes[1].log)]
    assert len(sent) == QUEUES and min(sent) >= 40


@pytest.mark.root
def test_af_packet_queues_share_the_frames_and_a_flooded_one_loses_only_its_own(lab):
    sites = TwoSites(lab)
    for gateway in sites.gateways:
        for port in gateway.config["ports"].values():
            port["queues"] = QUEUES
    addresses = add_hosts(sites)
    check_every_host(warmed(sites), addresses, [100, 3000] * 10)
    assert "not_for_us" not in sites.west.drops  # as its own frames would be, if it heard them

    flooder, _ = udp_pair(sites.west_host, sites.east_host, EAST_HOST[4])
    listener = sites.east_host.socket()
    listener.bind((EAST_HOST[4], 10))
    sites.west.process.send_signal(signal.SIGSTOP)
    for _ in range(6000):
        flooder.send(b"flood")
    for address in addresses:
        sender = sites.west_host.socket()
        sender.bind((address, 0))
        sender.sendto(b"hello", listener.getsockname())
    sites.west.process.send_signal(signal.SIGCONT)
    assert all(listener.recv(10) == b"hello" for _ in range(len(addresses) // 3))
    assert sites.west.wait_for_drop("rx_missed") > 1000


@pytest.mark.root
def test_af_xdp_reads_every_queue_and_refuses_to_read_fewer(lab):
    sites = TwoSites(lab, driver="net_af_xdp")
    west = sites.west
    west.run("ip link delete lan")
    many = f"numrxqueues {QUEUES} numtxqueues {QUEUES}"
    west.run(
        f"ip link add name lan up {many} type veth"
        f" peer name eth0 {many} netns {sites.west_host.name}"
    )
    sites.west_host.run("ip link set eth0 up")
    sites.west_host.address(
        "eth0", f"{WEST_HOST[4]}/24", f"{WEST_HOST[6]}/64", via=["192.0.2.1", "2001:db8:a::1"]
    )
    process = west.launch(wait=False).process
    assert process.wait(60) == 1
    assert f"which has {QUEUES}: give the port as many `queues`" in process.log

    west.config["ports"]["lan"]["queues"] = QUEUES
    wait_until(lambda: sites.west_host.link("eth0")["operstate"] == "UP", "the link")
    check_every_host(warmed(sites), add_hosts(sites), [100] * 10)
    assert west.run("ethtool -S lan").count("xdp_redirect: 0") == 0
