"""Filters and sorts the rows of an op table, and writes them as CSV."""

from collections.abc import Sequence
from dataclasses import fields, replace
from operator import attrgetter

from tfinspect.analysis.profiles.op_rows import AnyRow, LineRow, OpRow
from tfinspect.analysis.profiles.op_table import OpTable, Row
from tfinspect.display.output import to_csv
from tfinspect.model.names import natural_key
from tfinspect.model.problem import InputError


def choose_rows(table: OpTable[Row], text: str = "", sort: str | None = None, scope: str = "") -> OpTable[Row]:
    """The table with just the rows that have `text` in their name, type or layer, and just the ops below `scope`.

    `sort` names a field. Text is sorted upwards, and numbers downwards.
    """
    if sort and table.rows and sort not in _field_names(table.rows[0]):
        remedy = f"Use one of: {', '.join(_field_names(table.rows[0]))}"
        raise InputError(f"Sorting by {sort}", "there is no such field", remedy)
    rows = table.rows
    if text := text.strip():
        rows = [row for row in rows if _mentions(row, text.lower())]
    if scope:
        rows = [row for row in rows if not isinstance(row, OpRow) or f"{row.scope}/".startswith(f"{scope}/")]
    if sort and rows:
        rows = _sorted_by(sort, rows)
    return replace(table, rows=rows)


def rows_as_csv(rows: Sequence[AnyRow]) -> str:
    header = _field_names(rows[0]) if rows else ["name"]
    return to_csv(header, map(attrgetter(*header), rows))


def _field_names(row: AnyRow) -> list[str]:
    return [field.name for field in fields(row)]


def _mentions(row: AnyRow, lower_text: str) -> bool:
    texts = (row.name, row.type, row.layer) if isinstance(row, OpRow) else (row.name,)
    if isinstance(row, LineRow):
        return any(lower_text in (text or "").lower() for text in (row.name, row.function, row.source))
    return any(lower_text in text.lower() for text in texts)


def _sorted_by(field: str, rows: list[Row]) -> list[Row]:
    value_of = attrgetter(field)
    if any(isinstance(value_of(row), str) for row in rows):
        return sorted(rows, key=lambda row: (value_of(row) is None, natural_key(value_of(row) or "")))
    return sorted(rows, key=lambda row: -1 if value_of(row) is None else value_of(row), reverse=True)
