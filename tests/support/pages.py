"""What every HTML page owes its reader, and a browser to look at one with."""

import html
import json
import re
import subprocess
import time

# A label names its unit after a comma, unless it is a count or names the bars.
LABEL = re.compile(r".+, .+|packets.*|reason|worker|class|load|design|suite.*")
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


def words_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def check_page(path, terminal=""):
    """Its date, its command, the terminal's warnings and its axes. Gives the number of charts."""
    page = path.read_text()
    assert re.search(
        rf"<time [^>]*>({time.localtime().tm_year}|{time.localtime().tm_year - 1})-", page
    )
    assert re.search(r"<code>esplane \w+", page)
    for warning in re.findall(r"^warning: (.*)", terminal, re.M):
        assert " ".join(warning.split()) in words_of(page)
    drawings = re.findall(r"<svg.*?</svg>", page, re.S)
    for drawing in drawings:
        labels = [words_of(one) for one in re.findall(r'id="[xy]-label">(.*?)</g>', drawing, re.S)]
        assert len(labels) == 2 and all(map(LABEL.fullmatch, labels)), labels
    return len(drawings) // 2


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
