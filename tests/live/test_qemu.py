"""The deployment page's steps, on an emulated machine with nine CPUs, an IOMMU and two PCI NICs.

It shows drivers, confinement and pinning, not speed. test_traffic.py has a second such machine.
"""

import json
import re

import pytest

from support.nics.qemu import LAN_NIC, WAN_NIC, Guest
from support.paths import ESPLANE, ESPLANED, ROOT
from support.sites import EAST_HOST, TwoSites, manual_tunnel
from support.traffic import check_stream, cleartext

pytestmark = [pytest.mark.root, pytest.mark.slow, pytest.mark.timeout(2400)]

# Linux, and so the daemon's start, has only CPU 0 and its NUMA node.
MACHINE = """-smp 9,sockets=9 -device intel-iommu,intremap=on
    -object memory-backend-ram,id=near,size=1G -numa node,memdev=near,cpus=0
    -object memory-backend-ram,id=far,size=1G -numa node,memdev=far,cpus=1-8"""

# Nothing prepares the machine but the commands that the doctor prints.
STEPS = f"""
{ESPLANED} run -c west.yaml 2> unbound.log
{ROOT}/tests/ports/record-machine > machine.txt
{ESPLANE} doctor -c west.yaml > first-doctor.log
eval "$(grep '^ ' first-doctor.log | grep bind)"
{ESPLANED} run -c west.yaml 2> no-hugepages.log
eval "$(grep '^ ' first-doctor.log | grep sysctl)"
{ESPLANE} doctor -c west.yaml > second-doctor.log
"""


def test_traffic_passes_two_pci_nics_with_each_stage_on_its_own_cpu(lab):
    sites = TwoSites(lab).join(manual_tunnel(esp="aes128-sha1"))
    sites.west.config["cores"] = ["1-8"]
    for gateway in sites.gateways:
        gateway.config["ports"]["wan"]["vlan"] = 100
    guest = Guest(sites, MACHINE, STEPS, "intel_iommu=on isolcpus=1-8")
    with sites.east.capture("wan") as frames:
        for address in EAST_HOST.values():
            assert sites.west_host.ping(address, count=5) == 5, guest.qemu.log
            check_stream(sites.west_host, sites.east_host, address, 500_000)
    guest.stop()

    assert cleartext(frames) == []
    faults = re.findall(r"^fault +([^:]+): (\S+)", guest.read("first-doctor.log"), re.MULTILINE)
    assert [subject for subject, _ in faults] == ["hugepages", "port lan", "port wan"]
    assert [address for _, address in faults[1:]] == [LAN_NIC, WAN_NIC]
    assert {line.split()[0] for line in guest.read("second-doctor.log").splitlines()} == {"ok"}
    assert "warning" not in guest.read("service.log")
    assert "memory: hugepages on NUMA node 1" in guest.read("service.log")
    assert "Seccomp:\t2" in guest.read("status.log")
    assert f"dpdk-devbind.py --bind=vfio-pci {LAN_NIC}" in guest.read("unbound.log")
    assert "of free hugepages" in guest.read("no-hugepages.log")
    stats = json.loads(guest.read("stats.json"))
    stages = ["rx", *(f"worker{number}" for number in range(1, 7)), "tx"]
    assert sorted(thread["stages"] for thread in stats["placement"]) == sorted([s] for s in stages)
    pinned = re.findall(r":\s+(\d+)$", guest.read("affinities.log"), re.MULTILINE)
    assert sorted(cpu for cpu in pinned if cpu != "0") == list("12345678")
    assert stats["reordered"] == 0
