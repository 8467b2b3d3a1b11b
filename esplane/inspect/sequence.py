"""The sequence numbers of one SA. Only the gaps are kept, so a clean stream takes no memory."""

from array import array
from bisect import bisect_right
from typing import NamedTuple

NUMBERS = 2**32


class Verdict(NamedTuple):
    """What a number adds to each count. `lost` may take back a loss found at `lost_ns`."""

    lost: int = 0
    lost_ns: int = 0
    lateness: int = 0
    duplicated: bool = False
    too_old: bool = False


IN_ORDER = Verdict()


class Sequence:
    def __init__(self, first: int) -> None:
        self.lowest = self.highest = first
        self.known_from: int | None = None  # once the gaps below it have been forgotten
        # Each gap's first number, the number after its last, and when it was found.
        self.gaps = array("q"), array("q"), array("Q")

    def add_gap(self, place: int, start: int, end: int, time_ns: int) -> None:
        if start < end:
            for column, value in zip(self.gaps, (start, end, time_ns), strict=True):
                column.insert(place, value)

    def forget(self, most: int) -> None:
        if len(self.gaps[0]) > most:
            count = len(self.gaps[0]) - most * 3 // 4
            self.known_from = self.gaps[1][count - 1]
            for column in self.gaps:
                del column[:count]

    def take(self, low_bits: int, time_ns: int) -> Verdict:
        """The nearest number with these bits is meant, as with ESN (RFC 4303 A2.2)."""
        step = (low_bits - self.highest + NUMBERS // 2) % NUMBERS - NUMBERS // 2
        number = self.highest + step
        if step == 1:
            self.highest = number
            return IN_ORDER
        if step > 0:
            self.add_gap(len(self.gaps[0]), self.highest + 1, number, time_ns)
            self.highest = number
            return Verdict(step - 1, time_ns)
        if self.known_from is not None and number < self.known_from:
            return Verdict(too_old=True)
        if number < self.lowest:
            self.add_gap(0, number + 1, self.lowest, time_ns)
            missing, self.lowest = self.lowest - number - 1, number
            return Verdict(missing, time_ns, -step)
        place = bisect_right(self.gaps[0], number) - 1
        if place < 0 or number >= self.gaps[1][place]:
            return Verdict(duplicated=True)
        start, end, found_ns = (column.pop(place) for column in self.gaps)
        self.add_gap(place, number + 1, end, found_ns)
        self.add_gap(place, start, number, found_ns)
        return Verdict(-1, found_ns, -step)
