"""Says what is wrong with a request's parameters, in place of the messages that pydantic writes for programmers."""

from collections.abc import Iterable, Mapping
from typing import Any

_LONGEST_SHOWN = 40
_MOST_FAULTS = 5
#: By the type of pydantic's error. `value` is what was given, and the other fields are those of the error's context.
_CAUSES = {
    "missing": "it is missing.",
    "int_parsing": "{value} is not a whole number. Write one like 1000.",
    "int_from_float": "{value} is not a whole number. Write one like 1000.",
    "int_parsing_size": "{value} is too large.",
    "float_parsing": "{value} is not a number. Write one like 0.5 or 1e4.",
    "finite_number": "{value} is not a finite number.",
    "bool_parsing": "{value} is neither true nor false.",
    "greater_than": "{value} is too small. Give more than {gt:,}.",
    "greater_than_equal": "{value} is too small. Give {ge:,} or more.",
    "less_than": "{value} is too large. Give less than {lt:,}.",
    "less_than_equal": "{value} is too large. Give {le:,} or less.",
    "literal_error": "{value} is none of the choices. Give {expected}.",
    "enum": "{value} is none of the choices. Give {expected}.",
    "string_too_long": "it is too long. Give up to {max_length:,} characters.",
    "too_long": "it has too many entries. Give up to {max_length:,}.",
    "json_invalid": "it is not JSON.",
}
_OTHER_CAUSE = "{value} has the wrong form. api/v1/openapi.json describes the right one."


def describe_faults(faults: Iterable[Mapping[str, Any]]) -> str:
    """A sentence or two for each of the first faults, such as `top: “-1” is too small. Give 0 or more.`"""
    sentences = dict.fromkeys(map(_describe, faults))
    return " ".join(list(sentences)[:_MOST_FAULTS])


def _describe(fault: Mapping[str, Any]) -> str:
    # The location ends in a number for an entry of a list, and for a position in a body that is not JSON.
    name = [part for part in fault["loc"] if isinstance(part, str)][-1]
    cause = _CAUSES.get(fault["type"], _OTHER_CAUSE)
    return f"{name}: {cause.format(value=_quoted(fault.get('input')), **fault.get('ctx', {}))}"


def _quoted(value: object) -> str:
    if not isinstance(value, str | int | float):
        return "it"
    text = str(value).encode(errors="replace").decode()
    return f"“{text}”" if len(text) <= _LONGEST_SHOWN else f"“{text[:_LONGEST_SHOWN]}…”"
