"""Link headers, and the few IP fields that the tools outside the dataplane look at."""

LINK_ETHERNET = 1
ETHERNET_HEADER = 14
IPV4, IPV6 = b"\x08\x00", b"\x86\xdd"
NOT_IP = b"\x88\xb5"  # IEEE 802's EtherType for local experiments
VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
ETHERTYPE_BY_VERSION = {4: IPV4, 6: IPV6}

# Link type: where its EtherType is (None if the IP version must tell), and its header's length.
LINK_TYPES: dict[int, tuple[int | None, int]] = {
    LINK_ETHERNET: (12, ETHERNET_HEADER),
    113: (14, 16),  # Linux cooked
    276: (0, 20),  # Linux cooked, version 2
    0: (None, 4),  # BSD loopback
    108: (None, 4),  # OpenBSD loopback
    12: (None, 0),  # raw IP, as most systems number it
    14: (None, 0),  # raw IP on OpenBSD
    101: (None, 0),  # raw IP
    228: (None, 0),  # IPv4
    229: (None, 0),  # IPv6
}


def to_ethernet(link_type: int, data: bytes) -> bytes:
    """The same payload behind a plain Ethernet header."""
    if link_type == LINK_ETHERNET and data[12:14] not in VLAN_TAGS:
        return data
    type_at, start = LINK_TYPES.get(link_type, (None, len(data)))
    if len(data) <= start:
        return bytes(12) + NOT_IP + data
    if type_at is None:
        ethertype = ETHERTYPE_BY_VERSION.get(data[start] >> 4, NOT_IP)
    else:
        ethertype = data[type_at : type_at + 2]
    while ethertype in VLAN_TAGS:
        ethertype = data[start + 2 : start + 4]
        start += 4
    return bytes(12) + ethertype + data[start:]


def addresses(frame: bytes) -> tuple[bytes, bytes] | None:
    """Source and destination, or None if the frame holds no whole IP header."""
    ethertype = frame[12:14]
    if ethertype == IPV4 and len(frame) >= 34:
        return frame[26:30], frame[30:34]
    if ethertype == IPV6 and len(frame) >= 54:
        return frame[22:38], frame[38:54]
    return None


def ip_length(frame: bytes, wire_length: int) -> int:
    """The IP packet's length without link padding, or 0 if the frame is not IP."""
    ethertype = frame[12:14]
    if ethertype == IPV4 and len(frame) >= 18:
        stated = frame[16] << 8 | frame[17]
    elif ethertype == IPV6 and len(frame) >= 21:
        payload = frame[18] << 8 | frame[19]
        stated = 40 + payload if payload or frame[20] == 59 else 0  # 59: no next header
    else:
        return 0
    # Segmentation offload and jumbograms leave the length field at 0.
    return stated or wire_length - ETHERNET_HEADER


def payload_of(frame: bytes) -> tuple[int, int]:
    """The protocol that the first IP header names, and where in the frame that header ends."""
    if frame[12:14] == IPV4:
        return frame[23], ETHERNET_HEADER + 4 * (frame[14] & 15)
    return frame[20], ETHERNET_HEADER + 40
