"""The difference between two checkpoints, and the history over a run's."""

import re
from itertools import pairwise
from typing import Any

from tfinspect.analysis.changes import Movement, movement, trend
from tfinspect.analysis.names import is_optimizer_state
from tfinspect.analysis.output import plain_number
from tfinspect.formats.tensor_values import selected_blocks
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.checkpoint import Checkpoint, Tensor
from tfinspect.model.names import natural_key
from tfinspect.model.problem import InputError
from tfinspect.model.source import Source

#: A history reads every value twice, so it covers only this many of the newest checkpoints.
MOST_CHECKPOINTS = 60


def _counterparts(before: Checkpoint, after: Checkpoint) -> dict[str, Tensor]:
    """By name first: in an object-based checkpoint, a new layer shifts the keys of all that follow."""
    by_name = {tensor.name: tensor for tensor in before.tensors}
    found = {tensor.key: by_name[tensor.name] for tensor in after.tensors if tensor.name in by_name}
    taken = {tensor.key for tensor in found.values()}
    return {t.key: before.by_key[t.key] for t in after.tensors if t.key in before.by_key and t.key not in taken} | found


def _compare(before: Tensor, after: Tensor) -> Movement | bool | InputError:
    """For strings, whether they changed."""
    try:
        blocks = zip(*(selected_blocks(tensor) for tensor in (before, after)), strict=True)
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
    counterparts, rows = _counterparts(before, after), []
    for tensor in after.tensors:
        row: dict[str, Any] = {"key": tensor.key, "name": tensor.name, "dtype": tensor.dtype, "shape": tensor.shape}
        old, found = counterparts.get(tensor.key), moved.get(tensor.key)
        row |= {"dtype_before": old and old.dtype, "shape_before": old and old.shape}
        if isinstance(found, Movement):
            numbers = vars(found) | {"relative": found.relative}
            row |= {name: plain_number(value) if isinstance(value, float) else value for name, value in numbers.items()}
            found = found.changed_values > 0 or row["dtype"] != row["dtype_before"]
        if isinstance(found, InputError):
            rows.append(row | {"change": "unreadable", "error": str(found)})
        else:
            rows.append(
                row | {"change": "added" if not old else "reshaped" if found is None else "moved" if found else "same"}
            )
    kept = {tensor.key for tensor in counterparts.values()}
    for tensor in before.tensors:
        if tensor.key not in kept:
            was = {"dtype_before": tensor.dtype, "shape_before": tensor.shape, "dtype": None, "shape": None}
            rows.append({"key": tensor.key, "name": tensor.name, "change": "removed"} | was)
    rows.sort(key=lambda row: natural_key(row["name"]))
    return {"same": all(row["change"] == "same" for row in rows), "tensors": rows}


def series_of(run: Run, source: Source) -> list[Source]:
    """The checkpoints that are named like this one, by their numbers: a copy doesn't keep their times."""

    def pattern(other: Source) -> str:
        return re.sub(r"[\d.]*\d|nan|inf", "0", other.name)

    alike = [other for other in run.of_kind("checkpoint") if pattern(other) == pattern(source)]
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
        by_key = store.checkpoint(second).by_key
        steps.append(
            {by_key[key].name: m for key, m in _movements(store, first, second).items() if isinstance(m, Movement)}
        )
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
