"""Puts a live gateway's ports on net_quirky, the driver in tests/ports/quirky."""

import re

import pytest

from support.netns import wait_until
from support.paths import ROOT

LIBRARY = ROOT / "build/tests/ports/libquirky.so"
# The ways of several drivers at once. tests/ports/quirky/quirky.h explains each.
AWKWARD = {"burst": 32, "late_free": 1, "ring": 512, "segment": 2048, "untrusted": 1}


def preload():
    """The words to put before the daemon's command."""
    if not LIBRARY.exists():
        pytest.fail("the tests' driver is missing: run `make test-tools all`", pytrace=False)
    return ["env", f"LD_PRELOAD={LIBRARY}"]


class QuirkyNic:
    """A NIC on the cable that ends at the gateway's interface, for the port of the same name."""

    def __init__(self, gateway, interface, queues=1, **quirks):
        self.gateway, self.name = gateway, f"net_quirky_{interface}"
        self.signals = gateway.lab.sockets / f"{gateway.label}-{interface}"
        self.signals.mkdir()
        gateway.wrapper = preload()
        gateway.bridge_to_tap(interface)
        mtu = gateway.link(interface)["mtu"]
        # They stand for a cable, so Linux must neither speak nor answer on them.
        for link in interface, f"tap-{interface}", f"bridge-{interface}":
            gateway.sysctl({f"net.ipv6.conf.{link}.disable_ipv6": 1})
            gateway.run(f"ip link set dev {link} arp off mtu {mtu}")
        arguments = {"tap": f"tap-{interface}", "signals": self.signals} | AWKWARD | quirks
        self.device = ",".join([self.name, *(f"{key}={value}" for key, value in arguments.items())])
        if interface in gateway.config["ports"]:
            gateway.config["ports"][interface] |= {"device": self.device, "queues": queues}

    def signal(self, name):
        (self.signals / name).touch()
        wait_until(lambda: not (self.signals / name).exists(), f"the driver to take {name}")

    def counts(self, log):
        """Each queue's packets in and out, from the log of a gateway that has stopped."""
        found = re.findall(rf"{self.name} queue \d+: (\d+) in, (\d+) out", log)
        return [(int(received), int(sent)) for received, sent in found]


def fit_quirky_nics(sites, **settings):
    """To all four ports of a TwoSites. Returns them by gateway and port, as "west-wan"."""
    return {
        f"{gateway.label}-{port}": QuirkyNic(gateway, port, **settings)
        for gateway in sites.gateways
        for port in ("lan", "wan")
    }
