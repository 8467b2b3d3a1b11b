"""What the WAN's MTU makes of a lap: a packet is cut before it is protected, or after."""

from collections.abc import Callable, Iterator, Sequence

from esplane.bench import lap

IP_HEADER = 20
MORE, OFFSET = 0x2000, 0x1FFF


def field_of(packet: bytes) -> int:
    return int.from_bytes(packet[6:8]) & (MORE | OFFSET)


def joined(packets: Sequence[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each whole packet, and how many it came in. Its fragments are together and in order."""
    payload, count = b"", 0
    for packet in packets:
        if 8 * (field_of(packet) & OFFSET) != len(payload):
            raise ValueError("a fragment is out of place")
        payload, count = payload + packet[IP_HEADER:], count + 1
        if not field_of(packet) & MORE:
            yield (with_header(packet, payload) if count > 1 else packet), count
            payload, count = b"", 0


def with_header(last: bytes, payload: bytes) -> bytes:
    length, flags = (IP_HEADER + len(payload)).to_bytes(2), bytes([last[6] & 0x40, 0])
    start, addresses = last[:2] + length + last[4:6] + flags + last[8:10], last[12:IP_HEADER]
    return start + lap.checksum(start + addresses).to_bytes(2) + addresses + payload


def pieces(
    wan: Sequence[bytes], unprotect: Callable[[bytes], bytes] | None
) -> tuple[list[int], list[int], list[int]]:
    """How many packets each one yields: from LAN to WAN, from WAN to LAN, and from LAN to LAN.

    A gateway joins only the fragments of protected packets. A host joins the others.
    """
    whole = list(joined(wan)) if unprotect else [(packet, 1) for packet in wan]
    counts = iter(count for _, count in whole)
    through = [count for _, count in joined([(unprotect or bytes)(one) for one, _ in whole])]
    outbound = [sum(next(counts) for _ in range(count)) for count in through]
    inbound = [int(last) for _, count in whole for last in [False] * (count - 1) + [True]]
    return outbound, inbound, through
