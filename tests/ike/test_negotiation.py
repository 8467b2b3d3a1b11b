"""What charon is told, what it agrees to, and who else can talk to it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, summarize_address_range
from pathlib import Path

import pytest

from support import ike
from support.ike import ike_tunnel
from support.sites import WEST_HOST, TwoSites

pytestmark = pytest.mark.root

# Replaces the east's connection, since our own configuration has no ranges.
WITH_RANGE = """
connections {
    branch {
        local { auth = psk \n}
        remote { auth = psk \n}
        children {
            branch {
                reqid = 1
                local_ts = 198.51.100.100-198.51.100.150
                remote_ts = 192.0.2.0/24
                esp_proposals = aes256gcm16
            }
        }
    }
}
"""


@pytest.fixture
def sites(lab):
    return ike.start(TwoSites(lab).join(ike_tunnel()))


def test_a_range_of_addresses_is_carried_exactly(sites, lab):
    sites.east.config["tunnels"][0]["ike"]["start"] = "never"  # or it would ask for the rest
    sites.east.reload()
    (lab.folder / "range.conf").write_text(WITH_RANGE)
    ike.swanctl(sites.east, f"--load-conns --file {lab.folder}/range.conf")
    sites.west.ask("up", name="branch")
    prefixes = summarize_address_range(ip_address("198.51.100.100"), ip_address("198.51.100.150"))
    expected = [f"192.0.2.0/24 <-> {prefix}" for prefix in prefixes]
    assert [sa["selectors"] for sa in ike.status(sites.west)["sas"]] == [expected] * 2
    assert sites.east_host.ping(WEST_HOST[4], count=1, wait=0.3) == 0


def test_tfc_padding_is_not_turned_down(sites):
    log = ike.swanctl(sites.west, "--initiate --child branch")
    assert "parsed IKE_AUTH response" in log and "TFC" not in log


def test_vici_is_open_to_its_owner_alone(sites):
    assert Path(sites.west.config["control_socket"] + ".vici").stat().st_mode & 0o777 == 0o600


def test_a_reload_waits_for_charon_and_passes_on_its_refusal(sites, lab):
    settings = ike.Authority(lab.folder).issue("west.example", "east.example") | {"psk": None}
    key = Path(settings["private_key"])
    lines = key.read_text().splitlines(keepends=True)
    key.write_text("".join([lines[0], "AAAA\n", lines[-1]]))
    sites.west.config["tunnels"] = [ike_tunnel(settings)]
    [pid] = ike.charon_pids(sites.west)
    os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(sites.west.reload)
        try:
            with pytest.raises(TimeoutError):
                reload.result(0.5)
        finally:
            os.kill(pid, signal.SIGCONT)
        [warning] = reload.result()["warnings"]
    assert warning.startswith('strongSwan refused the settings of "branch": parsing')
