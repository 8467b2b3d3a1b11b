"""esplane import, on the files of strongSwan and libreswan."""

import pytest
import yaml
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from esplane.cli.importing import import_
from esplane.toolkit.errors import InputError
from support.peers.pki import Certificate, write
from support.user import esplane, refused

SWANCTL = """\
connections {
    branch {
        local_addrs = 203.0.113.1
        remote_addrs = 203.0.113.2
        proposals = aes256-sha256-ecp256
        # CONNECTION
        local { auth = psk }
        remote {
            auth = psk
            # REMOTE
        }
        children {
            net {
                local_ts = 192.0.2.0/24
                remote_ts = 198.51.100.0/24
                # CHILD
            }
        }
    }
    # MORE
}
secrets {
    ike-any { secret = "for all" }
    # SECRETS
}
"""
IPSEC_CONF = """\
conn branch
    left=203.0.113.1
    leftsubnet=192.0.2.0/24
    right=203.0.113.2
    rightsubnet=198.51.100.0/24
    authby=secret
    auto=route
"""
SECRETS = '203.0.113.1 203.0.113.2 : PSK "for both"\n'
ROOT = Certificate("Root")
ISSUING, SIBLING = Certificate("Issuing", ROOT), Certificate("Sibling", ROOT)
OWN, PEER = Certificate("west.example", ISSUING), Certificate("east.example", SIBLING)


@pytest.fixture
def files(tmp_path):
    def put(contents):
        """Returns the first."""
        for name, each in contents.items():
            write(tmp_path / name, each.encode() if isinstance(each, str) else each)
        return str(tmp_path / next(iter(contents)))

    return put


def swanctl(**lines):
    text = SWANCTL
    for mark, line in lines.items():
        text = text.replace(f"# {mark.upper()}", line)
    return {"swanctl.conf": text}


def ipsec_conf(*lines, secrets=SECRETS):
    return {"ipsec.conf": IPSEC_CONF + "".join(f"\t{x}\n" for x in lines), "ipsec.secrets": secrets}


def imported(*arguments):
    done = esplane("import", *arguments)
    return yaml.safe_load(done.stdout), done.stderr


def test_swanctl_with_templates_includes_and_each_kind_of_child(files):
    config, said = imported(
        files(
            {
                "swanctl.conf": """
                    base {
                        proposals = aes128gcm16-prfsha256-x25519, camellia128-sha256-ecp256
                        encap = yes
                        local { auth = psk }
                        remote { auth = psk }
                    }
                    child-base { esp_proposals = aes128gcm16-x25519 }
                    include conf.d/*.conf
                """,
                "conf.d/hub.conf": """
                    connections {
                        hub : base {
                            local_addrs = 2001:db8::1, 203.0.113.1
                            remote_addrs = 203.0.113.2
                            rekey_time = 2h
                            dpd_delay = 1m
                            unique = replace
                            remote { id = "O=Example, CN=hub" }
                            children {
                                all : child-base {
                                    local_ts = 192.0.2.7/24
                                    remote_ts = 10.0.0.0/8
                                    start_action = trap|start
                                    life_bytes = 2G
                                }
                                web : child-base {
                                    local_ts = dynamic
                                    remote_ts = 10.1.0.2-10.1.0.3[tcp/https]
                                    ipcomp = yes
                                }
                            }
                        }
                        near { children { near {
                            local_ts = 192.0.2.0/24
                            remote_ts = 10.9.0.0/16
                            mode = pass
                            start_action = trap
                        } } }
                    }
                    secrets {
                        ike-1 { secret = "somebody else's" }
                        ike-2 {
                            id-a = /O=Example/CN=hub
                            secret = "a \\"quoted\\" # key" # and a comment
                        }
                    }
                """,
            }
        )
    )
    ike = {
        "psk": 'a "quoted" # key',
        "remote_id": "O=Example, CN=hub",
        "proposal": "aes128gcm16-prfsha256-x25519",
        "ike_rekey_seconds": 7200,
        "dpd_seconds": 60,
    }
    common = {"local": "203.0.113.1", "remote": "203.0.113.2", "udp_encap": True}
    common["esp"] = {"proposal": "aes128gcm16-x25519"}
    web = {"local": "203.0.113.1/32", "remote": "10.1.0.2/31", "protocol": "tcp"}
    assert config == {
        "policies": [
            {"action": "protect", "tunnel": "hub-web", **web, "remote_port": "443"},
            {"action": "bypass", "local": "192.0.2.0/24", "remote": "10.9.0.0/16"},
        ],
        "tunnels": [
            common | {"name": "hub-web", "ike": ike | {"start": "never"}, "compress": True},
            common
            | {"name": "hub-all", "local_ts": "192.0.2.0/24", "remote_ts": "10.0.0.0/8"}
            | {"ike": ike | {"start": "always"}, "lifetime": {"hard": {"bytes": 2 << 30}}},
        ],
    }
    for words in "hub.conf:8: unique = replace: not carried", "camellia128", "only 203.0.113.1":
        assert words in said
    assert len(said.splitlines()) == 3


