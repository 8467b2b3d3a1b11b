"""The files of certificates, as `check` reads and judges them."""

import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs7

from support.ike import ike_tunnel
from support.parser import parse, refusal, warnings
from support.peers.pki import DAY, Certificate, write

ROOT = Certificate("Root")
ISSUING = Certificate("Issuing", ROOT)
OWN = Certificate("west.example", ISSUING, names=["203.0.113.1", "ops@example.net"])
OTHER = Certificate("other.example", ISSUING)
OLD_FORM = PrivateFormat.TraditionalOpenSSL
WORD = "blå hest"


def old_pkcs12():
    """With RC2 and 3DES, as Windows exports it."""
    command = f"cat > $t; openssl pkcs12 -export -legacy -in $t -passout 'pass:{WORD}'"
    command = f"t=$(mktemp); trap 'rm $t' EXIT; {command}"
    return subprocess.check_output(command, shell=True, input=OWN.private() + OWN.pem + ISSUING.pem)


def old_pkcs8():
    command = "openssl pkcs8 -topk8 -v1 PBE-MD5-DES -provider legacy -provider default -passout"
    return subprocess.check_output([*command.split(), f"pass:{WORD}"], input=OWN.private())


@pytest.fixture
def config(tmp_path):
    def make(own=OWN, **ike):
        for key, value in ike.items():
            if isinstance(value, bytes):
                ike[key] = write(tmp_path / key, value)
        return {"tunnels": [ike_tunnel(own.settings(tmp_path, psk=None) | ike)]}

    return make


FORMS = {
    "DER": {"certificate": OWN.der, "private_key": OWN.private(Encoding.DER), "ca": ROOT.der},
    "reversed": {"certificate": ROOT.pem + OTHER.pem + ISSUING.pem + OWN.pem},
    "no last line end": {"certificate": ISSUING.pem.rstrip() + OWN.pem.rstrip()},
    "key within": {"certificate": OWN.private(form=OLD_FORM) + OWN.pem, "private_key": None},
    "Notepad": {"certificate": b"\xef\xbb\xbfsubject=x\n" + OWN.pem.replace(b"\n", b"\r\n")},
    "PKCS#7": {"certificate": pkcs7.serialize_certificates([ISSUING.x509, OWN.x509], Encoding.DER)},
    "list in DER": {"crl": ROOT.crl(OTHER, encoding=Encoding.DER)},
}
LOCKED = {
    "PKCS#8": lambda: {"private_key": OWN.private(passphrase=WORD)},
    "PKCS#8 in DER": lambda: {"private_key": OWN.private(Encoding.DER, passphrase=WORD)},
    "traditional": lambda: {"private_key": OWN.private(form=OLD_FORM, passphrase=WORD)},
    "PKCS#8 in DES": lambda: {"private_key": old_pkcs8()},
    "PKCS#12": lambda: {"certificate": old_pkcs12(), "private_key": None},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_yields_our_certificate(config, form):
    assert warnings(config(**FORMS[form])) == []
    assert "CN=west.example" in refusal(config(**FORMS[form], local_id=OTHER.name))


@pytest.mark.parametrize("form", LOCKED)
def test_a_passphrase_opens_each_locked_form(config, form):
    files = LOCKED[form]()
    assert warnings(config(**files, passphrase=WORD)) == []
    assert warnings(config(**files, passphrase_file=f"{WORD}\r\n".encode())) == []
    assert "give its passphrase" in refusal(config(**files))
    said = refusal(config(**files, passphrase="hunter2"))
    assert "does not open it" in said and "hunter2" not in said


@pytest.mark.parametrize(
    "identity",
    [
        "WEST.example",
        "@west.example",
        "dns:west.example",
        "203.0.113.1",
        "ops@example.net",
        "o=example,cn = west.example",
        "/O=Example/CN=west.example",
    ],
)
def test_an_identity_in_the_certificate(config, identity):
    assert warnings(config(local_id=identity)) == []


@pytest.mark.parametrize(
    ("ike", "words"),
    [
        ({"private_key": OTHER.private()}, "private_key does not match"),
        ({"private_key": OWN.pem}, "holds no private key"),
        ({"private_key": None}, "private_key is missing"),
        ({"certificate": OWN.private()}, "holds no certificate"),
        ({"certificate": OWN.pem.decode().encode("utf-16")}, "holds no certificate"),
        ({"certificate": OWN.der[:-9]}, "is damaged"),
        ({"ca": ROOT.pem + ROOT.crl(OTHER)[:-40]}, "is damaged"),
        ({"ca": ROOT.crl()}, "the file of ca holds no certificate"),
        ({"crl": ROOT.pem}, "holds no revocation list"),
        ({"crl": Certificate("Root").crl()}, "not signed by that authority"),
        ({"local_id": "east.example"}, "DNS:west.example, IP Address:203.0.113.1"),
        ({"local_id": "203.0.113.2"}, "local_id is not in the certificate"),
        ({"local_id": "CN=west.example, O=Example"}, 'which has "O=Example, CN=west.example"'),
        ({"remote_id": "CN=" + "ø" * 125}, "at most 250 bytes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusal(config, ike, words):
    assert words in refusal(config(**ike))


def test_what_time_or_strength_spoils_is_a_warning(config):
    short = rsa.generate_private_key(65537, 1024)
    for settings, words in (
        ({"own": Certificate(OWN.name, ROOT, seconds=-DAY)}, 'CN=west.example" expired at'),
        ({"own": Certificate(OWN.name, Certificate("Old", ROOT, seconds=-DAY))}, 'Old" expired'),
        ({"ca": Certificate("Old", seconds=-DAY).pem}, "in ca"),
        ({"crl": ROOT.crl(seconds=-DAY)}, "the revocation list of"),
        ({"own": Certificate(OWN.name, ROOT, key=short)}, "too short a key"),
    ):
        [warning] = warnings(config(**settings))
        assert words in warning
    assert warnings(config(**settings) | {"legacy_algorithms": True}) == []


def test_of_two_certificates_for_the_key_the_later_is_ours(config):
    expired = Certificate(OWN.name, ISSUING, key=OWN.key, seconds=-DAY)
    assert warnings(config(certificate=expired.pem + OWN.pem)) == []


def test_several_files_under_one_key(config, tmp_path):
    files = [write(tmp_path / each.name, each) for each in OWN.chain]
    [tunnel] = parse(config(certificate=files[::-1], ca=files[2:]))["tunnels"]
    assert (tunnel["ike"]["certificate"], tunnel["ike"]["ca"]) == (files[::-1], files[2])


def test_a_list_is_no_use_with_a_pre_shared_key(tmp_path):
    tunnel = ike_tunnel({"crl": write(tmp_path / "crl", ROOT.crl())})
    assert "crl is for certificates" in refusal({"tunnels": [tunnel]})
