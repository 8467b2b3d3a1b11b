"""What real NICs' drivers demand, on the tests' own driver."""

import contextlib
import os
import socket
import subprocess

import pytest
from scapy.layers.l2 import Dot1Q

from support.netns import wait_until
from support.nics.quirky import QuirkyNic, fit_quirky_nics, preload
from support.paths import ESPLANED
from support.sites import EAST_HOST, WEST_HOST, WEST_LAN, TwoSites, with_lengths
from support.traffic import check_stream, cleartext, udp_pair

root = pytest.mark.root
VRRP_GROUP = "224.0.0.18"


def check_both_versions(sites):
    for address in EAST_HOST.values():
        assert sites.west_host.ping(address, count=1) == 1
        check_stream(sites.west_host, sites.east_host, address, 100_000)


def wait_for_log(gateway, text, times=1):
    wait_until(
        lambda: gateway.process.log.count(text) >= times, lambda: f"{text} in {gateway.process.log}"
    )


def join_group(gateway, group):
    listener = gateway.socket()
    listener.bind((group, 9))
    membership = socket.inet_aton(group) + socket.inet_aton(WEST_LAN[4])
    listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    return listener


@root
def test_untrusted_vf_hears_the_groups_that_its_twin_joins_until_its_list_is_full(lab):
    sites = TwoSites(lab)
    QuirkyNic(sites.west, "lan", groups=10)
    sites.start()
    assert sites.west_host.ping(WEST_LAN[6], count=1) == 1
    listener, sender = join_group(sites.west, VRRP_GROUP), sites.west_host.socket()
    listener.settimeout(0.1)

    def hears():
        sender.sendto(b"advert", (VRRP_GROUP, 9))
        with contextlib.suppress(TimeoutError):
            return listener.recv(100)

    assert wait_until(hears, "the group") == b"advert"
    assert "multicast" not in sites.west.process.log
    for number in range(10):
        join_group(sites.west, f"239.0.0.{100 + number}")
    wait_for_log(sites.west, "trust on")


@root
def test_vf_is_given_the_tags_of_both_ports_that_share_it_and_again_after_a_reset(lab):
    sites = TwoSites(lab)
    west, east = sites.gateways
    west.run("ip link delete lan; ip link delete wan")
    lab.switch("switch", (west, "eth0"), (sites.west_host, "eth0"), (east, "wan"))
    sites.west_host.address("eth0", *with_lengths(WEST_HOST), via=WEST_LAN.values())
    nic = QuirkyNic(west, "eth0", reset_mac=1, slow_reset=1)
    for port in west.config["ports"].values():
        port |= {"device": nic.device, "queues": 2}
    for gateway in sites.gateways:
        gateway.config["ports"]["wan"]["vlan"] = 7
    with east.capture("wan", "vlan") as frames:
        check_both_versions(sites.start())
    assert {frame[Dot1Q].vlan for frame in frames} == {7}

    nic.signal("reset")
    wait_until(lambda: not west.has_carrier("esp-lan"), "the reset")
    wait_for_log(west, "port wan: the link is down")
    nic.signal("resume")
    wait_for_log(west, "port wan: the link is up")
    wait_until(lambda: west.has_carrier("esp-lan") and west.has_carrier("esp-wan"), "the carriers")
    sites.west_host.run("ip neighbour flush all")
    check_both_versions(sites)


@root
def test_jumbo_frames_come_in_chains_from_a_nic_with_a_second_ring(lab):
    sites = TwoSites(lab, mtu=9000)
    fit_quirky_nics(sites, as_bnxt=1, second_ring=4, ring=0, queues=2)
    sites.start()
    assert sites.west_host.ping(EAST_HOST[4], count=1, options="-M do -s 8800") == 1
    check_both_versions(sites)


