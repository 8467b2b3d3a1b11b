"""Runs the esplane command as a user at a shell would."""

import html
import json
import re
import subprocess
import time

from support.gateway import check_conservation
from support.paths import ESPLANE

# A label names its unit after a comma, unless it is a count or names the bars.
LABEL = re.compile(r".+, .+|packets.*|reason|worker|class|load|design|suite.*")


def esplane(*arguments, status=0, **options):
    done = subprocess.run(
        [ESPLANE, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def refused(*arguments, **options):
    """The message with which bad input was turned away."""
    return esplane(*arguments, status=2, **options).stderr


def replay(folder, *arguments):
    """The terminal summary and the --stats of a replay, whose counters must add up."""
    summary = esplane("replay", *arguments, "--stats", folder / "stats.json").stdout
    stats = json.loads((folder / "stats.json").read_text())
    check_conservation(stats)
    return summary, stats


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
