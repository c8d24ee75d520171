"""Decodes the events of an XPlane's line into columns, many at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tfinspect.formats.memory_builder import FRACTION
from tfinspect.formats.schemas import as_text
from tfinspect.formats.wire import Buffer
from tfinspect.model.columns import Array, Interner, groups

#: In a column of stats, an event that doesn't have this one.
ABSENT = np.iinfo(np.int64).min
_BATCH_EVENTS = 1 << 15
_SEARCHED_FAULTS = 200
# Field keys: of XEvent, and of XStat.
_METADATA_ID, _OFFSET, _DURATION, _STAT, _OCCURRENCES = 0x08, 0x10, 0x18, 0x22, 0x28
_DOUBLE, _UNSIGNED, _SIGNED, _STRING, _REFERENCE = 0x11, 0x18, 0x20, 0x2A, 0x38


@dataclass(frozen=True)
class Events:
    metadata_id: Array
    offset_ps: Array
    duration_ps: Array
    #: A column for each wanted stat that any of these events has: its number, or for text its id in the decoder.
    stats: dict[str, Array]
    #: Events that only count occurrences, and have no place in time.
    aggregated: Array


class EventDecoder:
    """Decodes for one plane. A stat is a string in one file and a reference to one in the next; both become an id."""

    def __init__(
        self, stat_names: Mapping[int, str], texts: Sequence[str], numbers: Sequence[str], quiet_ids: Sequence[int]
    ) -> None:
        """The stats of events whose metadata id is in `quiet_ids` are not looked at."""
        self.strings: Interner[str] = Interner()
        self._stat_names = stat_names
        self._texts = frozenset(texts)
        self._wanted = np.array([number for number, name in stat_names.items() if name in (*texts, *numbers)], np.int64)
        self._quiet_ids = np.array(quiet_ids, np.int64)
        self.lost_events = 0

    def decode(self, encoded: Sequence[bytes]) -> Iterator[Events]:
        for first in range(0, len(encoded), _BATCH_EVENTS):
            yield from self._salvage(encoded[first : first + _BATCH_EVENTS])

    def _salvage(self, batch: Sequence[bytes]) -> Iterator[Events]:
        """A batch that fails is halved until the damaged events stand alone, unless there is no end to them."""
        lengths = np.fromiter(map(len, batch), np.int64, len(batch))
        ends = np.cumsum(lengths)
        try:
            yield self._decode(Buffer.of(b"".join(batch)), ends - lengths, ends)
        except ValueError:
            if len(batch) == 1 or self.lost_events > _SEARCHED_FAULTS:
                self.lost_events += len(batch)
            else:
                yield from self._salvage(batch[: len(batch) // 2])
                yield from self._salvage(batch[len(batch) // 2 :])

    def _decode(self, buffer: Buffer, starts: Array, ends: Array) -> Events:
        columns = {key: np.zeros(len(starts), np.int64) for key in (_METADATA_ID, _OFFSET, _DURATION, _OCCURRENCES)}
        found = []
        for field in buffer.walk(starts, ends):
            for key, column in columns.items():
                rows = np.flatnonzero(field.key == key)
                column[field.message[rows]] = field.value[rows]
            rows = np.flatnonzero(field.key == _STAT)
            found.append((field.message[rows], field.start[rows], field.value[rows]))
        stats = {}
        if found:
            event, start, length = (np.concatenate(column) for column in zip(*found, strict=True))
            rows = np.flatnonzero(~np.isin(columns[_METADATA_ID], self._quiet_ids)[event])
            stats = self._stats(buffer, len(starts), event[rows], start[rows], start[rows] + length[rows])
        return Events(columns[_METADATA_ID], columns[_OFFSET], columns[_DURATION], stats, columns[_OCCURRENCES] > 0)

    def _stats(self, buffer: Buffer, events: int, event: Array, starts: Array, ends: Array) -> dict[str, Array]:
        stat_id, key, value, start = np.zeros((4, len(starts)), np.int64)
        for field in buffer.walk(starts, ends):
            is_id = field.key == _METADATA_ID
            stat_id[field.message[is_id]] = field.value[is_id]
            rows = np.flatnonzero(~is_id)
            stats = field.message[rows]
            key[stats], value[stats], start[stats] = field.key[rows], field.value[rows], field.start[rows]
        wanted = np.flatnonzero(np.isin(stat_id, self._wanted))
        columns: dict[str, Array] = {}
        for number, members in groups(stat_id[wanted]):
            rows, name = wanted[members], self._stat_names[number]
            column = columns.setdefault(name, np.full(events, ABSENT))
            column[event[rows]] = self._values(buffer, name in self._texts, key[rows], value[rows], start[rows])
        return columns

    def _values(self, buffer: Buffer, as_id: bool, key: Array, value: Array, start: Array) -> Array:
        convert = self.strings if as_id else _number
        is_number = (key == _UNSIGNED) | (key == _SIGNED)
        result = np.where(is_number & (not as_id), value, ABSENT)
        if not as_id and len(rows := np.flatnonzero(key == _DOUBLE)):  # The only one that we want is a share.
            shares = buffer.view("<f8")[start[rows]]
            result[rows] = np.where((shares >= 0) & (shares <= 1), shares, -1 / FRACTION) * FRACTION
        if len(rows := np.flatnonzero(key == _STRING)):
            ids, strings = buffer.intern(start[rows], value[rows])
            result[rows] = np.array([convert(as_text(string)) for string in strings])[ids]
        if len(rows := np.flatnonzero(key == _REFERENCE)):
            references, ids = np.unique(value[rows], return_inverse=True)
            result[rows] = np.array([convert(self._stat_names.get(number, "")) for number in references.tolist()])[ids]
        return result


def _number(text: str) -> int:
    try:
        return (int(text, 0) + (1 << 63)) % (1 << 64) - (1 << 63)
    except ValueError:
        return ABSENT
