"""The package that `make deb` builds. Here it is only unpacked: test_service installs it."""

import pytest

from support.installed import check_demo, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def root(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    run("dpkg-deb", "--extract", package, folder)
    return folder


@pytest.fixture(scope="module")
def environment(root):
    return {
        "PATH": f"{root}/usr/bin:/usr/bin",
        "PYTHONPATH": f"{root}/usr/lib/python3/dist-packages",
        "PYTHONNOUSERSITE": "1",
        "MANPATH": f"{root}/usr/share/man",
        "MANWIDTH": "200",
        "LANG": "C.UTF-8",
    }


def test_lintian_finds_no_error(package):
    run("lintian", "--fail-on", "error", package)


def test_demo_runs_on_debians_python(environment, tmp_path):
    check_demo(["esplane"], tmp_path, env=environment)


def test_examples_are_valid(root, environment):
    examples = list(root.glob("usr/share/doc/esplane/examples/*.yaml"))
    assert examples
    for example in examples:
        run("esplane", "check", "-c", example, env=environment)


def test_every_command_has_a_man_page(environment):
    listing = run("esplane", "--help", env=environment).partition("Commands:\n")[2]
    names = [line.split()[0] for line in listing.splitlines() if line[2] != " "]
    overview = run("man", "esplane", env=environment)
    assert "replay" in names
    for name in names:
        assert f"esplane-{name}(1)" in overview
        run("man", "--where", f"esplane-{name}", env=environment)
    assert "--lan-in" in run("man", "esplane-replay", env=environment)


def test_bash_completes_a_flag(root, environment):
    script = f"""
        . {root}/usr/share/bash-completion/completions/esplane
        COMP_WORDS=(esplane run --wor) COMP_CWORD=2
        _esplane_completion esplane
        echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", "-c", script, env=environment) == "--workers\n"


def test_unit_is_valid_and_confined(root, environment, tmp_path):
    unit = tmp_path / "esplane.service"
    [packaged] = root.glob("**/systemd/system/esplane.service")
    unit.write_text(packaged.read_text().replace("=/usr/", f"={root}/usr/"))
    verify = "systemd-analyze verify --recursive-errors=no $0 2>&1"
    assert run("sh", "-c", verify, unit, env=environment) == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=35", unit)


def test_programs_are_hardened(root):
    programs = list(root.glob("usr/libexec/esplane/*esplane*"))
    assert len(programs) == 4
    for program in programs:
        elf = run("readelf", "--wide", "-h", "-l", "-d", "--dyn-syms", program)
        for mark in ("DYN (", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail"):
            assert mark in elf, program
        assert " RWE " not in elf, program
        assert "printf_chk" in elf or "printf" not in elf, f"{program} is not fortified"
