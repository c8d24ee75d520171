"""Reads many small event files at once, as a sweep has them.

The result equals that of a new `EventReader` for each file. But reading a block takes some hundred calls of NumPy
however short it is, and for a small file those are most of the time. So the files are laid end to end as one block:

    | file 0: header  loss  accuracy  loss  accuracy | file 1: header  hparams  loss  loss | file 2: ...

Its values are sorted into groups by file and tag. A group of plain scalars is then just a slice of three columns. What
is left, such as the headers and the hparams, goes to each file's own reader.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tfinspect.formats.events.reader import EventBatch, EventReader
from tfinspect.formats.events.records import CRC_BYTES, HEADER_BYTES, Block, split_block
from tfinspect.formats.events.summaries import SCALARS, CommonNumbers, plugin_of, read_common_numbers, read_tags
from tfinspect.formats.events.summary_values import SummaryValues, locate_values
from tfinspect.formats.protobuf.buffer import Buffer
from tfinspect.model.columns import Array, run_starts, stable_order
from tfinspect.model.scalars import Scalars

_FLOAT32_BYTES = 4


@dataclass
class _FileValues:
    """The plain scalars of one file with the plugins that they name, and the rows of its other values."""

    scalars: dict[str, Scalars]
    plugins: dict[str, set[str]]
    other_rows: list[Array]


def read_together(readers: Sequence[EventReader], buffer: Buffer, sizes: Sequence[int]) -> list[EventBatch | None]:
    """Has new readers read their whole files, whose contents follow one another in `buffer`.

    A file that is cut, damaged or unusual gives None. It must then be read alone, by another new reader.
    """
    block = split_block(buffer)
    bounds = np.cumsum([0, *sizes])
    first_records = np.searchsorted(block.starts, bounds)
    values, other_records = locate_values(block)
    first_values = np.searchsorted(values.record, first_records)
    first_others = np.searchsorted(other_records, first_records)
    sorted_values = _sort_values(values, first_values)
    is_whole = _are_whole(block, first_records, bounds)

    batches: list[EventBatch | None] = []
    for file, reader in enumerate(readers):
        if not is_whole[file]:
            batches.append(None)
            continue
        own = sorted_values[file]
        reader.plugins.update(own.plugins)
        reader.note_times(values.wall_time[first_values[file] : first_values[file + 1]])
        reader.records.pass_over(sizes[file])
        batch = reader.read_rest(
            replace(block, file_offset=-int(bounds[file])),
            other_records[first_others[file] : first_others[file + 1]],
            values.take(np.sort(np.concatenate(own.other_rows))) if own.other_rows else None,
        )
        if batch:
            batch.scalars |= own.scalars
        batches.append(batch)
    return batches


def _are_whole(block: Block, first_records: Array, bounds: Array) -> list[bool]:
    """For each file, whether intact records fill it from end to end."""
    before = np.concatenate([[0], np.cumsum(block.lengths + HEADER_BYTES + CRC_BYTES)])
    ends = np.concatenate([[0], block.starts + block.lengths + CRC_BYTES])
    starts = np.concatenate([block.starts - HEADER_BYTES, [-1]])
    first, after = first_records[:-1], first_records[1:]
    has_its_size = before[after] - before[first] == np.diff(bounds)
    return (has_its_size & (starts[first] == bounds[:-1]) & (ends[after] == bounds[1:])).tolist()


def _sort_values(values: SummaryValues, first_values: Array) -> list[_FileValues]:
    """Sorts the values of all files by file and tag, and sets the plain scalars apart."""
    files = [_FileValues({}, {}, []) for _ in first_values[1:]]
    if not len(values.record):
        return files
    tags = read_tags(values)
    common = read_common_numbers(values, tags.ends)
    keys = np.repeat(np.arange(len(files)) * len(tags.names), np.diff(first_values)) + tags.ids
    order = stable_order(keys)
    firsts = run_starts(keys[order])
    is_plain, names_scalars = _judge_groups(values, common, order, firsts)
    with np.errstate(over="ignore", invalid="ignore"):  # Only the plain ones are used, and those were float32.
        steps, times, numbers = values.step[order], values.wall_time[order], common.number[order].astype(np.float32)
    places = pairwise([*firsts.tolist(), len(order)])
    group_keys = keys[order[firsts]].tolist()
    for key, (start, end), plain, named in zip(group_keys, places, is_plain, names_scalars, strict=True):
        file, tag = files[key // len(tags.names)], tags.names[key % len(tags.names)]
        if plain and tag is not None:
            file.scalars[tag] = Scalars(steps[start:end], times[start:end], numbers[start:end])
            file.plugins[tag] = {SCALARS} if named else set()
        else:
            file.other_rows.append(order[start:end])
    return files


def _judge_groups(
    values: SummaryValues, common: CommonNumbers, order: Array, firsts: Array
) -> tuple[list[bool], list[bool]]:
    """For each group, whether it is of plain scalars, and whether it names their plugin.

    Plain ones are float32 in a common layout, and name no other plugin. A plugin's name comes after the number, and
    makes a value longer. So we look at a group's first value and at each change of size, and parse each ending once.
    """
    sizes = (values.ends - values.starts)[order]
    is_example = np.concatenate([[True], sizes[1:] != sizes[:-1]])
    is_example[firsts] = True
    is_float32 = (common.size == _FLOAT32_BYTES)[order]
    places = np.flatnonzero(is_example & is_float32 & ~common.is_simple_value[order])
    rows = order[places]
    ending_starts = common.at[rows] + _FLOAT32_BYTES
    ending_ids, endings = values.buffer.intern(ending_starts, values.ends[rows] - ending_starts)
    row_of_ending = np.empty(len(endings), np.int64)
    row_of_ending[ending_ids] = rows
    plugins = np.array([plugin_of(values, row) for row in row_of_ending.tolist()], str)[ending_ids]

    is_plain, names_scalars = is_float32, common.is_simple_value[order]
    is_plain[places] = (plugins == SCALARS) | (plugins == "")
    names_scalars[places] = plugins == SCALARS
    return np.logical_and.reduceat(is_plain, firsts).tolist(), np.logical_or.reduceat(names_scalars, firsts).tolist()
