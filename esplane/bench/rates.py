"""From packets a second to bits, shares of a line, and the rate of a larger machine."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from esplane.bench.program import Json

ETHERNET_OVERHEAD = 38  # header 14, FCS 4, preamble 8, gap between frames 12
ETHERNET_PAYLOAD_MIN = 46
LINES_GBIT = (1, 10, 25, 100)
PROJECTED_WORKERS = 6
STAGES = ("port_receive", "rx", "worker", "crypto", "tx", "port_transmit")


def line_bytes(sizes: Sequence[float]) -> float:
    """What a mean packet takes of an Ethernet line."""
    return fmean(max(size, ETHERNET_PAYLOAD_MIN) for size in sizes) + ETHERNET_OVERHEAD


def side(pps: float, sizes: Sequence[float]) -> Json:
    """The rate on one side of the gateway, whose IP packets have those sizes."""
    line_gbps = pps * line_bytes(sizes) * 8 / 1e9
    return {
        "mean_bytes": fmean(sizes),
        "gbps": pps * fmean(sizes) * 8 / 1e9,
        "line_gbps": line_gbps,
        "line_share": {str(line): line_gbps / line for line in LINES_GBIT},
    }


def link_pps(mbps: float, size: float) -> float:
    return mbps * 1e6 / 8 / line_bytes([size])


def project(ns: Mapping[str, float], with_port: bool) -> Json:
    """One RX core, six workers and one TX core run at the pace of the slowest of the three."""
    costs = {
        "rx": ns["rx"] + with_port * ns["port_receive"],
        "workers": (ns["worker"] + ns["crypto"]) / PROJECTED_WORKERS,
        "tx": ns["tx"] + with_port * ns["port_transmit"],
    }
    slowest = max(costs, key=costs.__getitem__)
    return {"mpps": 1e3 / costs[slowest], "limit": slowest}
