"""A flow in words, such as "udp 192.0.2.10:5060 > 198.51.100.7:5060"."""

import socket
from typing import Any

PROTOCOLS = {
    number: name.removeprefix("IPPROTO_").lower()
    for name, number in vars(socket).items()
    if name.startswith("IPPROTO_")
}


def describe_end(flow: dict[str, Any], end: str) -> str:
    address, port = str(flow[end]), flow.get(f"{end}_port")
    if port is None or flow["protocol"] in (socket.IPPROTO_ICMP, socket.IPPROTO_ICMPV6):
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def describe_flow(flow: dict[str, Any]) -> str:
    protocol = PROTOCOLS.get(flow["protocol"], f"protocol {flow['protocol']}")
    return f"{protocol} {describe_end(flow, 'source')} > {describe_end(flow, 'destination')}"