@root
def test_traffic_comes_back_in_order_after_each_kind_of_reset(lab):
    sites = TwoSites(lab)
    west = sites.west
    west.config["ports"]["wan"]["vlan"] = sites.east.config["ports"]["wan"]["vlan"] = 9
    nic = QuirkyNic(west, "wan", queues=2, slow_reset=1, reset_failures=1)
    sites.start()
    sender, listener = udp_pair(sites.west_host, sites.east_host, EAST_HOST[4])
    listener.settimeout(0.01)
    numbers, arrived = iter(range(10**6)), []

    def stream():
        """Sends a few more. True if they came."""
        for _ in range(20):
            with contextlib.suppress(OSError):  # while the WAN is down, the answer is an ICMP error
                sender.send((last := next(numbers)).to_bytes(4))
        with contextlib.suppress(TimeoutError):
            while True:
                arrived.append(int.from_bytes(listener.recv(4)))
        return arrived and last - arrived[-1] < 60

    def stream_until(text, times):
        wait_until(
            lambda: (stream(), west.process.log.count(text) >= times)[1], lambda: west.process.log
        )

    with sites.east.capture("wan", "vlan and not esp and not arp and not ip6") as frames:
        wait_until(stream, "the first datagram")
        # The first reset fails once.
        faults = [("reset", "resume", "resume"), ("hang", "resume"), ("recover", "recover")]
        for times, (kind, *endings) in enumerate(faults, 1):
            nic.signal(kind)
            stream_until("port wan: the link is down", times)
            assert west.ask("stats")["packets"]["in"] > 0
            for then in endings:
                nic.signal(then)
            stream_until("port wan: the link is up", times)
            before = len(arrived)
            wait_until(lambda n=before: stream() and len(arrived) > n, f"datagrams after {kind}")
    assert cleartext(frames) == []
    assert arrived == sorted(set(arrived))
    log = west.process.log
    assert log.count("the device is being reset") == 2
    assert "it has stopped answering (DPDK: USER1: Keep alive timeout)" in log


def start_on(running, arguments, **settings):
    running.settings["ports"]["wan"] |= {"device": f"net_quirky0,{arguments}"} | settings
    running.process = running.spawn([*preload(), ESPLANED, "run", "-c", running.write()])
    return running.process


def test_reset_that_changes_the_mac_for_good_ends_the_gateway(running):
    process = start_on(running, f"signals={running.socket.parent},reset_mac=2").wait_for("ready")
    (running.socket.parent / "reset").touch()
    assert process.wait(60) == 1
    assert "the reset gave it another MAC" in process.log


def test_vlan_that_the_vfs_owner_refuses_is_logged(running):
    start_on(running, "refuses_vlans=1", vlan=7).wait_for("the device refuses VLAN 7")


def test_gateway_stops_while_a_reset_keeps_failing(running):
    process = start_on(running, f"signals={running.socket.parent},reset_failures=9999")
    process.wait_for("ready")
    (running.socket.parent / "reset").touch()
    process.wait_for("the reset failed, and is tried until it works: it is busy")
    running.stop()


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        # The first three are the words of DPDK's ice, gve and VFIO code.
        ("complain=Failed to load the DDP package", {}, "needs the firmware file intel/ice/ddp"),
        ("complain=DQO_RDA is not implemented", {}, "need DPDK 23.11 or later"),
        (
            "complain=0000:03:00.0 VFIO group is not viable!",
            {},
            "another device of its IOMMU group",
        ),
        ("complain=E42", {}, "its driver refuses it: check its arguments (DPDK: USER1: E42"),
        ("ring=4096,second_ring=9", {"mtu": 1600}, "did not start: memory or buffers ran out"),
        ("", {"queues": 9}, "has room for `queues: 8`, not 9"),
        ("", {"mtu": 9800}, "takes an mtu of at most 9702, not 9800"),
    ],
)
def test_drivers_refusal_comes_with_its_cause(running, arguments, settings, cause):
    process = start_on(running, arguments, **settings)
    assert process.wait(60) == 1
    assert cause in process.log.splitlines()[-1]


def test_vdev_netvsc_is_told_to_take_no_interface(running):
    command = [
        ESPLANED,
        "replay",
        "-c",
        running.write(),
        "--lan-in",
        running.folder / "lan-in.pcap",
    ]
    environment = os.environ | {"ESPLANE_DPDK_LOG": "pmd.net.vdev_netvsc:debug"}
    log = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert 'invoked as "net_vdev_netvsc", using arguments "ignore=1"' in log
