"""The difference between two checkpoints, and the history over a run's."""

import re
from collections import defaultdict
from itertools import islice, pairwise
from typing import Any

from tfinspect.analysis.changes import Movement, movement, trend
from tfinspect.analysis.names import is_optimizer_state
from tfinspect.analysis.plain_numbers import plain_number
from tfinspect.analysis.restore.diagnosis import counterparts
from tfinspect.analysis.restore.wanted import of_checkpoint
from tfinspect.formats.tensor_values import paired_blocks
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.names import natural_key
from tfinspect.model.problem import InputError
from tfinspect.model.source import Source

#: A history reads every value twice, so it covers only this many of the newest checkpoints.
MOST_CHECKPOINTS = 60


def _counterparts(before: Checkpoint, after: Checkpoint) -> dict[str, Tensor]:
    """By the restore doctor's pairing, which sees through a new layer, another scope or another format."""
    if [(t.key, t.name) for t in before.tensors] == [(t.key, t.name) for t in after.tensors]:
        return before.by_key
    pairs = counterparts(before, of_checkpoint(after))
    taken = set(pairs.values())
    rest = {t.key: t.key for t in after.tensors if t.key in before.by_key and t.key not in taken}
    return {own: before.by_key[key] for own, key in (rest | pairs).items()}


def _compare(before: Tensor, after: Tensor) -> Movement | bool | InputError:
    """For strings, whether they changed."""
    try:
        blocks = paired_blocks(before, after)
        if "string" in (before.dtype, after.dtype):
            return any(a.tolist() != b.tolist() for a, b in blocks)
        return movement(blocks)
    except InputError as error:
        return error


def _movements(store: Store, first: Source, second: Source) -> dict[str, Movement | bool | InputError]:
    def compare(after: Checkpoint) -> dict[str, Movement | bool | InputError]:
        pairs = _counterparts(store.checkpoint(first), after).items()
        return {key: _compare(old, after.by_key[key]) for key, old in pairs if old.shape == after.by_key[key].shape}

    return store.remember(second, ("movements", first.extents), compare)


def difference(store: Store, first: Source, second: Source) -> dict[str, Any]:
    before, after, moved = store.checkpoint(first), store.checkpoint(second), _movements(store, first, second)
    olds, rows = _counterparts(before, after), []
    for tensor in after.tensors:
        row: dict[str, Any] = {"key": tensor.key, "name": tensor.name, "dtype": tensor.dtype, "shape": tensor.shape}
        old, found = olds.get(tensor.key), moved.get(tensor.key)
        row |= {"name_before": old and old.name, "dtype_before": old and old.dtype, "shape_before": old and old.shape}
        if isinstance(found, Movement):
            numbers = vars(found) | {"relative": found.relative}
            row |= {name: plain_number(value) if isinstance(value, float) else value for name, value in numbers.items()}
            found = found.changed_values > 0 or row["dtype"] != row["dtype_before"]
        if isinstance(found, InputError):
            rows.append(row | {"change": "unreadable", "error": str(found)})
        else:
            still = "renamed" if old and old.key != tensor.key and old.name != tensor.name else "same"
            rows.append(
                row | {"change": "added" if not old else "reshaped" if found is None else "moved" if found else still}
            )
    kept = {tensor.key for tensor in olds.values()}
    for tensor in before.tensors:
        if tensor.key not in kept:
            was = {"dtype_before": tensor.dtype, "shape_before": tensor.shape, "dtype": None, "shape": None}
            rows.append({"key": tensor.key, "name": tensor.name, "change": "removed"} | was)
    rows = [row | {"optimizer": is_optimizer_state(row["name"], row["key"])} for row in rows]
    rows.sort(key=lambda row: (row["optimizer"], natural_key(row["name"])))
    return {"same": all(row["change"] == "same" for row in rows), "tensors": rows}


def name_pattern(source: Source) -> str:
    return re.sub(r"[\d.]*\d|nan|inf", "0", source.name)


def series_of(run: Run, source: Source) -> list[Source]:
    """The checkpoints that are named like this one, by their numbers: a copy doesn't keep their times."""
    families = defaultdict(list)
    for other in run.of_kind("checkpoint"):
        families[name_pattern(other)].append(other)
    # One that stands alone, such as `best.keras`, has no place in the order of the numbered ones.
    alike = max(families.values(), key=lambda family: (len(family) > 1, source in family, len(family)))
    return sorted(alike, key=lambda other: natural_key(other.name)) if len(alike) > 1 else run.of_kind("checkpoint")


def history(store: Store, sources: list[Source]) -> dict[str, Any]:
    readable, skipped = [], []
    for source in sources[-MOST_CHECKPOINTS:]:
        try:
            store.checkpoint(source)
            readable.append(source)
        except InputError as error:
            skipped.append(error.as_problem())
    steps = []
    for first, second in pairwise(readable):
        by_key, moved = store.checkpoint(second).by_key, _movements(store, first, second)
        steps.append({by_key[key].name: m for key, m in moved.items() if isinstance(m, Movement)})
        damaged = (m for key, m in moved.items() if isinstance(m, InputError) and "float" in by_key[key].dtype)
        skipped += [problem for error in islice(damaged, 1) if (problem := error.as_problem()) not in skipped]
    rows, bad = [], []
    for tensor in store.checkpoint(readable[-1]).tensors if steps else ():
        moves = [step.get(tensor.name) for step in steps]
        if any(moves) and "float" in tensor.dtype:
            non_finite = [moves[0] and moves[0].non_finite_before, *(move and move.non_finite for move in moves)]
            bad += [next(place for place, number in enumerate(non_finite) if number)] if any(non_finite) else []
            norms = [moves[0] and moves[0].norm_before, *(move and move.norm for move in moves)]
            is_state = is_optimizer_state(tensor.name, tensor.key)
            rows.append(
                {
                    "key": tensor.key,
                    "name": tensor.name,
                    "optimizer": is_state,
                    "non_finite": non_finite,
                    "norms": norms,
                }
                | {
                    "changes": [move and move.relative for move in moves],
                    "trend": "" if is_state and not any(non_finite) else trend(moves),
                }
            )
    names = [source.name for source in readable]
    first_bad = min(bad, default=None)
    return {
        "checkpoints": names,
        "left_out": max(len(sources) - MOST_CHECKPOINTS, 0),
        "first_bad": None if first_bad is None else names[first_bad],
        "last_good": names[first_bad - 1] if first_bad else None,
        "tensors": rows,
        "problems": skipped,
    }
