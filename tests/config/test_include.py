"""include: joins other files to the main one, and every message names the right file."""

import json

import pytest
import yaml

from support.config import Tunnel
from support.user import esplane, refused


def spoke(number, **settings):
    return yaml.dump({"tunnels": [Tunnel(number).settings() | settings]}, sort_keys=False)


@pytest.fixture
def hub(tmp_path):
    (folder := tmp_path / "etc [1]*" / "spokes.d").mkdir(parents=True)
    (main := folder.parent / "hub.yaml").write_text(spoke(0) + "include: spokes.d\n")
    return main


def names(hub):
    config = json.loads(esplane("check", "-c", hub, "--json").stdout)
    return [tunnel["name"] for tunnel in config["tunnels"]]


@pytest.mark.parametrize("include", ["spokes.d", "spokes.d/*.[yY]*[lL]", "['*.yaml', spokes.d/]"])
def test_files_follow_the_main_one_in_the_order_of_their_names(hub, include):
    hub.write_text(f"include: {include}\n" + spoke(0))
    assert names(hub) == ["t0"]
    for name, text in {
        "b.yml": spoke(1).replace("\n", "\r\n"),
        "a.yaml": "\ufeff" + spoke(2).rstrip(),
        "c.YAML": spoke(3),
        "d.yaml": "# gone for now\n",
        ".a.yaml": "an editor's copy",
        "a.yaml~": "another",
    }.items():
        (hub.parent / "spokes.d" / name).write_text(text)
    assert names(hub) == ["t0", "t2", "t1", "t3"]


def test_a_file_uses_the_main_ones_anchors_and_its_own_folder(hub):
    hub.write_text("x-all: &all {local: 203.0.113.1, local_ts: 10.0.0.0/16}\ninclude: spokes.d\n")
    (key := hub.parent / "spokes.d/a.psk").write_text("hW3kq9ZtB7xLm2Vd8RcN5pYs")
    key.with_suffix(".yaml").write_text(
        "policies: {action: protect, tunnel: a, local: 10.0.0.0/16, remote: 10.9.0.0/16}\n"
        "tunnels:\n- <<: *all\n  name: a\n  remote: 198.18.0.9\n  remote_ts: 10.1.0.0/16\n"
        "  ike: {psk_file: a.psk}\n"
    )
    config = json.loads(esplane("check", "-c", hub, "--json").stdout)
    assert config["tunnels"][0]["local"] == "203.0.113.1"
    assert config["tunnels"][0]["ike"]["psk_file"] == str(key)
    assert config["policies"][0]["tunnel"] == "a"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (spoke(2, remote="nowhere"), 4, "remote must be"),
        ("\n\ntunnels: [", 4, "bad YAML"),
        ("\nports: {}", 2, 'unknown key "ports"; the keys here are tunnels, policies'),
        ("include: other", 1, "unknown key"),
        (spoke(2, name="t1"), 2, "spokes.d/a.yaml has it too"),
        ("policies:\n- {action: protect, tunnel: t9}", 2, "t9"),
        ("tunnels:\n- *none", 2, "no anchor"),
    ],
)
def test_an_error_names_its_file_and_line(hub, text, line, cause):
    for name, contents in {"a": spoke(1), "b": text, "c": spoke(3)}.items():
        (hub.parent / f"spokes.d/{name}.yaml").write_text(contents)
    message = refused("check", "-c", hub)
    assert f"spokes.d/b.yaml:{line}: " in message and cause in message


@pytest.mark.parametrize("include", ["spoke.d", "spoke.d/*.yaml", "none.yaml", "/dev/zero"])
def test_what_is_missing_is_refused_and_not_taken_for_empty(hub, include):
    hub.write_text(f"\ninclude: {include}")
    assert "hub.yaml:2: cannot include" in refused("check", "-c", hub)


def test_no_output_overwrites_an_included_file(hub):
    (included := hub.parent / "spokes.d/a.yaml").write_text(spoke(1))
    assert "would overwrite" in refused("trace", "-c", hub, "--pcap", included)
