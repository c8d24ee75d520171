"""Notices given names whose numbers shifted, as when `fc1`, `fc2` and `fc3` became `fc0`, `fc1` and `fc2`.

There an equal name is another layer. Names that differ only in their numbers are a *family*, and a family has two
readings: by name, and by order. The names hold unless the order finds more layers with their shapes. The order holds if
it finds all of one side's, and the names would also need a changed shape. Otherwise both fit, and neither is chosen.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tfinspect.analysis.restore.alignment import MOST_COMPARISONS, best_total, line_up
from tfinspect.analysis.restore.layers import Layer
from tfinspect.analysis.restore.pairing import grouped
from tfinspect.analysis.restore.places import Place, comes_before
from tfinspect.analysis.restore.spelling import Parts, is_automatic
from tfinspect.model.names import natural_key

_DIGITS = re.compile(r"\d+")
#: The path by which each layer is paired.
Paths = dict[Layer, Parts]


@dataclass(frozen=True)
class _Member:
    """A layer with a numbered name, or a scope with one and the layers below it."""

    path: Parts
    layers: list[Layer]

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def order(self) -> Place:
        return min(layer.order for layer in self.layers)

    @property
    def shapes(self) -> list[tuple[tuple[int, ...], ...]]:
        return sorted(layer.shapes for layer in self.layers)


_Family = list[_Member]


def undo_renumbering(wanted: Sequence[Layer], stored: Sequence[Layer], classes: frozenset[str]) -> tuple[Paths, Paths]:
    """Both sides' paths, with the stored numbers in the model's. Layers that must stay unpaired are left out."""
    own_paths = {layer: layer.path for layer in wanted}
    other_paths = {layer: layer.path for layer in stored}
    own_families = _families(own_paths, classes)
    other_families = _families(other_paths, classes)
    shared = [pattern for pattern in own_families if pattern in other_families]
    for pattern in sorted(shared, key=lambda pattern: len(own_families[pattern][0].path)):
        # The scopes around this family may have been renumbered or left out by now.
        own = _as_they_are_now(own_families[pattern], own_paths)
        other = _as_they_are_now(other_families[pattern], other_paths)
        for own_family, other_family in _without_repeated_names(own, other):
            ordered = _in_order(own_family, other_family)
            if ordered and _order_explains_more(*ordered):
                _follow_order(*ordered, own_paths, other_paths)
    return own_paths, other_paths


def _families(paths: Mapping[Layer, Parts], classes: frozenset[str]) -> dict[str, _Family]:
    """The layers and scopes with a number in their given name, by a pattern: `fc#`, or for a scope `block#/`."""
    below = defaultdict(list)
    for layer, path in paths.items():
        for depth, part in enumerate(path, start=1):
            if _DIGITS.search(part) and not is_automatic(part, classes):
                below[path[:depth]].append(layer)
    families = defaultdict(list)
    for path, layers in below.items():
        pattern = _DIGITS.sub("#", path[-1])
        if any(paths[layer] != path for layer in layers):
            pattern += "/"
        families[pattern].append(_Member(path, layers))
    return families


def _as_they_are_now(family: _Family, paths: Paths) -> _Family:
    members = []
    for member in family:
        layers = [layer for layer in member.layers if layer in paths]
        if layers:
            members.append(_Member(paths[layers[0]][: len(member.path)], layers))
    return members


def _without_repeated_names(own: _Family, other: _Family) -> list[tuple[_Family, _Family]]:
    """The two families, or where several scopes each have their own `fc1`, the families of each scope."""
    if _has_unique_names(own) and _has_unique_names(other):
        return [(own, other)]
    by_scope = grouped(own, other, lambda member: member.path[-2:-1])
    return [pair for pair in by_scope if all(map(_has_unique_names, pair))]


def _has_unique_names(family: _Family) -> bool:
    return len({member.name for member in family}) == len(family)


def _in_order(own: _Family, other: _Family) -> tuple[_Family, _Family] | None:
    """Both in their models' order, or else in that of their numbers. None if those are known to be no order."""
    own_placed, other_placed = _by_place(own), _by_place(other)
    if own_placed and other_placed:
        return own_placed, other_placed
    if _numbers_go_both_ways(own) or _numbers_go_both_ways(other):
        return None
    return _by_number(own), _by_number(other)


