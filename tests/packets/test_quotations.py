"""An ICMP error is judged by the packet that it quotes (RFC 4301 6.1.1, 6.2)."""

import pytest
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6DestUnreach, IPv6, IPv6ExtHdrFragment

from support import ip
from support.config import Tunnel

STRANGER = {4: "198.51.100.9", 6: "2001:db8:c::9"}

pytestmark = pytest.mark.parametrize("version", [4, 6])


def unreachable(source, to, quoted):
    if "." in to:
        return bytes(IP(src=source, dst=to) / ICMP(type=3, code=1) / quoted)
    return bytes(IPv6(src=source, dst=to) / ICMPv6DestUnreach() / quoted)


def test_a_peer_may_quote_only_its_own_tunnels_traffic(gateway, tunnel, peer, version):
    gateway.configure(tunnel, other := Tunnel(1))
    near, far = tunnel.hosts(version)
    genuine = unreachable(far, near, tunnel.outbound(version=version))
    forged = [
        unreachable(far, near, other.outbound(version=version)),
        unreachable(far, near, ip.udp(near, STRANGER[version])),
        unreachable(far, near, tunnel.outbound(version=version)[:12]),
        unreachable(far, near + "1", tunnel.outbound(version=version)),
    ]

    result = gateway.replay(wan=list(map(peer.protect, [*forged, genuine])))

    assert (result.lan, result.wan) == ([ip.forwarded(genuine)], [])
    assert result.drops == {"selector_mismatch": len(forged)}


def test_an_error_in_clear_may_not_quote_protected_traffic(gateway, tunnel, version):
    gateway.configure(tunnel, default="bypass")
    near, router = tunnel.hosts(version)[0], STRANGER[version]
    genuine = unreachable(router, near, ip.udp(near, router))

    result = gateway.replay(
        wan=[unreachable(router, near, tunnel.outbound(version=version)), genuine]
    )

    assert (result.lan, result.drops) == ([ip.forwarded(genuine)], {"unprotected": 1})


def test_an_error_may_not_leave_its_quotation_to_a_later_fragment(gateway, tunnel, version):
    gateway.configure(tunnel, default="bypass")
    near, router = tunnel.hosts(version)[0], STRANGER[version]
    _, protocol, message = ip.split(unreachable(router, near, tunnel.outbound(version=version)))
    if version == 4:
        first = IP(src=router, dst=near, proto=protocol, flags="MF")
    else:
        first = IPv6(src=router, dst=near) / IPv6ExtHdrFragment(nh=protocol, m=1)

    result = gateway.replay(wan=[bytes(first / message[:8])])

    assert (result.lan, result.drops) == ([], {"malformed": 1})
