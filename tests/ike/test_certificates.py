"""Which certificates get in, and for how long, with stock strongSwan showing them."""

import contextlib
import ipaddress
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from support.ike import ike_tunnel, spis, status, swanctl, wait_for_reason, wait_for_state
from support.netns import Lab, wait_until
from support.peers.pki import DAY, Certificate, StatusServer, write
from support.peers.stock import METRICS_PORT, StockPeer
from support.running import scrape
from support.sites import EAST_WAN

pytestmark = [pytest.mark.root, pytest.mark.long]

ROOT = Certificate("Root")
ISSUING, SIBLING = Certificate("Gateways", ROOT), Certificate("Laptops", ROOT)
OWN = Certificate("west.example", ISSUING)
EAST = "east.example"


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("certificates"))) as lab:
        yield StockPeer(lab)


@pytest.fixture
def tunnel(tmp_path):
    def make(*trusted, name="branch", own=OWN, **ike):
        settings = own.settings(tmp_path / name, *trusted, psk=None, start="never") | ike
        return ike_tunnel(settings, name=name)

    return make


def gets_in(peer, certificate, **options):
    peer.show(certificate, ROOT, **options)
    return peer.calls()


def assert_refused(peer, certificate, words, **options):
    assert not gets_in(peer, certificate, **options)
    wait_for_reason(peer.west, words)


def test_an_authority_admits_only_what_is_below_it(peer, tunnel):
    peer.configure(tunnel(ROOT))
    assert gets_in(peer, Certificate(EAST, ISSUING)) and peer.answers()
    assert gets_in(peer, Certificate(EAST, SIBLING, key=ed25519.Ed25519PrivateKey.generate()))
    assert_refused(peer, Certificate(EAST, Certificate("Root")), "no authority in ca signed")
    assert_refused(peer, Certificate(EAST, ROOT), "is not in its certificate", identity="a.example")
    peer.configure(tunnel(ISSUING))
    assert_refused(peer, Certificate(EAST, SIBLING), "no authority in ca signed")
    assert gets_in(peer, Certificate(EAST, ISSUING))
    peer.hang_up()
    wait_for_state(peer.west, up=False)
    peer.west.ask("up", name="branch")


def test_a_call_goes_to_the_tunnel_whose_authority_and_list_admit_it(peer, tunnel, tmp_path):
    listed = Certificate(EAST, ISSUING)
    crl = write(tmp_path / "crl", ISSUING.crl(listed))
    tunnels = tunnel(ISSUING, crl=crl), tunnel(SIBLING, name="laptops")
    peer.configure(*tunnels)
    assert gets_in(peer, Certificate(EAST, SIBLING))
    assert [status(peer.west, name)["up"] for name in ("branch", "laptops")] == [False, True]
    assert_refused(peer, listed, "is revoked")
    peer.configure(*tunnels, tunnel(ISSUING, name="lenient"))
    assert gets_in(peer, listed)
    assert [status(peer.west, name)["up"] for name in ("branch", "lenient")] == [False, True]


def test_a_pinned_peer_gets_in_and_vouches_for_nobody(peer, tunnel):
    pinned, issued = Certificate(EAST), Certificate("other.example", SIBLING)
    peer.configure(tunnel(pinned, issued))
    assert gets_in(peer, pinned, settings="send_cert = never") and peer.answers()
    assert gets_in(peer, issued)
    for other in Certificate(EAST), Certificate(EAST, pinned), Certificate(issued.name, SIBLING):
        assert not gets_in(peer, other, settings="send_cert = always")
    assert_refused(peer, Certificate("a.example"), "sent no", settings="send_cert = never")


def test_name_constraints_hold_for_each_kind_of_name(peer, tunnel):
    network = x509.IPAddress(ipaddress.ip_network("203.0.113.0/24"))
    permitted = [x509.DNSName("a.example"), x509.DNSName("b.example"), network]
    partner = Certificate("Partner", ROOT, x509.NameConstraints(permitted, None))
    below = Certificate("Below", partner)
    peer.configure(tunnel(ROOT))
    assert gets_in(peer, Certificate("x.b.example", below, names=["203.0.113.9"]))
    assert not gets_in(peer, Certificate("x.b.example", partner, names=["192.0.2.9"]))
    assert_refused(peer, Certificate(EAST, below), "name constraints")


