"""Every link, file, make target, command and flag that the manual names exists."""

import functools
import re
import subprocess
from pathlib import Path

import click
import pytest

from esplane.cli.main import esplane
from support.manual import PAGES, code_spans, prose, shell_lines
from support.paths import ESPLANED, ROOT

FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z\d-]*")
OTHERS = {"--single-sa", "--capability", "--bind-ro", "--sysctl"}  # ipsec-secgw, nspawn, Docker
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), path


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / path for path, _ in links(PAGES[0])}


@each_page
def test_files_and_make_targets_exist(page):
    makefiles = [ROOT / "Makefile", *ROOT.glob("*/targets.mk"), *ROOT.glob("tests/*/targets.mk")]
    targets = re.findall(r"^([\w-]+):", "".join(map(Path.read_text, makefiles)), re.M)
    made = [
        path
        for line in (ROOT / ".gitignore").read_text().split()
        for path in ROOT.glob(line.strip("/"))
    ]
    sources = {path.name for path in ROOT.iterdir() if path not in made}
    for text in code_spans(page) + shell_lines(page):
        if named := re.match(r"(?:sudo )?make ([\w-]+)", text):
            assert named[1] in targets
        for word in text.split():
            if re.fullmatch(r"[\w.-]+/[\w./*-]*", word) and word.split("/")[0] in sources:
                assert any(ROOT.glob(word.rstrip("/"))), word


def subcommands(command):
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    return {name: command.get_command(context, name) for name in command.list_commands(context)}


def flags_of(command):
    options = [name for each in command.params for name in each.opts + each.secondary_opts]
    return {"--help", *options}


def flags_under(command):
    return flags_of(command).union(*map(flags_under, subcommands(command).values()))


@functools.cache
def daemon_flags():
    return set(FLAG.findall(subprocess.check_output([ESPLANED, "--help"], text=True)))


def unknown_words(arguments):
    """A word that follows a group's name directly must be one of its commands."""
    command, words = esplane, arguments.split()
    while words and subcommands(command) and re.fullmatch(r"[a-z]+", words[0]):
        if words[0] not in subcommands(command):
            return {words[0]}
        command = subcommands(command)[words.pop(0)]
    return set(FLAG.findall(" ".join(words))) - flags_of(command)


@each_page
def test_commands_and_flags_exist(page):
    for text in code_spans(page) + shell_lines(page):
        if ours := re.search(r"(?:^|bin/|\) \| |sudo )esplane (.*?)(?: \| |$)", text):
            assert not unknown_words(ours[1]), text
        elif re.match(r"(build/)?esplaned ", text):
            assert set(FLAG.findall(text)) <= daemon_flags(), text
        elif text.startswith("--"):
            assert set(FLAG.findall(text)) - OTHERS <= flags_under(esplane) | daemon_flags(), text


def test_a_wrong_command_or_flag_would_be_noticed():
    assert unknown_words("sim explore --report x --loop 2") == {"--loop"}
    assert unknown_words("bench dance") == {"dance"}
