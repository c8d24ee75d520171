"""Damages a sample where its checksums and lengths would otherwise keep the damage from the parser behind them."""

import json
import re
import shutil
import struct
from collections.abc import Callable
from typing import NamedTuple

import google_crc32c

from tests.support.events import masked_crc, record
from tfinspect.formats.checkpoints.table import MAGIC, read_table
from tfinspect.formats.io.files import open_file
from tfinspect.formats.protobuf.wire_format import BYTES, VARINT, fields

NUMBERS = (0, 1, 2, 7, 127, 2**31 - 1, 2**31, 2**32, 10**18, 2**62, 2**63 - 1, -(2**63), -1, -2)
_TEXTS = ("", "/", "//", "^", ":", ":0", "a/" * 40, "#", "\0", "é:9", "9" * 30, "<b>")
_VALUES = (*NUMBERS, *_TEXTS, 10**30, 1e308, float("nan"), float("inf"), None, True, [], {}, [[]], "\ud800")


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | BYTES) + varint(len(content)) + content


def _items(data):
    return [data[start:end] for _, kind, start, end in fields(data) if kind == BYTES]


def mutate(data, rng):
    """One change that leaves the structure around it sound, or now and then one that doesn't."""
    if rng.random() < 0.1 or not data:
        return _scratch(data, rng)
    if data[:1] in b"{[":
        try:
            return json.dumps(_mutate_json(json.loads(data), rng)).encode()
        except (ValueError, RecursionError):
            pass
    found = list(fields(data))
    if found and found[-1][3] == len(data) and not re.fullmatch(rb"[ -~\s]*", data):
        return _mutate_message(data, found, rng)
    if (numbers := list(re.finditer(rb"\d+", data))) and rng.random() < 0.6:
        at = rng.choice(numbers)
        return data[: at.start()] + b"%d" % rng.choice((*NUMBERS, 10**30)) + data[at.end() :]
    if len(lines := data.split(b"\n")) > 2:
        at = rng.randrange(len(lines))
        return b"\n".join(lines[:at] + rng.choice(([], [rng.choice(lines), lines[at]])) + lines[at + 1 :])
    return rng.choice(_TEXTS).encode() if len(data) < 200 and rng.random() < 0.5 else _scratch(data, rng)


def _scratch(data, rng):
    at = rng.randrange(len(data) + 1)
    return data[:at] + rng.choice(
        (b"", rng.randbytes(1) + data[at + 1 :], b"\xff" * 8 + data[at + 8 :], data[at + 3 :])
    )


def _mutate_message(data, found, rng):
    (index,) = rng.choices(range(len(found)), [(end - start + 4) ** 0.5 for *_, start, end in found])
    number, kind, start, end = found[index]
    head = found[index - 1][3] if index else 0
    if rng.random() < 0.12:
        changed = data[head:end] * rng.choice((0, 0, 2))
    elif kind == BYTES:
        # Another field's content is how a name comes to refer to itself, or twice.
        changed = field(number, rng.choice(_items(data)) if rng.random() < 0.05 else mutate(data[start:end], rng))
    elif kind == VARINT:
        changed = data[head:start] + varint(rng.choice((*NUMBERS, rng.randrange(40))))
    else:
        changed = data[head:start] + rng.choice((b"\xff", b"\x7f", b"\0")) * (end - start)
    return data[:head] + changed + data[end:]


def _mutate_json(value, rng):
    if not value or not isinstance(value, dict | list):
        return rng.choice(_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (chance := rng.random()) < 0.08:
        del value[key]
    else:
        value[key] = rng.choice(_VALUES) if chance < 0.16 else _mutate_json(value[key], rng)
    return value


def _open_records(path):
    data, at, payloads = path.read_bytes(), 0, []
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        payloads.append(field(1, data[at + 12 : at + 12 + length]))
        at += length + 16
    return b"".join(payloads)


def block_of(entries):
    return b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in entries) + bytes(4)


def table_of(block, compression=b"\0"):
    first = block + compression + masked_crc(block + compression)
    index = block_of([(b"\xff", varint(0) + varint(len(block)))])
    handles = bytes(2) + varint(len(first)) + varint(len(index))
    return first + index + b"\0" + masked_crc(index + b"\0") + handles.ljust(40, b"\0") + MAGIC


def entries_of(path):
    with open_file(str(path)) as file:
        return list(read_table(file))


def _seal_entries(data, _):
    return table_of(block_of(pair for pair in map(_items, _items(data)) if len(pair) == 2))


