"""Checks on the machine itself: its CPU, memory, NUMA nodes and kernel."""

import math
from collections.abc import Iterator

from esplane.cli.doctor.devices import PCI, Device, add_to_command_line
from esplane.cli.doctor.machine import Finding, Machine, Needs, format_cpus, parse_cpus

CAP_NET_ADMIN = 12
PAGE_KILOBYTES = (2048, 1048576)
REQUIRED_FLAGS = {"sse4_2": "SSE4.2", "aes": "AES-NI", "pclmulqdq": "PCLMULQDQ"}
FAST_FLAGS = {"avx2": "AVX2", "avx512bw": "AVX-512", "vaes": "VAES", "sha_ni": "SHA-NI"}


def check_cpu(machine: Machine) -> Finding:
    flags = machine.field("/proc/cpuinfo", "flags")
    in_guest = "hypervisor" in flags
    pass_through = "# give the guest its host's CPU, as QEMU's -cpu host does"
    if missing := [name for flag, name in REQUIRED_FLAGS.items() if flag not in flags]:
        cure = pass_through if in_guest else "# turn AES-NI on in the firmware, or use a newer CPU"
        return Finding("fault", "CPU", f"it lacks {', '.join(missing)}", cure)
    if "avx2" not in flags:
        cure = pass_through if in_guest else ""
        return Finding("warning", "CPU", "it lacks AVX2, so the crypto is slower", cure)
    fast = [name for flag, name in FAST_FLAGS.items() if flag in flags]
    return Finding("ok", "CPU", f"it has AES-NI, {', '.join(fast)}")


def check_twins(machine: Machine) -> Iterator[Finding]:
    capabilities = machine.field("/proc/self/status", "CapEff")
    if capabilities and not int(capabilities[0], 16) >> CAP_NET_ADMIN & 1:
        text = "this user lacks CAP_NET_ADMIN, which the gateway needs"
        yield Finding("warning", "Linux", text, "# start it as root, or as the service")
    if not machine.has("/dev/net/tun"):
        cure = "modprobe tun  # or give a container --device /dev/net/tun"
        yield Finding(
            "fault", "Linux", "there is no /dev/net/tun for the gateway's interfaces", cure
        )


def free_megabytes(machine: Machine, folder: str, kilobytes: int) -> int:
    pool = f"{folder}/hugepages/hugepages-{kilobytes}kB"
    pages = machine.number(f"{pool}/free_hugepages") - machine.number(f"{pool}/resv_hugepages")
    return pages * kilobytes // 1024


def pages_to_set(machine: Machine, folder: str, kilobytes: int, megabytes: int) -> int:
    """Those in use stay, and some room is left for the pages' edges."""
    lacking = megabytes - free_megabytes(machine, folder, kilobytes)
    present = machine.number(f"{folder}/hugepages/hugepages-{kilobytes}kB/nr_hugepages")
    return present + math.ceil((lacking + 32) * 1024 / kilobytes)


def check_hugepages(machine: Machine, needs: Needs) -> Finding:
    folder = "/sys/kernel/mm"
    # The daemon wants all of it in pages of one size.
    free = max(free_megabytes(machine, folder, size) for size in PAGE_KILOBYTES)
    text = f"{needs.megabytes} MB are needed, and {free} MB are free"
    if free >= needs.megabytes:
        return Finding("ok", "hugepages", text)
    size = int((machine.field("/proc/meminfo", "Hugepagesize") or ["2048"])[0])
    # Linux deals them out to all nodes alike, and the gateway wants those of one.
    pages = pages_to_set(machine, folder, size, needs.megabytes * max(len(machine.nodes()), 1))
    cure = f"sysctl vm.nr_hugepages={pages}  # and write that in /etc/sysctl.d/80-esplane.conf"
    return Finding("fault", "hugepages", text, cure)


def check_cores(machine: Machine, needs: Needs, chosen: bool, has_nic: bool) -> Finding:
    isolated = parse_cpus(machine.read("/sys/devices/system/cpu/isolated"))
    online = parse_cpus(machine.read("/sys/devices/system/cpu/online"))
    used = set(needs.cpus)
    if needs.cores_fault:
        cure = f"# choose `cores` among {format_cpus(online)}, within any cpuset that confines it"
        return Finding("fault", "cores", needs.cores_fault.removeprefix("cores: "), cure)
    if isolated and not chosen:
        text = f"CPUs {format_cpus(isolated)} are isolated, and only `cores` can put them to use"
        return Finding("warning", "cores", text, f"# write cores: [{format_cpus(isolated)}]")
    if chosen and has_nic and (shared := used - isolated) and online - used - isolated:
        text = f"CPUs {format_cpus(shared)} are not isolated, so other work can delay packets"
        cure = add_to_command_line(f"isolcpus={format_cpus(used | isolated)}")
        return Finding("warning", "cores", text, cure)
    return Finding("ok", "cores", f"the dataplane runs on CPUs {format_cpus(used)}")


def check_numa(machine: Machine, needs: Needs, devices: list[Device]) -> Iterator[Finding]:
    nodes = machine.nodes()
    home = next((node for node, cpus in nodes.items() if set(needs.cpus[:1]) & cpus), None)
    if len(nodes) < 2 or home is None:
        return
    places = {
        each: machine.number(f"{PCI}/{each.pci}/numa_node", -1) for each in devices if each.pci
    }
    places = {device: node for device, node in places.items() if nodes.get(node)}
    best = home if home in places.values() else next(iter(places.values()), home)
    choose = f"# choose `cores` among {format_cpus(nodes[best])}"
    findings = [
        Finding(
            "warning",
            "NUMA",
            f"{device.subject} is on node {node}, but RX and the buffers are on node {home}",
            choose if node == best else f"# move the card to a slot of node {best}",
        )
        for device, node in places.items()
        if node != home
    ]
    if far := set(needs.cpus) - nodes[home]:
        findings.append(
            Finding("warning", "NUMA", f"CPUs {format_cpus(far)} are not on RX's node", choose)
        )
    folder = f"/sys/devices/system/node/node{home}"
    free = max(free_megabytes(machine, folder, size) for size in PAGE_KILOBYTES)
    if any(device.needs_hugepages for device in devices) and free < needs.megabytes:
        pages = pages_to_set(machine, folder, 2048, needs.megabytes)
        text = (
            f"RX's node {home} has only {free} MB of free hugepages, so buffers would lie elsewhere"
        )
        cure = f"echo {pages} > {folder}/hugepages/hugepages-2048kB/nr_hugepages"
        findings.append(Finding("warning", "NUMA", text, cure))
    yield from findings or [Finding("ok", "NUMA", f"everything is on node {home}")]
