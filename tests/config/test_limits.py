"""The stated limits: what is within them loads, and what is past them is refused."""

import subprocess

import pytest

from support.parser import refusal, warnings
from support.paths import ESPLANED


def hub(count):
    return "x-t: &t {local: 203.0.113.1, remote: any, local_ts: 192.0.2.0/24, ike: {psk: x}}\n" + (
        "tunnels:\n"
        + "".join(
            f"- {{<<: *t, name: t{i}, remote_ts: 10.{i >> 16}.{i >> 8 & 255}.{i & 255}}}\n"
            for i in range(count)
        )
    )


def test_the_last_of_100_000_tunnels_is_still_checked_for_shadows():
    last = "- {<<: *t, name: last, remote_ts: 10.0.0.6/31}"
    assert 'tunnel "t6" on line 9 and others take it' in refusal(hub(99_999) + last)


def test_one_tunnel_more_is_refused():
    assert "the limit is 100000" in refusal(hub(100_001))


def test_warnings_are_bounded():
    found = warnings("policies:\n" + "- action: bypass\n" * 1000)
    assert len(found) == 101
    assert "left out" in found[-1]


def test_rules_too_varied_to_compare_say_so():
    """Each wide rule is hidden only by all the narrow ones together."""
    narrow = "".join(f"- {{action: bypass, local_port: {i}}}\n" for i in range(1, 20_001))
    wide = "".join(f"- {{action: bypass, local_port: 1-{20_000 - i}}}\n" for i in range(250))
    assert not warnings("policies:\n" + narrow)
    assert sum("not checked" in each for each in warnings("policies:\n" + narrow + wide)) == 1


@pytest.mark.parametrize("level", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_aliases_cannot_expand_without_bound(level):
    levels = "".join(f"x-{i}: &a{i + 1} {level.format(f'*a{i}')}\n" for i in range(40))
    assert "aliases expanded" in refusal("x-a: &a0 {a: b}\n" + levels)


@pytest.mark.parametrize("opening", ["[", "{a: ", "- "])
def test_deep_nesting_is_refused(opening):
    assert "32 levels" in refusal(opening * 1_000_000)


def test_lists_cannot_multiply_without_bound():
    ports = list(range(1, 1001))
    policy = {"action": "bypass", "local_port": ports, "remote_port": ports}
    assert "1000000 selectors" in refusal({"policies": [policy]})


def test_an_endless_file_is_refused():
    done = subprocess.run([ESPLANED, "check", "-c", "/dev/zero"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "128 MiB" in done.stderr
