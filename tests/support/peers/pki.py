"""Certificates and lists made by `cryptography`, and a server for lists and OCSP."""

import datetime
import http.server
import ipaddress
import subprocess
import threading

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat
from cryptography.x509 import ocsp

DAY = 86400


def in_seconds(seconds):
    return datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)


def alternative_name(text):
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return (x509.RFC822Name if "@" in text else x509.DNSName)(text)


def write(path, *parts):
    """Each part is bytes, or a Certificate. Returns the path as text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_bytes(b"".join(getattr(part, "pem", part) for part in parts))
    return str(path)


class Certificate:
    """With no issuer it is self-signed. A name with a dot is a host, and any other an authority."""

    def __init__(self, name, issuer=None, *extensions, key=None, seconds=DAY, ca=None, names=()):
        self.name, self.issuer = name, issuer
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name.from_rfc4514_string(f"CN={name},O=Example")
        signer = issuer or self
        builder = x509.CertificateBuilder(
            signer.subject,
            self.subject,
            self.key.public_key(),
            x509.random_serial_number(),
            in_seconds(-9 * DAY),
            in_seconds(seconds),
        )
        names = [name] * ("." in name) + list(names)
        for extension in (
            x509.BasicConstraints("." not in name if ca is None else ca, None),
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            *([x509.SubjectAlternativeName(list(map(alternative_name, names)))] if names else []),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=False)
        self.x509 = builder.sign(signer.key, hashes.SHA256())

    @property
    def pem(self):
        return self.x509.public_bytes(Encoding.PEM)

    @property
    def der(self):
        return self.x509.public_bytes(Encoding.DER)

    @property
    def chain(self):
        return [self, *(self.issuer.chain if self.issuer else [])]

    def private(self, encoding=Encoding.PEM, form=PrivateFormat.PKCS8, passphrase=None):
        lock = passphrase and serialization.BestAvailableEncryption(passphrase.encode())
        return self.key.private_bytes(encoding, form, lock or serialization.NoEncryption())

    def with_sha1(self, issuer, folder):
        """Has the openssl command issue a self-signed one, since cryptography will not."""
        self.issuer, signer = issuer, write(folder / "issuer", issuer, issuer.private())
        own = write(folder / "own", self)
        command = ["openssl", "x509", "-in", own, "-CA", signer, "-sha1", "-days", "1"]
        self.x509 = x509.load_pem_x509_certificate(subprocess.check_output(command))
        return self

    def crl(self, *revoked, seconds=DAY, encoding=Encoding.PEM, others=0, bare=False):
        """A bare one has no extensions, as `openssl ca` makes it by default."""
        serials = [each.x509.serial_number for each in revoked] + list(range(1, others + 1))
        entries = [x509.RevokedCertificateBuilder(n, in_seconds(-DAY)).build() for n in serials]
        builder = x509.CertificateRevocationListBuilder(
            self.subject, in_seconds(-2 * DAY), in_seconds(seconds), [], entries
        )
        if not bare:
            key = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
            number = x509.CRLNumber(int(in_seconds(0).timestamp() * 1e6))
            builder = builder.add_extension(key, False).add_extension(number, False)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(encoding)

    def settings(self, folder, *trusted, **more):
        """The ike: section of a gateway that has this certificate."""
        return {
            "certificate": write(folder / "own.pem", *self.chain[:-1] or [self]),
            "private_key": write(folder / "own.key", self.private()),
            "ca": write(folder / "ca.pem", *trusted or self.chain[-1:]),
            "local_id": self.name,
            "remote_id": "any",
        } | more


class StatusServer:
    """An authority's distribution point and OCSP responder, at an address of a namespace."""

    def __init__(self, namespace, address, authority):
        self.authority, self.issued, self.revoked = authority, {}, []
        self.requests, self.broken = 0, False
        outer = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                asked = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                body = outer.status(asked) if asked else outer.list()
                outer.requests += 1
                self.send_response(503 if outer.broken else 200)
                self.end_headers()
                self.wfile.write(b"" if outer.broken else body)

            do_GET = do_POST = answer

        with namespace.entered():
            self.server = http.server.HTTPServer((address, 0), Handler)
        self.url = x509.UniformResourceIdentifier(f"http://{address}:{self.server.server_port}/")
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def issue(self, name, source, issuer=None):
        """The certificate names this server as its source: "list" or "ocsp"."""
        responder = x509.AccessDescription(x509.AuthorityInformationAccessOID.OCSP, self.url)
        extension = {
            "list": x509.CRLDistributionPoints([x509.DistributionPoint([self.url], *[None] * 3)]),
            "ocsp": x509.AuthorityInformationAccess([responder]),
        }[source]
        issued = Certificate(name, issuer or self.authority, extension)
        self.issued[issued.x509.serial_number] = issued
        return issued

    def list(self):
        return self.authority.crl(*self.revoked, encoding=Encoding.DER)

    def status(self, request):
        subject = self.issued[ocsp.load_der_ocsp_request(request).serial_number]
        revoked = subject in self.revoked
        builder = ocsp.OCSPResponseBuilder().add_response(
            subject.x509,
            self.authority.x509,
            hashes.SHA1(),
            ocsp.OCSPCertStatus.REVOKED if revoked else ocsp.OCSPCertStatus.GOOD,
            in_seconds(-60),
            in_seconds(DAY),
            in_seconds(-60) if revoked else None,
            None,
        )
        builder = builder.responder_id(ocsp.OCSPResponderEncoding.HASH, self.authority.x509)
        return builder.sign(self.authority.key, hashes.SHA256()).public_bytes(Encoding.DER)
