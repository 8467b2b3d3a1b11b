"""pip installs a command that needs no checkout."""

import os
import subprocess
import sys
import zipfile

import pytest

from support.ike import ike_tunnel
from support.installed import check_demo, run
from support.paths import ROOT
from support.sites import TwoSites

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PROGRAMS = {f"esplane/libexec/{name}" for name in ("esplaned", "esplane-bench", "esplane-sim")}


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder


@pytest.fixture(scope="module")
def wheel(venv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(venv / "bin/pip", "wheel", "--no-deps", "-w", folder, ROOT)
    (path,) = folder.iterdir()
    return path


def install(venv, source):
    run(venv / "bin/pip", "uninstall", "-y", "esplane")
    run(venv / "bin/pip", "install", "--no-compile", source)


def test_wheel_holds_every_module_and_data_file_and_no_c(wheel):
    wanted = set(run("git", "ls-files", "esplane", cwd=ROOT).split())
    held = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("esplane/")}
    assert held == wanted | PROGRAMS | {"esplane/libexec/ixp2400.yaml"}


def test_demo_runs_from_a_wheel(venv, wheel, tmp_path):
    install(venv, wheel)
    check_demo([venv / "bin/esplane"], tmp_path)


@pytest.mark.root
def test_ike_tunnel_says_what_pip_does_not_install(venv, wheel, lab):
    install(venv, wheel)
    west = TwoSites(lab).join(ike_tunnel()).west
    west.process = west.start([venv / "bin/esplane", "run", "-c", west.write()])
    advice = "pip does not install; in a clone, `make` builds it and `make deb` packages it"

    assert advice in west.ready().run(
        [venv / "bin/esplane", "up", "branch", "-c", west.path], False
    )
    assert west.process.log.count(advice) == 1


def test_library_missing_at_run_time_is_named(venv, wheel):
    install(venv, wheel)
    (daemon,) = venv.glob("lib/*/site-packages/esplane/libexec/esplaned")
    daemon.write_bytes(daemon.read_bytes().replace(b"libIPSec_MB.so", b"libNotThere.so"))
    done = subprocess.run([venv / "bin/esplane", "--version"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs the shared library libNotThere.so" in done.stderr


def test_demo_runs_from_a_git_url(venv, tmp_path):
    install(venv, f"git+{ROOT.as_uri()}")
    check_demo([venv / "bin/esplane"], tmp_path)


def test_library_missing_at_build_time_is_named(venv, tmp_path):
    done = subprocess.run(
        [venv / "bin/pip", "wheel", "--no-deps", "-w", tmp_path, ROOT],
        env=os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "apt install pkg-config libdpdk-dev" in done.stderr
