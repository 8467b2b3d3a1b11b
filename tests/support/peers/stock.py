"""Stock strongSwan as the east's gateway, with its ESP in user space. It starts in a moment."""

import itertools
import re

from support import ike
from support.netns import wait_until
from support.paths import ESPLANED
from support.peers import pki
from support.sites import EAST_HOST, EAST_LAN, EAST_WAN, WEST_WAN, TwoSites

METRICS_PORT = 9100
SETTINGS = """
charon-systemd {{
    load = random nonce pem pkcs1 pkcs8 x509 openssl pubkey kdf hmac kernel-libipsec! \
kernel-netlink socket-default vici
    plugins {{ vici {{ socket = {uri} }} }}
}}
"""
CONNECTION = """
connections {{
    west {{
        version = 2
        remote_addrs = {west}
        {settings}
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
    {secrets}
}}
"""


class StockPeer:
    """The west is a gateway that each test gives its tunnels."""

    def __init__(self, lab):
        self.sites = TwoSites(lab)
        self.west, self.east = self.sites.gateways
        self.uri = f"unix://{lab.sockets}/vici"
        self._folders = (lab.folder / f"peer{number}" for number in itertools.count())
        self.west.config |= {"tunnels": [ike.ike_tunnel()], "metrics": METRICS_PORT}
        self.west.config["host"] = {"allow": [{"protocol": "tcp", "remote_port": "1024-65535"}]}
        self.west.launch(wait=False)
        self.east.forward().address("wan", f"{EAST_WAN[4]}/24").address("lan", f"{EAST_LAN[4]}/24")
        settings = pki.write(lab.folder / "strongswan.conf", SETTINGS.format(uri=self.uri).encode())
        self.east.start(["env", f"STRONGSWAN_CONF={settings}", ESPLANED.parent / "charon"])
        wait_until(lambda: "uptime" in self.swanctl("--stats"), "strongSwan to start")
        ike.wait_for_charon(self.west.ready())

    def swanctl(self, words):
        return self.east.run(f"swanctl {words} --uri {self.uri}", check=False)

    def sessions(self):
        return re.findall(r"^west: #(\d+)", self.swanctl("--list-sas"), re.M)

    def hang_up(self):
        self.swanctl("--terminate --ike west --force")

    def load(self, settings, child="", secrets="", files=()):
        folder = next(self._folders)
        text = CONNECTION.format(west=WEST_WAN[4], settings=settings, child=child, secrets=secrets)
        for name, content in {"swanctl.conf": text.encode(), **dict(files)}.items():
            pki.write(folder / name, content)
        self.hang_up()
        said = self.swanctl(f"--load-all --clear --noprompt --file {folder}/swanctl.conf")
        assert "successfully loaded 1 connections" in said, said

    def show(self, own, trusted, settings="", identity=None):
        """It has this certificate, and trusts that one."""
        files = {f"x509ca/{n}.pem": each for n, each in enumerate(own.chain[1:])}
        files["x509ca/trusted.pem" if "." not in trusted.name else "x509/trusted.pem"] = trusted
        files |= {"x509/own.pem": own, "private/own.pem": own.private()}
        name = f"id = {identity or own.name}" if "." in (identity or own.name) else ""
        self.load(
            f"{settings}\n local {{\n certs = own.pem\n {name}\n }}\n remote {{\n }}", files=files
        )

    def configure(self, *tunnels, **top):
        """The west starts afresh."""
        for each in [], list(tunnels):
            self.west.config |= {"legacy_algorithms": False, "policies": [], "tunnels": each}
            self.west.config |= top if each else {}
            self.west.reload()

    def calls(self):
        """Whether the west takes a new call."""
        self.hang_up()
        return "completed successfully" in self.swanctl("--initiate --child net --timeout 40")

    def answers(self):
        return self.sites.west_host.ping(EAST_HOST[4], count=1) == 1
