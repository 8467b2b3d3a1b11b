"""esplane trace"""

import contextlib
import json
import socket as sockets
import time
from collections.abc import Generator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from esplane.captures.capture import CaptureWriter
from esplane.cli.running import find_socket, gateway_options
from esplane.toolkit import control
from esplane.toolkit.errors import Failure
from esplane.toolkit.messages import say
from esplane.toolkit.options import OUTPUT_FILE, FiniteRange, WholeRange
from esplane.toolkit.outputs import OWNER_ONLY, check_outputs, open_output

COUNT_MAX = 10_000
POLL_S = 0.05
PROTOCOLS = {
    number: name.removeprefix("IPPROTO_").lower()
    for name, number in vars(sockets).items()
    if name.startswith("IPPROTO_")
}

Packet = dict[str, Any]


def follow(
    socket: Path, count: int, timeout_s: float | None, frames: bool
) -> Generator[Packet, None, None]:
    """Each traced packet as it ends. A dropped one gains its reason's meaning and cure."""
    trace_id = control.request(socket, {"command": "trace", "count": count})["id"]
    say(f"Tracing the next {count} packet{'s' * (count != 1)}.", err=True)
    started, seen = time.monotonic(), 0
    try:
        while seen < count:
            out_of_time = timeout_s is not None and time.monotonic() - started > timeout_s
            answer = control.request(
                socket, {"command": "trace_read", "id": trace_id, "offset": seen, "frames": frames}
            )
            for packet in answer["packets"]:
                reason = answer["drop_reasons"].get(packet["drop"])
                yield {"version": answer["version"]} | packet | {"drop_reason": reason}
            seen += len(answer["packets"])
            if not answer["packets"]:
                if out_of_time:
                    return
                time.sleep(POLL_S)
    finally:
        with contextlib.suppress(Failure):
            control.request(socket, {"command": "trace_end", "id": trace_id})


def describe_end(flow: dict[str, Any], end: str) -> str:
    address, port = str(flow[end]), flow.get(f"{end}_port")
    if port is None or flow["protocol"] in (sockets.IPPROTO_ICMP, sockets.IPPROTO_ICMPV6):
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def describe_flow(flow: dict[str, Any] | None) -> str:
    if not flow:
        return ""
    protocol = PROTOCOLS.get(flow["protocol"], f"protocol {flow['protocol']}")
    return f", {protocol} {describe_end(flow, 'source')} > {describe_end(flow, 'destination')}"


def describe_verdict(packet: Packet) -> str:
    if packet["verdict"] == "sent":
        return f"sent on {packet['out_port']} after {packet['delay_us']:.1f} us"
    if packet["verdict"] == "host":
        return "handed to the host"
    reason = packet["drop_reason"]
    return f"dropped as {packet['drop']}. {reason['meaning']} {reason['cure']}".strip()


def tell_story(packet: Packet) -> str:
    moment = datetime.fromtimestamp(packet["time_ns"] / 1e9)
    source = "the host" if packet["from_host"] else packet["in_port"]
    lines = [
        f"#{packet['number']} {moment:%H:%M:%S.%f} {packet['length']} bytes from {source}"
        + describe_flow(packet["flow"])
    ]
    if policy := packet["policy"]:
        origin = f"line {policy['line']}" if policy["line"] else "the default"
        if policy["action"] == "route":
            origin = "Linux's routing table"
        lines.append(f"policy:  {policy['action']}, by {origin}")
    parts = [f"tunnel {packet['tunnel']}"] if packet["tunnel"] else []
    parts += [f"SPI {packet['spi']}"] if packet["spi"] else []
    parts += [f"sequence {packet['sequence']}"] if packet["sequence"] else []
    if parts:
        lines.append(f"SA:      {', '.join(parts)}")
    lines.append(f"verdict: {describe_verdict(packet)}")
    return "\n    ".join(lines)


@click.command()
@gateway_options
@click.option(
    "-n",
    "--count",
    type=WholeRange(1, COUNT_MAX),
    default=10,
    show_default=True,
    help="How many packets.",
)
@click.option("--timeout", type=FiniteRange(0), metavar="SECONDS", help="Stop after this long.")
@click.option("--pcap", type=OUTPUT_FILE, help="Save the frames here, as they came in.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a packet.")
def trace(
    config: Path | None,
    socket: Path | None,
    count: int,
    timeout: float | None,
    pcap: Path | None,
    as_json: bool,
) -> None:
    """Explain what happens to the next packets: policy, SA and verdict. Ctrl-C ends it early."""
    check_outputs({}, {"--pcap": pcap}, config)
    packets = follow(find_socket(config, socket), count, timeout, frames=bool(pcap))
    with contextlib.ExitStack() as stack:
        # The frames from the LAN are the cleartext that the tunnel protects.
        writer = CaptureWriter(stack.enter_context(open_output(pcap, OWNER_ONLY))) if pcap else None
        stack.enter_context(contextlib.closing(packets))
        stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        for packet in packets:
            if writer:
                frame = bytes.fromhex(packet.pop("frame"))
                writer.write(packet["time_ns"], frame, packet["length"])
            say(json.dumps(packet) if as_json else tell_story(packet))
