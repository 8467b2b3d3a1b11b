"""Pages as a browser lays them out, on a phone and on paper."""

import html
import json
import re
import subprocess

import pytest

from esplane.report import plots
from esplane.report.page import Page, Section, Table
from support.paths import ROOT
from support.user import check_page, esplane

PHONE, A4 = 390, 717  # pixels, the latter within Chromium's margins
TEXT_MIN = 9
MEASURE = """<script>
const page = document.querySelector("iframe");
page.onload = () => {
  const all = query => [...page.contentDocument.querySelectorAll(query)];
  const shown = all("svg text").filter(text => text.getBoundingClientRect().height);
  const size = text => {
    const { a, b } = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
  };
  const outside = text => {
    const [inner, outer] = [text, text.closest("svg")].map(one => one.getBoundingClientRect());
    return inner.left < outer.left - 3 || inner.right > outer.right + 3;
  };
  document.body.textContent = JSON.stringify({
    smallest_text: Math.min(...shown.map(size)),
    cut_text: shown.filter(outside).map(text => text.textContent),
    width: page.contentDocument.documentElement.scrollWidth,
    cut_tables: all(".scrolls").filter(box => box.scrollWidth > box.clientWidth + 1).length,
  });
};
</script>"""


def in_browser(path, width, printed=False):
    """Measures the page in headless Chromium, in a frame so many pixels wide."""
    page = path.read_text()
    if printed:
        page = page.replace("@media print", "@media all").replace("@media screen", "@media print")
    frame = f'<iframe width={width} height=30000 srcdoc="{html.escape(page)}"></iframe>'
    outer = path.with_suffix(".frame.html")
    outer.write_text(f"<!DOCTYPE html><meta charset=utf-8><body>{frame}{MEASURE}")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={path.parent}/browser"]
    command = ["chromium", *options, "--dump-dom", outer.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))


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
