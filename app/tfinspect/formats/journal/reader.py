"""Reads a journal. A line that is damaged is left out, and one that is still being written is not yet read."""

import json
import re
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any, get_args

from pydantic import ConfigDict, TypeAdapter

from tfinspect.display.units import count
from tfinspect.formats.io.files import read_extent, until_unreplaced
from tfinspect.formats.journal.writer import VERSION
from tfinspect.model import journal as entries
from tfinspect.model.journal import Entry, Journal
from tfinspect.model.learning import FirstBatches, LayerSamples, NotSampled
from tfinspect.model.lines import StepLines
from tfinspect.model.problem import InputError, Problem
from tfinspect.model.source import Source

_TYPES = {kind.__name__.encode(): kind for kind in get_args(Entry)}
#: A year of training takes about half of this.
_MOST_BYTES = 1 << 30
#: A file counts as the one that was read before if so many bytes up to where that stopped are the same.
_COMPARED_BYTES = 4096
#: No time, size or count has more digits than this, and arithmetic with far more would overflow.
_MOST_DIGITS = 19
_AS_ZEROS = bytes.maketrans(b"123456789+E", b"0000000000e")
_OUTLINE_LINE = re.compile(rb'\n((?:Start|Settings|Loop|Stall|End) .*|Mark .*"kind":"epoch".*)(?=\n)')


def load_journal(source: Source) -> Journal:
    head, body = _read_whole(source)
    return _with_lines(Journal(read_bytes=len(head), last_bytes=head), body, source.path)


def load_outline(source: Source) -> Journal:
    """Only how the process began, was set up and ended, its loops and epochs, and its latest steps and usage.

    That is a small part of a journal, and is read many times faster.
    """
    body = b"\n" + _read_whole(source)[1]
    lines = _OUTLINE_LINE.findall(body)
    for beginning in (b"\nSteps ", b"\nUsage "):
        at = body.rfind(beginning, 0, body.rfind(b"\n"))
        if at >= 0:
            lines.append(body[at + 1 : body.index(b"\n", at + 1)])
    return _with_lines(Journal(), b"".join(line + b"\n" for line in lines), source.path)


def _read_whole(source: Source) -> tuple[bytes, bytes]:
    """The first line, which has the version, and all the rest."""
    _check_size(source)
    first_line, newline, body = until_unreplaced(lambda: read_extent(source.extents[0])).partition(b"\n")
    if first_line.split()[1:] != [b"%d" % VERSION]:
        raise InputError(source.path, f"it is no journal of version {VERSION}", "Upgrade tfinspect to read it.")
    return first_line + newline, body


def read_on_journal(earlier: Journal, source: Source) -> Journal | None:
    """The journal with what was added since, or None if the file is no longer the one that `earlier` was read from."""
    _check_size(source)
    offset = earlier.read_bytes - len(earlier.last_bytes)
    data = read_extent(replace(source.extents[0], offset=offset, length=source.size_bytes - offset))
    has_grown = len(data) > len(earlier.last_bytes)
    if not (has_grown and earlier.last_bytes.endswith(b"\n") and data.startswith(earlier.last_bytes)):
        return None
    return _with_lines(earlier, data.removeprefix(earlier.last_bytes), source.path)


def _check_size(source: Source) -> None:
    if source.size_bytes > _MOST_BYTES:
        raise InputError(source.path, "it is larger than 1 GiB", "Keep its first line and its last ones, as with tail.")


def _with_lines(earlier: Journal, body: bytes, path: str) -> Journal:
    """A new journal that also has the whole lines of `body`. Others may still be using the earlier one."""
    whole_bytes = body.rfind(b"\n") + 1
    read, damaged = _read_entries(body)
    damaged += earlier.damaged_lines
    cause = f"{count(damaged, 'line')} of the journal can't be read, and the rest is shown."
    copies = {name: copy(value) for name, value in vars(earlier).items()}
    journal = replace(
        Journal(**copies),
        start=earlier.start or next((entry for entry in read if isinstance(entry, entries.Start)), None),
        problems=[Problem(path, cause, code="damaged", remedy="Copy it again if you can.")] if damaged else [],
        read_bytes=earlier.read_bytes + whole_bytes,
        last_bytes=(earlier.last_bytes + body[:whole_bytes][-_COMPARED_BYTES:])[-_COMPARED_BYTES:],
        damaged_lines=damaged,
    )
    _sort_into(journal, read)
    return journal


@cache
def _parser(kind: type) -> TypeAdapter[Any]:
    """Parses an entry as a tuple of one, since only then does pydantic take our settings for a plain dataclass."""
    return TypeAdapter(tuple[kind], config=ConfigDict(allow_inf_nan=False))  # type: ignore[valid-type]


def _read_entries(body: bytes) -> tuple[list[Entry], int]:
    """The entries, and the number of damaged lines. A type that we don't know is a later release's, and is skipped."""
    read: list[Entry] = []
    damaged = 0
    for line in body.split(b"\n")[:-1]:
        name, _, fields = line.partition(b" ")
        if name in _TYPES:
            try:
                _refuse_absurd_numbers(fields)
                read += _parser(_TYPES[name]).validate_json(b"[%s]" % fields)
            except (ValueError, RecursionError):
                damaged += 1
        elif not (name.isalpha() and fields.startswith(b"{")):
            damaged += 1
    return read, damaged


def _refuse_absurd_numbers(fields: bytes) -> None:
    """Raises ValueError. Only the rare line with a long run of digits or a positive exponent is parsed for this."""

    def check(number: str) -> None:
        if abs(float(number)) >= 10**_MOST_DIGITS:
            raise ValueError(number)

    shape = fields.translate(_AS_ZEROS)
    if b"0" * _MOST_DIGITS in shape or b"0e0" in shape:
        json.loads(fields, parse_int=check, parse_float=check)


def _sort_into(journal: Journal, read: list[Entry]) -> None:
    lists: dict[type, list[Any]] = {
        entries.Loop: journal.loops,
        entries.Settings: journal.settings,
        entries.Steps: journal.steps,
        entries.Mark: journal.marks,
        entries.Pipeline: journal.pipelines,
        entries.Retrace: journal.retraces,
        entries.Usage: journal.usage,
        entries.Keeper: journal.keepers,
        entries.Stall: journal.stalls,
        entries.End: journal.ends,
        StepLines: journal.step_lines,
        FirstBatches: journal.first_batches,
        LayerSamples: journal.layer_samples,
        NotSampled: journal.not_sampled,
    }
    for entry in read:
        if isinstance(entry, entries.Stack):
            journal.stacks[entry.id] = entry.frames
        elif isinstance(entry, entries.Samples):
            # A stack is written before its first sample, so one that is missing was on a damaged line.
            known = tuple(sample for sample in entry.found if sample[0] in journal.stacks)
            journal.samples.append(entry if len(known) == len(entry.found) else replace(entry, found=known))
        elif isinstance(entry, entries.SourceLines):
            # The watcher reads a file on its own, perhaps after the user has edited it. So the first text stands.
            journal.sources[entry.file] = entry.lines | journal.sources.get(entry.file, {})
        elif type(entry) in lists:
            lists[type(entry)].append(entry)
