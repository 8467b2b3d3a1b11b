"""Follows the packets of a LAN capture through one gateway, by the log that --delays writes."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from esplane.captures import capture
from esplane.replay.pair.split import OUTBOUND
from esplane.replay.rtp import StreamMeter

# As in dataplane/ports/delay_log.h.
ENTRY = np.dtype([("role", "=u4"), ("record", "=u4"), ("time", "=u8")])
RECORDS_MAX = 1 << 22
LAN = 0


def follow(lan_in: Path, log: Path, loops: int = 1) -> Iterator[tuple[int, bytes, float | None]]:
    """Each frame's time, its bytes, and its delay in microseconds if it came out whole."""
    entries = np.fromfile(log, ENTRY)
    entries = entries[entries["role"] == LAN]
    delays = np.full(RECORDS_MAX, np.nan, np.float32)
    delays[entries["record"]] = entries["time"] / 1000
    source = capture.unrolled(lan_in, loops)
    for delay, (time_ns, frame, _) in zip(map(float, delays), source, strict=False):
        yield time_ns, frame, None if math.isnan(delay) else delay


def rtp_streams(
    lan_in: Path, log: Path, loops: int = 1, tell: capture.Tell = capture.ignore
) -> list[dict[str, Any]]:
    meter = StreamMeter()
    for number, (_, frame, delay_us) in enumerate(follow(lan_in, log, loops)):
        meter.sent(frame)
        if delay_us is not None:
            meter.delivered(frame, delay_us)
        if number % capture.PROGRESS_PACKETS == 0:
            tell(f"looking for RTP streams: {number:,} packets")
    return meter.streams(OUTBOUND)
