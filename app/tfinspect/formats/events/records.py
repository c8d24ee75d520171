"""Splits a TFRecord file, such as an event file, into its records. The file may be damaged, and may still grow.

A record is a header of 12 bytes (the data's length in 8, and a CRC of those in 4), the data, and a CRC of the data.
The result equals that of this loop, which the tests keep as the reference:

    while a header fits at `at`:
        if the header's CRC is right and the record reaches past the end of the file:
            wait for more
        elif both CRCs are right:
            yield the data, and move `at` past the record
        else:
            note the byte at `at` as damaged, and move on by one

That loop is too slow for millions of records, so we read a block of 2 MiB and find its short records all at once.
A length below 64 KiB ends in six zero bytes, which NumPy can search for:

    2b 00 00 00 00 00 00 00  <CRC>  <43 bytes of data>  <CRC>  2d 00 00 00 00 00 00 00  <CRC> ...

Each match that is followed by the right CRC is a header. Those that follow one another without a gap form a "chain".
The loop above then takes a whole chain in one turn, and `record_crcs.py` checks all its data in one go.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfinspect.formats.events.record_crcs import all_intact, length_crcs, short_length_crcs
from tfinspect.formats.io.crc import crc32c, mask
from tfinspect.formats.io.files import File
from tfinspect.formats.protobuf.buffer import PADDING, Buffer
from tfinspect.model.columns import Array

LENGTH_BYTES, CRC_BYTES = 8, 4
HEADER_BYTES = LENGTH_BYTES + CRC_BYTES
#: All of a record that is not its data.
FRAME_BYTES = HEADER_BYTES + CRC_BYTES
BLOCK_BYTES = 2 << 20
#: Protobuf's own limit on a message. A header that claims more is damage, not a record to wait for.
MAX_RECORD_BYTES = (1 << 31) - 1
#: A record is short if its data is smaller than this.
SHORT_LIMIT = 64 << 10
#: Up to this many records are quicker to check one by one than together.
_FEW_RECORDS = 16


@dataclass(frozen=True)
class Block:
    """The intact records in a block of a file. `starts` and `lengths` say where their data lies in `buffer`."""

    buffer: Buffer
    file_offset: int
    starts: Array
    lengths: Array

    def data(self, record: int) -> bytes:
        return self.buffer.bytes_at(int(self.starts[record]), int(self.lengths[record]))

    def offset_of(self, record: int) -> int:
        """Where in the file a record's header begins."""
        return self.file_offset + int(self.starts[record]) - HEADER_BYTES


def header_length(header: bytes) -> int | None:
    """The data length that a record header gives, or None if these bytes are no header."""
    length = int.from_bytes(header[:LENGTH_BYTES], "little")
    stored_crc = int.from_bytes(header[LENGTH_BYTES:HEADER_BYTES], "little")
    if length <= MAX_RECORD_BYTES and mask(crc32c(header[:LENGTH_BYTES])) == stored_crc:
        return length
    return None


