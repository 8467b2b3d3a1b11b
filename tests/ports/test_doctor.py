"""esplane doctor, on a recorded machine and on changed copies of it. QEMU runs its commands too."""

import dataclasses
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from esplane.cli.doctor.command import ask_daemon, examine
from esplane.cli.doctor.drivers import Drivers, claimed_devices, usual_driver
from esplane.cli.doctor.machine import Machine
from support.paths import ESPLANED
from support.user import esplane, refused

RECORD = (Path(__file__).parent / "machines/qemu.txt").read_text()
LAN, WAN = "0000:00:03.0", "0000:00:04.0"
NIC = f"/sys/bus/pci/devices/{LAN}"
POOL = "hugepages/hugepages-2048kB"
NODE = "/sys/devices/system/node/node1"
UUID = "000d3a6e-4f1b-000d-3a6e-4f1b000d3a6e"
PREPARED = f"""
{NIC}/driver -> vfio-pci
/sys/bus/pci/devices/{WAN}/driver -> vfio-pci
/sys/kernel/mm/{POOL}/nr_hugepages = 512
/sys/kernel/mm/{POOL}/free_hugepages = 512
{NODE}/{POOL}/nr_hugepages = 256
{NODE}/{POOL}/free_hugepages = 256
/proc/self/net/dev = eth7: 0 0
"""
ONE_ARM = {"device": "eth7", "role": "both", "address": "203.0.113.1/24"}
QAT = ["vendor = 0x8086", "device = 0x37c9", "class = 0x0b4000", "iommu_group -> 9"]
NO_IOMMU = f"{NIC}/iommu_group gone\n{NIC}/driver gone\n"
NO_DMAR = "/sys/firmware/acpi/tables/DMAR gone\n"
BARE_METAL = "/proc/cpuinfo = flags : sse4_2 aes pclmulqdq avx2\n"


def card(vendor, device):
    return f"{NIC}/vendor = 0x{vendor}\n{NIC}/device = 0x{device}\n"


def write_config(folder, lan=LAN, wan=WAN, queues=1, **settings):
    ports = {
        "lan": {"device": lan, "address": "192.0.2.1/24", "queues": queues},
        "wan": {"device": wan, "address": "203.0.113.1/24"},
    }
    (folder / "site.yaml").write_text(yaml.safe_dump({"ports": ports} | settings))
    return folder / "site.yaml"


def examined(folder, changes, cpus=range(1, 9), lacking=None, chosen=True, **settings):
    """The findings on the recorded machine, with this one's drivers but the one that is lacking."""
    config, needs = ask_daemon(write_config(folder, **settings))
    config["cores"] = list(cpus) * chosen
    machine = Machine(folder / "root")
    entries = {
        str(path): ("->", path)
        for path in Path(needs.driver_folder).glob("*.so")
        if path.name != f"librte_{lacking}.so"
    }
    for name, kind, value in re.findall(r"^(/\S+) (=|->|gone) ?(.*)", RECORD + changes, re.M):
        entries[name] = kind, value
    for name, (kind, value) in entries.items():
        machine.path(name).parent.mkdir(parents=True, exist_ok=True)
        if kind == "->":
            machine.path(name).symlink_to(value)
        elif kind == "=":
            machine.path(name).write_text(f"{value}\n")
    return list(examine(machine, config, dataclasses.replace(needs, cpus=list(cpus))))


def complaints(findings):
    return [" | ".join(finding) for finding in findings if finding.verdict != "ok"]


def test_fresh_machine_needs_hugepages_and_both_nics_bound(tmp_path):
    pages, _, lan, wan = complaints(examined(tmp_path, ""))
    needed, to_set = map(int, re.search(r"(\d+) MB are needed.*nr_hugepages=(\d+)", pages).groups())
    assert needed <= to_set * 2 / 2 < needed + 64  # of 2 MB each, on two nodes
    assert "bound to e1000, not vfio-pci. Linux will lose eth0" in lan
    assert lan.endswith(f"modprobe vfio-pci && dpdk-devbind.py --bind=vfio-pci {LAN}")
    assert "Linux will lose eth1" in wan


