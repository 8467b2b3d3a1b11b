"""Finds the files that give a connection the trust that it had. The daemon judges their content."""

import contextlib
import ipaddress
import re
from pathlib import Path
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from esplane.cli.swan.secrets import ANY_IDENTITY, canonical, fit
from esplane.cli.swan.settings import Section, Setting
from esplane.cli.swan.site import Site
from esplane.toolkit.errors import InputError

PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.S)
UNREADABLE = ValueError, TypeError, UnsupportedAlgorithm
SHORT_NAMES = {x509.NameOID.EMAIL_ADDRESS: "E", x509.NameOID.SERIAL_NUMBER: "serialNumber"}
STATUS_SOURCES = x509.CRLDistributionPoints, x509.AuthorityInformationAccess


class Content(NamedTuple):
    certificates: list[x509.Certificate]
    public_key: bytes | None  # of the private key


def encoded(public_key: Any) -> bytes:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return bytes(public_key.public_bytes(serialization.Encoding.DER, form))


def subject_of(certificate: x509.Certificate) -> str:
    return ", ".join(
        f"{SHORT_NAMES.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}"
        for part in certificate.subject
    )


def has_identity(certificate: x509.Certificate, identity: str) -> bool:
    names = [subject_of(certificate)]
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            kinds = str, ipaddress.IPv4Address, ipaddress.IPv6Address
            names += [str(each.value) for each in extension.value if isinstance(each.value, kinds)]
    return any(fit(identity, name) for name in names)


def one_or_list(paths: list[Path]) -> str | list[str]:
    names = list(dict.fromkeys(map(str, paths)))
    return names[0] if len(names) == 1 else names


