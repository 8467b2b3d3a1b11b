"""What the captures and the machine say about why a replay went badly."""

import ipaddress
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from esplane.captures import capture, frames, survey
from esplane.replay import fates
from esplane.replay.fates import Fates, Rows
from esplane.report import tables
from esplane.report.tables import Result
from esplane.toolkit import units
from esplane.toolkit.options import Network

SAMPLE_PACKETS = 5000
STALL_US = 2000
REACHED_MIN = 0.95  # of the rate asked for
LATE_S = 0.01  # less is no news of a short capture at its own pace
JUMBO_MTU, ETHERNET_MTU = 9216, 1500
MISSING_MAX = 0.05  # of the bytes
ESP, AH, UDP = 50, 51, 17
NAT_PORT = (4500).to_bytes(2)
POLICY_DROPS = ("no_policy", "unprotected")
PRIVATE = [ipaddress.ip_network(net) for net in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]


def sample(path: Path) -> list[bytes]:
    """The IP frames among the first few thousand."""
    first = islice(capture.read_frames(path), SAMPLE_PACKETS)
    return [frame for _, frame, _ in first if frames.addresses(frame)]


def is_protected(frame: bytes) -> bool:
    protocol, start = frames.payload_of(frame)
    ports = frame[start : start + 2], frame[start + 2 : start + 4]
    return protocol in (ESP, AH) or (protocol == UDP and NAT_PORT in ports)


def busiest_pair(sampled: list[bytes]) -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    ((pair, _),) = Counter(map(frames.addresses, sampled)).most_common(1)
    return [ipaddress.ip_address(address) for address in pair or ()]


def about_input(flag: str, path: Path) -> list[str]:
    if not path.is_file() or not (sampled := sample(path)):  # a pipe cannot be read twice
        return []
    protected = 2 * sum(map(is_protected, sampled)) > len(sampled)
    if flag == "--lan-in" and protected:
        return [f"{path} holds IPsec packets. To open them, give it as --wan-in, not --lan-in."]
    if flag == "--wan-in" and not protected:
        return [f"{path} holds cleartext. To protect it, give it as --lan-in, not --wan-in."]
    if protected:
        return []
    source, destination = busiest_pair(sampled)
    return [
        f"The busiest flow in {path} goes from {source} to {destination}. A tunnel takes packets "
        "from its local_ts to its remote_ts; `--in FILE --inside CIDR` needs no selectors."
    ]


def about_inputs(result: Result, inputs: dict[str, Path | None]) -> list[str]:
    """For one gateway, whose policy turned away much of what it was given."""
    if 2 * sum(result["drops"].get(name, 0) for name in POLICY_DROPS) < max(
        result["packets"]["in"], 1
    ):
        return []
    return [text for flag, path in inputs.items() if path for text in about_input(flag, path)]


def about_contents(result: Result, paths: list[Path]) -> list[str]:
    """What was skipped or left wrapped. Each capture is judged by itself."""
    drops, count = result["drops"], result["packets"]["in"]
    skipped = 2 * drops.get("not_ip", 0) > (count if len(paths) == 1 else 0)
    texts = [text for path in paths for text in survey.advice(path, skipped)]
    if 2 * (local := drops.get("stays_inside", 0)) > count:
        texts.append(
            f"Most packets, {units.share(local, count)}, have both addresses within --inside and "
            "were skipped. If the far site is among those networks, give only the near site's."
        )
    return texts


def about_snap_length(result: Result) -> list[str]:
    cut = result["drops"].get("truncated", 0)
    if not cut or 2 * cut > tables.offered(result):  # then the summary says so already
        return []
    return [
        f"{units.plural(cut, 'packet')} could not be carried because the capture holds only the "
        "start, as when its snap length (snaplen) is too short. Capture with `tcpdump -s 0`."
    ]


