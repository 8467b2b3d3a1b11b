"""The tree keeps the shape that the table of folders in docs/architecture.md gives it."""

import collections
import graphlib
import re
import subprocess
from pathlib import Path

import pytest

from support.paths import ROOT

TABLE = (ROOT / "docs/architecture.md").read_text().partition("## Folders")[2].partition("\n## ")[0]
ROWS = [re.findall(r"`([\w/]+)/`", cell) for cell in re.findall(r"^\| (`[^|]+)\|", TABLE, re.M)]
RANK = {Path(folder): rank for rank, row in enumerate(ROWS) for folder in row}
SOURCES = [
    path.relative_to(ROOT)
    for top in sorted({folder.parts[0] for folder in RANK} | {"tests"})
    for pattern in ("*.[ch]", "*.py")
    for path in (ROOT / top).rglob(pattern)
    if path.name != "__init__.py" or path.parent.name != "esplane"
]
PRODUCT = [path for path in SOURCES if path.parts[0] != "tests"]

FILES_MAX = 27


def layer(path):
    """The folder of the table that holds this path, or None."""
    return next((folder for folder in (path, *path.parents) if folder in RANK), None)


def uses(path):
    """The project's headers or packages that a file names."""
    text = (ROOT / path).read_text()
    if path.suffix != ".py":
        return [Path(header) for header in re.findall(r'^#include "(.+/.+)"', text, re.M)]
    names = re.findall(r"^ *(?:from|import) esplane\.(\w+)", text, re.M)
    for several in re.findall(r"^ *from esplane import ([\w, ]+)", text, re.M):
        names += several.split(", ")
    return [Path("esplane", name) for name in names]


def test_the_table_lists_every_folder_and_no_other():
    assert [str(path) for path in PRODUCT if not layer(path)] == []
    assert [str(folder) for folder in RANK if not (ROOT / folder).is_dir()] == []


def test_a_folder_uses_only_those_in_the_rows_above_it():
    found = [(path, layer(used)) for path in PRODUCT for used in uses(path) if layer(used)]
    pairs = {(str(layer(path)), str(used)) for path, used in found}
    assert {("ctrl/ike", "ctrl/gateway"), ("esplane/cli", "esplane/toolkit")} <= pairs
    upward = {
        (str(path), str(used))
        for path, used in found
        if used != layer(path) and RANK[used] >= RANK[layer(path)]
    }
    assert upward == set()


def test_a_private_header_stays_in_its_folder():
    found = [(path, used) for path in PRODUCT for used in uses(path) if used.name == "private.h"]
    assert found
    assert [str(path) for path, used in found if path.parent != used.parent] == []


def test_no_folder_has_more_than_about_25_source_files():
    counts = collections.Counter(str(path.parent) for path in SOURCES)
    assert {name: n for name, n in counts.items() if n > FILES_MAX} == {}


def symbols(source, which):
    built = ROOT / f"build/ctrl/libctrl.a.p/{source.parent.name}_{source.name}.o"
    return set(subprocess.check_output(["nm", "-gj", which, built], text=True).split())


@pytest.mark.parametrize("folder", ["gateway", "socket", "manual", "charon", "ike"])
def test_the_files_of_a_folder_call_each_other_in_no_circle(folder):
    sources = sorted((ROOT / "ctrl" / folder).glob("*.c"))
    home = {name: path.name for path in sources for name in symbols(path, "--defined-only")}
    calls = {
        path.name: {home[name] for name in symbols(path, "--undefined-only") if name in home}
        for path in sources
    }
    assert any(calls.values())
    graphlib.TopologicalSorter(calls).prepare()  # its CycleError names the files
