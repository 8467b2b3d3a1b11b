"""A file as people and their editors save it means what the clean one does."""

import re

import pytest

from support.parser import SITE, parse

CLEAN = SITE + "\n# the café\npolicies:\n  - {action: discard, local: [0.0.0.0/0, ::/0]}\n"
FORMS = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 LE": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "long UTF-16": ("# \u65e5\U0001f511\n" * 9000 + CLEAN.replace(" ", "\u00a0")).encode("utf-16"),
    "upper case": CLEAN.upper().replace("BRANCH", "branch"),
    "tabs after colons": CLEAN.replace(": ", ":\t"),
    "tabs at line ends": CLEAN.replace("\n", "\t\n"),
    "tab before a comment": CLEAN.replace("#", "\t#"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0").replace("\n", "\u00a0\n"),
    "zero-width spaces": CLEAN.replace("\n", "\u200b\n"),
    "curly quotes": re.sub('"(.*)"', "\u201c\\1\u201d", CLEAN),
    "curly single quotes": re.sub('"(.*)"', "\u2018\\1\u2019", CLEAN),
    "Markdown fence": f"```yaml\n{CLEAN}```\n",
    "document marks": f"---\n{CLEAN}...\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_same_configuration(form):
    assert parse(FORMS[form]) == parse(CLEAN)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Zürich – Łódź", "Zürich – Łódź"),  # noqa: RUF001
        ("O\u2019Hare  west", "O\u2019Hare  west"),
        ("'it''s: \u00a0\u201cx\u201d'", "it's: \u00a0\u201cx\u201d"),
        ('"a\\": \u00a0[::/0] # b"', 'a": \u00a0[::/0] # b'),
        ("<b>&%s</b>", "<b>&%s</b>"),
    ],
)
def test_text_inside_a_value_is_left_alone(written, meant):
    assert parse(SITE.replace("branch", written))["tunnels"][0]["name"] == meant
