"""Pairs the layers and scopes that are the same by a name that someone gave them, such as `encoder/fc1`.

Automatic names, such as `dense_2`, take no part in this: they change when another layer is named or added.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from tfinspect.analysis.restore.layers import Layer
from tfinspect.analysis.restore.pairing import Entry, Pairing, pair_by_name
from tfinspect.analysis.restore.spelling import Parts, is_automatic, last_part, parts_of, plain

#: The layers at or below each path.
Scopes = dict[Parts, list[Layer]]


def scopes_of(paths: Mapping[Layer, Parts]) -> Scopes:
    below = defaultdict(list)
    for layer, path in paths.items():
        for depth in range(1, len(path) + 1):
            below[path[:depth]].append(layer)
    return below


def layers_at(scopes: Scopes, path: Parts) -> list[Layer]:
    """The layers with just this path, without those below it."""
    return [layer for layer in scopes[path] if len(layer.path) == len(path)]


def pair_given_names(own: Scopes, other: Scopes, classes: frozenset[str]) -> list[tuple[Parts, Parts]]:
    """The paths that are the same by the given names at their ends. Automatic names are made from `classes`."""
    own_ends = {path: _given_end(path, classes) for path in own}
    other_ends = {path: _given_end(path, classes) for path in other}
    repeated = _repeated_ends(own_ends) | _repeated_ends(other_ends)
    pairing = _pair_entries(_entries(own, own_ends, repeated), _entries(other, other_ends, repeated))
    return [(parts_of(own_path), parts_of(other_path)) for own_path, other_path in pairing.found.items()]


def _pair_entries(own: list[Entry], other: list[Entry]) -> Pairing:
    """Pairs entries by name. A layer's number is part of its name, so `fc_7` is not `fc_2`.

    Among those that are left, `fc_1` is `fc`: TensorFlow adds such a number when a name is used a second time.
    """
    pairing = pair_by_name(list(map(_with_fixed_number, own)), list(map(_with_fixed_number, other)), by_shape=False)
    for own_path, other_path in pair_by_name(*pairing.left(own, other), by_shape=False).found.items():
        shorter, longer = sorted(plain((last_part(own_path), last_part(other_path))), key=len)
        if re.fullmatch(rf"{re.escape(shorter)}_\d+", longer):
            pairing.found[own_path] = other_path
    return pairing


def _with_fixed_number(entry: Entry) -> Entry:
    """The entry with a dot after its layer's name, so that pairing does not drop the number at that name's end."""
    return entry._replace(name=re.sub(r"/layer$", "./layer", entry.name))


def _given_end(path: Parts, classes: frozenset[str]) -> Parts:
    """The parts after the last automatic one: `ffn/up` of `sequential/block_2/ffn/up`, if `block` is a class."""
    start = len(path)
    while start > 0 and not is_automatic(path[start - 1], classes):
        start -= 1
    return path[start:]


def _repeated_ends(ends: dict[Parts, Parts]) -> set[Parts]:
    """The runs of given names in which more than one path ends."""
    uses = Counter(plain(end[start:]) for end in ends.values() for start in range(len(end)))
    return {end for end, count in uses.items() if count > 1}


def _entries(scopes: Scopes, ends: dict[Parts, Parts], repeated: set[Parts]) -> list[Entry]:
    """The paths that their given names tell apart, in the form that names are paired in."""
    entries = []
    for path, end in ends.items():
        # Below an automatic name, such as `block_2/ffn`, a given one decides only if nothing else ends like it.
        if end != path and (not end or plain(end) in repeated):
            continue
        layers = layers_at(scopes, path)
        sizes = tuple(size for shape in layers[0].shapes for size in shape) if layers else None
        # The added last part keeps a layer from being paired with a scope around other layers.
        name = "/".join([*end, "layer" if layers else "scope"])
        entries.append(Entry("/".join(path), name, sizes))
    return entries
