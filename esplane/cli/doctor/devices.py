"""Checks on the device of a port, or on a crypto device."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from esplane.cli.doctor.drivers import VIRTUAL, Drivers
from esplane.cli.doctor.machine import Finding, Machine

PCI = "/sys/bus/pci/devices"
PCI_ADDRESS = re.compile(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)\.([0-7])", re.I)
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
VMBUS_NIC = "f8615163-df3e-46c5-913f-f2d2f965ed0e"
NETWORK_CLASS = 0x02
# Linux lets VFIO have a group whose other devices have these drivers.
HARMLESS = ("", "vfio-pci", "pci-stub", "pcieport")
DDP_FOLDERS = ("/lib/firmware/intel/ice/ddp", "/lib/firmware/updates/intel/ice/ddp")
FIRST_ABI_WITH_DQO = 24
QUEUES_MAX = 16


@dataclass(frozen=True)
class Device:
    subject: str
    text: str
    queues: int = 1

    @property
    def name(self) -> str:
        return self.text.partition(",")[0]

    @property
    def arguments(self) -> dict[str, str]:
        return dict(part.partition("=")[::2] for part in self.text.split(",")[1:])

    @property
    def pci(self) -> str | None:
        """Its address as sysfs spells it."""
        if not (match := PCI_ADDRESS.fullmatch(self.name)):
            return None
        return "{:04x}:{:02x}:{:02x}.{:x}".format(*(int(part, 16) for part in match.groups("0")))

    @property
    def needs_hugepages(self) -> bool:
        return bool(self.pci or UUID.fullmatch(self.name))


def bind_command(machine: Machine, driver: str, *addresses: str) -> str:
    install = "" if machine.has("/usr/bin/dpdk-devbind.py") else "apt install dpdk && "
    return f"{install}modprobe {driver} && dpdk-devbind.py --bind={driver} {' '.join(addresses)}"


def add_to_command_line(words: str) -> str:
    line = f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {words}"'
    return f"echo '{line}' >> /etc/default/grub.d/esplane.cfg && update-grub  # and reboot"


def lack_of_iommu(machine: Machine, subject: str, address: str) -> Finding:
    in_guest = "hypervisor" in machine.field("/proc/cpuinfo", "flags")
    if machine.has("/sys/firmware/acpi/tables/DMAR"):
        cure = add_to_command_line("intel_iommu=on iommu=pt")
        return Finding("fault", subject, "the machine has an IOMMU, but Linux has it off", cure)
    if machine.has("/sys/firmware/acpi/tables/IVRS"):
        cure = "# take amd_iommu=off and iommu=off out of /etc/default/grub; update-grub; reboot"
        return Finding("fault", subject, "the machine has an IOMMU, but Linux has it off", cure)
    if not in_guest:
        cure = "# turn on VT-d or AMD-Vi in the firmware, and boot with intel_iommu=on"
        return Finding("fault", subject, "there is no IOMMU, which vfio-pci needs", cure)
    cure = "apt install dpdk-kmods-dkms linux-headers-$(uname -r) && "
    cure += bind_command(machine, "igb_uio", address) + "  # or add an IOMMU, and intel_iommu=on"
    return Finding("fault", subject, "this guest has no IOMMU, so the device needs igb_uio", cure)


def check_binding(machine: Machine, subject: str, address: str) -> Iterator[Finding]:
    bound = machine.link(f"{PCI}/{address}/driver")
    group = machine.link(f"{PCI}/{address}/iommu_group")
    if bound in ("igb_uio", "uio_pci_generic"):
        yield Finding("ok", subject, f"{address} is bound to {bound}")
        return
    if not group:
        yield (lack := lack_of_iommu(machine, subject, address))
        if "igb_uio" in lack.cure or bound == "vfio-pci":
            return
    if bound == "vfio-pci":
        yield Finding("ok", subject, f"{address} is bound to vfio-pci, in IOMMU group {group}")
    else:
        text = f"{address} is bound to {bound or 'no driver'}, not vfio-pci"
        if interfaces := machine.names(f"{PCI}/{address}", "net/*") + machine.names(
            f"{PCI}/{address}", "virtio*/net/*"
        ):
            text += f". Linux will lose {', '.join(interfaces)}: do not be logged in by that"
        yield Finding("fault", subject, text, bind_command(machine, "vfio-pci", address))
    for other in machine.names(f"/sys/kernel/iommu_groups/{group}/devices"):
        if other != address and (holder := machine.link(f"{PCI}/{other}/driver")) not in HARMLESS:
            text = f"{other} shares its IOMMU group, and Linux's {holder} must let go of it too"
            cure = bind_command(machine, "vfio-pci", other) + "  # or move the card to another slot"
            yield Finding("fault", subject, text, cure)


def check_mlx(machine: Machine, subject: str, address: str, driver: str) -> Finding:
    """NVIDIA's NICs keep their kernel driver."""
    core = f"{driver.removeprefix('net_')}_core"
    if machine.link(f"{PCI}/{address}/driver") != core:
        text = f"{address} must be bound to Linux's own {core}"
        return Finding("fault", subject, text, bind_command(machine, core, address))
    if not machine.names(f"{PCI}/{address}/infiniband_verbs"):
        cure = f"modprobe -a ib_uverbs {core.replace('core', 'ib')}"
        return Finding("fault", subject, f"{address} has no RDMA device, which DPDK uses", cure)
    return Finding("ok", subject, f"{address} is bound to {core}")


