"""Makes a crowded scope readable, by putting some of its children into boxes that open like scopes.

Each pass takes a scope's boxes and returns fewer. None makes a cycle that wasn't there, which would hide the order.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

import numpy as np

from tfinspect.analysis.graphs.purposes import Purpose
from tfinspect.analysis.graphs.walks import Adjacency, distances, inputs_first
from tfinspect.model.columns import Array

#: This many boxes fit on a screen; layout time grows steeply beyond MOST_BOXES.
ROOMY, MOST_BOXES = 12, 80
LOOSE_OPS = "other ops"
_SECTION_BOXES, _MOST_SECTIONS, _MOST_TRIES = 30, 10, 200
_NUMBER = re.compile(r"(.*?)_?(\d*)((?:_\d+)*)", re.DOTALL)
_PREFIX = re.compile(r"([^_\d]+_\d+|[^_]+)_(?!\d+$)")
_GROUP_NAMES = {
    Purpose.TRAINING: "training", Purpose.INITIALISER: "initialisers", Purpose.SUMMARY: "summaries",
    Purpose.SAVER: "savers",
}  # fmt: skip


@dataclass(eq=False)
class Box:
    #: op, constant or scope; or for a fold: group, series or section.
    kind: str
    label: str
    purpose: Purpose
    #: The positions of the scope's children that it stands for.
    members: list[int]
    id: str = ""
    op: str = ""
    #: Constants and reads that feed only this box. They are drawn beside it, and go wherever it goes.
    helpers: list["Box"] = field(default_factory=list)
    inside: list["Box"] = field(default_factory=list)
    #: The part of the label that the group around it already says.
    said: int = 0

    @property
    def is_auxiliary(self) -> bool:
        return self.purpose >= Purpose.TRAINING


@dataclass(frozen=True)
class Wiring:
    """Which of a scope's children feed which."""

    size: int
    source: Array
    target: Array

    def positions(self, boxes: list[Box], with_helpers: bool = True) -> Array:
        """For each child, the position of the box that holds it, or -1."""
        position = np.full(self.size, -1)
        held = [_members([box]) if with_helpers and box.helpers else box.members for box in boxes]
        position[list(chain.from_iterable(held))] = np.repeat(np.arange(len(boxes)), list(map(len, held)) or 0)
        return position

    def between(self, boxes: list[Box]) -> tuple[Array, Array]:
        position = self.positions(boxes)
        source, target = position[self.source], position[self.target]
        pairs = np.unique((source * len(boxes) + target)[(source >= 0) & (target >= 0) & (source != target)])
        return np.divmod(pairs, max(len(boxes), 1))


def _members(boxes: Iterable[Box]) -> list[int]:
    return [member for box in boxes for part in (box, *box.helpers) for member in part.members]


def _enclose(kind: str, label: str, boxes: list[Box]) -> Box:
    return Box(kind, label, min(box.purpose for box in boxes), _members(boxes), inside=boxes)


def _grouped(boxes: Iterable[Box], key: Callable[[Box], Hashable]) -> dict[Hashable, list[Box]]:
    groups = defaultdict(list)
    for box in boxes:
        if (found := key(box)) is not None:
            groups[found].append(box)
    return groups


def _replaced(boxes: list[Box], folds: list[Box]) -> list[Box]:
    fold_of = {box: fold for fold in folds for box in fold.inside}
    return list(dict.fromkeys(fold_of.get(box, box) for box in boxes))


def attach_helpers(boxes: list[Box], wiring: Wiring) -> list[Box]:
    source, target = wiring.between(boxes)
    outputs, inputs = (np.bincount(end, minlength=len(boxes)) for end in (source, target))
    owner = {}
    for helper, fed in zip(source.tolist(), target.tolist(), strict=True):
        box = boxes[helper]
        if box.kind == "constant" and outputs[helper] == 1 and not inputs[helper] and inputs[fed] <= ROOMY:
            owner[box] = boxes[fed]
            boxes[fed].helpers.append(box)
    return [box for box in boxes if box not in owner]


def _without_cycles(boxes: list[Box], candidates: list[Box], wiring: Wiring) -> list[Box]:
    """Make each of these folds that no path leaves and enters again."""
    if not candidates:
        return boxes
    outputs = Adjacency(len(boxes), *wiring.between(boxes))
    position = {box: index for index, box in enumerate(boxes)}
    together: dict[int, list[int]] = {}

    def is_entered_again(group: set[int]) -> bool:
        pending = list({other for member in group for other in outputs[member]} - group)
        seen = set(pending)
        while pending:
            node = pending.pop()
            for other in (*outputs[node], *together.get(node, ())):
                if other in group:
                    return True
                if other not in seen:
                    seen.add(other)
                    pending.append(other)
        return False

    made = []
    for fold in sorted(candidates, key=lambda fold: -len(fold.inside))[:_MOST_TRIES]:
        group = [position[box] for box in fold.inside]
        if len(group) < len(boxes) and not is_entered_again(set(group)):
            made.append(fold)
            together |= dict.fromkeys(group, group[:1]) | {group[0]: group}
    return _replaced(boxes, made)


@lru_cache(1 << 14)
def _stem(label: str) -> tuple[str, str, str]:
    """`block3_12` is `block`, 3 and `_12`: TensorFlow numbers a scope each time it is entered again."""
    return _NUMBER.fullmatch(label).groups()  # type: ignore[union-attr, return-value]


def _number(box: Box) -> tuple[int, str, int, str]:
    _, number, again = _stem(box.label)
    return len(number), number, len(again), again