@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        (PREPARED, {"lan": "00:03.0,some=argument"}),
        (PREPARED + NO_IOMMU + f"{NIC}/driver -> igb_uio", {}),
        (
            PREPARED
            + card("15b3", "1017")
            + NO_IOMMU
            + f"{NIC}/driver -> mlx5_core\n{NIC}/infiniband_verbs/uverbs0 =",
            {},
        ),
        (PREPARED + card("8086", "1593") + "/lib/firmware/intel/ice/ddp/ice.pkg.zst =", {}),
        (
            PREPARED + f"/sys/bus/vmbus/devices/{UUID}/driver -> uio_hv_generic",
            {"lan": UUID.upper()},
        ),
        # Neither hugepages nor an IOMMU.
        (NO_DMAR, {"ports": "linux"}),
        ("/proc/self/net/dev = eth7: 0", {"ports": {"net": ONE_ARM}}),
        ("/proc/self/net/dev = eth7: 0\n" + NO_DMAR, {"lan": "eth7", "wan": "net_null0"}),
        (
            "/proc/self/net/dev = eth7: 0\n" + NO_DMAR,
            {"lan": "net_af_packet0,iface=eth7", "wan": "net_null0"},
        ),
    ],
)
def test_machine_that_is_ready_gets_no_complaint(tmp_path, changes, settings):
    assert complaints(examined(tmp_path, changes, **settings)) == []


@pytest.mark.parametrize(
    ("changes", "cure"), [("", 'intel_iommu=on iommu=pt"'), (NO_DMAR + BARE_METAL, "VT-d")]
)
def test_iommu_that_is_off_must_be_turned_on_before_the_binding(tmp_path, changes, cure):
    iommu, binding = complaints(examined(tmp_path, PREPARED + NO_IOMMU + changes))
    assert cure in iommu
    assert binding.endswith(f"--bind=vfio-pci {LAN}")


CASES = {
    "guest": (NO_IOMMU + NO_DMAR, {}, rf"fault.*dpdk-kmods-dkms.*--bind=igb_uio {LAN}"),
    "group": (
        "/sys/kernel/iommu_groups/1/devices/0000:00:03.1 =\n"
        "/sys/bus/pci/devices/0000:00:03.1/driver -> ixgbe",
        {},
        r"fault.*shares its IOMMU group.*--bind=vfio-pci 0000:00:03.1",
    ),
    "absent": ("", {"lan": "0000:7f:00.0"}, r"fault.*no PCI device 0000:7f:00.0.*lspci"),
    "disk": (f"{NIC}/class = 0x010802", {}, r"fault.*another kind of device"),
    "unknown card": (card("10ec", "ffff"), {}, r"fault.*10ec:ffff.*no driver"),
    "iavf": (card("8086", "1889"), {"lacking": "net_iavf"}, r"apt install librte-net-iavf\d\d$"),
    "e1000": ("", {"lacking": "net_e1000"}, r"fault.*apt install librte-net-e1000-\d\d$"),
    "ena": (card("1d0f", "ec20"), {"lacking": "net_ena"}, r"apt install librte-net-ena\d\d$"),
    "DDP": (card("8086", "1593"), {}, r"fault.*ice.pkg.*apt install firmware-misc-nonfree"),
    "mlx5 on VFIO": (card("15b3", "1017"), {}, r"fault.*--bind=mlx5_core"),
    "mlx5 verbs": (card("15b3", "1017") + f"{NIC}/driver -> mlx5_core", {}, r"modprobe.*mlx5_ib"),
    "netvsc": (
        f"/sys/bus/vmbus/devices/{UUID}/driver -> hv_netvsc",
        {"lan": UUID},
        r"fault.*uio_hv_generic/bind",
    ),
    "reserved pages": (
        f"/sys/kernel/mm/{POOL}/resv_hugepages = 500",
        {},
        r"fault.* 24 MB are free",
    ),
    "pages elsewhere": (f"{NODE}/{POOL}/free_hugepages = 1", {}, rf"warning.*echo \d+ > {NODE}/"),
    "far NIC": (f"{NIC}/numa_node = 0", {}, r"warning.*port lan is on node 0.*`cores` among 0$"),
    "far CPU": ("", {"cpus": [1, 0, 2, 3, 4, 5, 6, 7, 8]}, r"warning.*CPUs 0 are not on RX's node"),
    "not isolated": ("/sys/devices/system/cpu/isolated = 1-2", {}, r"warning.* 3-8 .*isolcpus=1-8"),
    "isolated, unused": ("", {"chosen": False}, r"warning.*cores: \[1-8\]"),
    "no such CPU": ("", {"cores": [1023]}, r"fault.*CPU 1023.*among 0-8"),
    "AES-NI": (
        "/proc/cpuinfo = flags : sse4_2 hypervisor",
        {},
        r"fault.*AES-NI, PCLMULQDQ.*-cpu host",
    ),
    "AVX2": ("/proc/cpuinfo = flags : sse4_2 aes pclmulqdq", {}, r"warning.*AVX2"),
    "user": ("/proc/self/status = CapEff: 0000000000000000", {}, r"warning.*as root"),
    "TUN": ("/dev/net/tun gone", {}, r"fault.*modprobe tun"),
    "interface": ("", {"lan": "net_af_packet0,iface=eth9"}, r"fault.*no interface eth9"),
    "AF_XDP queues": (
        "/sys/class/net/eth7/queues/rx-0 =\n/sys/class/net/eth7/queues/rx-1 =",
        {"lan": "net_af_xdp0,iface=eth7"},
        r"fault.*ethtool -L eth7 combined 1 .*queues: 2",
    ),
    "interface by name": ("", {"lan": "eth9"}, r"fault.*no interface eth9"),
    "QAT": (
        "".join(f"/sys/bus/pci/devices/0000:3d:01.0/{line}\n" for line in QAT),
        {"crypto_engine": "cryptodev", "crypto_devices": ["0000:3d:01.0"]},
        r"fault \| crypto.*--bind=vfio-pci 0000:3d:01.0",
    ),
    "memif": ("", {"lan": "net_memif0", "lacking": "net_memif"}, r"install librte-net-memif\d\d$"),
}


