"""A disposable Debian that has nothing but make, from this machine's mirror. Needs root."""

import itertools
import os
import platform
import shutil
import ssl
import subprocess
from pathlib import Path

from support.installed import run
from support.paths import ROOT

RELEASES = ("bookworm", "trixie")
RELEASE = platform.freedesktop_os_release().get("VERSION_CODENAME")  # this machine's
CERTIFICATES = "/etc/ssl/outside.crt"
# The mounts are in a namespace of their own, and end with the command.
ENTER = """
mount --bind "$0" "$0" && mount -t proc proc "$0/proc" &&
mount --rbind /sys "$0/sys" && mount --rbind /dev "$0/dev" &&
exec chroot "$0" sh -ec "$1"
"""


def mirror():
    """The one that this machine's apt uses."""
    wanted = ["Label: Debian", f"Codename: {RELEASE}"]
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI)", *wanted).split()
    assert found, f"apt knows no mirror of {RELEASE}: run apt-get update on Debian"
    return found[0]


def bootstrap(root, release):
    """Runs debootstrap only the first time."""
    archive = ROOT / f"build/{release}.tar"
    if archive.exists():
        root.mkdir()
        run("tar", "--numeric-owner", "-xf", archive, "-C", root)
        return
    run("debootstrap", "--variant=minbase", "--include=make", release, root, mirror())
    partial = archive.with_suffix(".partial")
    run("tar", "--numeric-owner", "-cf", partial, "-C", root, ".")
    partial.rename(archive)


class Debian:
    """It lives in FOLDER/root, and each command leaves a log in FOLDER."""

    def __init__(self, folder, release=RELEASE):
        self.root = folder / "root"
        self._logs = (folder / f"command{number}.log" for number in itertools.count(1))
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("PIP_") or name.lower().endswith("_proxy")
        }
        self._environment |= {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root"}
        bootstrap(self.root, release)
        self._take_network_settings()
        self.path("/etc/dpkg/dpkg.cfg.d/disposable").write_text("force-unsafe-io\n")
        # A package's service would otherwise start on this machine's own network.
        self.path("/usr/sbin/policy-rc.d").write_text(
            "#!/bin/sh\n[ -d /run/systemd/system ] || exit 101\n"
        )
        self.path("/usr/sbin/policy-rc.d").chmod(0o755)

    def _take_network_settings(self):
        for name in ("/etc/hosts", "/etc/resolv.conf", "/etc/pip.conf"):
            if Path(name).exists():
                self.copy_in(name, name)
        self.copy_in(os.getenv("PIP_CERT", ssl.get_default_verify_paths().cafile), CERTIFICATES)
        self._environment["PIP_CERT"] = CERTIFICATES
        settings = run("apt-config", "dump", "--no-empty", "Acquire")
        self.path("/etc/apt/apt.conf.d/outside").write_text(settings)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def copy_in(self, source, inside):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, self.path(inside))

    def run(self, script):
        """The output of a shell script that must succeed."""
        command = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", ENTER]
        log = next(self._logs)
        with log.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            status = subprocess.call(
                [*command, self.root, script], env=self._environment, **streams
            )
        output = log.read_text(errors="replace")
        assert status == 0, f"{log} ends:\n{output[-4000:]}"
        return output
