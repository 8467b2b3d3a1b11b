"""Tunnels keyed by IKE between the gateways of support.sites, and ways to watch them."""

import contextlib
import datetime
import re
import struct
import threading
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from scapy.layers.inet import UDP, UDPerror

from support.netns import wait_until
from support.sites import EAST_HOST, EAST_LAN, EAST_WAN, WEST_LAN, WEST_WAN, mirrored, subnets
from support.traffic import cleartext, udp_pair

PSK = "correct horse battery staple"
IKE_PORTS = {500, 4500}


def ike_tunnel(ike=(), outer=4, **settings):
    """The west's tunnel to the east. A setting of None is left out."""
    tunnel = {
        "name": "branch",
        "local": WEST_WAN[outer],
        "remote": EAST_WAN[outer],
        "local_ts": subnets(WEST_LAN),
        "remote_ts": subnets(EAST_LAN),
        "ike": {
            key: value for key, value in ({"psk": PSK} | dict(ike)).items() if value is not None
        },
    }
    return {key: value for key, value in (tunnel | settings).items() if value is not None}


def many_tunnels(sites, count, start):
    """Each has its own identities, key and IKE SA. Only the west calls."""
    for number in range(count):
        west, east = f"west{number}", f"east{number}"
        network = f"10.{number >> 8}.{number & 255}.0/24"
        common = {"psk": f"{PSK} {number}"}
        tunnel = ike_tunnel(name=str(number), local_ts="192.0.2.0/24", remote_ts=network)
        ours = common | {"local_id": west, "remote_id": east, "start": start}
        theirs = common | {"local_id": east, "remote_id": west}
        sites.west.config["tunnels"].append(tunnel | {"ike": ours})
        sites.east.config["tunnels"].append(mirrored(tunnel) | {"ike": theirs})
    return sites


def count_up(gateway):
    return sum(tunnel["up"] for tunnel in gateway.ask("tunnels")["tunnels"])


def status(gateway, name="branch"):
    return gateway.ask("tunnels", name=name)["tunnels"][0]


def wait_for_state(gateway, up=True, name="branch", timeout=40):
    wait_until(
        lambda: status(gateway, name)["up"] == up,
        lambda: f"up={up} on {gateway.label}: {status(gateway, name)}",
        timeout,
    )


def wait_for_reason(gateway, words, name="branch"):
    wait_until(
        lambda: words in (status(gateway, name)["reason"] or ""),
        lambda: f"{words!r} on {gateway.label}, not {status(gateway, name)['reason']!r}",
    )


def sas(gateway, direction="outbound", name="branch"):
    return [sa for sa in status(gateway, name)["sas"] if sa["direction"] == direction]


def spis(gateway, direction="outbound", name="branch"):
    return [sa["spi"] for sa in sas(gateway, direction, name)]


def is_settled(gateway):
    """Whether no rekey is half done."""
    return len(sas(gateway)) == 1


def charon_pids(gateway):
    """Every charon that has been ready, oldest first."""
    return [int(pid) for pid in re.findall(r"runs as process (\d+)", gateway.process.log)]


def wait_for_charon(*gateways):
    for gateway in gateways:
        wait_until(lambda g=gateway: charon_pids(g), lambda g=gateway: g.process.log)


def start(sites):
    sites.start()
    wait_for_charon(*sites.gateways)
    return sites


def swanctl(gateway, words):
    return gateway.run(f"swanctl {words} --uri unix://{gateway.config['control_socket']}.vici")


def masquerade(router, interface, ports="1024-65535"):
    """Makes it a NAT towards the interface, which forgets any mappings that it had."""
    router.run(f"""
        nft 'flush ruleset; add table nat'
        nft 'add chain nat out {{type nat hook postrouting priority 100;}}'
        nft add rule nat out oifname {interface} meta l4proto udp masquerade to :{ports}
        conntrack --flush
    """)


@contextlib.contextmanager
def cut(sites):
    """The router between the sites drops everything, and no link goes down."""
    chain = "{ type filter hook forward priority 0; policy drop; }"
    sites.internet.run(f"nft 'add table inet cut; add chain inet cut wire {chain}'")
    yield
    sites.internet.run("nft delete table inet cut")


def wait_for_answer(sites, address=EAST_HOST[4]):
    wait_until(lambda: sites.west_host.ping(address, count=1, wait=0.5), "an answer")


def leaked(frames):
    """What is neither protected nor IKE, nor Linux's refusal of IKE while charon is not there."""

    def is_ike(frame):
        udp = frame.getlayer(UDP) or frame.getlayer(UDPerror)
        return udp is not None and {udp.sport, udp.dport} & IKE_PORTS

    return [frame for frame in cleartext(frames) if not is_ike(frame)]


@contextlib.contextmanager
def lossless_stream(client, server, address=EAST_HOST[4], gap=0.001):
    """Numbered datagrams flow each way during the block, and must all arrive in order."""
    near, far = udp_pair(client, server, address)
    far.connect(near.getsockname())
    done, sent = threading.Event(), []

    def send():
        while not done.is_set() and len(sent) < 100_000:
            sent.append(len(sent))
            for end in near, far:
                end.send(struct.pack("!I200x", sent[-1]))
            time.sleep(gap)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
    for end in near, far:
        arrived = []
        with contextlib.suppress(TimeoutError):
            while len(arrived) < len(sent):
                arrived.append(struct.unpack("!I200x", end.recv(2000))[0])
        assert not set(sent) - set(arrived)
        assert arrived == sent


class Authority:
    """Issues certificates as PEM files in a folder. With a parent, it is an intermediate one."""

    def __init__(self, folder, name="Example CA", parent=None):
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        pem = (parent or self)._sign(self.name, self.key, x509.BasicConstraints(True, None))
        self.chain = pem if parent else b""
        self.path = parent.path if parent else self._write(f"{name}.pem", pem)

    def _write(self, name, data):
        path = self.folder / name.replace(" ", "-")
        path.touch(0o600)
        path.write_bytes(data)
        return str(path)

    def _sign(self, subject, key, extension, days=1):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), x509.random_serial_number()
        )
        builder = builder.not_valid_before(now - 9 * day).not_valid_after(now + days * day)
        signed = builder.add_extension(extension, False).sign(self.key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    def issue(self, host, peer, days=1):
        """The ike: settings of a gateway with this host name."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string(f"CN={host}")
        pem = self._sign(subject, key, x509.SubjectAlternativeName([x509.DNSName(host)]), days)
        secret = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return {
            "certificate": self._write(f"{host}.pem", pem + self.chain),
            "private_key": self._write(f"{host}.key", secret),
            "ca": self.path,
            "local_id": host,
            "remote_id": peer,
        }
