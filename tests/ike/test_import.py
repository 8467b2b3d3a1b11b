"""An imported gateway takes the old one's place, against an unchanged stock strongSwan."""

import contextlib

import pytest
import yaml

from support.ike import is_settled, wait_for_state
from support.netns import Lab, wait_until
from support.peers.pki import Certificate, write
from support.peers.stock import StockPeer
from support.sites import EAST_WAN, WEST_WAN
from support.user import esplane

pytestmark = [pytest.mark.root, pytest.mark.long]

WEST, EAST = WEST_WAN[4], EAST_WAN[4]
WITH_PSK = "local { auth = psk }\n remote { auth = psk }"
SECRET = "ike { secret = 0sMHggaXMgdGV4dCBoZXJl }"
CONN = f"""
conn branch
    left={EAST}
    leftsubnet=198.51.100.0/24
    right={WEST}
    rightsubnet=192.0.2.0/24
    auto=add
"""


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("import"))) as lab:
        yield StockPeer(lab)


def take_over(peer, folder, files):
    """Either end can call, and the SAs can be replaced."""
    paths = [
        write(folder / name, each.encode() if isinstance(each, str) else each)
        for name, each in files.items()
    ]
    with peer.west.entered():  # where its address tells left from right
        config = yaml.safe_load(esplane("import", paths[0]).stdout)
    peer.configure(*config.pop("tunnels"), **config)
    assert peer.calls() and peer.answers()
    peer.hang_up()
    wait_for_state(peer.west, up=False)
    peer.west.ask("up", name="branch")
    peer.west.ask("rekey", name="branch")
    wait_until(lambda: is_settled(peer.west), "the rekey's end")
    assert peer.answers()


def test_swanctl_that_left_the_proposals_to_its_defaults(peer, tmp_path):
    peer.load(f"{WITH_PSK}\n proposals = aes192-sha1-ecp384bp", "esp_proposals = aes-sha1", SECRET)
    child = "net { local_ts = 192.0.2.0/24\n remote_ts = 198.51.100.0/24 }"
    ends = f"local_addrs = {WEST}\n remote_addrs = {EAST}\n {WITH_PSK}"
    text = f"connections {{ branch {{ {ends}\n children {{ {child} }} }} }}\nsecrets {{ {SECRET} }}"
    take_over(peer, tmp_path, {"swanctl.conf": text})


def test_libreswan_with_group_24_and_forward_secrecy(peer, tmp_path):
    proposals = "proposals = aes256-sha512-modp2048s256"
    peer.load(f"{WITH_PSK}\n {proposals}", "esp_proposals = aes128gcm16-modp2048s256", SECRET)
    conf = CONN + "    authby=secret\n    ike=aes256-sha2_512;dh24\n    esp=aes_gcm128-null\n"
    take_over(peer, tmp_path, {"ipsec.conf": conf, "ipsec.secrets": ': PSK "0x is text here"'})


def test_ipsec_conf_with_certificates(peer, tmp_path):
    root = Certificate("Root")
    own = Certificate("west.example", Certificate("Issuing", root))
    peer.show(Certificate("east.example", root), root)
    take_over(
        peer,
        tmp_path,
        {
            "ipsec.conf": CONN + "    rightcert=own.der\n    leftid=@east.example\n",
            "ipsec.secrets": ': ECDSA own.pem "open sesame"\n',
            "ipsec.d/certs/own.der": own.der,
            "ipsec.d/private/own.pem": own.private(passphrase="open sesame"),
            "ipsec.d/cacerts/root.pem": root,
            "ipsec.d/cacerts/issuing.pem": own.issuer,
        },
    )
