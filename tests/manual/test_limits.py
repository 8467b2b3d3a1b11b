"""The limits that the manual states are the constants of the code."""

import functools
import re

import pytest

from support.manual import table
from support.paths import ROOT

UNITS = {" s": 10**9, " ms": 10**6, " KiB": 2**10, " MiB": 2**20, " Gbit/s": 10**9}

# How each row begins, and the numbers in it. A time is in nanoseconds.
LIMITS = {
    "prefixes or ranges under one key": "PREFIXES_MAX",
    "proposals in a list": "PROPOSALS_MAX",
    "tunnels with an interface": "TUNNEL_LINKS_MAX",
    "warnings": "WARNINGS_MAX",
    "pre-shared key": "CONFIG_PSK_MAX",
    "pre-shared keys of": "WIRE_SECRETS_MAX",
    "identity": "CONFIG_IDENTITY_MAX",
    "file of keys, certificates": "CONFIG_KEY_FILE_MAX",
    "such files under one key": "BUNDLE_FILES_MAX",
    "this gateway's certificate": "CONFIG_CREDENTIAL_MAX",
    "certificates in a ca": "CONFIG_AUTHORITIES_MAX",
    "name with letters outside": "ENCODED_MAX",
    "networks on each side": "CONFIG_IKE_NETWORKS_MAX",
    "pairs of networks": "CONFIG_IKE_PAIRS_MAX",
    "settings of the tunnels": "MESSAGE_MAX",
    "IKE message": "IKE_MESSAGE_MAX",
    "time for charon": "PROBE_PERIOD * SILENT_PROBES_MAX",
    "calls to peers": "FRESH_ATTEMPTS_MAX",
    "prefixes that an SA": "WIRE_SELECTORS_MAX * WIRE_SELECTORS_MAX",
    "SAs that the ledger": "IDLE_ENTRIES_MAX",
    "classes,": "CONFIG_CLASSES_MAX",
    "combinations of address": "CLASS_SELECTORS_MAX",
    "a rate": "RATE_MAX",
    "packets in one class's queue": "LIMIT_MAX",
    "packets in all queues": "CAPACITY_PLANNED, CAPACITY_UNPLANNED",
    "packets in a batch": "CRYPTO_BATCH_MAX",
    "batches in each": "ORDERED_RING_SLOTS",
    "--buffers": "BUFFERS_MAX",
    "buffers for frames above": "LARGE_BUFFERS_LIVE, LARGE_BUFFERS_REPLAY",
    "packets waiting for a neighbour": "HOLD_MAX, HOLD_PER_SHARE",
    "time that they wait": "HOLD_TIME",
    "DES and 3DES packets": "SLOW_QUEUE_MAX",
    "entries in crypto_devices": "CRYPTODEV_DEVICES_MAX",
    "batches that a worker has out": "CRYPTODEV_BATCHES",
    "sessions for each tunnel": "SESSIONS_A_TUNNEL, SPARE_SESSIONS",
    "time for a device": "CRYPTODEV_PATIENCE_SECONDS * SECOND",
    "time for a full port": "PATIENCE",
    "time that other ports wait": "RING_WAIT_MAX",
    "queues of a port": "CONFIG_QUEUES_MAX",
    "multicast groups": "NIC_GROUPS_MAX",
    "frames waiting in an AF_PACKET port": "SLOTS",
    "mtu of an AF_XDP port": "MTU_MAX",
    "different networks in": "CONFIG_LINUX_NETWORKS_MAX",
    "policies, once their lists": "CONFIG_LINUX_POLICIES_MAX",
    "UDP ports, with": "SOCKETS_UDP_PORTS_MAX",
    "outer packet": "SOCKETS_MTU",
    "bytes waiting in each socket": "SOCKET_BYTES",
    "packets from the LAN": "HOST_BULK_PER_SECOND",
    "IKE packets": "HOST_IKE_PER_SECOND",
    "ARP and neighbour discovery": "HOST_NEIGHBOURS_PER_SECOND",
    "a burst of any": "HOST_BURST",
    "packets in the queue, a quarter": "TO_HOST_SLOTS - 1",
    "notices of a missing": "EVENTS_PER_SECOND",
    "notices of an unknown": "EVENTS_PER_SECOND // HINTS_SHARE",
    "packets in the queue": "TO_RX_SLOTS / 2",
    "next hops of one prefix": "PATHS_MAX",
    "routes that are listed": "ROUTES_SHOWN_MAX",
    "clients": "CLIENTS_MAX",
    "request": "REQUEST_MAX",
    "time for a client": "WRITE_TIMEOUT_S * SECOND",
    "requests waiting for a reload": "ASKERS_MAX",
    "time for Linux and charon": "SETTLE_TIME_MAX",
    "packets in a trace": "TRACE_PACKETS_MAX",
    "filter of a trace": "TRACE_FILTER_MAX",
    "time for which nobody reads": "ABANDONED_AFTER",
    "tunnels that a reload lists": "TUNNELS_LISTED_MAX",
    "bytes that a trace keeps": "TRACE_BYTES",
    "backups of one tunnel": "POLICY_BACKUPS_MAX",
    "flows that are followed": "FLOW_TABLE_SLOTS",
    "flows that are listed": "FLOWS_LISTED_MAX",
    "pings of a peer's monitor": "ECHOES_PER_SECOND",
    "kept for readers": "EVENTS_KEPT_MAX, EVENTS_KEPT_TIME, EVENTS_KEPT_MIN",
    "refusals of packets": "AUDITS_PER_SECOND, AUDIT_BURST",
    "refusals in IKE": "REFUSALS_PER_SECOND, REFUSALS_BURST",
    "tunnels with series": "TUNNEL_SERIES_MAX",
    "lines that nobody has read": "LOG_QUEUE_BYTES",
    "wait for its reader": "FLUSH_TIME_MAX_MS * MILLISECOND",
    "interfaces in a pcapng": "INTERFACES_MAX",
    "packets in a generated load": "LOOPS_MAX",
    "duration of a generated load": "",
    "file for esplane import": "IMPORT_BYTES_MAX",
    "includes or also": "INCLUDE_DEPTH_MAX",
}
PACKET_LIMITS = {
    "IP packet": "IP_LENGTH_MAX",
    "Fragments waiting": "REASSEMBLY_BUFFERS - 1",
    "Fragments of one packet": "REASSEMBLY_PIECES - 1, FRAGMENTS_MAX",
    "Wait for a missing fragment": "REASSEMBLY_TIMEOUT",
    "IP header and extension headers": "AH_IP_HEADERS_MAX",
}


