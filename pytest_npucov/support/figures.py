"""Numbers as text that agrees with the verdict."""

import math
from fractions import Fraction
from itertools import takewhile

UNKNOWN = "unknown"


def percent(share: float | None, floor: float | None = None) -> str:
    """Return a percentage, rounded down. It shows as 100% or under `floor` only if it is."""
    if share is None:
        return UNKNOWN
    decimals = max(1, len(f"{floor or 0:.12f}".rstrip("0").partition(".")[2]))
    return rounded_down(share, decimals)


def percents_apart(old: float, new: float) -> tuple[str, str]:
    """Return two percentages with as many decimals as it takes to tell them apart."""
    pairs = ((rounded_down(old, n), rounded_down(new, n)) for n in range(1, 15))
    return next((pair for pair in pairs if pair[0] != pair[1]), (f"{old!r}%", f"{new!r}%"))


def rounded_down(share: float, decimals: int) -> str:
    whole, part = divmod(math.floor(Fraction(repr(share)) * 10**decimals), 10**decimals)
    return f"{whole}.{part:0{decimals}}%"


def share_text(share: float) -> str:
    """Return a share from 0 to 1 as a percentage, which is 0% or 100% only if that is exact."""
    shown = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    return f"{shown:.1%}"


def number(value: float | None, digits: int = 3) -> str:
    """Return a whole number in full, and any other to a few digits without an exponent."""
    if value is None:
        return UNKNOWN
    if isinstance(value, int) or not value:
        return f"{int(value):,}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def signed(change: float, digits: int = 3) -> str:
    """Return a change as `number` does, with a plus before a rise."""
    text = number(change, digits)
    return f"+{text}" if change > 0 else text


def apart(old: float | None, new: float | None) -> tuple[str, str]:
    """Return two numbers with as many digits as it takes to tell them apart."""
    pairs = ((number(old, digits), number(new, digits)) for digits in range(3, 18))
    return next((pair for pair in pairs if pair[0] != pair[1]), (number(old), number(new)))


def old_and_new(old: float | None, new: float | None, unit: str = "") -> str:
    """Return a change as `41 -> 42` or `74.5 kB -> 80 kB`, with the digits that show it."""
    if old is not None and new is not None:
        if unit == "%":
            return "{} -> {}".format(*percents_apart(old, new))
        if unit in ("B", "FLOP") and scaled(old) != scaled(new):
            return f"{scaled(old, unit)} -> {scaled(new, unit)}"
    words = {"B": "bytes", "%": ""}.get(unit, unit)
    return "{} -> {} {}".format(*apart(old, new), words).rstrip()


def flops(count: int | None, uncosted: int = 0) -> str:
    """Return a count of FLOPs, with `>` before it if it leaves out uncosted kernels."""
    if count is None or (uncosted and not count):
        return UNKNOWN
    return at_least(scaled(count, "FLOP"), uncosted)


def milliseconds(latency_ms: float | None, uncosted: int = 0) -> str:
    if latency_ms is None:
        return UNKNOWN
    return at_least(f"{number(latency_ms)} ms", uncosted)


def at_least(total: str, uncosted: int) -> str:
    """Return a total, with `>` before it if it leaves out uncosted kernels."""
    return f">{total}" if uncosted else total


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def scaled(count: float, unit: str = "") -> str:
    """Return a count with an SI prefix: 3623878656 FLOP is `3.62 GFLOP`."""
    power = 0
    while abs(count) >= 999.5 and power < len(_PREFIXES) - 1:
        count, power = count / 1000, power + 1
    return f"{count:.3g} {_PREFIXES[power]}{unit}".rstrip()


def differing(old: str, new: str, width: int) -> tuple[str, str]:
    """Return two texts, each cut to about `width` characters around where they first differ."""
    same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    start = max(same - width // 2, 0) if max(len(old), len(new)) > width else 0

    def cut(text: str) -> str:
        kept = text[start : start + width]
        if start:
            kept = f"...{kept}"
        if len(text) > start + width:
            kept += "..."
        return kept

    return cut(old), cut(new)
