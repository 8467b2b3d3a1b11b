"""Fixtures and rules for every test folder."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from support.gateway import Gateway
from support.netns import lab  # noqa: F401
from support.paths import SHARED
from support.peer import Peer
from support.running import Running, Wired
from support.state import lose_memory

# A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root, to make network namespaces")


def forbid_skip_in_ci(report):
    """Only what the CPU lacks excuses a test there, and the reason must start by saying so."""
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith("needs a CPU with "):
            report.outcome, report.longrepr = "failed", f"{reason}, and CI may not skip it"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip_in_ci((yield))


@pytest.fixture(scope="session")
def shared():
    """The folder of other projects' captures and vectors, which a user's clone lacks."""
    if not SHARED.is_dir():
        pytest.skip(f"needs the public captures and vectors in {SHARED}")
    return SHARED


@pytest.fixture
def gateway(tmp_path):
    """A gateway with one aes128-sha1 tunnel, until the test calls configure()."""
    return Gateway(tmp_path)


@pytest.fixture
def tunnel(gateway):
    return gateway.tunnels[0]


@pytest.fixture
def peer(tunnel):
    """The far end of that tunnel."""
    return Peer(tunnel)


@pytest.fixture
def running(tmp_path):
    """A gateway that needs no root, not yet started."""
    with tempfile.TemporaryDirectory() as short:  # a socket's path must be short
        gateway = Running(tmp_path, Path(short) / "control")
        with gateway.cleanups:
            yield gateway
            gateway.kill()
    lose_memory(tmp_path)


@pytest.fixture
def wired(lab):  # noqa: F811
    """A gateway that the test sends packets through, not yet started."""
    return Wired(lab)