def check_pci(
    machine: Machine, drivers: Drivers, device: Device, address: str
) -> Iterator[Finding]:
    subject, folder = device.subject, f"{PCI}/{address}"
    if not machine.has(folder):
        cure = "lspci -D | grep -i ethernet  # and write one of those addresses"
        yield Finding("fault", subject, f"there is no PCI device {address}", cure)
        return
    vendor, model = machine.number(f"{folder}/vendor"), machine.number(f"{folder}/device")
    is_nic = machine.number(f"{folder}/class", NETWORK_CLASS << 16) >> 16 == NETWORK_CLASS
    driver = drivers.for_pci(vendor, model, is_nic)
    if not driver or (subject.startswith("port") and not is_nic):
        text = f"{address} ({vendor:04x}:{model:04x}) "
        if is_nic:
            cure = "apt install librte-meta-allpmds  # or use its Linux interface, by net_af_xdp"
            yield Finding("fault", subject, text + "has no driver among those installed", cure)
        else:
            cure = "lspci -D  # and check the address"
            yield Finding("fault", subject, text + "is another kind of device", cure)
        return
    yield drivers.check(subject, driver)
    if driver.startswith("net_mlx"):
        yield check_mlx(machine, subject, address, driver)
    else:
        yield from check_binding(machine, subject, address)
    has_ddp = any(machine.names(each, "ice*.pkg*") for each in DDP_FOLDERS)
    if driver == "net_ice" and not has_ddp and device.arguments.get("safe-mode-support") != "1":
        cure = "apt install firmware-misc-nonfree  # from Debian's non-free-firmware"
        yield Finding("fault", subject, "the card's DDP firmware, ice.pkg, is missing", cure)
    if driver == "net_gve" and drivers.abi < FIRST_ABI_WITH_DQO:
        text = "this DPDK lacks DQO queues, and Google's newer machine types have no others"
        yield Finding("warning", subject, text, "# on those, use Debian 13")


def check_vmbus(machine: Machine, drivers: Drivers, device: Device) -> Iterator[Finding]:
    subject, name, bus = device.subject, device.name.lower(), "/sys/bus/vmbus"
    yield drivers.check(subject, "net_netvsc")
    if not machine.has(f"{bus}/devices/{name}"):
        cure = "basename $(readlink /sys/class/net/eth1/device)  # gives eth1's"
        yield Finding("fault", subject, f"there is no VMBus device {name}", cure)
    elif machine.link(f"{bus}/devices/{name}/driver") != "uio_hv_generic":
        cure = (
            f"modprobe uio_hv_generic && cd {bus}/drivers &&"
            f" echo {VMBUS_NIC} > uio_hv_generic/new_id;"
            f" echo {name} > hv_netvsc/unbind; echo {name} > uio_hv_generic/bind"
        )
        yield Finding("fault", subject, f"{name} is not bound to uio_hv_generic", cure)


def has_interface(machine: Machine, name: str) -> bool:
    """Not from sysfs, which may show another network namespace."""
    return bool(machine.field("/proc/self/net/dev", name))


def check_interface(machine: Machine, device: Device, name: str) -> Finding:
    if not has_interface(machine, name):
        text = f"there is no interface {name}" if name else f"{device.name} has no iface= argument"
        return Finding("fault", device.subject, text, "ip link  # lists the interfaces")
    queues = len(machine.names(f"/sys/class/net/{name}/queues", "rx-*"))
    if device.name.startswith("net_af_xdp") and queues not in (0, device.queues):
        text = f"AF_XDP must read all {queues} queues of {name}, and the port has {device.queues}"
        cure = f"ethtool -L {name} combined {device.queues}"
        cure += f"  # or give the port queues: {queues}" * (queues <= QUEUES_MAX)
        return Finding("fault", device.subject, text, cure)
    return Finding("ok", device.subject, f"{name} is there, and needs no IOMMU or hugepages")


def check_device(machine: Machine, drivers: Drivers, device: Device) -> Iterator[Finding]:
    name = device.name
    if device.pci:
        yield from check_pci(machine, drivers, device, device.pci)
    elif UUID.fullmatch(name):
        yield from check_vmbus(machine, drivers, device)
    elif has_interface(machine, name) or not re.match(r"(net|eth|crypto|virtio)_", name):
        yield check_interface(machine, device, name)
    else:
        known = [driver for prefix, driver in VIRTUAL.items() if name.startswith(prefix)]
        yield from (drivers.check(device.subject, driver) for driver in known)
        if not known and not re.match(r"(net|eth)_af_packet", name):
            yield Finding(
                "warning",
                device.subject,
                f"no usual driver has a name like {name}",
                "# check its spelling",
            )
        if re.match(r"(net|eth)_af_(packet|xdp)", name):
            yield check_interface(machine, device, device.arguments.get("iface", ""))