@pytest.mark.parametrize(("changes", "settings", "expected"), CASES.values(), ids=CASES)
def test_one_thing_amiss_gets_one_complaint_with_its_cure(tmp_path, changes, settings, expected):
    [complaint] = complaints(examined(tmp_path, PREPARED + changes, **settings))
    assert re.search(expected, complaint), complaint
    subprocess.run(["sh", "-n", "-c", complaint.split(" | ", 3)[3]], check=True)


@pytest.mark.parametrize(
    "driver",
    [
        "ixgbe",
        "i40e",
        "ice",
        "iavf",
        "igc",
        "e1000",
        "bnxt",
        "mlx4",
        "mlx5",
        "ena",
        "gve",
        "virtio",
    ],
)
def test_table_of_cards_agrees_with_the_installed_driver(tmp_path, driver):
    drivers = Drivers(Path(ask_daemon(write_config(tmp_path))[1].driver_folder))
    claimed = claimed_devices(drivers.installed[f"net_{driver}"])
    # ice also lists iavf's device, for a mode that only an argument turns on.
    claimed -= {(0x8086, 0x1889)} if driver == "ice" else set()
    assert {usual_driver(*ids) for ids in claimed} == {f"net_{driver}"}
    owner = subprocess.check_output(
        ["dpkg", "-S", drivers.installed[f"net_{driver}"].resolve()], text=True
    )
    assert owner.partition(":")[0] == drivers.package(f"net_{driver}")


def test_command_exits_by_its_worst_finding_and_changes_nothing(tmp_path):
    unaddressed = {
        name: {"device": f"net_null_{name}", "peer_mac": "02:00:00:00:00:01"}
        for name in ("lan", "wan")
    }
    config = write_config(tmp_path, ports=unaddressed, state_directory="state")
    assert "ok      port wan: DPDK's driver net_null" in esplane("doctor", "-c", config).stdout
    assert os.listdir(tmp_path) == ["site.yaml"]

    done = esplane("doctor", "-c", write_config(tmp_path, lan="ffff:ff:1f.7"), "--json", status=1)
    texts = [finding["text"] for finding in json.loads(done.stdout)["findings"]]
    assert "there is no PCI device ffff:ff:1f.7" in texts
    assert "would stop a start" in done.stderr
    assert "queues" in refused("doctor", "-c", write_config(tmp_path, queues=17))


@pytest.mark.root
def test_cpu_outside_the_inherited_mask_may_be_used_only_if_it_is_isolated(tmp_path):
    first, *_, last = sorted(os.sched_getaffinity(0))
    script = 'mount --bind "$0" /sys/devices/system/cpu/isolated && exec "$@"'

    def needs(isolated):
        (tmp_path / "isolated").write_text(f"{isolated}\n")
        command = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            script,
            tmp_path / "isolated",
            "taskset",
            "-c",
            str(first),
        ]
        return json.loads(
            subprocess.check_output(
                [*command, ESPLANED, "needs", "-c", write_config(tmp_path, cores=[last])]
            )
        )

    assert needs(f"1000,{first}-{last}")["cpus"] == [last]
    assert f"may not use CPU {last}" in needs("")["cores_fault"]