def _by_prefix(boxes: list[Box], wiring: Wiring) -> list[Box]:
    """Keras names a model's parts `conv2_block1_1_conv`, all in one scope."""

    def prefix(box: Box) -> str | None:
        found = _PREFIX.match(box.label, box.said) if box.kind != "constant" else None
        return box.label[: found.end()] if found else None

    groups = {
        str(key): group for key, group in _grouped(boxes, prefix).items() if len({_stem(b.label)[0] for b in group}) > 1
    }
    folded = _without_cycles(boxes, [_enclose("group", key[:-1], group) for key, group in groups.items()], wiring)
    for fold in set(folded) - set(boxes):
        fold.said = fold.inside[0].said
        for box in fold.inside:
            box.said = len(fold.label) + 1
    return folded


def _by_number(boxes: list[Box], wiring: Wiring, parts: int = 1) -> list[Box]:
    candidates = []
    for group in _grouped(boxes, lambda box: (_stem(box.label)[:parts], box.kind, box.op)).values():
        if len(group) >= 4:
            first, last = (end(group, key=_number) for end in (min, max))
            stem, number, again = _stem(last.label)
            until = last.label.removesuffix(again) if len(stem) <= 10 else number
            candidates.append(_enclose("series", f"{first.label} … {until}" if parts == 1 else first.label, group))
    return _without_cycles(boxes, candidates, wiring)


def _gather_state(boxes: list[Box], wiring: Wiring) -> list[Box]:
    """A function's variables lie outside it."""
    if not any(box.purpose == Purpose.STATE for box in boxes):
        return boxes
    outputs = Adjacency(len(boxes), *wiring.between(boxes))
    fed = {box: outputs[index] for index, box in enumerate(boxes) if box.purpose == Purpose.STATE}

    def user(box: Box) -> int | None:
        return None if len(fed[box]) > 1 or any(boxes[other].kind == "op" for other in fed[box]) else 0

    group = _grouped(fed, user).get(0, [])
    users = {other for box in group for other in fed[box]}
    return (
        _replaced(boxes, [_enclose("group", "variables", group)])
        if 3 <= len(group) < len(boxes) and len(users) <= 2
        else boxes
    )


def _gather_loose_ops(boxes: list[Box], wiring: Wiring) -> list[Box]:
    """Where scopes hold the model, the ops that lead into none of them are its metrics and bookkeeping."""
    scopes = [
        index for index, box in enumerate(boxes) if box.kind not in ("op", "constant") and box.purpose == Purpose.MODEL
    ]
    source, target = wiring.between(boxes)
    leads_in = distances(Adjacency(len(boxes), target, source), scopes) >= 0
    loose = [box for box, leads in zip(boxes, leads_in.tolist(), strict=True) if not leads]
    if sum(boxes[index].kind != "series" for index in scopes) < 2 or len(loose) < 6:
        return boxes
    return _replaced(boxes, [_enclose("group", LOOSE_OPS, loose)])


def _into_sections(boxes: list[Box], wiring: Wiring) -> list[Box]:
    """Cut in the order of execution, near even places, where the fewest links cross."""
    if len(boxes) <= MOST_BOXES:
        return boxes
    source, target = wiring.between(boxes)
    order = inputs_first(Adjacency(len(boxes), target, source))
    place = np.argsort(order)
    low, high = np.minimum(place[source], place[target]), np.maximum(place[source], place[target])
    crossing = np.cumsum(
        np.bincount(low + 1, minlength=len(boxes) + 1) - np.bincount(high + 1, minlength=len(boxes) + 1)
    )
    count = min(-(-len(boxes) // _SECTION_BOXES), _MOST_SECTIONS)
    reach, cuts = len(boxes) // count // 3, [0]
    for even in (len(boxes) * number // count for number in range(1, count)):
        cuts.append(min(range(even - reach, even + reach + 1), key=lambda at: (crossing[at], abs(at - even))))
    parts = ([boxes[index] for index in order[start:end]] for start, end in zip(cuts, [*cuts[1:], None], strict=True))
    return [_enclose("section", _span(part) or f"part {n} of {count}", part) for n, part in enumerate(parts, 1)]


def _span(boxes: list[Box]) -> str:
    """The first and last of some numbered siblings; nothing for a mix, whose ends would say nothing."""
    stem, number = _stem(boxes[0].label)[0], _stem(boxes[-1].label)[1]
    return f"{boxes[0].label} … {number}" if number and all(_stem(box.label)[0] == stem for box in boxes) else ""


def fold(boxes: list[Box], wiring: Wiring, within: str) -> list[Box]:
    """The boxes to draw inside a function (as the top is), a scope or a fold. New folds are not yet filled."""
    if within in ("series", "section"):
        return _into_sections(_by_number(boxes, wiring, 2) if within == "series" else boxes, wiring)
    main = [box for box in boxes if not box.is_auxiliary]
    aside = _grouped(boxes, lambda box: box.purpose if box.is_auxiliary else None) if main else {}
    main = _gather_state(main, wiring) if main else boxes
    passes: list[Callable[[list[Box], Wiring], list[Box]]] = [_by_prefix, _by_number]
    for simplify in [_by_prefix, _gather_loose_ops, _by_number] if within == "function" else passes:
        if len(main) > ROOMY:
            main = simplify(main, wiring)
    gathered = (
        [_enclose("group", _GROUP_NAMES[group[0].purpose], group)] if len(group) > 4 else group
        for group in aside.values()
    )
    return _into_sections(main, wiring) + [box for group in gathered for box in group]
