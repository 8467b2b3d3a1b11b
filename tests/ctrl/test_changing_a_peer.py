"""One spoke's file, reload --dry-run, and show config."""

import json

import yaml

from support.config import Tunnel
from support.user import esplane, refused


def write_spoke(folder, number, **settings):
    path = folder / f"{number}.yaml"
    path.write_text(yaml.dump({"tunnels": [Tunnel(number, **settings).settings()]}))
    return path


def test_a_dry_run_lists_what_a_reload_then_does(running):
    (spokes := running.folder / "spokes.d").mkdir()
    running.settings["include"] = "spokes.d"
    write_spoke(spokes, 1), write_spoke(spokes, 2)
    config = running.start().config
    before = esplane("show", "config", "-c", config).stdout
    (spokes / "1.yaml").unlink()
    write_spoke(spokes, 2, mtu=1300), write_spoke(spokes, 3)

    assert esplane("reload", "-c", config, "--dry-run").stdout.splitlines() == [
        "Dry run: nothing has changed. Tunnels: 1 added, 1 removed, 1 changed.",
        "Would be added: t3",
        "Would be removed: t1",
        "Would be changed: t2",
        'Would change: tunnel "t2": mtu',
    ]
    assert esplane("show", "config", "-c", config).stdout == before
    assert "reloaded" not in running.log
    assert running.ask("reload")["tunnels"] == {
        "added": ["t3"],
        "removed": ["t1"],
        "changed": ["t2"],
    }
    [last] = {
        (r["file"], r["line"]) for r in running.ask("policies")["policies"] if r["tunnel"] == "t3"
    }
    assert last == (str(spokes / "3.yaml"), 2)


def test_a_dry_run_refuses_what_a_reload_would(running):
    running.start().settings["busy_poll"] = True
    assert "busy_poll needs a restart" in refused("reload", "-c", running.write(), "--dry-run")


def test_show_config_is_what_runs_without_its_keys(running):
    running.settings["policies"] = [{"action": "discard", "remote": "10.0.0.7"}]
    checked = json.loads(esplane("check", "-c", running.start().config, "--json").stdout)
    running.tunnels.append(Tunnel(1))
    text = esplane("show", "config", "-c", running.write()).stdout
    assert yaml.safe_load(text) == checked
    assert json.loads(esplane("show", "config", "-c", running.config, "--json").stdout) == checked
    assert running.tunnels[0].sas["esp", "out"].cipher_key.hex() not in text and "_key" not in text