class RecordReader:
    """Reads a file a block at a time, and remembers where it stopped and what it had to skip."""

    def __init__(self) -> None:
        #: Where the next record begins.
        self.offset = 0
        #: Damaged stretches as (start, end), in order and never adjacent.
        self.gaps: list[tuple[int, int]] = []
        #: How much must follow `offset` before reading is worthwhile: a header, or all of a record that was cut.
        self._needed_bytes = HEADER_BYTES

    @property
    def awaited_header_bytes(self) -> int:
        """How much past `offset` has been looked at: the header of a cut record, or nothing."""
        return HEADER_BYTES if self._needed_bytes > HEADER_BYTES else 0

    @property
    def needed_end(self) -> int:
        """How far the file must reach for `read` to get any further."""
        return self.offset + self._needed_bytes

    def can_advance(self, file_size: int) -> bool:
        """Whether `read` would get any further in a file of this size."""
        return file_size >= self.needed_end

    def read(self, file: File, block_bytes: int = BLOCK_BYTES) -> Block:
        """Reads the next block. It is longer than `block_bytes` where a single record needs that."""
        remaining_bytes = max(file.size - self.offset, 0)
        wanted_bytes = min(max(block_bytes, self._needed_bytes), remaining_bytes)
        padded = np.empty(wanted_bytes + PADDING, np.uint8)
        buffer = Buffer(padded, file.read_into(self.offset, padded[:wanted_bytes]))
        splitter = _BlockSplitter(buffer)
        done_bytes, self._needed_bytes = splitter.split()
        for start, end in splitter.gaps:
            self._note_gap(self.offset + start, self.offset + end)
        block = splitter.block(self.offset)
        self.offset += done_bytes
        return block

    def pass_over(self, size_bytes: int) -> None:
        """Moves on without reading, as past whole records that the caller has read in another way."""
        self.offset += size_bytes
        self._needed_bytes = HEADER_BYTES

    def abandon_cut_record(self, file: File) -> None:
        """Stops waiting for the rest of a cut record if the file ends in a whole later one.

        That happens when a writer was killed in mid-record and another appended to its file. The rest will never come.
        """
        if not self.awaited_header_bytes or self.can_advance(file.size):
            return
        tail_start = max(self.offset + HEADER_BYTES, file.size - SHORT_LIMIT)
        tail = Buffer.of(file.read(tail_start, file.size - tail_start))
        splitter = _BlockSplitter(tail)
        done_bytes, _ = splitter.split()
        if done_bytes == tail.size and any(len(starts) for starts in splitter.starts):
            self._note_gap(self.offset, self.offset + HEADER_BYTES)
            self.pass_over(HEADER_BYTES)

    def _note_gap(self, start: int, end: int) -> None:
        """Adds a damaged stretch, as a part of the last one if the two touch."""
        if self.gaps and self.gaps[-1][1] == start:
            start, _ = self.gaps.pop()
        self.gaps.append((start, end))


def split_block(buffer: Buffer) -> Block:
    """The intact records in a buffer, as far as one that reaches past its end."""
    splitter = _BlockSplitter(buffer)
    splitter.split()
    return splitter.block(0)


class _ShortRecords(NamedTuple):
    """All that looks like a whole short record in a block. One may lie inside the data of another."""

    starts: Array
    lengths: Array
    #: The index of the last record of each chain.
    chain_ends: Array


