"""Where a restore goes by the order of the layers, their names and shapes show whether that order still holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from tfinspect.analysis.restore.pairing import Entry
from tfinspect.analysis.restore.spelling import plain, unnumbered
from tfinspect.model.names import natural_key

_BY_ORDER = re.compile(r"(^|/)(layers|_layer_checkpoint_dependencies|layer(_with_weights)?-\d+|\d+)/")
#: A layer's variables, by the last part of their names.
_Layer = dict[str, Entry]


def goes_by_order(key: str) -> bool:
    return bool(_BY_ORDER.search(key))


def _families(entries: Sequence[Entry]) -> dict[str, list[_Layer]]:
    """`dense`, `dense_1` and so on, in that order. A family in which a name repeats says nothing, and is left out."""
    layers: defaultdict[tuple[str, ...], _Layer] = defaultdict(dict)
    for entry in entries:
        *scope, last = entry.name.split("/")
        if scope and not last.isdecimal():
            layers[tuple(scope)][plain((last,))[0]] = entry
    scopes = defaultdict(list)
    for path in sorted(layers, key=lambda path: natural_key(path[-1])):
        scopes[unnumbered(path[-1:])[0]].append(path)
    return {
        family: [layers[path] for path in paths]
        for family, paths in scopes.items()
        if len({path[-1] for path in paths}) == len(paths)
    }


def _with_shapes_of_their_own(layers: list[_Layer]) -> dict[frozenset[object], _Layer]:
    shapes = [frozenset[object]((last, entry.shape) for last, entry in layer.items()) for layer in layers]
    uses = Counter(shapes)
    return {shape: layer for shape, layer in zip(shapes, layers, strict=True) if uses[shape] == 1}


def same_layers(wanted: Sequence[Entry], stored: Sequence[Entry]) -> dict[str, str]:
    """A layer alone in its family is known by its name. In a family that grew or shrank, one is known by its shapes."""
    owns, others = _families(wanted), _families(stored)
    shared = [(owns.pop(family), others.pop(family)) for family in list(owns) if family in others]
    pairs = [(own[0], other[0]) for own, other in shared if len(own) == len(other) == 1]
    # Keras 2 stores no names in a `.weights.h5`, so those without a namesake count as one more family.
    for own, other in (*shared, (list(chain(*owns.values())), list(chain(*others.values())))):
        if len(own) != len(other):
            mine, known = _with_shapes_of_their_own(own), _with_shapes_of_their_own(other)
            pairs += [(layer, known[shapes]) for shapes, layer in mine.items() if shapes in known]
    return {entry.id: other[last].id for own, other in pairs for last, entry in own.items() if last in other}
