"""The manual's configurations load, and its commands run as they are written."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest

from support import ip, pcap
from support.manual import PAGES, blocks, shell_lines
from support.parser import check
from support.paths import ESPLANE, ROOT

A_TUNNEL = "tunnels:\n  - name: t\n    local: 203.0.113.1\n    remote: any\n    interface: t0\n"
NEEDS_MORE_THAN_FILES = re.compile(
    r"esplane (clean|guard|doctor|run|show|events|reload|trace|up|down|rekey)|/etc/|--ports|--dask"
)
IS_SLOW = re.compile(r"esplane (bench|sim (explore|dataplane|paper|fit))|--timeline|--duration")


def test_every_configuration_passes_the_check():
    pages = [page for page in PAGES if page.name != "tasks.md"]  # whose files are tried together
    found = [(page.name, block) for page in pages for block in blocks(page, "yaml")]
    assert len(found) >= 10
    for name, block in found:
        is_part_of_a_tunnel = block.startswith(" ")
        indented = textwrap.indent(textwrap.dedent(block), "    ")
        done = check(A_TUNNEL + indented if is_part_of_a_tunnel else block)
        assert done.returncode == 0, f"{name}: {done.stderr}"


def test_the_spoke_of_the_tasks_page_joins_its_hub(tmp_path):
    page = ROOT / "docs/tasks.md"
    (tmp_path / "spokes.d").mkdir()
    for name, text in zip(("esplane", "spokes.d/oslo"), blocks(page, "yaml"), strict=True):
        (tmp_path / f"{name}.yaml").write_text(text)
    [make_key] = [line for line in shell_lines(page) if "openssl" in line]
    script = f"{make_key}; {ESPLANE} check -c esplane.yaml"
    assert "ok, 1 tunnel" in subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)


def commands(page):
    ours = [line for line in shell_lines(page) if re.match(r"(esplane|sed) ", line)]
    return [line for line in ours if not NEEDS_MORE_THAN_FILES.search(line)]


def sessions():
    for page in PAGES:
        quick = [line for line in commands(page) if not IS_SLOW.search(line)]
        if quick:
            yield pytest.param(page, quick, id=page.name)
        if slow := [line for line in commands(page) if line not in quick]:
            marks = [pytest.mark.slow, pytest.mark.timeout(1800)]
            yield pytest.param(page, slow, id=f"{page.name}-slow", marks=marks)


@pytest.fixture
def readers_folder(tmp_path):
    """The files that the manual takes its reader to have."""
    hosts = ["10.1.1.1", "192.0.2.10"]
    packets = [ip.udp(host, "198.51.100.7", 100 + 20 * n) for n in range(50) for host in hosts]
    for name in "office.pcap", "captured.pcap":
        pcap.write_packets(tmp_path / name, packets)
    shutil.copy(ROOT / "examples/qos.yaml", tmp_path / "site.yaml")
    return tmp_path


@pytest.mark.parametrize(("page", "lines"), list(sessions()))
def test_commands_run_as_written(readers_folder, page, lines):
    """A line after a prompt shows a refusal, whose message must then be the page's."""
    environment = os.environ | {"PATH": f"{ESPLANE.parent}:{os.environ['PATH']}"}
    for line in lines:
        done = subprocess.run(
            line, shell=True, cwd=readers_folder, env=environment, capture_output=True, text=True
        )
        shown = re.search(rf"^\$ {re.escape(line)}\n(.*\n)", page.read_text(), re.M)
        if shown:
            assert (done.returncode, done.stderr) == (2, shown[1])
        else:
            assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_the_hub_example_grows_to_200_spokes_by_a_line_each(gateway):
    head, _, spokes = (ROOT / "examples/hub.yaml").read_text().partition("tunnels:\n")
    first, numbers = spokes.splitlines(keepends=True)[0], range(1, 201)
    lines = [
        first.replace("oslo", f"spoke{n}")
        .replace(".100.1", f".100.{n}")
        .replace("10.1.", f"10.{n}.")
        for n in numbers
    ]
    head = re.sub(r"cores: .*\n", "", head)  # this machine may not have them
    gateway.config.write_text(f"{head}tunnels:\n{''.join(lines)}")

    result = gateway.replay([ip.udp("10.0.0.5", f"10.{n}.0.5") for n in numbers])

    assert [(packet[9], packet[19]) for packet in result.wan] == [(ip.ESP, n) for n in numbers]
