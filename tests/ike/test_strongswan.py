"""Stock strongSwan at the far end, on Linux's own IPsec."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest

from support import ike
from support.ike import PSK, ike_tunnel, lossless_stream, spis, wait_for_state
from support.netns import Lab, wait_until
from support.paths import ESPLANED
from support.peers.uml import Guest
from support.sites import EAST_HOST, EAST_LAN, EAST_WAN, WEST_WAN, TwoSites

pytestmark = [pytest.mark.root, pytest.mark.long]

SETTINGS = """
charon-systemd {
    load = random nonce openssl pem pkcs1 pkcs8 x509 kdf hmac kernel-netlink socket-default vici
    install_routes = no
}
"""
CONNECTION = """
connections {{
    west {{
        version = 2
        remote_addrs = {west}
        {authentication}
        children {{
            net {{
                local_ts = 198.51.100.0/24
                remote_ts = 192.0.2.0/24
                {child}
            }}
        }}
    }}
}}
secrets {{
    ike {{
        secret = "{psk}"
    }}
}}
"""
WITH_PSK = "local {\n auth = psk\n }\n remote {\n auth = psk\n }"
WITH_CERTIFICATES = (
    "local {\n certs = east.pem\n id = east.example\n }\n remote {\n id = west.example\n }"
)


class Peer:
    """The east is a guest. The west is a gateway that each test gives a tunnel."""

    def __init__(self, sites, linux):
        self.sites, self.west, self.linux = sites, sites.west, linux

    def configure(self, tunnel, child="", authentication=WITH_PSK):
        self.west.config["tunnels"] = []
        self.west.reload()
        text = CONNECTION.format(
            west=WEST_WAN[4], authentication=authentication, child=child, psk=PSK
        )
        (self.linux.folder / "swanctl.conf").write_text(text)
        self.linux.run("swanctl --load-all --file $PWD/swanctl.conf")
        self.west.config["tunnels"] = [tunnel]
        self.west.reload()

    def call(self, caller):
        if caller == "esplane":
            self.west.ask("up", name="branch")
        else:
            self.linux.run("swanctl --initiate --child net")

    def answers(self, options=""):
        return self.sites.west_host.ping(EAST_HOST[4], options=options) == 3


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("strongswan"))) as lab:
        sites = TwoSites(lab)
        sites.west.config["tunnels"] = [ike_tunnel()]
        sites.west.launch(wait=False)
        for side in "wan", "lan":
            sites.east.bridge_to_tap(side)
        with Guest(lab.folder / "guest", sites.east.name, ["tap-wan", "tap-lan"]) as linux:
            (linux.folder / "strongswan.conf").write_text(SETTINGS)
            linux.run(f"""
                echo 1 > /proc/sys/net/ipv4/ip_forward
                ip link set vec0 up; ip address add {EAST_WAN[4]}/24 dev vec0
                ip link set vec1 up; ip address add {EAST_LAN[4]}/24 dev vec1
                ip route add 192.0.2.0/24 via {WEST_WAN[4]}
                STRONGSWAN_CONF=$PWD/strongswan.conf {ESPLANED.parent}/charon > charon.log 2>&1 &
                until [ -S /run/charon.vici ]; do sleep 0.1; done
            """)
            ike.wait_for_charon(sites.west.ready())
            yield Peer(sites, linux)


@pytest.mark.parametrize("caller", ["esplane", "strongswan"])
@pytest.mark.parametrize("credentials", ["psk", "certificates"])
def test_either_calls_and_either_rekeys_with_default_proposals(peer, caller, credentials, tmp_path):
    if credentials == "psk":
        peer.configure(ike_tunnel())
    else:
        authority = ike.Authority(tmp_path)
        theirs = authority.issue("east.example", "west.example")
        for key, folder in ("certificate", "x509"), ("private_key", "private"), ("ca", "x509ca"):
            Path(peer.linux.folder, folder).mkdir(exist_ok=True)
            shutil.copy(theirs[key], peer.linux.folder / folder / "east.pem")
        peer.linux.run(
            "swanctl --flush-certs; swanctl --load-creds -c -f $PWD/swanctl.conf", check=False
        )
        ours = authority.issue("west.example", "east.example") | {"psk": None}
        peer.configure(ike_tunnel(ours), authentication=WITH_CERTIFICATES)
    peer.call(caller)
    assert peer.answers()
    with lossless_stream(peer.sites.west_host, peer.sites.east_host, gap=0.01):
        peer.west.ask("rekey", name="branch")
        second = spis(peer.west)[0]
        wait_until(lambda: ike.is_settled(peer.west), "the rekey's end")
        peer.linux.run("swanctl --rekey --child net")
        wait_until(lambda: spis(peer.west)[0] != second, "the peer's rekey")
    assert f"spi {spis(peer.west)[0]}" in peer.linux.run("ip xfrm state")
    peer.linux.run("swanctl --terminate --ike west")
    wait_for_state(peer.west, up=False)


@pytest.mark.parametrize(
    ("protocol", "proposal", "extra", "seen"),
    [
        ("esp", "aes128-sha1-modp2048", {}, "cbc(aes)"),
        ("esp", "aes256ctr-sha512-x25519-esn", {}, "esn"),
        ("esp", "chacha20poly1305", {"udp_encap": True}, "espinudp"),
        ("esp", "aes128gcm12", {"compress": True}, "deflate"),
        ("ah", "sha256-ecp384", {}, "proto ah"),
    ],
)
def test_linux_agrees_on_the_keys(peer, protocol, proposal, extra, seen):
    tunnel = ike_tunnel(**{protocol: {"proposal": proposal}}, **extra)
    peer.configure(tunnel, f"{protocol}_proposals = {proposal}\n ipcomp = yes")
    peer.call("esplane")
    assert peer.answers("-s 1000 -p 00")
    assert seen in peer.linux.run("ip xfrm state")


def test_sha256_cut_short_is_offered_as_the_standard_one(peer):
    child = "esp_proposals = aes128-sha256\n sha256_96 = yes"
    peer.configure(ike_tunnel(esp={"proposal": "aes128-sha256_96"}), child)
    peer.call("esplane")
    assert peer.answers()
    assert re.search(r"hmac\(sha256\) \w+ 96", peer.linux.run("ip xfrm state"))


def test_sequence_numbers_that_near_their_end_start_a_rekey(peer):
    peer.configure(ike_tunnel(esp={"proposal": "aes128gcm16"}), "esp_proposals = aes128gcm16")
    peer.call("esplane")
    assert peer.answers()
    [first] = spis(peer.west, "inbound")
    state = f"src {EAST_WAN[4]} dst {WEST_WAN[4]} proto esp spi {first}"
    listing = peer.linux.run(f"ip xfrm state get {state}")
    reqid, key = re.search(r"reqid (\d+).*aead \S+ (\w+)", listing, re.S).groups()
    peer.linux.run(f"""
        ip xfrm state delete {state}
        ip xfrm state add {state} reqid {reqid} mode tunnel replay-oseq {3 * 2**30 - 10} \\
            aead 'rfc4106(gcm(aes))' {key} 128
    """)
    with lossless_stream(peer.sites.west_host, peer.sites.east_host, gap=0.01):
        wait_until(lambda: spis(peer.west, "inbound")[0] != first, "a rekey")
