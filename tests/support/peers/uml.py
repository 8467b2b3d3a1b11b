"""Linux with its own IPsec, as a process: user-mode-linux on this machine's files. Needs root."""

import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

MODULES = """
    ipv6 xfrm_user esp4 esp6 ah4 ah6 ipcomp ipcomp6 xfrm4_tunnel xfrm6_tunnel tun veth dummy
    authenc authencesn hmac xcbc cbc ecb ctr gcm ccm ghash-generic seqiv echainiv deflate
    crypto_null des_generic chacha_generic poly1305_generic chacha20poly1305 sha512_generic
    jitterentropy_rng drbg
"""
BOOT_SECONDS = 120

# The guest runs one script for each line on its console, and answers with the exit status.
INIT = """#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
mount -t hostfs -o {folder} hostfs {folder}
# Else the kernel runs modprobe, in vain, for each new pairing of algorithms.
echo > /proc/sys/kernel/modprobe
mkdir /run/lib && ln -s /usr/lib/uml/modules /run/lib/modules
modprobe -d /run -a {modules} && ip link set lo up
echo "@status $?"
cd {folder}
while read -r name; do
    sh -e "$name.sh" < /dev/null > "$name.out" 2>&1
    echo "@status $?"
done
"""


class Guest:
    """A context manager. The guest sees this machine's files read-only, and can write to `folder`.

    It runs in the named network namespace, or else in an empty one. The taps must exist there,
    and are vec0, vec1 and so on inside.
    """

    def __init__(self, folder, namespace=None, taps=()):
        if not shutil.which("linux.uml"):
            pytest.fail("user-mode-linux is missing: `make test` installs it", pytrace=False)
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.console = b""
        self._scripts = 0
        init = self.folder / "init"
        init.write_text(INIT.format(folder=self.folder, modules=" ".join(MODULES.split())))
        init.chmod(0o755)
        self._command = [
            *(["ip", "netns", "exec", namespace] if namespace else ["unshare", "--net"]),
            *("linux.uml", "mem=256M", f"init={init}", "quiet"),
            *("root=/dev/root", "rootfstype=hostfs", "rootflags=/", "ro"),
            *("con=null", "con0=fd:0,fd:1"),
            *(f"vec{index}:transport=tap,ifname={tap}" for index, tap in enumerate(taps)),
        ]

    def __enter__(self):
        # It holds a Unix socket, whose path must be short. The guest's memory is a file there too.
        self._private = tempfile.TemporaryDirectory(prefix="uml")
        self._process = subprocess.Popen(
            [*self._command, f"uml_dir={self._private.name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=os.environ | {"TMPDIR": self._private.name},
            start_new_session=True,
        )
        try:
            if self._status(BOOT_SECONDS):
                raise RuntimeError(f"the guest did not boot:\n{self.console.decode()}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._private.cleanup()

    def _status(self, timeout):
        deadline, start = time.monotonic() + timeout, len(self.console)
        while True:
            status, line_end, _ = self.console[start:].partition(b"@status ")[2].partition(b"\n")
            if line_end:
                return int(status)
            left = max(deadline - time.monotonic(), 0)
            ready = select.select([self._process.stdout], [], [], left)[0]
            data = self._process.stdout.read(65536) if ready else b""
            if not data:
                raise RuntimeError(f"the guest stopped answering:\n{self.console.decode()}")
            self.console += data

    def run(self, script, timeout=60, check=True):
        """Runs shell commands in `folder`, up to the first that fails, and gives their output.

        Start a daemon with `COMMAND > FILE 2>&1 &`. It ends with the guest.
        """
        self._scripts += 1
        name = f"script{self._scripts}"
        (self.folder / f"{name}.sh").write_text(script)
        self._process.stdin.write(f"{name}\n".encode())
        status = self._status(timeout)
        output = (self.folder / f"{name}.out").read_text()
        if check and status:
            raise RuntimeError(f"exit status {status} in the guest:\n{output}")
        return output
