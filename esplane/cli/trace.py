"""esplane trace"""

import contextlib
import json
import time
from collections.abc import Generator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from esplane.captures import pcapng
from esplane.cli.flow_text import describe_flow
from esplane.cli.running import find_socket, gateway_options
from esplane.toolkit import control
from esplane.toolkit.errors import Failure
from esplane.toolkit.messages import say, warn
from esplane.toolkit.options import OUTPUT_FILE, FiniteRange, WholeRange
from esplane.toolkit.outputs import OWNER_ONLY, check_outputs, open_output
from esplane.toolkit.units import plural

COUNT_MAX = 10_000
POLL_S = 0.05

Packet = dict[str, Any]


def follow(
    socket: Path, wish: dict[str, Any], timeout_s: float | None, frames: bool
) -> Generator[Packet, None, None]:
    """Each traced packet as it ends. A dropped one gains its reason's meaning and cure."""
    trace_id = control.request(socket, {"command": "trace"} | wish)["id"]
    count = wish["count"]
    say(f"Tracing the next {plural(count, 'packet')}." if count else "Tracing.", err=True)
    started, seen, missed = time.monotonic(), 0, 0
    try:
        while seen < count or not count:
            out_of_time = timeout_s is not None and time.monotonic() - started > timeout_s
            answer = control.request(
                socket, {"command": "trace_read", "id": trace_id, "offset": seen, "frames": frames}
            )
            for packet in answer["packets"]:
                reason = answer["drop_reasons"].get(packet["drop"])
                yield {"version": answer["version"]} | packet | {"drop_reason": reason}
            seen += len(answer["packets"])
            missed = answer["missed"]
            if out_of_time and not (count and answer["packets"]):
                return
            if not answer["packets"]:
                time.sleep(POLL_S)
    finally:
        if missed:
            warn(f"{plural(missed, 'packet')} came too fast to be looked at, and are left out")
        with contextlib.suppress(Failure):
            control.request(socket, {"command": "trace_end", "id": trace_id})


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
        + (f", {describe_flow(packet['flow'])}" if packet["flow"] else "")
    ]
    if policy := packet["policy"]:
        origin = f"line {policy['line']}" if policy["line"] else "the default"
        origin += f" of {policy['file']}" if "file" in policy else ""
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


def save(writer: pcapng.PcapngWriter, packet: Packet) -> None:
    """Takes the frames out of the packet. All have its number, which ties them together."""
    came = packet["time_ns"]
    left = came + round(packet["delay_us"] * 1000)
    source = "host" if packet["from_host"] else packet["in_port"]
    tunnels = dict.fromkeys(filter(None, (packet["from_tunnel"], packet["tunnel"])))
    story = "".join(f"tunnel {name}, " for name in tunnels) + describe_verdict(packet)
    for prefix, form, interface, direction, time_ns in (
        ("", "as it came", source, pcapng.INBOUND, came),
        ("decrypted_", "decrypted", "decrypted", pcapng.NEITHER, left),
        ("out_", "as it left", packet["out_port"] or "host", pcapng.OUTBOUND, left),
    ):
        if frame := bytes.fromhex(packet.pop(f"{prefix}frame", "")):
            comment = f"#{packet['number']} {form}: {story}"
            writer.write(interface, direction, time_ns, frame, packet[f"{prefix}length"], comment)


@click.command()
@gateway_options
@click.option(
    "-n",
    "--count",
    type=WholeRange(0, COUNT_MAX),
    default=10,
    show_default=True,
    help="How many packets. 0 goes on until Ctrl-C.",
)
@click.option("--tunnel", metavar="NAME", help="Only what goes into or comes out of this tunnel.")
@click.option(
    "--filter",
    "expression",
    metavar="BPF",
    help="Only packets that match this tcpdump expression, in clear or protected.",
)
@click.option("--timeout", type=FiniteRange(0), metavar="SECONDS", help="Stop after this long.")
@click.option(
    "--pcap",
    type=OUTPUT_FILE,
    help="Save each packet as it came and as it left, in pcapng. - is standard output.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a packet.")
def trace(
    config: Path | None,
    socket: Path | None,
    count: int,
    tunnel: str | None,
    expression: str | None,
    timeout: float | None,
    pcap: Path | None,
    as_json: bool,
) -> None:
    """Explain what happens to the next packets: policy, SA and verdict. Ctrl-C ends it early."""
    check_outputs({}, {"--pcap": pcap}, config)
    wish = {"count": count, "tunnel": tunnel, "filter": expression}
    packets = follow(find_socket(config, socket), wish, timeout, frames=bool(pcap))
    with contextlib.ExitStack() as stack:
        # The frames from the LAN are the cleartext that the tunnel protects.
        file = stack.enter_context(open_output(pcap, OWNER_ONLY)) if pcap else None
        writer = pcapng.PcapngWriter(file) if file else None
        stack.enter_context(contextlib.closing(packets))
        stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        for packet in packets:
            if writer:
                save(writer, packet)
            say(json.dumps(packet) if as_json else tell_story(packet))