def test_weak_certificates_need_legacy_algorithms(peer, tunnel, tmp_path):
    short = rsa.generate_private_key(65537, 1024)
    weak = {
        f'{EAST}" has a weak key of 1024 bits': Certificate(EAST, ROOT, key=short),
        'Old" has a weak key': Certificate(EAST, Certificate("Old", ROOT, key=short)),
        "SHA-1": Certificate(EAST).with_sha1(ROOT, tmp_path),
    }
    peer.configure(tunnel(ROOT))
    for words, certificate in weak.items():
        assert_refused(peer, certificate, words)
    peer.configure(tunnel(ROOT), legacy_algorithms=True)
    assert all(gets_in(peer, certificate) for certificate in weak.values())
    peer.west.config["legacy_algorithms"] = False
    peer.west.reload()
    wait_for_reason(peer.west, "is cut off")


def test_a_new_list_cuts_off_only_whom_it_names(peer, tunnel, tmp_path):
    east, crl = Certificate(EAST, SIBLING), tmp_path / "crl"
    peer.configure(tunnel(ROOT, crl=write(crl, ROOT.crl())))
    assert gets_in(peer, east)
    before = spis(peer.west)
    write(crl, SIBLING.crl(others=20_000), ROOT.crl(ISSUING))
    peer.west.reload()
    time.sleep(0.5)
    assert peer.answers() and spis(peer.west) == before
    write(crl, SIBLING.crl(others=20_000), ROOT.crl(SIBLING, bare=True, seconds=-DAY))
    peer.west.reload()
    wait_for_reason(peer.west, 'is cut off: the certificate of "O=Example, CN=Laptops" is revoked')
    assert not spis(peer.west) and not spis(peer.west, "inbound")
    assert_refused(peer, east, "failed authentication: the certificate of")


def test_strict_needs_a_current_list_for_each_link(peer, tunnel, tmp_path):
    east = Certificate(EAST, SIBLING)
    for lists, uncovered in (
        ([SIBLING.crl()], "Laptops"),
        ([SIBLING.crl(seconds=-DAY), ROOT.crl()], EAST),
        ([Certificate("Laptops").crl(), ROOT.crl()], EAST),
    ):
        peer.configure(tunnel(ROOT, *lists, revocation="strict"))
        assert_refused(peer, east, f'OCSP answer covers "O=Example, CN={uncovered}"')
    peer.configure(tunnel(ROOT, SIBLING.crl(bare=True), ROOT.crl(), revocation="strict"))
    assert gets_in(peer, east)


@pytest.mark.parametrize("source", ["list", "ocsp"])
def test_a_server_is_asked_at_the_call_and_again_by_reauth_seconds(peer, tunnel, source):
    authority = Certificate(f"With {source}", ROOT)
    with contextlib.closing(StatusServer(peer.east, EAST_WAN[4], authority)) as server:
        east, other = server.issue(EAST, source), server.issue(EAST, source)
        peer.configure(tunnel(authority, revocation="strict", reauth_seconds=1))
        assert not gets_in(peer, server.issue(EAST, source, issuer=Certificate("Stranger")))
        assert server.requests == 0
        assert gets_in(peer, east)
        before = spis(peer.west)
        wait_until(lambda: server.requests >= 3, "the server to be asked again")
        assert spis(peer.west) == before
        server.revoked.append(east)
        wait_for_reason(peer.west, f'is cut off: the certificate of "O=Example, CN={EAST}" is rev')
        assert_refused(peer, east, "failed authentication: the certificate of")
        server.broken = True
        peer.configure(tunnel(authority, revocation="strict"))
        if source == "list":  # the last one still counts
            assert_refused(peer, east, "is revoked")
            assert gets_in(peer, other)
        else:
            assert_refused(peer, other, "revocation is strict")
            peer.configure(tunnel(authority))
            assert gets_in(peer, other)
        peer.west.process.wait_for(f'no server has said whether "O=Example, CN={EAST}" is revoked')