def test_a_tunnel_within_a_wider_drop_stays_ahead_of_it(files):
    drop = "d { children { d { local_ts = 0.0.0.0/0\n remote_ts = 0.0.0.0/0\n mode = drop\n"
    config, _ = imported(files(swanctl(more=drop + "start_action = trap } } }")))
    assert [policy["action"] for policy in config["policies"]] == ["protect", "discard"]


def test_ipsec_conf_with_defaults_also_and_ourselves_on_the_right(files):
    conf = """
config setup
    uniqueids=never
conn %default
    keyexchange=ikev2
    authby=psk
    ike=aes128-sha1-modp1024
    lifetime=20m
    margintime=3m
conn ends
    left=vpn.example.net
    right=203.0.113.1
    rightsubnet=10.0.0.0/8
    esp=aes128-sha1!
conn later
    esp=aes256-sha384-ecp384! # wins over the first also
include more/*.conf
"""
    branch = "conn branch\n rightsubnet=192.0.2.0/24\n also=ends\n also=later\n auto=start\n"
    branch += ' leftsubnet=198.51.100.0/24,172.16.0.0/12\n rightid="@#c0ffee"\nconn unused\n'
    secrets = 'a.example : PSK "no"\nvpn.example.net : PSK 0sAAEC\n: PSK "no"\nme : EAP "no"\n'
    path = files({"ipsec.conf": conf, "more/b.conf": branch, "keys": secrets})
    config, said = imported(path, "--secrets", path[:-10] + "keys", "--local", "203.0.113.1")
    [tunnel] = config["tunnels"]
    assert config["legacy_algorithms"] and "legacy_algorithms is set" in said
    assert tunnel == {
        "name": "branch",
        "local": "203.0.113.1",
        "remote": "vpn.example.net",
        "local_ts": "192.0.2.0/24",
        "remote_ts": ["198.51.100.0/24", "172.16.0.0/12"],
        "ike": {
            "psk": "0x000102",
            "local_id": "@#c0ffee",
            "remote_id": "vpn.example.net",
            "proposal": ["aes128-sha1-modp1024", "default"],
            "start": "always",
            "rekey_seconds": 17 * 60,
        },
        "esp": {"proposal": "aes256-sha384-ecp384"},
        "lifetime": {"hard": {"seconds": 1200}},
    }
    assert "uniqueids = never: not carried" in said and '"unused" is left out' in said


def test_libreswan_has_forward_secrecy_and_an_sa_for_each_pair(files):
    lines = "ike=aes-sha2;dh20", "phase2alg=aes_gcm256", "leftsubnets={10.1.0.0/16 10.2.0.0/16}"
    secrets = '203.0.113.1\n\t203.0.113.2: PSK "0xtext"\n: RSA {\n\tModulus: 0x01\n\t}\n'
    [tunnel] = imported(files(ipsec_conf(*lines, "leftsubnet=", secrets=secrets)))[0]["tunnels"]
    assert tunnel["local_ts"] == ["10.1.0.0/16", "10.2.0.0/16"] and tunnel["ike"]["sa_per_pair"]
    assert tunnel["ike"]["proposal"] == "aes256-aes128-sha256-ecp384"
    assert tunnel["esp"]["proposal"] == "aes256gcm16-ecp384"
    assert tunnel["ike"]["psk"] == "0x" + b"0xtext".hex()


