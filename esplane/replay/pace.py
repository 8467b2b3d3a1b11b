"""The rate that a replay was asked for, and the one that it reached."""

from dataclasses import dataclass

from esplane.replay.account import Account
from esplane.report.tables import Result


@dataclass(frozen=True)
class Pace:
    """tcpreplay's flags. With none of them, the capture's own timing."""

    topspeed: bool = False
    multiplier: float | None = None
    mbps: float | None = None
    pps: float | None = None
    loop: int | None = None

    @property
    def is_own(self) -> bool:
        return not (self.topspeed or self.mbps or self.pps) and self.multiplier in (None, 1)

    def fields(self, account: Account) -> Result | None:
        """`reached` is in the flag's unit, over the time until the last packet was sent."""
        if self.topspeed:
            return None
        rates = {"mbps": self.mbps, "pps": self.pps, "multiplier": self.multiplier or 1.0}
        unit, asked = next((name, rate) for name, rate in rates.items() if rate)
        span_s, late_s = account.offered_ns() / 1e9, account.late_ns() / 1e9
        reached = asked * span_s / (span_s + late_s) if span_s else None
        return {"unit": unit, "asked": asked, "reached": reached, "late_s": late_s}
