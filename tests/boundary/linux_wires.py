"""support.wires for a gateway with `ports: linux`. The default route leads to "wan"."""

from support import ip
from support.config import Tunnel
from support.peer import Peer
from support.wires import ADDRESSES, ROUTERS, TUNNELS, Wires, in_both, ping

# A tunnel beside the test's own, by which barrier() pings Linux.
ECHO_NEAR, ECHO_FAR = "100.100.0.1", "100.100.0.2"
ECHO = Tunnel(9, name="echo", remote="198.19.0.9", local_ts=ECHO_NEAR, remote_ts=ECHO_FAR)


class LinuxWires(Wires):
    def __init__(self, lab):
        super().__init__(lab)
        self.echo, self.echoed = Peer(ECHO), []
        self.gateway.config["ports"] = "linux"
        self.gateway.forward().run(f"""
            ip route del default; ip -6 route del default
            ip address add {ECHO_NEAR} dev lo
        """)
        for wire in "lan", "wan", "wan2":
            routers = in_both(ROUTERS[wire]) if wire == "wan" else ()
            self.gateway.address(wire, *in_both(f"{ADDRESSES[wire]}/24"), via=routers)
        self.gateway.run(f"ip route add {TUNNELS['b'].remote} via {ROUTERS['wan2']}")
        for wire in ADDRESSES:  # so that frames come as they would off a cable
            self.gateway.run(f"ethtool -K {wire} tx off")

    def configure(self, *tunnels, policies=()):
        self.gateway.config |= {"tunnels": [ECHO.settings(), *tunnels], "policies": policies}
        return self

    def _note(self, place, packet):
        _, protocol, payload = ip.split(packet) if place == "wan" else (None,) * 3
        if protocol == ip.ESP and int.from_bytes(payload[:4]) == ECHO.sas["esp", "out"].spi:
            self.echoed.append(self.echo.unprotect(packet)[-12:])
        else:
            super()._note(place, packet)

    def barrier(self, origin="lan"):
        """Each round trip through the stages pushes out what was a step ahead of it."""
        for _ in range(3 if self.gateway.process else 0):
            request = ping(ECHO_FAR, ECHO_NEAR)(mark := self.new_mark())
            self.repeat(
                lambda p=request: self.send("wan", self.echo.protect(p)),
                lambda m=mark: m in self.echoed,
                "an echo through the gateway",
            )
        super().barrier(origin)
