"""The README and the pages under docs/, taken apart."""

import re

from support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^ *```$", re.S | re.M)


def blocks(page, *languages):
    found = FENCED.findall(page.read_text())
    return [re.sub(f"(?m)^{indent}", "", text) for indent, kind, text in found if kind in languages]


def prose(page):
    return FENCED.sub("", page.read_text())


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def shell_lines(page):
    """The lines of its shell blocks, without their prompts and comments."""
    lines = (line for block in blocks(page, "", "sh") for line in block.splitlines())
    return [re.sub(r"^\$ |(^|\s+)#.*", "", line) for line in lines]


def table(page, first_headings):
    """The cells of each row below the heading."""
    paragraphs = page.read_text().split("\n\n")
    [text] = [block for block in paragraphs if block.startswith(f"| {first_headings} |")]
    rows = (line.replace("`", "").split("|")[1:-1] for line in text.splitlines()[2:])
    return [[cell.strip() for cell in row] for row in rows]
