"""jsonschema, judging by `esplane schema`, takes what the parser takes and finds slips."""

import json

import jsonschema
import pytest
import yaml

from support.config import Tunnel
from support.parser import SITE, check, parse
from support.paths import ROOT
from support.user import esplane


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(esplane("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_good_files_pass_as_written_and_as_printed(validator):
    stored = ROOT / "tests/stored/0.1.0/site.yaml"
    texts = [path.read_text() for path in (stored, *(ROOT / "examples").glob("*.yaml"))]
    for text in *texts, yaml.dump({"tunnels": Tunnel(interface="one").settings()}):
        if check(text).returncode == 0:
            validator.validate(parse(text))
        validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("remote_ts", "remote_tss"),
        ("    remote: 203.0.113.2\n", ""),
        ("    esp:", "    mtu: 67\n    esp:"),
        ("    esp:", "    mode: tunel\n    esp:"),
        ("    esp:", "    udp_encap: perhaps\n    esp:"),
        ("tunnels:", "ports: {lan: {vlan: 4095}}\ntunnels:"),
    ],
)
def test_a_slip_fails_both(validator, right, wrong):
    text = SITE.replace(right, wrong)
    assert check(text).returncode == 2
    assert not validator.is_valid(yaml.safe_load(text))