def _first_part(content):
    start = content.index(b"\n") + 21
    return start, start + struct.unpack_from("<Q", content, start - 20)[0]


def _open_journal(path):
    """Its entries as one JSON list, a few of each type, so that damage is likely to hit any type's fields."""
    lines = [line.split(" ", 1) for line in path.read_text().splitlines()[1:]]
    by_type = {name: [json.loads(fields) for other, fields in lines if other == name][-3:] for name, _ in lines}
    return json.dumps([{name: fields} for name, entries in by_type.items() for fields in entries]).encode()


def _seal_journal(data, original):
    try:
        lines = [f"{name} {json.dumps(fields)}\n" for entry in json.loads(data) for name, fields in entry.items()]
        data = "".join(lines).encode(errors="replace")
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    return original[: original.index(b"\n") + 1] + data


def _seal_part(text, original):
    start, end = _first_part(original)
    head = struct.pack("<Q8sI", len(text), original[start - 12 : start - 4], google_crc32c.value(text))
    return original[: start - 20] + head + text + original[end:]


class Target(NamedTuple):
    """A file of a sample. `opened` gives what is damaged, and `sealed` makes a file of that again."""

    sample: str
    pattern: str
    opened: Callable = lambda path: path.read_bytes()
    sealed: Callable = lambda data, original: data

    def file(self, samples):
        return max(sorted((samples / self.sample).rglob(self.pattern)), key=lambda path: path.stat().st_size)

    def seed(self, samples):
        return self.opened(self.file(samples))

    def writer(self, samples, folder):
        """Copies the sample to `folder`, and returns a function that puts a damaged version into that copy."""
        shutil.copytree(samples / self.sample, folder, dirs_exist_ok=True)
        source = self.file(samples)
        path, original = folder / source.relative_to(samples / self.sample), source.read_bytes()
        return lambda data: path.write_bytes(self.sealed(data, original))


_RECORDS = _open_records, lambda data, _: b"".join(map(record, _items(data)))
_ENTRIES = lambda path: b"".join(field(1, field(1, k) + field(2, v)) for k, v in entries_of(path)), _seal_entries
_PLAIN = (
    "graph_binary", "graph_text", "step_stats_binary", "step_stats_text", "step_stats_json", "chrome_trace", "gzip",
    "xplane_gpu", "local_trace", "oom_log", "keras_archive", "keras_hdf5", "journal", "oom_xla_report",
    "oom_tpu_report",
)  # fmt: skip
TARGETS = {
    **{name: Target(name, "*") for name in _PLAIN},
    **{name: Target(name, "*.pb") for name in ("xplane", "xplane_input", "xplane_tpu", "xplane_hosts")},
    "records": Target("events_v2", "*"),
    "events_v1": Target("events_v1", "*", *_RECORDS),
    "events_v2": Target("events_v2", "*", *_RECORDS),
    # A sweep's event files are small, so they are read together.
    "small_files": Target("sweep", "train/events.*", *_RECORDS),
    "small_records": Target("sweep", "train/events.*"),
    "hparams": Target("sweep", "events.*.1.v2", *_RECORDS),
    "table": Target("bundle", "*.index", lambda path: block_of(entries_of(path)), lambda data, _: table_of(data)),
    "bundle": Target("bundle", "*.index", *_ENTRIES),
    "bundle_data": Target("bundle", "*.data-*"),
    "bundle_sliced": Target("bundle_sliced", "*.index", *_ENTRIES),
    "checkpoint_v1": Target("checkpoint_v1", "model", *_ENTRIES),
    "state_file": Target("bundle_sliced", "checkpoint"),
    "keras_shards": Target("keras_shards", "*.json"),
    "numerics": Target("numerics", "*.numerics", lambda p: (c := p.read_bytes())[slice(*_first_part(c))], _seal_part),
    "failed_restore": Target(
        "failed_restore",
        "*",
        lambda path: path.read_bytes().partition(b"\n")[2],
        lambda data, original: original[: original.index(b"\n") + 1] + data,
    ),
    "journal_entries": Target("journal", "*", _open_journal, _seal_journal),
    **{name: Target(name, "*.journal", _open_journal, _seal_journal) for name in ("journal_lines", "journal_learning")},
    "tfdbg_v1_tensor": Target("tfdbg_v1", "Log_0_*"),
    "tfdbg_v1_graph": Target("tfdbg_v1", "_tfdbg_graph_*"),
    **{
        f"tfdbg_v2_{ending}": Target("tfdbg_v2", f"*.{ending}", *_RECORDS)
        for ending in ("graphs", "execution", "graph_execution_traces", "stack_frames")
    },
}
