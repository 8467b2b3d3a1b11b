"""A live gateway, with Linux's own IPsec at the far end of its WAN."""

import pytest

from support.peers.uml import Guest
from support.sites import (
    EAST_HOST,
    EAST_LAN,
    EAST_WAN,
    WEST_LAN,
    TwoSites,
    manual_tunnel,
    subnets,
    with_lengths,
)
from support.traffic import check_stream, cleartext

pytestmark = [pytest.mark.root, pytest.mark.long]

ALGORITHMS = {
    "aes128gcm16-esn": "flag esn replay-window 128 aead 'rfc4106(gcm(aes))' {cipher_key} 128",
    "aes128-sha1": "replay-window 32 enc 'cbc(aes)' {cipher_key}"
    " auth-trunc 'hmac(sha1)' {integrity_key} 96",
}


def xfrm_commands(tunnel):
    """The other end of the west's tunnel, as `ip xfrm` takes it."""
    [ours], [theirs] = tunnel["remote_ts"], tunnel["local_ts"]
    for sa, source, destination, selector, directions in (
        ("out", "local", "remote", f"src {theirs} dst {ours}", ["in", "fwd"]),
        ("in", "remote", "local", f"src {ours} dst {theirs}", ["out"]),
    ):
        keys = tunnel["esp"][sa]
        ends = f"src {tunnel[source]} dst {tunnel[destination]} proto esp"
        algorithms = ALGORITHMS[tunnel["esp"]["proposal"]].format(**keys)
        yield f"ip xfrm state add {ends} spi {keys['spi']} mode tunnel sel {selector} {algorithms}"
        for direction in directions:
            yield f"ip xfrm policy add {selector} dir {direction} tmpl {ends} mode tunnel"


@pytest.mark.parametrize(("outer", "esp"), [(4, "aes128-sha1"), (6, "aes128gcm16-esn")])
def test_hosts_talk_through_esplane_and_linux(lab, outer, esp):
    sites = TwoSites(lab)
    west, east = sites.west, sites.east
    for number, (ours, theirs) in enumerate(zip(subnets(WEST_LAN), subnets(EAST_LAN), strict=True)):
        west.config["tunnels"].append(
            manual_tunnel(number, esp, outer, local_ts=[ours], remote_ts=[theirs])
        )
    west.launch(wait=False)
    for side in "wan", "lan":
        east.bridge_to_tap(side)
    # The guest's NIC claims to take merged frames, and loses them.
    sites.east_host.run("ethtool -K eth0 tx off")
    script = [
        "echo 0 > /proc/sys/net/ipv6/conf/vec0/accept_dad",
        "echo 0 > /proc/sys/net/ipv6/conf/vec1/accept_dad",
        "echo 1 | tee /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding",
        "ip link set vec0 up; ip link set vec1 up",
        *(f"ip address add {address} dev vec0" for address in with_lengths(EAST_WAN, 24, 48)),
        *(f"ip address add {address} dev vec1" for address in with_lengths(EAST_LAN)),
        *(f"ip route add {subnet} dev vec0" for subnet in subnets(WEST_LAN)),
        *(line for tunnel in west.config["tunnels"] for line in xfrm_commands(tunnel)),
    ]

    with Guest(lab.folder / "guest", east.name, ["tap-wan", "tap-lan"]) as linux:
        linux.run("\n".join(script))
        with west.ready().capture("wan") as frames:
            for address in EAST_HOST.values():
                assert sites.west_host.ping(address) == 3
                check_stream(sites.west_host, sites.east_host, address, 300_000)
        states = linux.run("ip -statistics xfrm state")

    assert cleartext(frames) == []
    assert states.count("replay-window 0 replay 0 failed 0") == 4, states
    assert not {"bad_icv", "replayed", "too_late", "selector_mismatch"} & set(west.drops)
