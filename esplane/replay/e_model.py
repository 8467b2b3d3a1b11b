"""ITU-T G.107's E-model, for a narrowband call with perfect echo control."""

import math
from typing import NamedTuple

RATING_UNIMPAIRED = 93.2  # G.107 7.7: every parameter at its default
DELAY_UNNOTICED_MS = 100


class Codec(NamedTuple):
    """G.113 Appendix I, with packet loss concealment."""

    name: str
    impairment: float  # Ie
    loss_robustness: float  # Bpl
    look_ahead_ms: float


G711 = Codec("G.711", 0, 25.1, 0)
# By RTP payload type (RFC 3551).
CODECS = {0: G711, 8: G711, 4: Codec("G.723.1", 15, 16.1, 7.5), 18: Codec("G.729", 11, 19, 5)}


def delay_impairment(mouth_to_ear_ms: float) -> float:
    """Idd, equations 7-27 and 7-28."""
    if mouth_to_ear_ms <= DELAY_UNNOTICED_MS:
        return 0
    x = math.log2(mouth_to_ear_ms / DELAY_UNNOTICED_MS)
    return 25 * (math.pow(1 + x**6, 1 / 6) - 3 * math.pow(1 + (x / 3) ** 6, 1 / 6) + 2)


def loss_impairment(codec: Codec, percent: float, burst_ratio: float) -> float:
    """Ie-eff, equation 7-29. With bursts it can pass 95, which stands for no speech at all."""
    share = percent / (percent / burst_ratio + codec.loss_robustness)
    return codec.impairment + (95 - codec.impairment) * min(share, 1)


def rating(codec: Codec, delay_ms: float, loss_percent: float, burst_ratio: float = 1) -> float:
    """R, from 0 to 93.2."""
    delay = delay_impairment(delay_ms + codec.look_ahead_ms)
    return max(RATING_UNIMPAIRED - delay - loss_impairment(codec, loss_percent, burst_ratio), 0)


def mos(r: float) -> float:
    """Annex B."""
    return max(1 + 0.035 * r + r * (r - 60) * (100 - r) * 7e-6, 1)
