"""Answers as JSON and CSV, the same from a command and from the API."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson

from tfinspect.model.columns import Array
from tfinspect.model.scalars import Scalars


def to_json(value: Any) -> bytes:
    """Strict JSON. Pass floats that may be non-finite through `plain_number` first, or they become null."""
    return orjson.dumps(value, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def plain_number(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def plain_numbers(numbers: Array) -> list[float | str]:
    values = numbers.tolist()
    for index in np.flatnonzero(~np.isfinite(numbers)).tolist():
        values[index] = plain_number(values[index])
    return values


def scalar_rows(scalars: Scalars) -> Iterable[tuple[int, float | str, float | str]]:
    return zip(scalars.step.tolist(), plain_numbers(scalars.wall_time), plain_numbers(scalars.value), strict=True)


def scalar_points(scalars: Scalars) -> list[dict[str, Any]]:
    return [{"step": step, "wall_time": time, "value": value} for step, time, value in scalar_rows(scalars)]


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_not_a_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def _not_a_formula(text: str) -> str:
    """A spreadsheet would run a name such as `=cmd|...`; a leading apostrophe keeps it text."""
    if text != "-Infinity" and text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    return printable(text)


def printable(text: str) -> str:
    """Text from a user's file with its control characters spelled out, so that it can't drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\u3000\xa0" else c.encode("unicode_escape").decode() for c in text)
