"""Pages as a browser lays them out, on a phone and on paper."""

import pytest

from esplane.report import plots
from esplane.report.page import Page, Section, Table
from support.pages import check_page, in_browser
from support.paths import ROOT
from support.user import esplane

PHONE, A4 = 390, 717  # pixels, the latter within Chromium's margins
TEXT_MIN = 9


def check_layout(path):
    phone, paper = in_browser(path, PHONE), in_browser(path, A4, printed=True)
    assert min(phone["smallest_text"], paper["smallest_text"]) >= TEXT_MIN
    assert (phone["width"], phone["cut_text"]) == (PHONE, [])
    assert (paper["width"], paper["cut_tables"]) == (A4, 0)


@pytest.mark.long
def test_long_names_and_wide_tables_can_be_read(tmp_path):
    names = {"AH sha256 over ESP aes128-sha1, transport, IPComp": 1_234_567, "short": 5}
    row = ["[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:50000"] * 2 + ["1,234,567"] * 9 + ["last"]
    blocks = [
        plots.figure("Bars", lambda axes: plots.draw_bars(axes, names), wide=wide)
        for wide in (False, True)
    ]
    blocks.append(Table("Wide", ["reordered"] * len(row), [row], (0, 1)))
    Page("A page", "", [Section("All", blocks)]).write(tmp_path / "page.html")
    check_layout(tmp_path / "page.html")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "demo -o .",
        f"replay --in {ROOT}/pcap_traces/voip.pcap --inside 192.0.2.0/24 --report report.html",
        f"replay --in {ROOT}/pcap_traces/voip.pcap --inside 192.0.2.0/24 --report report.html"
        " --proposal aes128-sha1 --proposal aes128gcm16",
        "bench --seconds 0.02 --report report.html",
        "bench matrix --only suites --seconds 0.01 --report report.html",
        "sim paper --report report.html",
        "sim explore --runs 12 --count 100 --report report.html",
    ],
)
def test_each_command_s_page(tmp_path, command):
    said = esplane(*command.split(), cwd=tmp_path).stdout
    assert check_page(tmp_path / "report.html", said)
    check_layout(tmp_path / "report.html")
