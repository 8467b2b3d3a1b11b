"""The west gateway of a TwoSites on an emulated machine, with an e1000 LAN and a virtio WAN.

The gateway runs under the package's systemd unit. `make test-qemu` fetches what this needs.
"""

import re
import shutil
import subprocess

import pytest

from support.netns import wait_until
from support.paths import ESPLANED, ROOT
from support.sites import EAST_HOST

KERNEL = ROOT / "build/guest-kernel"
LAN_NIC, WAN_NIC = "0000:00:03.0", "0000:00:04.0"

INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /$module; done
/busybox mkdir -p /root
/busybox mount -t 9p -o trans=virtio,msize=512000,cache=loose,ro root /root
/busybox mount -t 9p -o trans=virtio lab /root{folder}
for mount in proc:proc sysfs:sys devtmpfs:dev tmpfs:run; do
    /busybox mount -t ${{mount%:*}} none /root/${{mount#*:}}
done
exec /busybox switch_root /root /bin/sh {folder}/guest.sh
"""

BEFORE = f"""
export PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin
cd $(dirname $0)
mkdir /run/bin
printf '#!/bin/sh\\nexec /sbin/modprobe -d {KERNEL} "$@"\\n' > /run/bin/modprobe
chmod +x /run/bin/modprobe
echo /run/bin/modprobe > /proc/sys/kernel/modprobe
modprobe -a tun e1000 virtio_net
ip link set lo up
mount -t tmpfs none /var/lib
"""

AFTER = f"""
mkdir /run/lab && mount --bind . /run/lab && cp {ESPLANED} /run/esplaned
for folder in /tmp /var/tmp; do mount -t tmpfs none $folder; done
export SYSTEMD_UNIT_PATH=/run/lab/units SYSTEMD_GENERATOR_PATH=/run/none
exec /lib/systemd/systemd --unit=operator.service
"""

OPERATOR = """
trap 'cat /run/lab/service.log' EXIT
systemctl start esplane
read -r traffic_has_passed
cd /proc/$(systemctl show --value -p MainPID esplane)
grep Cpus_allowed_list task/*/status > /run/lab/affinities.log
cat status > /run/lab/status.log
systemctl stop esplane
echo "ended with $(systemctl show --value -p Result esplane)"
read -r never
"""

# These are all the units that the guest has, beside esplane.service. None loosens it.
UNITS = {
    "operator.service": """
        [Unit]
        DefaultDependencies=no
        Wants=esplane.service
        FailureAction=poweroff-immediate
        [Service]
        ExecStart=/bin/sh -e /run/lab/operator.sh
        StandardInput=tty
    """,
    "esplane.service.d/guest.conf": """
        [Unit]
        DefaultDependencies=no
        ConditionPathExists=
        [Service]
        ExecStart=
        ExecStart=/run/esplaned run -c /run/lab/west.yaml --stats /run/lab/stats.json
        StandardOutput=append:/run/lab/service.log
        TimeoutSec=infinity
        Restart=no
    """,
}


def write_guest_files(folder, steps, drop_in):
    (folder / "guest.sh").write_text(BEFORE + steps + AFTER)
    (folder / "operator.sh").write_text(OPERATOR)
    (folder / "units/esplane.service.d").mkdir(parents=True)
    shutil.copy(ROOT / "debian/esplane.service", folder / "units")
    for name, text in (UNITS | {"esplane.service.d/more.conf": drop_in}).items():
        (folder / "units" / name).write_text(text)


def build_initramfs(folder):
    """Just enough to mount this machine's files, read-only, and the lab's folder."""
    tree = folder / "initramfs"
    tree.mkdir()
    [version] = (path.name for path in (KERNEL / "lib/modules").iterdir())
    modprobe = ["modprobe", "-d", KERNEL, "-S", version, "--show-depends", "-a"]
    needed = subprocess.check_output([*modprobe, "virtio_pci", "9pnet_virtio", "9p"], text=True)
    modules = [path.rpartition("/")[2] for path in re.findall(r"insmod (\S+)", needed)]
    for path in [*re.findall(r"insmod (\S+)", needed), shutil.which("busybox")]:
        shutil.copy(path, tree)
    (tree / "init").write_text(INIT.format(modules=" ".join(dict.fromkeys(modules)), folder=folder))
    (tree / "init").chmod(0o755)
    subprocess.run("ls | cpio --quiet -o -H newc > ../initrd", shell=True, cwd=tree, check=True)


def qemu_command(folder, machine, kernel_arguments):
    share = "security_model=none,multidevs=remap"
    virtio = (
        f"disable-legacy=on,mq=on,vectors=6,iommu_platform={'on' if 'iommu' in machine else 'off'}"
    )
    return f"""qemu-system-x86_64 -accel tcg,thread=multi -cpu max -m 2G
        -machine q35,kernel-irqchip=split {machine}
        -nodefaults -display none -serial stdio -no-reboot
        -kernel {KERNEL}/vmlinuz -initrd initrd
        -append 'console=ttyS0 quiet no_timer_check panic=-1 {kernel_arguments}'
        -netdev tap,id=lan,ifname=tap-lan,script=no -device e1000,netdev=lan,addr=3,romfile=
        -netdev tap,id=wan,ifname=tap-wan,script=no,vhost=off,queues=2
        -device virtio-net-pci,netdev=wan,addr=4,romfile=,{virtio}
        -fsdev local,id=root,path=/,readonly=on,{share} -fsdev local,id=lab,path={folder},{share}
        -device virtio-9p-pci,fsdev=root,mount_tag=root,addr=5
        -device virtio-9p-pci,fsdev=lab,mount_tag=lab,addr=6""".replace("\n", " ")


class Guest:
    """Boots, runs the shell's `steps` and then the service, and waits for the first ping."""

    def __init__(self, sites, machine, steps, kernel_arguments="", drop_in=""):
        if not (KERNEL / "vmlinuz").exists():
            pytest.fail("the guest's kernel is missing: run `make test-qemu`", pytrace=False)
        west, self.folder = sites.west, sites.west.lab.folder
        del west.config["control_socket"], west.config["state_directory"]
        west.config["ports"]["lan"]["device"] = LAN_NIC
        west.config["ports"]["wan"] |= {"device": WAN_NIC, "queues": 2}
        west.bridge_to_tap("lan")
        west.bridge_to_tap("wan", "multi_queue")
        west.write()
        sites.east.launch()
        write_guest_files(self.folder, steps, drop_in)
        build_initramfs(self.folder)
        command = qemu_command(self.folder, machine, kernel_arguments)
        self.qemu = qemu = west.start(command, stdin=subprocess.PIPE)
        west.lab.cleanups.callback(qemu.stdin.close)
        wait_until(
            lambda: qemu.poll() is not None or sites.west_host.ping(EAST_HOST[4], count=1, wait=2),
            lambda: f"the first ping:\n{qemu.log}",
            timeout=1800,
        )
        assert qemu.poll() is None, qemu.log

    def read(self, name):
        return (self.folder / name).read_text()

    def stop(self):
        qemu = self.qemu
        qemu.stdin.write(b"\n")
        qemu.stdin.flush()
        wait_until(lambda: "ended with" in qemu.log, lambda: f"the end:\n{qemu.log}", timeout=240)
        assert "ended with success" in qemu.log


def cloud_guest(sites):
    """With no IOMMU, as most clouds' are, and so with the manual's drop-in for the service."""
    page = (ROOT / "docs/nics.md").read_text()
    [drop_in] = re.findall(r"```ini\n(.*?)```", page, re.DOTALL)
    steps = f"""
        modprobe uio_pci_generic
        dpdk-devbind.py --bind=uio_pci_generic {LAN_NIC} {WAN_NIC}
        sysctl vm.nr_hugepages=256
    """
    return Guest(sites, "-smp 2", steps, drop_in=drop_in)
