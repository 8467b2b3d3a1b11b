"""esplane lab, on a machine of the test's own: a private /run and a private network."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.manual import shell_lines
from support.netns import wait_until
from support.paths import ESPLANE, ESPLANED, ROOT

pytestmark = pytest.mark.root
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


class Machine:
    def __init__(self, stack):
        self.stack = stack
        script = "mount -t tmpfs none /run && echo && exec cat"
        holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "sh", "-c", script], stdin=subprocess.PIPE, **PIPES
        )
        assert stack.enter_context(holder).stdout.readline() == "\n"
        spaces = ["--mount", "--net", "--root", "--wd"]  # the last two keep it in a chroot
        self.enter = ["nsenter", f"--target={holder.pid}", *spaces, "sh", "-c"]
        stack.callback(self.run, f"{ESPLANE} lab --down")

    def run(self, line):
        return subprocess.run([*self.enter, line], stdin=subprocess.DEVNULL, **PIPES)

    def start(self, line):
        child = self.stack.enter_context(subprocess.Popen([*self.enter, f"exec {line}"], **PIPES))
        self.stack.callback(child.terminate)
        return child

    def lab(self):
        """The command, what it printed, and the processes in its gateways' namespaces."""
        child, printed = self.start(f"{ESPLANE} lab"), ""
        while "Ctrl-C" not in printed:
            line = child.stdout.readline()
            assert line, printed
            printed += line
        pids = self.run("ip netns pids esplane-site-a; ip netns pids esplane-site-b").stdout.split()
        assert len(pids) == 4  # two gateways, each with its charon
        return child, printed, pids

    def assert_clean(self, pids=()):
        assert (
            self.run("find /run -mindepth 1 ! -path /run/netns ! -path '/run/mount*'").stdout == ""
        )
        assert self.run("ip -br link show type veth; ip route").stdout == ""
        wait_until(lambda: not any(map(is_running, pids)), "the gateways to end")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def machine():
    with ExitStack() as stack:
        yield Machine(stack)


def test_the_printed_commands_and_the_tutorials_work_and_ctrl_c_removes_it(machine):
    child, printed, pids = machine.lab()
    assert "64 bytes from 198.51.100.10" in printed
    tutorial = [
        re.sub(r"^sudo (esplane )?", lambda found: f"{ESPLANE} " if found[1] else "", line)
        for line in shell_lines(ROOT / "docs/tutorial.md")
        if line.startswith("sudo ") and " lab" not in line
    ]
    assert set(re.findall(r"(?m)^  sudo (.*)", printed)) < set(tutorial)
    shown = ""
    for line in tutorial:
        if "--client" in line:
            wait_until(lambda: machine.run("ip netns exec esplane-host-b ss -Hlt").stdout, "iperf3")
        done = machine.run(line)
        assert done.returncode == 0, f"{line}\n{done.stdout}"
        shown += done.stdout
    for words in "aes256gcm16", "verdict:", "ESP(spi=", "receiver":
        assert words in shown
    stats = f"{ESPLANE} show stats -c /run/esplane-lab/site-a.yaml"
    wait_until(lambda: "policy_discard" in machine.run(stats).stdout, "the new policy's drop")

    second = machine.run(f"{ESPLANE} lab")
    assert (second.returncode, "already running" in second.stdout) == (1, True)
    assert all(map(is_running, pids))

    child.send_signal(signal.SIGINT)
    assert child.wait() == 0
    machine.assert_clean(pids)


@pytest.mark.parametrize("killed", [False, True], ids=["running", "killed"])
def test_down_removes_it_and_ends_no_other_process(machine, killed):
    child, _, pids = machine.lab()
    shell = machine.start("ip netns exec esplane-site-a sh -c 'echo; exec sleep infinity'")
    shell.stdout.readline()
    if killed:
        child.kill()
        child.wait()
        assert "lab --down" in machine.run(f"{ESPLANE} lab").stdout
    assert machine.run(f"{ESPLANE} lab --down").stdout == "The lab is removed.\n"
    assert child.wait() == (-signal.SIGKILL if killed else 0)
    machine.assert_clean(pids)
    assert shell.poll() is None
    assert machine.run(f"{ESPLANE} lab --down").stdout == "There is no lab.\n"


def test_without_the_ike_plugin_it_says_so_and_leaves_nothing(machine, tmp_path):
    shutil.copy(ESPLANED, tmp_path)
    assert machine.run(f"mount --bind {tmp_path} {ESPLANED.parent}").returncode == 0
    done = machine.run(f"{ESPLANE} lab")
    assert (done.returncode, "libstrongswan-esplane.so is missing" in done.stdout) == (1, True)
    machine.assert_clean()


def test_a_namespace_of_the_same_name_is_left_alone(machine):
    machine.run("ip netns add esplane-host-b")
    assert "is not the lab's" in machine.run(f"{ESPLANE} lab").stdout
    machine.run(f"{ESPLANE} lab --down")
    assert machine.run("ip netns list").stdout.split() == ["esplane-host-b"]


@pytest.mark.parametrize(
    ("prefix", "words"), [("unshare --user", "needs root"), (f"PATH={os.devnull}", "iproute2")]
)
def test_it_names_what_it_lacks(machine, prefix, words):
    done = machine.run(f"{prefix} {ESPLANE} lab")
    assert (done.returncode, words in done.stdout) == (1, True)
    machine.assert_clean()
