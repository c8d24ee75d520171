"""Writes numbers with their units, as people read them, and reads numbers and sizes as people write them."""

import math
import re
from collections.abc import Sequence

_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3}
_BYTES_IN = {"TiB": 1 << 40, "GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}
_FACTOR_OF = {"P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3}
#: From here on, a number rounds up to 1.00 when it is written with three digits.
_ROUNDS_TO_ONE = 0.9995
#: Commas and underscores may only set off thousands, so that the decimal comma of `1,5` is never read as 15.
_NUMBER = r"(?:(?:[1-9]\d{0,2}(?:[,_]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_WRITTEN_NUMBER = re.compile(rf"[-+]?{_NUMBER}")
_WRITTEN_SIZE = re.compile(rf"(?P<amount>{_NUMBER})\s*(?P<unit>(?P<prefix>[kmgt])i?b?|b|bytes?)?")
_BYTES_OF_PREFIX = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
#: A smaller number without a unit is hardly ever meant as bytes.
_FEWEST_BARE_BYTES = 1 << 20
#: A larger size would overflow 64-bit arithmetic.
_LARGEST_SIZE = 1 << 62


def duration(microseconds: float) -> str:
    """Such as `850 µs`, `12.5 ms` or `1.20 s`."""
    for unit, unit_microseconds in _MICROSECONDS_IN.items():
        if abs(microseconds) >= unit_microseconds * _ROUNDS_TO_ONE:
            return f"{_three_digits(microseconds / unit_microseconds)} {unit}"
    return f"{_three_digits(microseconds)} µs"


def size(size_bytes: float) -> str:
    """Such as `512 B` or `1.50 GiB`."""
    for unit, unit_bytes in _BYTES_IN.items():
        if abs(size_bytes) >= unit_bytes:
            return f"{_three_digits(size_bytes / unit_bytes)} {unit}"
    return f"{size_bytes:.0f} B"


def with_prefix(amount: float) -> str:
    """Such as `850`, `12.5 M` or `1.20 T`."""
    for prefix, factor in _FACTOR_OF.items():
        if abs(amount) >= factor * _ROUNDS_TO_ONE:
            return f"{_three_digits(amount / factor)} {prefix}"
    return f"{amount:.0f}"


def percent(share: float) -> str:
    """A share of 1 as a whole percentage. Less than all is never rounded up to 100%."""
    if share < 1:
        share = min(share, 0.99)
    return f"{share:.0%}"


def count(number: int, noun: str) -> str:
    """Such as `1 step` or `1,200 steps`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def some(names: Sequence[str], most: int = 2) -> str:
    """Lists the first `most` names, as in `a, b and 3 more`. A single further name is given instead of `1 more`."""
    listed = list(names)
    if len(names) > most + 1:
        listed[most:] = [f"{len(names) - most:,} more"]
    if len(listed) < 2:
        return "".join(listed)
    return f"{', '.join(listed[:-1])} and {listed[-1]}"


def shape(dimensions: Sequence[int] | None) -> str:
    """Such as `[32, 10]`, or nothing for an unknown shape."""
    return "" if dimensions is None else f"[{', '.join(map(str, dimensions))}]"


def number(value: object) -> str:
    """A value for a table's cell: a float with four significant digits, and nothing for None."""
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def parse_number(text: str) -> float:
    """A finite number, such as `0.5`, `1,000` or `1e-4`. Raises ValueError."""
    written = text.strip().lower()
    if _WRITTEN_NUMBER.fullmatch(written) and math.isfinite(value := _as_float(written)):
        return value
    raise ValueError(f"“{text}” is not a number. Write one like 0.5 or 1,000.")


def parse_size(text: str) -> int:
    """The bytes of a size. `16GiB`, `16 GB` and `16g` are the same, as on a graphics card's box. Raises ValueError.

    A number without a unit is refused, unless it is 0 or so large that it can only be bytes.
    """
    written = text.strip()
    found = _WRITTEN_SIZE.fullmatch(written.lower())
    if not found:
        raise ValueError(f"“{text}” is no size. Write one like 16GiB or 512MiB.")
    amount = _as_float(found["amount"])
    if not found["unit"] and 0 < amount < _FEWEST_BARE_BYTES:
        raise ValueError(f"“{written}” has no unit. Write {written}GiB or {written}MiB.")
    return int(min(amount * _BYTES_OF_PREFIX[found["prefix"]], _LARGEST_SIZE))


def _as_float(written: str) -> float:
    return float(written.replace(",", ""))


def _three_digits(value: float) -> str:
    """Such as `1.23`, `12.3` or `123`. Each limit is where rounding would add a digit."""
    # Only eighths can lie exactly halfway. Python would round those to even, but the pages round them up.
    if value % 0.125 == 0:
        value = math.nextafter(value, value * 2)
    if value == 0 or abs(value) >= 99.95:
        return f"{value:,.0f}"
    if abs(value) >= 9.995:
        return f"{value:.1f}"
    return f"{value:.2f}"