def _numbers_go_both_ways(family: _Family) -> bool:
    """Whether the numbers both rise and fall, as in `fc1`, `fc7`, `fc5`, among the members whose order is known."""
    neighbours = pairwise(sorted(family, key=lambda member: member.order))
    rises = {natural_key(a.name) < natural_key(b.name) for a, b in neighbours if comes_before(a.order, b.order)}
    return len(rises) > 1


def _by_place(family: _Family) -> _Family | None:
    ordered = sorted(family, key=lambda member: member.order)
    return ordered if all(comes_before(a.order, b.order) for a, b in pairwise(ordered)) else None


def _by_number(family: _Family) -> _Family:
    return sorted(family, key=lambda member: natural_key(member.name))


def _namesakes(own: _Family, other: _Family) -> dict[int, int]:
    """From each own member's position to that of the other with its name."""
    positions = {member.name: j for j, member in enumerate(other)}
    return {i: positions[member.name] for i, member in enumerate(own) if member.name in positions}


def _fits(own: _Family, other: _Family) -> list[list[int]]:
    """As `[i][j]`, 1 where two members have the same shapes, and otherwise 0."""
    own_shapes = [member.shapes for member in own]
    other_shapes = [member.shapes for member in other]
    return [[int(mine == theirs) for theirs in other_shapes] for mine in own_shapes]


def _order_explains_more(own: _Family, other: _Family) -> bool:
    """Whether more members find their shapes when the two are lined up freely than when equal names must be paired."""
    namesakes = _namesakes(own, other)
    are_names_unchanged = len(namesakes) == len(own) == len(other)
    have_moved = any(first > second for first, second in pairwise(namesakes.values()))
    if not namesakes or are_names_unchanged or have_moved or len(own) * len(other) > MOST_COMPARISONS:
        return False
    worth = _fits(own, other)
    if not _has_rival(worth, namesakes):
        return False
    found_by_order = best_total(worth)
    bonus = len(own) + 1  # It outweighs all the shapes, so every namesake is paired.
    for i, j in namesakes.items():
        worth[i][j] += bonus
    return found_by_order > best_total(worth) - bonus * len(namesakes)


def _has_rival(fits: list[list[int]], namesakes: dict[int, int]) -> bool:
    """Whether a member whose name is on both sides also fits a member of another name. Only then can names mislead."""
    columns = list(zip(*fits, strict=True))
    return any(max(sum(fits[i]), sum(columns[j])) > fits[i][j] for i, j in namesakes.items())


def _follow_order(own: _Family, other: _Family, own_paths: Paths, other_paths: Paths) -> None:
    """Gives each member whose partner is certain that partner's name, and takes the disputed ones out of the paths."""
    fits = _fits(own, other)
    namesakes = _namesakes(own, other)
    do_names_fit = all(fits[i][j] for i, j in namesakes.items())
    does_order_hold = not do_names_fit and best_total(fits) == min(len(own), len(other))
    undisputed = _undisputed_pairs(fits, namesakes)
    taken = set(undisputed.values())
    for i, (member, partners) in enumerate(zip(own, line_up(fits), strict=True)):
        if i in undisputed:
            continue
        if partners.are_certain and (does_order_hold or partners.positions[0] == namesakes.get(i)):
            taken.add(partners.positions[0])
            renamed = (*member.path[:-1], other[partners.positions[0]].name)
            for layer in member.layers:
                if layer in own_paths:
                    own_paths[layer] = renamed + own_paths[layer][len(renamed) :]
        else:
            _leave_out(member, own_paths)
    for j, member in enumerate(other):
        if j not in taken:
            _leave_out(member, other_paths)


def _undisputed_pairs(fits: list[list[int]], namesakes: dict[int, int]) -> dict[int, int]:
    """The positions of members that have no namesake and fit only each other. Every reading pairs them alike."""
    columns = list(zip(*fits, strict=True))
    only_fits = {i: row.index(1) for i, row in enumerate(fits) if sum(row) == 1 and i not in namesakes}
    return {i: j for i, j in only_fits.items() if sum(columns[j]) == 1 and j not in namesakes.values()}


def _leave_out(member: _Member, paths: Paths) -> None:
    for layer in member.layers:
        paths.pop(layer, None)