def about_link(result: Result) -> Iterator[str]:
    """What makes calls score better than they would."""
    if not result.get("link"):
        return
    account = result["account"]
    dropped = account["dropped"]
    missing = sum(dropped[name]["bytes"] for name in ("too_big", "truncated") if name in dropped)
    if missing > MISSING_MAX * account["offered"]["bytes"]:
        yield (
            f"{units.share(missing, account['offered']['bytes'])} of the bytes were too big or cut "
            "short, and never reached the link. So it looks emptier, and calls score better, than "
            "they would."
        )
    for direction, link in result["link"].items():
        if link["mbps"] and (link["rtp_mbps"] or 0) > link["mbps"]:
            taken, rate = (units.bit_rate(link[key] * 1e6) for key in ("rtp_mbps", "mbps"))
            yield (
                f"The {direction} calls do not fit: they take {taken} of the link's {rate}. "
                "In a short run its queue can hide that."
            )


def about_machine(result: Result) -> list[str]:
    """On the real clock, a crowded machine passes for a slow gateway."""
    stall_us = result["longest_stall_us"]
    if stall_us < (STALL_US if result["delay_us"]["p99"] >= STALL_US / 2 else 10 * STALL_US):
        return []
    return [
        f"Other work on this machine held the gateway up, once for {units.duration(stall_us)}, "
        "which adds to the delay and jitter shown. `--clock virtual` leaves the machine out."
    ]


def about_pace(result: Result) -> list[str]:
    pace = result["pace"]
    if not pace or pace["reached"] is None or pace["reached"] >= REACHED_MIN * pace["asked"]:
        return []
    if tables.is_own_pace(pace) and pace["late_s"] < LATE_S:
        return []
    asked, reached = (tables.pace_text(pace["unit"], pace[key]) for key in ("asked", "reached"))
    queued = result.get("link") or result.get("classes")
    cause = "The link, the QoS rate or this machine" if queued else "The gateway on this machine"
    if result["clock"] == "virtual":
        cause = "The link or the QoS rate"
    return [
        f"{cause} did not keep up: asked for {asked}, the replay reached {reached}, and the last "
        f"packet left {units.duration(pace['late_s'] * 1e6)} late. Under a longer load, a live "
        "gateway would drop the excess."
    ]


def count(several: Sequence[Fates], test: Callable[[Rows], Rows]) -> int:
    return sum(int(test(records).sum()) for table in several for records in table)


def about_full_size_tcp(several: Sequence[Fates], remark: str) -> list[str]:
    lost = count(several, lambda rows: fates.has(rows, fates.TCP) & (rows["pieces"] == 0))
    text = (
        f"{units.plural(lost, 'TCP packet')} did not fit the MTU, so that load is missing here, "
        f"and the link looks emptier than it would be. Live senders would make smaller ones, after "
        f"MSS clamping or an ICMP error; {remark}."
    )
    return [text] if lost else []


def about_unlimited_mtu(several: Sequence[Fates]) -> list[str]:
    def is_large(rows: Rows) -> Rows:
        tcp = fates.has(rows, fates.TCP) & (rows["length"] > ETHERNET_MTU)
        large: Rows = tcp | (rows["length"] > JUMBO_MTU)
        return large

    large = count(several, is_large)
    text = (
        f"The capture has {units.plural(large, 'packet')} of over {ETHERNET_MTU:,} bytes, as "
        "segmentation offload makes and few WANs carry. Give --mtu 1500 to have them cut."
    )
    return [text] if large else []


def suggest_inside(path: Path) -> str:
    """A sentence with an --inside that has one end of the busiest flow, and not the other."""
    if not (sampled := sample(path)):
        return "The capture starts with no IP packets."
    ends = busiest_pair(sampled)
    near, far = sorted(ends, key=lambda end: not any(end in net for net in PRIVATE))
    lengths = (24, 32) if near.version == 4 else (64, 128)
    choices: list[Network] = [*PRIVATE]
    choices += [ipaddress.ip_network((near, length), strict=False) for length in lengths]
    best = next((net for net in choices if near in net and far not in net), choices[-1])
    return f"The busiest flow goes from {ends[0]} to {ends[1]}: try --inside {best}."