@functools.cache
def source(suffixes):
    folders = "crypto", "ctrl", "dataplane", "esplane/cli", "ipsec", "ring"
    paths = (path for folder in folders for path in (ROOT / folder).rglob(f"*.{suffixes}"))
    return "".join(path.read_text() for path in paths).replace("\\\n", "")


def constant(name):
    """C's come first, since Python has some of the same names."""
    found = re.findall(rf"^#define {name} (.*?)(?:/\*|$)", source("[ch]"), re.M)
    found = found or re.findall(rf"^{name} = (.*)", source("py"), re.M)
    [value] = set(map(evaluate, found))
    return value


def evaluate(expression):
    expression = re.sub(r"(?<=\d)u(ll)?\b", "", expression)
    return eval(re.sub(r"\b[A-Z][A-Z_]+\b", lambda name: str(constant(name[0])), expression))


def numbers(text):
    found = re.findall(rf"(\d[\d,]*)(?:\^(\d+))?({'|'.join(UNITS)}|)\b", text)
    return [int(n.replace(",", "")) ** int(power or 1) * UNITS.get(u, 1) for n, power, u in found]


@pytest.mark.parametrize(
    ("page", "heading", "column", "limits"),
    [("limits.md", "part", 1, LIMITS), ("protocols.md", "limit", 0, PACKET_LIMITS)],
    ids=["limits.md", "protocols.md"],
)
def test_each_row_is_a_constant_of_the_code(page, heading, column, limits):
    rows = [row[column : column + 2] for row in table(ROOT / "docs" / page, heading)]
    for (what, stated), (words, expressions) in zip(rows, limits.items(), strict=True):
        assert what.startswith(words)
        assert numbers(stated) == evaluate(f"[{expressions}]"), what
