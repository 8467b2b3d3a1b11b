"""What is allowed, but probably not meant."""

from support.parser import SITE, warnings


def test_a_tunnel_that_a_discard_switches_off_is_pointed_out():
    assert warnings(SITE + "policies: [{action: discard, remote: 198.51.0.0/16}]") == [
        '2: tunnel "branch" is shadowed by the discard policy on line 13, and so never matches'
    ]


def test_a_tunnel_behind_its_own_policy_is_not():
    assert warnings(SITE + "policies: [{action: protect, tunnel: branch}]") == []


def test_a_rule_without_addresses_covers_both_ip_versions():
    assert warnings("policies:\n- action: bypass\n- {action: discard, local: 2001:db8::/32}")
    assert not warnings("policies:\n- {action: bypass, local: 0.0.0.0/0}\n- action: discard")