def test_a_key_that_strongswan_passes_over_does_not_make_the_file_libreswans(files):
    for ending, meant in ("!", "aes128-sha256"), ("", "aes128-sha256-modp2048"):
        lines = "ike=aes128-sha256-modp2048", f"esp=aes128-sha256{ending}", "leftsourceip=192.0.2.1"
        config, said = imported(files(ipsec_conf(*lines, "pfs=yes")))
        assert config["tunnels"][0]["esp"]["proposal"] == meant
        assert "leftsourceip = 192.0.2.1: not carried" in said


def test_pfs_beside_strongswans_own_ways_is_not_libreswans(files):
    for way in "keyexchange=ikev2", "leftauth=psk":
        config, _ = imported(files(ipsec_conf("esp=aes128-sha256", "pfs=yes", way)))
        assert config["tunnels"][0]["esp"]["proposal"][0] == "aes128-sha256"


def test_base64_sizes_and_icmp_codes_mean_what_they_did(files):
    lines = "ipsec-max-bytes=2GiB", "leftprotoport=icmp/2049"
    config, _ = imported(files(ipsec_conf(*lines, secrets=": PSK 0sYnJhbmNoYnJhbmNoYg\n")))
    (tunnel,), (policy,) = config["tunnels"], config["policies"]
    assert tunnel["ike"]["psk"] == "branchbranch"  # charon leaves out the group that is not whole
    assert tunnel["lifetime"]["hard"]["bytes"] == 2 << 30
    assert (str(policy["icmp_type"]), str(policy["icmp_code"])) == ("8", "1")


def test_a_routed_tunnel_with_no_address_of_ours(files):
    lines = "left=%defaultroute", "mark=5/0xffff", "vti-interface=vti1", "leftvti=169.254.0.2/30"
    config, said = imported(files(ipsec_conf(*lines)))
    [tunnel] = config["tunnels"]
    assert (tunnel["local"], tunnel["ike"]["start"]) == ("wan", "always")
    assert tunnel["interface"] == {"name": "vti1", "address": "169.254.0.2/30"}
    assert "what you route to it" in said


def test_two_keys_that_fit_as_well_and_a_ppk(files):
    secrets = "ike-new { secret = newer }\n ppk-a { id = branch-1\n secret = 0x" + "a5" * 32 + " }"
    config, _ = imported(files(swanctl(connection="ppk_id = branch-1", secrets=secrets)))
    ike = config["tunnels"][0]["ike"]
    assert ike["psk"] == ["newer", "for all"]
    assert ike["ppk"] == {"id": "branch-1", "key": "0x" + "a5" * 32, "required": False}


def test_files_as_windows_saves_them(files):
    for plain in swanctl(), ipsec_conf():
        saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in plain.items()}
        assert imported(files(plain))[0] == imported(files(saved))[0]


def with_certificates(remote, more=()):
    text = swanctl(remote=remote)["swanctl.conf"].replace("auth = psk }", "id = west.example }")
    secret = 'private-own { file = own.key\n secret = "open" }'
    return {
        "swanctl.conf": text.replace("auth = psk", "").replace("# SECRETS", secret),
        "x509/own.pem": OWN,
        "x509/peer.pem": PEER,
        "private/another.key": PEER.issuer.private(),
        "private/own.key": OWN.private(passphrase="open"),
        "x509crl/list": ROOT.crl(),
        **{f"x509ca/{each.name}": each.der for each in (ROOT, ISSUING, SIBLING)},
        **dict(more),
    }


@pytest.mark.parametrize(
    ("remote", "trusted", "identity"),
    [
        ("revocation = strict", ["x509ca/Issuing", "x509ca/Root", "x509ca/Sibling"], "any"),
        ("cacerts = Sibling\n id = *.example", ["x509ca/Sibling"], "*.example"),
        ('ca_id = "O=Example, CN=Sibling"', ["x509ca/Sibling"], "any"),
        ("certs = peer.pem", ["x509/peer.pem"], "O=Example, CN=east.example"),
    ],
)
def test_certificates_keep_their_trust(files, tmp_path, remote, trusted, identity):
    config, said = imported(files(with_certificates(remote)))
    ike = yaml.safe_load(yaml.dump(config["tunnels"][0]["ike"]).replace(f"{tmp_path}/", ""))
    assert ike["certificate"] == ["x509/own.pem", "x509ca/Issuing", "x509ca/Root"]
    assert (ike["private_key"], ike["passphrase"]) == ("private/own.key", "open")
    assert (ike["ca"], ike["remote_id"]) == (trusted if trusted[1:] else trusted[0], identity)
    assert (ike["crl"], "revocation" in ike, said) == ("x509crl/list", "strict" in remote, "")


