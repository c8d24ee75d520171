"""Pairs the names of two runs, though Keras or TensorFlow has numbered them otherwise.

Names are walked as a tree. Within a scope, those that differ only in their number are a family, and keep their order.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tfinspect.model.names import natural_key

_NUMBER = re.compile(r"_\d+")
#: Larger families of unequal size are paired by equal names alone.
_MOST_CELLS = 20_000
Features = Mapping[Hashable, float]
_Children = dict[str, list[tuple[str, str]]]


class Names(NamedTuple):
    names: Iterable[str]
    #: What is known about a name, such as its shape or its time by op type. Asked only where a family changed its size.
    features: Callable[[str], Features]


def stem(part: str) -> str:
    return _NUMBER.sub("", part)


class Pairer:
    """It remembers how it paired each family, so give it the surest evidence first: a graph before times."""

    def __init__(self) -> None:
        self._decided: dict[tuple[tuple[str, ...], ...], list[tuple[str, str]]] = {}

    def pair(self, before: Names, after: Names) -> dict[str, str]:
        """For each name after that has one, its name before."""
        pairs = {}
        scopes = [tuple([(name, name) for name in side.names] for side in (before, after))]
        while scopes:
            # Each side has (the rest of the name, the name); a name that ends here is its own part, after a slash.
            children = [_children(entries) for entries in scopes.pop()]

            def features(side: int, part: str, children: list[_Children] = children) -> Features:
                total: defaultdict[Hashable, float] = defaultdict(float)
                for _, name in children[side][part]:
                    for feature, weight in (before, after)[side].features(name).items():
                        total[feature] += weight
                return total

            for old, new in self._pair_parts(list(children[0]), list(children[1]), features):
                if old.startswith("/"):
                    pairs[children[1][new][0][1]] = children[0][old][0][1]
                else:
                    scopes.append((children[0][old], children[1][new]))
        return pairs

    def _pair_parts(
        self, before: list[str], after: list[str], features: Callable[[int, str], Features]
    ) -> list[tuple[str, str]]:
        families: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, parts in enumerate((before, after)):
            for part in parts:
                families[stem(part)][side].append(part)
        pairs: list[tuple[str, str]] = []
        for family in families.values():
            old, new = (sorted(parts, key=natural_key) for parts in family)
            if len(old) == len(new):
                pairs += zip(old, new, strict=True)
            elif len(old) * len(new) > _MOST_CELLS:
                pairs += [(part, part) for part in set(old).intersection(new)]
            elif old and new:
                key, mark = (
                    tuple(tuple(part.lstrip("/") for part in parts) for parts in (old, new)),
                    "/" * (old[0][:1] == "/"),
                )
                if key not in self._decided:
                    places = _aligned([features(0, part) for part in old], [features(1, part) for part in new], *key)
                    self._decided[key] = [(key[0][first], key[1][second]) for first, second in places]
                pairs += [(mark + first, mark + second) for first, second in self._decided[key]]
        # One scope that has gone and one that has come, with much the same in them, is a scope that was renamed.
        gone, come = ([p for f in families.values() if not f[1 - s] for p in f[s] if p[:1] != "/"] for s in (0, 1))
        if len(gone) == len(come) == 1 and _likeness(features(0, gone[0]), features(1, come[0])) > 0.5:
            pairs.append((gone[0], come[0]))
        return pairs


def _children(entries: list[tuple[str, str]]) -> _Children:
    children = defaultdict(list)
    for rest, name in entries:
        part, slash, below = rest.partition("/")
        children[part if slash else f"/{part}"].append((below, name))
    return children


def _likeness(first: Features, second: Features) -> float:
    shared = sum(min(weight, second.get(feature, 0)) for feature, weight in first.items())
    return shared / ((sum(first.values()) + sum(second.values()) - shared) or 1)


def _aligned(
    before: list[Features], after: list[Features], old: Sequence[str], new: Sequence[str]
) -> list[tuple[int, int]]:
    """All of the smaller family, in order, with the most alike of the larger. An equal name breaks a tie."""
    line: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0.0, ())] * (len(after) + 1)
    for row, first in enumerate(before):
        above, line = line, line[:1]
        for column, second in enumerate(after):
            score = above[column][0] + 2 + _likeness(first, second) + 0.01 * (old[row] == new[column])
            line.append(
                max(above[column + 1], line[-1], (score, (*above[column][1], (row, column))), key=lambda c: c[0])
            )
    return list(line[-1][1])
