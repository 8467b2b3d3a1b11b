"""What a capture holds besides plain IP, and what to do about it."""

from collections import Counter
from itertools import islice
from pathlib import Path

from esplane.captures import capture, frames, links, mirror
from esplane.toolkit import units

MIRROR_SAMPLE = 5000
SKIPPED_SAMPLE = 1_000_000
ETHERTYPE_MIN = 0x600  # below it the field is a length, and LLC follows

BUSIER = "Capture on a port that carries the site's traffic, or on a mirror of one."
# What it is, and what to do.
KINDS = {
    b"\x08\x06": ("ARP", BUSIER),
    b"\x88\xcc": ("LLDP", BUSIER),
    b"\x88\x09": ("LACP", BUSIER),
    b"\x88\x8e": ("802.1X", BUSIER),
    b"\x88\xf7": ("PTP", BUSIER),
    b"\x88\x63": ("PPPoE discovery", "Capture while the PPPoE session is up."),
    links.PPPOE: ("PPPoE that holds no plain IP", "Capture on the PPP interface, such as ppp0."),
    links.PPP: ("PPP that holds no plain IP", "Capture on the LAN's side of the router."),
    links.MPLS: ("MPLS pseudowires", "Capture on the customer's side of the provider's edge."),
    b"\x88\xe5": ("MACsec", "Capture on the MACsec interface, such as macsec0, where it is clear."),
}
KINDS[links.MPLS_MULTICAST] = KINDS[links.MPLS]
LLC = ("spanning tree or other LLC", BUSIER)
BRIDGED = "IPsec carries only IP, so such frames would need a bridge, such as VXLAN or GRETAP."


def kind_of(link_type: int, frame: bytes) -> tuple[str, str]:
    if link_type not in links.LINK_TYPES:
        name = links.OTHERS.get(link_type, f"link type {link_type}")
        return name, f"Capture on {capture.LINKS_READ}."
    ethertype = frame[12:14]
    if ethertype == links.NOT_IP:
        return "records with no IP packet", "Capture whole packets, with `tcpdump -s 0`."
    if int.from_bytes(ethertype) < ETHERTYPE_MIN:
        return LLC
    return KINDS.get(ethertype, (f"EtherType 0x{ethertype.hex()}", BRIDGED))


def about_skipped(path: Path) -> list[str]:
    """If most of the file is not IP."""
    linked = ((link, frame) for link, (_, frame, _) in capture.linked_frames(path, capture.ignore))
    if isinstance(path, capture.Mirrored):
        linked = ((frames.LINK_ETHERNET, frame) for _, frame, _ in capture.read_frames(path))
    kinds = Counter(
        None if frame[12:14] in (frames.IPV4, frames.IPV6) else kind_of(link, frame)
        for link, frame in islice(linked, SKIPPED_SAMPLE)
    )
    total = kinds.total()
    ranked = [(kind, count) for kind, count in kinds.most_common(4) if kind][:3]
    if 2 * kinds[None] >= total:
        return []
    shares = ", ".join(f"{units.share(count, total)} {name}" for (name, _), count in ranked)
    return [f"Most of {path} is not IP, and was skipped: it is {shares}. {ranked[0][0][1]}"]


def about_mirror(path: Path) -> list[str]:
    """If a tenth of the file's start is wrapped."""
    if isinstance(path, capture.Mirrored):
        return []
    start = islice(capture.read_frames(path), MIRROR_SAMPLE)
    found = [mirror.wrapper_of(frame) for _, frame, _ in start]
    names = Counter(wrapper.name for wrapper in found if wrapper)
    if not names or 10 * names.total() < len(found):
        return []
    return [
        f"{path} holds packets wrapped in {' and '.join(names)}, as a remote mirror sends them. "
        "They were taken as they are. To use what is inside them, add --unwrap."
    ]


def advice(path: Path, some_skipped: bool) -> list[str]:
    if not path.is_file():  # a pipe cannot be read twice
        return []
    return about_mirror(path) + (about_skipped(path) if some_skipped else [])