def test_a_peer_is_cut_off_when_its_authority_expires_whatever_the_rekeys(peer, tunnel):
    peer.configure(tunnel(ROOT, ike_rekey_seconds=2))

    def admitted():  # a busy machine may need a longer life
        life = next(lives)
        return gets_in(peer, Certificate(EAST, Certificate("Brief", ROOT, seconds=life)))

    lives = iter([4, 10, 30])
    wait_until(admitted, "a call while it is valid")
    wait_for_reason(peer.west, 'is cut off: the certificate of "O=Example, CN=Brief" has expired')
    assert not status(peer.west)["up"]


def test_charon_may_authenticate_again_with_its_online_checks_put_off(peer, tunnel):
    """As it does from strongSwan 6.0 if a peer asks (RFC 4478). Our own issuer is not in ca."""
    peer.configure(tunnel(SIBLING, SIBLING.crl(), revocation="strict", start="traffic"))
    peer.show(Certificate(EAST, SIBLING), ROOT)
    peer.west.ask("up", name="branch")
    [first] = peer.sessions()
    swanctl(peer.west, "--rekey --reauth --ike branch")
    wait_until(lambda: peer.sessions() not in ([], [first]), "another IKE SA")
    wait_until(lambda: first not in peer.sessions() and peer.answers(), "traffic in the new one")
    assert "cut off" not in peer.west.process.log.rpartition("reloaded")[2]


def test_our_own_expiry_is_the_reason(peer, tunnel):
    peer.configure(tunnel(ROOT, own=Certificate(OWN.name, ROOT, seconds=-DAY)))
    assert_refused(peer, Certificate(EAST, ROOT), "refused our authentication; our certificate")


def test_a_pkcs12_file_with_names_outside_ascii(peer, tunnel, tmp_path):
    own = Certificate("Ålesund", ISSUING, ca=False)
    lock = serialization.BestAvailableEncryption(b"open sesame")
    store = pkcs12.serialize_key_and_certificates(
        b"own", own.key, own.x509, [ROOT.x509, ISSUING.x509], lock
    )
    peer.configure(
        tunnel(
            ROOT,
            certificate=write(tmp_path / "own.p12", store),
            private_key=None,
            passphrase="open sesame",
            local_id="O=Example, CN=Ålesund",
            remote_id="O=*, CN=Tromsø",
        )
    )
    assert not gets_in(peer, Certificate("Tromsö", SIBLING, ca=False))
    wait_for_reason(peer.west, "CN=Tromsö")
    assert gets_in(peer, Certificate("Tromsø", SIBLING, ca=False)) and peer.answers()
    assert status(peer.west)["remote_id"] == "O=Example, CN=Tromsø"


def test_a_subject_with_a_comma_in_a_value(peer, tunnel):
    own, far = (Certificate(rf"{name}\, Inc.", ISSUING, ca=False, names=[]) for name in ("A", "B"))
    ids = {"local_id": "O=Example, CN=A, Inc.", "remote_id": "O=Example, CN=B, Inc."}
    peer.configure(tunnel(ROOT, own=own, **ids))
    far.name = "B"
    assert gets_in(peer, far) and peer.answers()


def test_the_days_left_in_each_file(peer, tunnel, tmp_path):
    root = Certificate("Root", seconds=900 * DAY)
    own = Certificate(OWN.name, Certificate("Issuing", root, seconds=30 * DAY), seconds=90 * DAY)
    peer.configure(tunnel(root, own=own, crl=write(tmp_path / "crl", root.crl(seconds=-DAY))))
    with peer.west.entered():
        metrics = scrape(("127.0.0.1", METRICS_PORT))
    for file, days in {"certificate": 30, "ca": 900, "crl": -1}.items():
        series = f'tunnel_certificate_days_left{{tunnel="branch",file="{file}"}}'
        assert metrics[series] == pytest.approx(days, abs=0.01)
