"""Two sites with a tunnel between them, in a support.netns.Lab.

west_host (eth0) - (lan) west (wan) - [(west) internet (east)] - (wan) east (lan) - (eth0) east_host

Every address is a dictionary by IP version. The gateways' twins are esp-lan and esp-wan.
"""

from ipaddress import ip_interface

from esplane.toolkit.configs import mirrored
from support.config import Tunnel

WEST_HOST = {4: "192.0.2.10", 6: "2001:db8:a::10"}
WEST_LAN = {4: "192.0.2.1", 6: "2001:db8:a::1"}
WEST_WAN = {4: "203.0.113.1", 6: "2001:db8:1::1"}
WEST_ROUTER = {4: "203.0.113.126", 6: "2001:db8:1::7e"}
EAST_ROUTER = {4: "203.0.113.254", 6: "2001:db8:1:1::fe"}
EAST_WAN = {4: "203.0.113.130", 6: "2001:db8:1:1::2"}
EAST_LAN = {4: "198.51.100.1", 6: "2001:db8:b::1"}
EAST_HOST = {4: "198.51.100.10", 6: "2001:db8:b::10"}


def with_lengths(addresses, ipv4=24, ipv6=64):
    return [f"{addresses[4]}/{ipv4}", f"{addresses[6]}/{ipv6}"]


def subnets(addresses):
    return [str(ip_interface(address).network) for address in with_lengths(addresses)]


def manual_tunnel(number=0, esp="aes128gcm16", outer=4, **settings):
    """The west's tunnel to the east, with keys. A setting of None is left out."""
    ends = {"local": WEST_WAN[outer], "remote": EAST_WAN[outer]}
    selectors = {"local_ts": subnets(WEST_LAN), "remote_ts": subnets(EAST_LAN)}
    tunnel = Tunnel(number, esp, **ends | selectors | settings).settings()
    return {key: value for key, value in tunnel.items() if value is not None}


class TwoSites:
    """With router, a Linux router named `internet` stands between the gateways' WAN ports."""

    def __init__(self, lab, router=False, mtu=1500, driver="net_af_packet"):
        self.west, self.east = lab.gateway("west"), lab.gateway("east")
        self.west_host, self.east_host = lab.host("west-host"), lab.host("east-host")
        self.gateways = self.west, self.east
        self.internet = lab.host("internet").forward() if router else None
        if not router:
            lab.cable(self.west, "wan", self.east, "wan", mtu)
        for gateway, host, host_address, lan, wan, next_hop in (
            (self.west, self.west_host, WEST_HOST, WEST_LAN, WEST_WAN, WEST_ROUTER),
            (self.east, self.east_host, EAST_HOST, EAST_LAN, EAST_WAN, EAST_ROUTER),
        ):
            lab.cable(host, "eth0", gateway, "lan", mtu)
            host.address("eth0", *with_lengths(host_address), via=lan.values())
            gateway.port("lan", driver=driver, mtu=mtu, address=with_lengths(lan))
            gateway.port("wan", driver=driver, mtu=mtu, address=with_lengths(wan, 24, 48))
            if router:
                lab.cable(gateway, "wan", self.internet, gateway.label, mtu)
                self.internet.address(gateway.label, *with_lengths(next_hop, 25))
                gateway.config["ports"]["wan"] |= {
                    "address": with_lengths(wan, 25),
                    "gateway": list(next_hop.values()),
                }

    def join(self, tunnel):
        """Gives the west this tunnel, and the east its mirror image."""
        self.west.config["tunnels"].append(tunnel)
        self.east.config["tunnels"].append(mirrored(tunnel))
        return self

    def start(self, *flags):
        """Launches both gateways, joined by manual_tunnel() if the west has no tunnel yet."""
        if not self.west.config["tunnels"]:
            self.join(manual_tunnel())
        for gateway in self.gateways:
            gateway.launch(*flags, wait=False)
        for gateway in self.gateways:
            gateway.ready()
        return self

    def start_plain(self):
        """Instead of start(): Linux forwards in clear, as the yardstick. Needs router=False."""
        for gateway, far_lan, far_wan in (
            (self.west, EAST_LAN, EAST_WAN),
            (self.east, WEST_LAN, WEST_WAN),
        ):
            for name, port in gateway.config["ports"].items():
                gateway.forward().address(name, *port["address"])
            for subnet, peer in zip(subnets(far_lan), far_wan.values(), strict=True):
                gateway.run(f"ip route add {subnet} via {peer}")
        return self


class LinuxSites(TwoSites):
    """The gateways are Linux routers with default routes, and have `ports: linux`."""

    def __init__(self, lab):
        super().__init__(lab, router=True)
        for gateway, lan, wan in (self.west, WEST_LAN, WEST_WAN), (self.east, EAST_LAN, EAST_WAN):
            for name, port in gateway.config["ports"].items():
                gateway.forward().address(name, *port["address"], via=port.get("gateway", ()))
            gateway.config["ports"] = "linux"
            # So that what a gateway let out in clear would arrive.
            for subnet, router in zip(subnets(lan), wan.values(), strict=True):
                self.internet.run(f"ip route add {subnet} via {router}")

    def join(self, tunnel, keep_local=False):
        """Leaves `local` out of both ends."""
        super().join(tunnel)
        for gateway in () if keep_local else self.gateways:
            ends = gateway.config["tunnels"]
            ends[-1] = {key: value for key, value in ends[-1].items() if key != "local"}
        return self
