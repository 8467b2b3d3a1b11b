"""The README's two commands and the linters, in a clone on each Debian that has only make."""

import shutil

import pytest

from support.debian import RELEASES, Debian
from support.installed import run
from support.paths import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.root, pytest.mark.timeout(7200)]

CLONE = "/root/esplane"


@pytest.fixture(scope="module", params=RELEASES)
def fresh(request, tmp_path_factory):
    """After a failure it is left in place, to look into."""
    system = Debian(tmp_path_factory.mktemp("fresh"), request.param)
    run("git", "clone", "--no-hardlinks", ROOT, system.path(CLONE))
    yield system
    if not request.session.testsfailed:
        shutil.rmtree(system.root)


def test_make_demo(fresh):
    output = fresh.run(f"make -C {CLONE} demo")
    assert "came out of the far gateway intact and in order" in output
    assert "<svg" in fresh.path(f"{CLONE}/esplane-demo/report.html").read_text()
    assert fresh.path(f"{CLONE}/build/libstrongswan-esplane.so").exists(), output


def test_make_test(fresh):
    assert " passed" in fresh.run(f"make -C {CLONE} test-all")


def test_make_deb(fresh):
    install = f"apt-get install -y --no-install-recommends {CLONE}/dist/esplane_*.deb"
    output = fresh.run(f"make -C {CLONE} deb; {install}; cd /tmp; esplane demo")
    assert "came out of the far gateway intact and in order" in output


# Each release of clang-format lays the code out a little differently.
@pytest.mark.parametrize("fresh", RELEASES[:1], indirect=True)
def test_make_lint(fresh):
    assert "Success: no issues found" in fresh.run(f"make -C {CLONE} lint")
