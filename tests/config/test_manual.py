"""The examples load, and the reference page says what the parser's tables say."""

import re

import pytest

from support.parser import parse, reference, warnings
from support.paths import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()
EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))
# IKE and quality of service have pages of their own.
SECTIONS = "gateway port tunnel protocol sa lifetime limit interface policy host route"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_loads_with_no_warning_but_of_its_keys(path):
    assert [text for text in warnings(path.read_text()) if "esplane's examples" not in text] == []


@pytest.mark.parametrize(
    "block", re.findall(r"```yaml\n(.*?)```", PAGE, re.S), ids=lambda b: b.split()[0]
)
def test_the_pages_own_examples_load(block):
    assert warnings(block) == []


def test_each_table_of_the_page_is_a_table_of_the_parser():
    tables = re.findall(r"\| key \| default \| meaning \|\n\S+\n((?:\|.*\n)+)", PAGE)
    sections = reference()["sections"]
    for table, name in zip(tables, SECTIONS.split(), strict=True):
        rows = [[cell.strip(" `") for cell in row.split("|")[1:4]] for row in table.splitlines()]
        assert [row[0] for row in rows] == [key["name"] for key in sections[name]]
        for (_, default, meaning), key in zip(rows, sections[name], strict=True):
            assert default == ("required" if key["required"] else key.get("default", ""))
            assert meaning.startswith(key["help"])
            if bounds := re.search(r"From (\d+) to (\d+)", meaning):
                assert (int(bounds[1]), int(bounds[2])) == (key["min"], key["max"])


def test_the_stated_limits_are_the_parsers():
    stated = re.findall(r"\| ([\d,]+)( MiB)?", PAGE.partition("## Limits")[2])
    numbers = [int(number.replace(",", "")) << (20 if unit else 0) for number, unit in stated]
    assert numbers == list(reference()["limits"].values())


@pytest.mark.parametrize(("title", "key"), [("Protocols", "protocol"), ("Ports", "local_port")])
def test_the_listed_names_are_known(title, key):
    names = re.split(r",\s+", re.search(rf"- {title}: (.*?)\.", PAGE, re.S)[1])
    [policy] = parse({"policies": [{"action": "bypass", key: names}]})["policies"]
    assert len(set(policy[key])) == len(names)
