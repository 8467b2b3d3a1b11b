"""Numbers as people read them."""


def figures(value: float) -> str:
    """Three significant figures, or all the whole ones, and never an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 6):.3g}"


def scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{figures(value)} {unit}"
        value /= 1000
    return f"{figures(value)} {units[-1]}"


def duration(microseconds: float) -> str:
    return scaled(microseconds * 1000, ("ns", "µs", "ms", "s")) if microseconds else "0"


def volume(count: float) -> str:
    return scaled(count, ("B", "kB", "MB", "GB", "TB"))


def bit_rate(bits_a_second: float) -> str:
    return scaled(bits_a_second, ("bit/s", "kbit/s", "Mbit/s", "Gbit/s"))


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"