class Credentials:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._contents: dict[Path, Content] = {}

    def content(self, path: Path) -> Content:
        if path not in self._contents:
            self._contents[path] = self._read(path)
        return self._contents[path]

    def _read(self, path: Path) -> Content:
        data, passphrase = self.site.reader.read_bytes(path), self.site.keys.get(path)
        password = passphrase.encode(errors="surrogateescape") if passphrase else None
        with contextlib.suppress(*UNREADABLE):
            key, own, others = pkcs12.load_key_and_certificates(data, password)
            return Content(
                [*filter(None, [own]), *others], encoded(key.public_key()) if key else None
            )
        with contextlib.suppress(*UNREADABLE):
            return Content([x509.load_der_x509_certificate(data)], None)
        certificates = []
        with contextlib.suppress(*UNREADABLE):
            certificates = list(map(x509.load_pem_x509_certificate, PEM_CERTIFICATE.findall(data)))
        for load in serialization.load_pem_private_key, serialization.load_der_private_key:
            for attempt in {password, None}:
                with contextlib.suppress(*UNREADABLE):
                    return Content(certificates, encoded(load(data, attempt).public_key()))
        return Content(certificates, None)

    def first(self, path: Path) -> x509.Certificate:
        if not self.content(path).certificates:
            raise InputError(f"{path}: holds no certificate that can be read")
        return self.content(path).certificates[0]

    def named(self, end: Section, key: str, folder: str) -> list[Path]:
        """By `certs = a, b` and by `cert1 { file = a }`, or likewise by cacerts."""
        settings = [end.take(f"{key}s"), *(each.take("file") for each in end.starting(key))]
        return [self.site.find(it, name, folder) for it in settings if it for name in it.items]

    def with_identity(self, paths: list[Path], identity: str) -> list[Path]:
        return [
            path
            for path in paths
            if any(has_identity(each, identity) for each in self.content(path).certificates[:1])
        ]

    def key_for(self, path: Path) -> Path | None:
        wanted = encoded(self.first(path).public_key())
        return next((key for key in self.site.keys if self.content(key).public_key == wanted), None)

    def relatives(self, paths: list[Path], upwards: bool) -> list[Path]:
        """With the authorities above them, or with those below them."""
        found = list(paths)
        for path in found:  # which grows
            for other in self.site.authorities:
                lower, higher = (path, other) if upwards else (other, path)
                issuers = {each.issuer for each in self.content(lower).certificates}
                if other not in found and any(
                    each.subject in issuers
                    and (upwards or each.subject != self.first(other).subject)
                    for each in self.content(higher).certificates
                ):
                    found.append(other)
        return found

    def identity(self, end: Section, certificates: list[Path]) -> str | None:
        """ipsec.conf puts a certificate's subject in place of an identity that it lacks."""
        given, yields = end.take("id"), end.take_flag("id_yields_to_certificate")
        if not given or given.value in ANY_IDENTITY:
            return None
        if yields and certificates and not self.with_identity(certificates, given.value):
            return None
        return given.value

    def own(self, local: Section) -> tuple[list[Path], dict[str, Any]]:
        paths = self.named(local, "cert", self.site.certificate_folder)
        identity = self.identity(local, paths)
        if identity:
            held = self.site.files(self.site.certificate_folder) + list(self.site.keys)
            paths = self.with_identity(paths or held, identity) or paths
        if not paths:
            raise InputError(f"{local.place}: has no certificate of its own, and no pre-shared key")
        path = next(filter(self.key_for, paths), paths[0])
        if not (key := self.key_for(path)):
            raise InputError(
                f"{local.place}: no private key fits {path}; one that is encrypted needs its "
                "passphrase among the secrets"
            )
        if len(paths) > 1:
            self.site.reader.note(f"{local.place}: of several certificates, only {path} is shown")
        chain = self.relatives([path], upwards=True)
        return chain, {
            "certificate": one_or_list(chain),
            "private_key": str(key),
            "passphrase": self.site.keys[key],
            "local_id": identity,
        }

    def authorities_called(self, name: Setting, chain: list[Path]) -> list[Path]:
        if name.word == "%any":
            return []
        issuer = self.first(chain[0]).issuer
        found = [
            path
            for path in self.site.authorities
            for each in self.content(path).certificates[:1]
            if (each.subject == issuer if name.word == "%same" else has_identity(each, name.value))
        ]
        if not found:
            raise name.error(f"no certificate in {self.site.authority_folder} has that name")
        return found

    def check_pinned(self, path: Path, remote: Section, chain: list[Path], strict: bool) -> None:
        """Servers can be asked about a certificate only if its issuer is at hand."""
        pinned = self.first(path)
        known = {each.subject for file in chain for each in self.content(file).certificates}
        online = any(isinstance(each.value, STATUS_SOURCES) for each in pinned.extensions)
        if pinned.issuer != pinned.subject and (strict or (online and pinned.issuer not in known)):
            raise InputError(
                f"{remote.place}: esplane would not check the status of the pinned {path.name} as "
                "strictly; name the peer's identity and its authority instead"
            )

    def is_strict(self, remote: Section) -> bool:
        policy = remote.take("revocation")
        if policy and policy.word not in ("strict", "ifuri", "relaxed"):
            raise policy.error("must be strict, ifuri or relaxed")
        if policy and policy.word == "ifuri":
            self.site.reader.note(
                f"{policy}: becomes strict, so an authority that names no server needs a crl"
            )
        return bool(policy and policy.word != "relaxed")

    def trust(self, remote: Section, chain: list[Path]) -> dict[str, Any]:
        site, strict = self.site, self.is_strict(remote)
        if not strict and (responders := site.files("ocspcerts") + site.files("x509ocsp")):
            raise InputError(
                f"{remote.place}: esplane would not trust the OCSP responder of {responders[0]}, "
                "so a revoked peer could get in; remove the file if the peer's authority issued it"
            )
        pinned = self.named(remote, "cert", site.certificate_folder)
        identity = self.identity(remote, pinned)
        named = self.named(remote, "cacert", site.authority_folder)
        if name := remote.take("ca_id"):
            called = self.authorities_called(name, chain)
            if named and called and not set(called) <= set(self.relatives(named, upwards=False)):
                raise name.error("must be one of cacerts, or below them")
            named = called or named
        for path in pinned:
            self.check_pinned(path, remote, chain, strict)
        trusted = pinned or self.relatives(named, upwards=False)
        if not trusted:  # charon then trusts every certificate that it has loaded
            trusted = site.authorities + [
                path for path in site.keys if len(self.content(path).certificates) > 1
            ]
            if identity and site.certificate_folder == "x509":
                others = self.with_identity(site.files("x509"), identity)
                trusted += [path for path in others if not self.key_for(path)]
        if not trusted:
            raise InputError(
                f"{remote.place}: no authority in {site.folder / site.authority_folder} could "
                "vouch for the peer"
            )
        if not identity and len(pinned) == 1:
            subject = subject_of(self.first(pinned[0]))
            exact = len(canonical(subject).split(",")) == len(self.first(pinned[0]).subject)
            identity = subject if exact and not re.search(r"(^|, )\d", subject) else None
        return {
            "ca": one_or_list(trusted),
            "crl": one_or_list(site.lists),
            "revocation": "strict" if strict else None,
            "remote_id": identity or "any",
        }

    def settings(self, local: Section, remote: Section) -> dict[str, Any]:
        chain, own = self.own(local)
        return own | self.trust(remote, chain)
