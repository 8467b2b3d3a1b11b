"""Each name that a tour of the code gives is in the file that it gives."""

import re

import pytest

from support.manual import prose
from support.paths import ROOT

PAGE = prose(ROOT / "docs/extending.md")
PATH = prose(ROOT / "docs/packet-path.md")
ROWS = re.findall(r"^\| `(\S+)` \| (.*) \|$", PAGE + PATH, re.M)


def names(text):
    return re.findall(r"`(\w+)(?:\(\))?`", text)


@pytest.mark.parametrize(("path", "advice"), ROWS, ids=[path for path, _ in ROWS])
def test_a_rows_names_are_in_its_file(path, advice):
    assert set(names(advice)) <= set(re.findall(r"\w+", (ROOT / path).read_text()))


@pytest.mark.parametrize("section", PAGE.split("\n## ")[1:], ids=lambda text: text.split("\n")[0])
def test_a_sections_names_are_in_its_files(section):
    code = "".join((ROOT / path).read_text() for path in re.findall(r"`(\w+/\S+)`", section))
    assert names(section)
    assert set(names(section)) <= set(re.findall(r"\w+", code))
