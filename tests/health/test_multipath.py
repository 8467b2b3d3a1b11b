"""Routes with several hops spread flows as Linux is set to, and split none."""

import collections

import pytest

from support import ip
from support.wires import FAR, NEAR, Wires, in_version, tunnel

pytestmark = pytest.mark.root

BEHIND, PORTS = "172.20.0.9", range(1000, 1024)
ROUTERS = {"192.0.2.251": "02:00:00:00:01:01", "192.0.2.252": "02:00:00:00:01:02"}


class Spreading(Wires):
    """Tells the LAN's routers apart, by the frames' destinations."""

    def _receive(self, wire, frame):
        if frame[:6].hex(":") in ROUTERS.values():
            self._note(frame[:6].hex(":"), frame[14:])
        else:
            super()._receive(wire, frame)

    def ways(self, origin, source, to, version, pieces=lambda packet, port: [packet]):
        """Where each port's packets come out. All are sent at once, to share their bursts."""
        marks = {port: self.new_mark() for port in PORTS}
        ends = in_version(source, version), in_version(to, version)
        sent = collections.Counter()
        for port, mark in marks.items():
            for piece in pieces(ip.udp(*ends, 400, sport=port, fill=mark), port):
                self.send(origin, piece)
                sent[mark] += 1
        self.until(
            lambda: all(len(self.sightings.get(mark, ())) == sent[mark] for mark in sent),
            lambda: f"every packet, with {self.gateway.drops}",
        )
        return [self.places_of(mark) for mark in marks.values()]


def whole_and_in_pieces(packet, port):
    """The second datagram's pieces come last first."""
    return [packet, *ip.fragments(packet, 184, port), *ip.fragments(packet, 184, port + 100)[::-1]]


@pytest.mark.parametrize("version", [4, 6])
def test_ports_choose_only_where_linux_is_set_to_and_fragments_follow_them(lab, version):
    anything = {"local_ts": None, "remote_ts": None, "routed": True}
    wires = Spreading(lab).start(tunnel("a", **anything), tunnel("c", **anything))
    routers = {in_version(address, version): mac for address, mac in ROUTERS.items()}
    via = "via fe80::1 " * (version == 6)
    wires.change(
        "\n".join(f"ip neigh add {key} lladdr {mac} dev esp-lan" for key, mac in routers.items())
        + f"\nip route add {in_version('172.20.0.0/16', version)} "
        + " ".join(f"nexthop via {address}" for address in routers)
        + f"\nip route add {in_version('10.1.0.0/16', version)} "
        + f"nexthop {via}dev to-a nexthop {via}dev to-c"
    )
    trips = [("lan", NEAR, FAR, version), ("a", FAR, BEHIND, version)]

    def hop_counts():
        return [len(set().union(*wires.ways(*trip))) for trip in trips]

    def follows(expected, **settings):
        prefix = f"net.ipv{version}.fib_multipath_hash_"
        wires.gateway.sysctl({prefix + name: value for name, value in settings.items()})
        wires.until(lambda: hop_counts() == expected, f"{expected} hops with {settings}")

    follows([1, 1], policy=0)
    follows([2, 2], policy=1)
    for trip in trips:
        assert wires.ways(*trip, whole_and_in_pieces) == wires.ways(*trip)
    follows([1, 1], fields=0x23, policy=3)  # the destination port, which these flows share
    follows([2, 2], fields=0x13)