class _BlockSplitter:
    """Splits one block into intact records and damaged stretches. A record's start is that of its header here."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        #: The intact records, as an array for each chain.
        self.starts = [np.empty(0, np.int64)]
        self.lengths = [np.empty(0, np.int64)]
        self.gaps: list[tuple[int, int]] = []
        # Both are found when first needed. Before Python 3.12, `cached_property` has one lock for all threads.
        self._short_records: _ShortRecords | None = None
        self._all_headers: Array | None = None

    def split(self) -> tuple[int, int]:
        """Returns how many bytes are dealt with, and how many the record after them needs."""
        at = 0
        while self._buffer.size - at >= HEADER_BYTES:
            length = header_length(self._buffer.bytes_at(at, HEADER_BYTES))
            if length is None:
                at = self._skip_damage(at)
            elif at + FRAME_BYTES + length > self._buffer.size:
                return at, FRAME_BYTES + length
            else:
                starts, lengths = self._chain_from(at, length)
                at = self._keep_intact(starts, lengths)
        return at, HEADER_BYTES

    def block(self, file_offset: int) -> Block:
        """The intact records that `split` has found."""
        return Block(
            self._buffer, file_offset, np.concatenate(self.starts) + HEADER_BYTES, np.concatenate(self.lengths)
        )

    def _chain_from(self, at: int, length: int) -> tuple[Array, Array]:
        """The starts and lengths of the record at `at`, and of the short records that directly follow it."""
        if 0 < length < SHORT_LIMIT:
            if self._short_records is None:
                self._short_records = _find_short_records(self._buffer)
            starts, lengths, chain_ends = self._short_records
            first = np.searchsorted(starts, at)
            if first < len(starts) and starts[first] == at:  # The search misses a few lengths.
                last = chain_ends[np.searchsorted(chain_ends, first)]
                return starts[first : last + 1], lengths[first : last + 1]
        return np.array([at]), np.array([length])

    def _keep_intact(self, starts: Array, lengths: Array) -> int:
        """Keeps the records of a chain up to the first whose data is damaged, and returns where to go on."""
        intact = self._count_intact(starts, lengths)
        self.starts.append(starts[:intact])
        self.lengths.append(lengths[:intact])
        if intact < len(starts):
            # We don't trust the damaged record's length: bytes may have been lost, with good records behind them.
            return self._skip_damage(int(starts[intact]))
        return int(starts[-1] + lengths[-1]) + FRAME_BYTES

    def _count_intact(self, starts: Array, lengths: Array) -> int:
        """How many records of a chain, from the first on, have data that matches its CRC."""
        buffer = self._buffer
        # In a block with damage, checking the whole rest of a chain again after each fault would take quadratic time.
        if len(starts) > _FEW_RECORDS and not self.gaps:
            scratch = Buffer.of(buffer.u8[starts[0] : starts[-1] + lengths[-1] + FRAME_BYTES])
            if all_intact(scratch, starts - starts[0], lengths):
                return len(starts)
        for index in range(len(starts)):
            data_start = int(starts[index]) + HEADER_BYTES
            data_end = data_start + int(lengths[index])
            if mask(crc32c(buffer.u8[data_start:data_end])) != buffer.u32[data_end]:
                return index
        return len(starts)

    def _skip_damage(self, at: int) -> int:
        """Notes a gap from `at` up to the next header, and returns where that is."""
        if self._all_headers is None:
            self._all_headers = _find_all_headers(self._buffer)
        following = np.searchsorted(self._all_headers, at, "right")
        if following < len(self._all_headers):
            gap_end = int(self._all_headers[following])
        else:  # A header may straddle the end of the block, so the last bytes are left for the next one.
            gap_end = self._buffer.size - HEADER_BYTES + 1
        self.gaps.append((at, gap_end))
        return gap_end


def _find_all_headers(buffer: Buffer) -> Array:
    """Equals `[at for at in range(size) if header_length(data[at : at + 12]) is not None]`."""
    positions = buffer.size - HEADER_BYTES + 1
    upper_half_of_length = buffer.u32[4 : 4 + positions]
    stored_crc = buffer.u32[LENGTH_BYTES : LENGTH_BYTES + positions]
    starts = np.flatnonzero((upper_half_of_length == 0) & (stored_crc != 0))  # Quickly rules out a zeroed stretch.
    lengths = buffer.u32[starts]
    return starts[(length_crcs(lengths) == stored_crc[starts]) & (lengths <= MAX_RECORD_BYTES)]


def _find_short_records(buffer: Buffer) -> _ShortRecords:
    """Finds the whole short records of a block by their headers. It misses a length whose CRC begins with a zero."""
    # A length below 256 is one byte and seven zeros. A longer one is two bytes and six zeros.
    top_bytes = _bytes_before_six_zeros(buffer)
    is_two_bytes = buffer.u8[top_bytes + 7] != 0
    starts = np.maximum(top_bytes - is_two_bytes, 0)
    lengths = buffer.u16[starts].astype(np.int64)
    is_record = short_length_crcs()[lengths] == buffer.u32[starts + LENGTH_BYTES]
    is_record &= starts + lengths <= buffer.size - FRAME_BYTES
    if not is_record.all():
        starts, lengths = starts[is_record], lengths[is_record]
    ends = starts + lengths + FRAME_BYTES
    chain_ends = np.append(np.flatnonzero(ends[:-1] != starts[1:]), len(starts) - 1)
    return _ShortRecords(starts, lengths, chain_ends)


def _bytes_before_six_zeros(buffer: Buffer) -> Array:
    """Equals `[at for at in range(size) if data[at] != 0 and data[at + 1 : at + 7] == bytes(6)]`.

    It works on a string of bits, one for each byte, so that every operation covers 64 bytes.
    """
    padded_size = (buffer.size + 63) // 64 * 64
    is_zero = np.packbits(buffer.u8[:padded_size] == 0, bitorder="little").view("<u8")
    begins_two_zeros = is_zero & _bits_ahead(is_zero, 1)
    begins_six_zeros = begins_two_zeros & _bits_ahead(begins_two_zeros, 2) & _bits_ahead(begins_two_zeros, 4)
    matches = ~is_zero & _bits_ahead(begins_six_zeros, 1)
    return np.flatnonzero(np.unpackbits(matches.view(np.uint8), bitorder="little").view(bool))


def _bits_ahead(bits: Array, distance: int) -> Array:
    """For each bit of a string of bits, the one that is `distance` further on."""
    shifted = bits >> np.uint64(distance)
    shifted[:-1] |= bits[1:] << np.uint64(64 - distance)
    return shifted
