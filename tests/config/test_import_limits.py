"""esplane import never allows what Linux did not. The texts have the form that iproute2 prints."""

import pytest

from support.parser import parse
from support.user import esplane

HERE, THERE = "203.0.113.1", "203.0.113.2"
LAN, FAR, HOST, OTHER = "192.0.2.0/24", "198.51.100.0/24", "198.51.100.9/32", "10.1.0.0/16"
WAYS = ("out", "in", "fwd")


def state(spi, src, dst, more=""):
    return (
        f"src {src} dst {dst}\n\tproto esp spi {spi:#010x} reqid 1 mode tunnel\n"
        f"\treplay-window 32\n\taead rfc4106(gcm(aes)) 0x{f'{spi:04x}' * 10} 128\n{more}"
    )


def policies(remote, priority, ways=WAYS, action="protect", match="", more="", local=LAN):
    text = ""
    for way in ways:
        step = 1 if way == "out" else -1
        text += "src {} dst {} ".format(*(local, remote)[::step]) + f"{match}\n"
        text += f"\tdir {way} {'action block ' * (action == 'block')}priority {priority} \n{more}"
        if action == "protect":
            text += "\ttmpl src {} dst {}\n".format(*(HERE, THERE)[::step])
            text += "\t\tproto esp reqid 1 mode tunnel\n"
    return text


STATES = state(0x1001, HERE, THERE) + state(0x1002, THERE, HERE)
SITE = STATES + policies(FAR, 100)


def rules(dump):
    config = parse(esplane("import", input=dump).stdout)
    own = [("protect", remote) for tunnel in config["tunnels"] for remote in tunnel["remote_ts"]]
    return [(policy["action"], *policy["remote"]) for policy in config["policies"]] + own


@pytest.mark.parametrize(
    ("more", "before"),
    [
        (policies(HOST, 10, action="pass"), [("bypass", HOST)]),
        (policies(HOST, 10, ["out"], "pass"), []),
        (policies(HOST, 10, ["out", "in"], "pass"), []),
        (policies(HOST, 10, ["out"], "pass") + policies(HOST, 200, ["in", "fwd"], "pass"), []),
        (policies(HOST, 10, action="pass", more="\tmark 0x1/0xffffffff \n"), []),
        (policies(OTHER, 10, match="proto icmp type 8 "), [("discard", OTHER)]),
        (policies(OTHER, 10, match="dev eth1 "), [("discard", OTHER)]),
        (policies(OTHER, 10, ["out"]), [("discard", OTHER)]),
        (
            policies(OTHER, 10, WAYS[:2]) + policies(OTHER, 10, ["fwd"], "block"),
            [("discard", OTHER)],
        ),
    ],
)
def test_a_rule_that_would_be_wider_is_left_out_or_discards(more, before):
    assert rules(SITE + more) == [*before, ("protect", FAR)]


def test_a_block_that_wins_in_one_direction_comes_first():
    dump = (
        policies(FAR, 10, ["out"])
        + policies(FAR, 100, ["in"])
        + policies(HOST, 50, ["in"], "block")
    )
    assert rules(STATES + dump) == [("discard", HOST), ("protect", FAR)]


def test_a_bypass_around_a_tunnel_comes_after_it():
    wide = policies("0.0.0.0/0", 10, ["out"], "pass")
    assert rules(SITE + wide) == [("protect", FAR), ("bypass", "0.0.0.0/0")]


def test_a_state_that_no_policy_uses_lets_nothing_in():
    done = esplane("import", input=SITE + state(0x1003, "203.0.113.3", HERE))
    assert len(parse(done.stdout)["tunnels"]) == 1
    assert "no policy uses this state" in done.stderr


def test_a_states_own_selector_is_not_widened():
    narrow = state(0x1002, THERE, HERE, f"\tsel src {HOST} dst {LAN} \n")
    dump = state(0x1001, HERE, THERE) + narrow + policies(FAR, 100)
    assert "narrower selector" in esplane("import", input=dump, status=2).stderr


def test_a_routed_tunnel_joins_no_networks_that_linux_kept_apart():
    marked = {"more": "\tmark 0x1/0xffffffff \n"}
    dump = STATES + policies(FAR, 1, **marked) + policies(OTHER, 1, local="172.16.0.0/24", **marked)
    assert "would also join" in esplane("import", input=dump, status=2).stderr
