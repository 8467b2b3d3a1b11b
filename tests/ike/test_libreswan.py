"""Debian's libreswan at the far end, on Linux's own IPsec. It takes one pair of networks an SA."""

import contextlib

import pytest

from support.ike import PSK, ike_tunnel, spis, status, wait_for_answer
from support.netns import Lab, wait_until
from support.paths import ROOT
from support.peers.uml import Guest
from support.sites import EAST_LAN, EAST_WAN, WEST_WAN, TwoSites

pytestmark = [pytest.mark.root, pytest.mark.long]

PROGRAMS = ROOT / "build/libreswan/usr/libexec/ipsec"
HALVES = ["198.51.100.0/25", "198.51.100.128/25"]
SECOND_HOST = "198.51.100.200"
PPK = {"id": "ppk.example", "key": "a post-quantum key of some length"}
CONNECTION = """
conn net{number}
    authby=secret
    ppk=permit
    left={east}
    leftsubnet={half}
    right={west}
    rightsubnet=192.0.2.0/24
    leftupdown=/bin/true
"""
SECRETS = f"""
{EAST_WAN[4]} {WEST_WAN[4]} : PSK "{PSK}"
{EAST_WAN[4]} {WEST_WAN[4]} : PPKS "{PPK["id"]}" "{PPK["key"]}"
"""


def whack(linux, words):
    return linux.run(f"{PROGRAMS}/whack --ctlsocket /run/pluto/pluto.ctl {words}")


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    assert PROGRAMS.exists(), "libreswan is missing: `make test-long` unpacks it"
    with contextlib.closing(Lab(tmp_path_factory.mktemp("libreswan"))) as lab:
        sites = TwoSites(lab)
        sites.west.config["tunnels"] = []
        sites.west.launch(wait=False)
        sites.east_host.address("eth0", f"{SECOND_HOST}/24")
        for side in "wan", "lan":
            sites.east.bridge_to_tap(side)
        with Guest(lab.folder / "guest", sites.east.name, ["tap-wan", "tap-lan"]) as linux:
            connections = [
                CONNECTION.format(number=number, half=half, east=EAST_WAN[4], west=WEST_WAN[4])
                for number, half in enumerate(HALVES)
            ]
            (linux.folder / "ipsec.conf").write_text("".join(connections))
            (linux.folder / "ipsec.secrets").write_text(SECRETS)
            linux.run(f"""
                echo 1 > /proc/sys/net/ipv4/ip_forward
                ip link set vec0 up; ip address add {EAST_WAN[4]}/24 dev vec0
                ip link set vec1 up; ip address add {EAST_LAN[4]}/24 dev vec1
                ip route add 192.0.2.0/24 via {WEST_WAN[4]}
                mkdir /run/pluto /run/nss
                mount -t tmpfs tmpfs /usr/libexec; ln -s {PROGRAMS} /usr/libexec/ipsec
                certutil -N -d sql:/run/nss --empty-password
                {PROGRAMS}/pluto --nofork --stderrlog --no-dnssec --rundir /run/pluto \\
                    --nssdir /run/nss --ipsecdir /run/nss --secretsfile $PWD/ipsec.secrets \\
                    > pluto.log 2>&1 &
                until [ -S /run/pluto/pluto.ctl ]; do kill -0 $!; sleep 0.1; done
            """)
            whack(linux, "--listen")
            sites.west.ready()
            yield sites, linux


@pytest.mark.parametrize("ppk", [None, PPK], ids=["psk", "ppk"])
@pytest.mark.parametrize("caller", ["esplane", "libreswan"])
def test_either_calls_for_both_networks_and_either_rekeys(peer, caller, ppk):
    sites, linux = peer
    west = sites.west
    west.config["tunnels"] = []
    west.reload()
    linux.run(f"{PROGRAMS}/addconn --ctlsocket /run/pluto/pluto.ctl --config ipsec.conf net0 net1")
    settings = {"ppk": ppk, "start": "traffic" if caller == "esplane" else "never"}
    west.config["tunnels"] = [ike_tunnel(settings, local_ts="192.0.2.0/24", remote_ts=HALVES)]
    west.reload()
    if caller == "libreswan":
        for name in "net0", "net1":
            whack(linux, f"--name {name} --initiate")
    wait_for_answer(sites)
    wait_for_answer(sites, SECOND_HOST)
    assert status(west)["ike"].endswith("/PPK") == bool(ppk)

    first = set(spis(west))
    west.ask("rekey", name="branch")
    wait_until(lambda: len(set(spis(west)) - first) == len(spis(west)) == 2, "our rekeys")
    second = set(spis(west))
    whack(linux, "--name net0 --rekey-ipsec")
    wait_until(lambda: set(spis(west)) - second, "libreswan's rekey")
    wait_for_answer(sites)
    wait_for_answer(sites, SECOND_HOST)
    states = linux.run("ip xfrm state")
    assert all(f"spi {spi}" in states for spi in spis(west))
