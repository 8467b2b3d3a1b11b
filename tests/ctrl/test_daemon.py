"""esplaned's own flags, files and exit statuses."""

import pytest

from support import pcap
from support.config import Tunnel


@pytest.fixture
def capture(gateway, tunnel):
    return pcap.write_packets(gateway.folder / "in.pcap", [tunnel.outbound()] * 100)


def test_a_bad_flag_or_file_is_one_line_and_exit_2(gateway, capture):
    folder, before = gateway.folder, capture.read_bytes()
    cases = {
        "--workers takes a whole number from 1 to 32": ["--workers", "0"],
        "--loop takes a whole number": ["--loop", "-1"],
        "--pps takes a number": ["--pps", "nan"],
        "give --topspeed or --mbps, not both": ["--topspeed", "--mbps", "1"],
        "--json is not a flag of replay": ["--json"],
        "--dance is not a flag": ["--dance"],
        "--stats needs a value": ["--stats"],
        '"stray" follows no flag': ["stray"],
        "absent.pcap: No such file": ["--wan-in", folder / "absent.pcap"],
    }
    for cause, flags in cases.items():
        done = gateway.run("--lan-in", capture, *flags)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), cause
        assert cause in done.stderr
    assert capture.read_bytes() == before


@pytest.mark.parametrize("flag", ["--wan-out", "--stats"])
def test_a_full_disk_is_exit_1(gateway, capture, flag):
    done = gateway.run("--lan-in", capture, "--topspeed", flag, "/dev/full")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-1].startswith("/dev/full: ")


def test_the_log_says_where_the_stages_run_and_a_profile_times_them(gateway, capture):
    result = gateway.replay(lan=capture, workers=2, flags=["--profile"])
    for words in "crypto: ", "memory: ", "rx", "worker2", "tx":
        assert words in result.stderr
    assert min(result.stats["stage_ns"].values()) > 0


def test_an_ike_tunnels_stand_in_keys_open_in_the_peers_replay(gateway):
    near = Tunnel(esp=None, ike={"psk": "a secret that is long enough to pass"})
    gateway.configure(near)
    sent = gateway.replay(lan=[near.outbound()])
    assert any("throwaway keys" in warning for warning in sent.stats["warnings"])

    gateway.configure(near.far_end())
    assert gateway.replay(wan=sent.wan).lan == [near.carried(near.carried(near.outbound()))]

    gateway.configure(near.far_end(ike={"psk": "a secret that is long enough to pasS"}))
    assert gateway.replay(wan=sent.wan).drops == {"bad_icv": 1}


def test_without_a_pre_shared_key_the_stand_in_keys_are_random(gateway):
    near = Tunnel(esp=None, ike={"psk_file": "missing"})
    gateway.configure(near)
    sent = gateway.replay(lan=[near.outbound()])
    gateway.configure(near.far_end())
    assert gateway.replay(wan=sent.wan).drops == {"bad_icv": 1}
