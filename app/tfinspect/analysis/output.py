"""Answers as JSON and CSV, the same from a command and from the API."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import orjson


def to_json(value: Any) -> bytes:
    """Strict JSON. Pass floats that may be non-finite through `plain_number` first, or they become null."""
    return orjson.dumps(value, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy is not imported for this: the first page is served without it.
        return value.tolist()
    if isinstance(value, tuple):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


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
