"""What the gateway sets up in Linux, keeps as it was set, and leaves there (docs/deployment.md)."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import ICMPv6ND_RA, ICMPv6NDOptPrefixInfo, IPv6

from esplane.toolkit.errors import Failure
from support import ip
from support.paths import ESPLANE, ESPLANED
from support.wires import (
    ADDRESSES,
    FAR,
    LAN,
    NEAR,
    ROUTERS,
    SERVICE,
    STRANGER,
    icmp,
    icmp_type,
    in_version,
    ping,
    route,
    tunnel,
    udp,
)

pytestmark = pytest.mark.root

OWN_LAN, OWN_WAN, NEIGHBOUR = ADDRESSES["lan"], ADDRESSES["wan"], ROUTERS["wan"]
CLOUD = tunnel("b", None, None, routed=True)


@pytest.mark.parametrize("default", ["discard", "host"])
def test_host_allow_admits_connections_and_not_source_ports(wires, default):
    bgp = {"protocol": "tcp", "local_port": 179, "remote": NEIGHBOUR}
    wires.start(default=default, allow=[bgp, {"protocol": "udp", "remote_port": 53}])
    for port in 22, 179:
        listener = wires.gateway.socket(kind=socket.SOCK_STREAM)
        listener.bind(("", port))
        listener.listen()

    def sent(flags, to_port):
        segments = (ip.parse(packet) for place, packet in wires.heard if place == "wan")
        return [s for s in segments if TCP in s and (s.dport, s[TCP].flags) == (to_port, flags)]

    def send(source, **fields):
        wires.send("wan", bytes(IP(src=source, dst=OWN_WAN) / TCP(**fields)))

    wires.repeat(lambda: send(NEIGHBOUR, sport=40000, dport=179), lambda: sent("SA", 40000), "BGP")
    send(NEIGHBOUR, sport=179, dport=22)
    send(STRANGER, sport=40001, dport=179)
    wires.barrier("wan")
    assert not sent("SA", 179) + sent("SA", 40001)

    caller = wires.gateway.socket(kind=socket.SOCK_STREAM)
    caller.setblocking(False)
    caller.connect_ex((NEIGHBOUR, 179))
    syn = wires.until(lambda: sent("S", 179), "the gateway's own call")[0]
    send(NEIGHBOUR, sport=179, dport=syn.sport, flags="SA", ack=(syn.seq + 1) % 2**32)
    wires.until(lambda: sent("A", 179), "the handshake's end")

    assert not wires.fate("wan", udp(NEIGHBOUR, OWN_WAN, sport=53))
    ask = lambda mark: wires.sockets["linux"].sendto(mark, (f"::ffff:{NEIGHBOUR}", 53))  # noqa: E731
    wires.carries("linux", ask, "wan")
    wires.carries("wan", udp(NEIGHBOUR, OWN_WAN, SERVICE, sport=53), "linux")


def test_a_reload_opens_nothing_that_both_files_keep_closed(wires):
    listed = {"default": "host", "allow": [{"protocol": "icmp"}]}
    policed = {"default": "host", "policies": [{"action": "discard", "remote": STRANGER}]}
    wires.start(**listed)
    packet = udp(STRANGER, OWN_WAN)(mark := wires.new_mark())
    for settings in [policed, listed] * 3 + [policed]:
        with ThreadPoolExecutor(1) as pool:
            reloading = pool.submit(wires.reload, **settings)
            while not reloading.done():
                wires.send("wan", packet)
                wires.listen(0.0005)
        reloading.result()
    assert "from_wan_before" not in wires.gateway.run("nft list ruleset")
    wires.carries("wan", udp(NEIGHBOUR, OWN_WAN), "linux")
    assert not wires.places_of(mark)


def test_a_protect_policy_beats_the_route_of_linuxs_own_packet(wires):
    protect = {"action": "protect", "tunnel": "a", "local": LAN, "remote": "10.1.0.0/16"}
    wires.start(tunnel("a", [LAN], ["10.2.0.0/16"]), tunnel("b", routed=True), policies=[protect])
    wires.change(route("add", "10.1.0.0/16", "b"))
    wires.carries("linux", wires.own(OWN_LAN, "10.1.0.10"), "a")


def test_table_outlasts_a_flush_and_a_kill_and_ipv6_forwarding_ends_with_its_need(wires):
    gateway = wires.start(tunnel("a", [LAN], ["0.0.0.0/0"]), default="host").gateway
    assert "table inet esplane-live" in gateway.run("nft flush ruleset; nft list tables")
    wires.until(lambda: "table inet esplane\n" in gateway.run("nft list tables"), "the table", 0.02)
    wires.carries("management", udp("172.16.0.77", NEAR, version=6), "lan")

    gateway.kill()
    gateway.run(f"ip address add {OWN_LAN}/32 dev lo")
    mark = wires.new_mark()
    wires.send_own(OWN_LAN, STRANGER, mark)
    wires.repeat(
        lambda: wires.send_own(ADDRESSES["management"], STRANGER, b"MARK00000000"),
        lambda: wires.places_of(b"MARK00000000"),
        "a packet that no tunnel owns",
    )
    assert not wires.places_of(mark)

    gateway.run(f"ip address del {OWN_LAN}/32 dev lo")
    wires.start(tunnel("a"))
    assert gateway.run("sysctl -n net.ipv6.conf.all.forwarding") == "0\n"


def test_interfaces_are_a_routers(wires):
    wires.gateway.sysctl({"net.ipv4.conf.all.send_redirects": 1})
    gateway = wires.start(CLOUD, default="host").gateway
    wires.change(route("add", "10.1.0.0/16", "b") + "\n" + route("add", "10.9.0.0/16", "lan"))
    prefix = ICMPv6NDOptPrefixInfo(prefix="2001:db8:dead::", prefixlen=64)
    for origin in "b", "wan", "lan":
        wires.send(origin, bytes(IPv6(src="fe80::2", dst="ff02::1") / ICMPv6ND_RA() / prefix))
    quoted = ip.udp(OWN_WAN, STRANGER)[:28]
    wires.send(
        "wan", icmp(NEIGHBOUR, OWN_WAN, 5, socket.inet_aton("203.0.113.66") + quoted, code=1)
    )
    answered = [wires.ask_arp("wan", OWN_LAN), wires.ask_arp("lan", OWN_WAN)]
    for version in 4, 6:
        wires.carries("lan", udp(NEAR, "10.9.0.10", version=version), "lan")
    wires.barrier("wan")

    learned = gateway.run(f"ip -6 route; ip -6 address; ip route get {STRANGER} from {OWN_WAN}")
    assert not [word for word in ("dead", "via fe80::2", "203.0.113.66") if word in learned]
    assert not any(each() for each in answered)
    assert not [p for _, p in wires.heard if icmp_type(p) == {4: 5, 6: 137}.get(p[0] >> 4, -1)]


def test_refused_start_leaves_the_wan_as_closed_as_it_was(wires):
    gateway = wires.configure(tunnel("a")).gateway
    gateway.run("ip link set wan down; ip address add 10.5.0.2/24 dev lan")
    assert "10.5.0.2" in gateway.run([ESPLANED, "run", "-c", gateway.write()], check=False)
    assert "UP" not in gateway.link("wan")["flags"]


def test_second_gateway_on_an_interface_is_refused_and_the_first_goes_on(wires, lab):
    gateway = wires.start(tunnel("a")).gateway
    first = gateway.config["control_socket"]
    gateway.config["control_socket"] = str(lab.sockets / "second")
    for name, port in gateway.config["ports"].items():
        port["twin"] = f"second-{name}"
    second = gateway.start([ESPLANED, "run", "-c", gateway.write()])
    gateway.config["control_socket"] = first
    assert second.wait(60) != 0
    assert "another gateway" in second.log
    wires.carries("a", ping(FAR, OWN_LAN), "a")


def test_trace_does_not_credit_the_default_with_what_a_route_did(wires):
    gateway = wires.start(CLOUD, default="bypass").gateway
    wires.change(route("add", "10.1.0.0/16", "b"))
    wires.carries("lan", udp(NEAR, FAR), "b")
    trace = gateway.start([ESPLANE, "trace", "-c", gateway.path, "-n", "20"])
    burst = lambda: [wires.send("lan", ip.udp(NEAR, FAR)) for _ in range(20)]  # noqa: E731
    wires.repeat(burst, lambda: trace.poll() is not None, "the trace")
    story = next(each for each in trace.log.split("#") if FAR in each)
    assert "route" in story
    assert "bypass" not in story


def test_reload_that_linux_refuses_changes_nothing(wires):
    gateway = wires.start(tunnel("a")).gateway
    owner = gateway.start(["nft", "-i"], stdin=subprocess.PIPE)
    owner.stdin.write(b"delete table inet esplane; add table inet esplane { flags owner; }\n")
    owner.stdin.flush()
    gateway.process.wait_for("nftables refuses")

    with pytest.raises(Failure, match="nftables refuses"):
        wires.reload(tunnel("a", remote_ts=["10.2.0.0/16"]))
    owner.stdin.close()

    wires.carries("lan", udp(NEAR, FAR), "a")
    wires.carries("linux", wires.own(None, FAR), "a")
    assert not wires.fate("lan", udp(NEAR, "10.2.0.10"))
    assert "10.2.0.0" not in gateway.run("ip route")


def test_what_is_taken_from_linux_is_put_back(wires):
    cloud = CLOUD | {"interface": {"name": "to-b", "address": "169.254.10.2/30"}}
    gateway = wires.start(tunnel("a"), cloud).gateway

    def setup():
        """Without what Linux numbers anew, or makes up."""
        script = """ip -4 route list table all; ip -6 route list proto 50 table all
            ip -4 rule; ip -6 rule; ip link | grep -o ' .* mtu [0-9]*'
            ip -oneline address list scope global | cut -d: -f2-"""
        return sorted(" ".join(line.split()) for line in gateway.run(script).splitlines())

    wires.change()
    whole = setup()
    for damage in (
        "ip link delete esp-lan",
        "ip link delete esp-wan",
        "ip link delete esplane",
        "ip link delete to-b",
        f"ip address delete {OWN_LAN}/24 dev esp-lan",
        f"ip address delete {in_version(f'{OWN_WAN}/24', 6)} dev esp-wan",
        "ip link set esp-wan mtu 1000",
        "ip route delete 10.1.0.0/16 dev esplane",
        "ip rule delete priority 50; ip -6 rule delete priority 32001",
    ):
        gateway.run(damage)
        differs = lambda d=damage: f"{set(setup()) ^ set(whole)} after {d}"  # noqa: E731
        wires.until(lambda: setup() == whole, differs, 0.02)
    for version in 4, 6:
        wires.carries("linux", wires.own(None, FAR, version=version), "a")
        wires.carries("a", udp(FAR, NEAR, version=version), "lan")
    wires.carries("b", ping("169.254.10.1", "169.254.10.2"), "b")
