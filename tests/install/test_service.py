"""The package, installed on a fresh Debian and run by its systemd, in a container."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from support import ike
from support.debian import Debian
from support.netns import wait_until
from support.sites import EAST_HOST, TwoSites

pytestmark = [pytest.mark.slow, pytest.mark.root, pytest.mark.timeout(3600)]

CONFIG = "/etc/esplane/esplane.yaml"
PACKAGE = "/root/esplane.deb"
CAPABILITIES = 0x74E0  # KILL, SETGID, SETUID, NET_BIND_SERVICE, NET_ADMIN, NET_RAW and IPC_LOCK


@pytest.fixture(scope="module")
def debian(package, tmp_path_factory):
    """With no more than the package depends on, and the two packages that IKE needs."""
    system = Debian(tmp_path_factory.mktemp("service"))
    system.copy_in(package, PACKAGE)
    system.run(f"""
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
            systemd {PACKAGE} charon-systemd libstrongswan-standard-plugins \
                libstrongswan-extra-plugins
    """)
    yield system
    shutil.rmtree(system.root)


class Machine:
    """The west gateway of `sites`, as a container in its network namespace."""

    def __init__(self, debian, sites):
        self.debian, self.sites = debian, sites
        self.config = sites.west.config
        del self.config["control_socket"], self.config["state_directory"]

    def boot(self):
        """DPDK does not start without /sys/module, which systemd-nspawn would leave out."""
        self._container = self.sites.west.start(
            f"systemd-nspawn -D {self.debian.root} --register=no --keep-unit --link-journal=no"
            " --boot --capability=CAP_NET_ADMIN,CAP_IPC_LOCK --bind-ro=/sys/module"
            f" --network-namespace-path=/run/netns/{self.sites.west.name}"
        )
        self._container.wait_for("Welcome to")
        pid = self._container.pid
        self._init = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        wait_until(
            lambda: self.run("systemctl is-system-running", False) in ("running", "degraded"),
            lambda: f"the boot:\n{self._container.log}",
            timeout=300,
        )

    def halt(self):
        print(self.run("journalctl -b -u esplane", False))
        self._container.send_signal(signal.SIGTERM)
        self._container.wait(300)

    def run(self, script, check=True):
        enter = ["nsenter", "--all", "--root", "--wd", "--target", self._init]
        return self.sites.west.run([*enter, "sh", "-ec", script], check, timeout=600).strip()

    def configure(self):
        self.debian.copy_in(self.sites.west.write(), CONFIG)

    def unit(self, key, name="esplane"):
        return self.run(f"systemctl show --value -p {key} {name}")

    def check_tunnel(self):
        assert self.run(f"esplane up branch -c {CONFIG}").endswith("branch is up.")
        for address in EAST_HOST.values():
            assert self.sites.west_host.ping(address) == 3


@pytest.fixture
def machine(debian, lab):
    sites = TwoSites(lab).join(ike.ike_tunnel())
    ike.wait_for_charon(sites.east.launch())
    west = Machine(debian, sites)
    west.configure()
    west.boot()
    yield west
    west.run("systemctl disable esplane")
    west.halt()


def test_it_starts_confined_reloads_and_stops(machine):
    assert machine.unit("ActiveState") == "inactive"
    assert machine.unit("ActiveState", "strongswan") == "active"

    machine.run("systemctl start esplane")
    with machine.sites.east.capture("wan") as frames:
        machine.check_tunnel()
    assert ike.leaked(frames) == []
    assert json.loads(machine.run(f"esplane show stats --json -c {CONFIG}"))["packets"]["out"] >= 12
    daemon = machine.unit("MainPID")
    charon = machine.run(f"cat /proc/{daemon}/task/{daemon}/children")
    confined = machine.run(f"cat /proc/{charon}/status")
    assert f"Uid:\t{machine.run('id -u esplane-ike').strip()}\t" in confined
    assert f"CapPrm:\t{0:016x}" in confined
    for pid in daemon, charon:
        status = machine.run(f"cat /proc/{pid}/status")
        assert f"CapBnd:\t{CAPABILITIES:016x}" in status
        assert "NoNewPrivs:\t1" in status
        assert "Read-only" in machine.run(f"touch /proc/{pid}/root/etc/file", check=False)

    machine.config["tunnels"].append(ike.ike_tunnel(name="second", remote_ts="10.2.0.0/16"))
    machine.configure()
    machine.run("systemctl reload esplane")
    assert "second" in machine.run(f"esplane show tunnels -c {CONFIG}")
    assert machine.unit("MainPID") == daemon
    machine.check_tunnel()

    machine.run("systemctl stop esplane")
    assert (machine.unit("Result"), machine.unit("ExecMainStatus")) == ("success", "0")
    machine.run(f"test ! -e /proc/{charon} -a ! -e /run/esplane.sock")
    ike.wait_for_state(machine.sites.east, up=False)
    assert "warning" not in machine.run("journalctl --sync; journalctl -b -u esplane")


def test_a_bad_file_fails_a_reload_and_a_start_with_its_cause(machine):
    machine.run("systemctl start esplane")
    machine.config["default"] = "nonsense"
    machine.configure()

    assert "failed" in machine.run("systemctl reload esplane", check=False)
    machine.check_tunnel()
    assert "failed" in machine.run("systemctl restart esplane", check=False)

    assert (machine.unit("ActiveState"), machine.unit("NRestarts")) == ("failed", "0")
    assert f"{CONFIG}:" in machine.run("journalctl --sync; journalctl -b -u esplane")


def test_it_outlasts_a_reboot_a_crash_and_upgrades(machine):
    machine.run("systemctl enable esplane")
    machine.halt()
    machine.boot()
    assert machine.unit("ActiveState", "strongswan") == "inactive"
    machine.check_tunnel()
    assert machine.unit("Result", "esplane-guard") == "success"
    guarded = int(machine.unit("ExecMainExitTimestampMonotonic", "esplane-guard"))
    assert 0 < guarded <= int(machine.unit("ActiveEnterTimestampMonotonic", "network-pre.target"))

    machine.run("systemctl kill --kill-whom=main --signal=KILL esplane")
    wait_until(
        lambda: (machine.unit("NRestarts"), machine.unit("ActiveState")) == ("1", "active"),
        "the restart",
        timeout=120,
    )
    machine.check_tunnel()

    daemon = machine.unit("MainPID")
    machine.run("dpkg-reconfigure charon-systemd")  # restarts its service, as an upgrade does
    assert machine.unit("MainPID") == daemon
    assert machine.unit("ActiveState", "strongswan") == "inactive"

    machine.run(f"dpkg --install {PACKAGE}")
    assert machine.unit("MainPID") not in (daemon, "0")
    machine.check_tunnel()