def test_libreswans_certificate_must_leave_its_database(files):
    conf = ipsec_conf("authby=rsasig", "leftcert=west", "leftid=%fromcert", "rightid=@east.example")
    assert "pk12util" in refused("import", files(conf))
    store = pkcs12.serialize_key_and_certificates(b"w", OWN.key, OWN.x509, None, NoEncryption())
    path = files(conf | {"ipsec.d/certs/west.p12": store, "ipsec.d/cacerts/root.pem": ROOT})
    ike = imported(path)[0]["tunnels"][0]["ike"]
    assert ike["certificate"].endswith("west.p12") and "local_id" not in ike


FAULTS = [
    (swanctl(connection="version = 1"), "swanctl.conf:6: version = 1: esplane has no IKEv1"),
    (ipsec_conf("keyexchange=ikev1"), "ipsec.conf:8: keyexchange = ikev1: esplane has no IKEv1"),
    (ipsec_conf("ikev2=no"), "no IKEv1"),
    (swanctl(remote="groups = staff"), "groups = staff: cannot be carried over"),
    (swanctl(child="tfc_padding = mtu"), "tfc_padding"),
    (swanctl(connection="remote-2 { auth = eap-tls }"), "one round of authentication"),
    (swanctl(connection="remote_addrs = 203.0.113.0/28"), "one address or any"),
    (swanctl(connection="proposals = twofish-sha256-ecp256"), "unknown algorithm"),
    (swanctl(connection="ppk_required = yes"), "0 secrets fit the PPK"),
    (swanctl(child="rekey_time = soon"), "swanctl.conf:16: rekey_time = soon: must be a number"),
    (swanctl(child="include swanctl.conf"), "includes nest more than"),
    (swanctl(more="loop : connections { }"), "refer to themselves"),
    (swanctl(more="open {"), 'has no "}"'),
    (swanctl(secrets='ike-b { secret = "for all }'), "swanctl.conf:24: expected"),
    (with_certificates("auth = rsa-4096"), "holds every peer to RSA-2048"),
    (with_certificates("certs = peer.pem\n revocation = strict"), "status of the pinned"),
    (with_certificates("", {"private/own.key": PEER.private()}), "no private key fits"),
    (ipsec_conf("rightcertpolicy=1.2.3"), "rightcertpolicy = 1.2.3: cannot be carried over"),
    (ipsec_conf("rightauth=eap-mschapv2"), "only pre-shared keys and certificates"),
    (ipsec_conf("authby=rsa-sha2_512"), "signatures with SHA-256 too"),
    (ipsec_conf("authby=rsasig", "ikev2=insist", "right=east.example"), "give rightid"),
    (with_certificates("", {"x509ocsp/responder.pem": PEER}), "would not trust the OCSP responder"),
    (ipsec_conf("also=branch"), "is in a loop"),
    (ipsec_conf(secrets='203.0.113.1 203.0.113.9 : PSK "for another"'), "no pre-shared keys fit"),
    (
        ipsec_conf(secrets=': PSK "for both'),
        "ipsec.secrets:1: a key with spaces needs plain quotes",
    ),
    ({"ipsec.conf": "ca a\n ocspuri=http://a.example\n auto=add\n" + IPSEC_CONF}, "revoked peer"),
]


@pytest.mark.parametrize(("contents", "words"), FAULTS, ids=[words for _, words in FAULTS])
def test_a_fault_writes_nothing_and_shows_no_key(files, tmp_path, contents, words):
    with pytest.raises(InputError) as error:  # in this process, as there are many
        import_([files(contents), "-o", str(tmp_path / "site.yaml")], standalone_mode=False)
    said = str(error.value)
    assert words in said and not (tmp_path / "site.yaml").exists()
    assert "for all" not in said and "for both" not in said


def test_a_connection_can_be_left_out(files):
    path = files(swanctl(more="old { version = 1\n children { old { } } }"))
    assert "--skip old" in refused("import", path)
    assert [each["name"] for each in imported(path, "--skip", "old")[0]["tunnels"]] == ["branch"]
