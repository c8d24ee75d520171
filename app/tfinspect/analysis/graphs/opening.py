"""Which scopes the first picture has open. A graph that is one box, as a Keras model is, says nothing until it is."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.graphs.atlas import Atlas
from tfinspect.analysis.graphs.folding import LOOSE_OPS
from tfinspect.analysis.graphs.purposes import Purpose
from tfinspect.analysis.graphs.walks import Adjacency, heaviest_path
from tfinspect.analysis.names import is_loss_scope

#: What fits on a screen. The page sets a longer chain in columns.
_ROWS, _BOXES, _WRAPPED_ROWS = 14, 45, 8
_DEEPEST = 20


class _Size(NamedTuple):
    id: str
    rows: int
    boxes: int
    layers: int


def opening(atlas: Atlas) -> list[str]:
    """The model is opened for as long as it fits, and the function calls and loops around it in any case."""
    way = list(islice(_towards_the_model(atlas), _DEEPEST))
    model = next((depth for depth, size in enumerate(way) if size.layers >= max(3, size.boxes / 3)), len(way))
    first = max((depth for depth, size in enumerate(way[: model + 1]) if size.id in atlas.inlined.titles), default=0)
    rows = boxes = 0
    for depth in range(first, len(way)):
        rows += way[depth].rows + (depth > first)
        if boxes > depth - first and (rows > _ROWS or boxes + way[depth].boxes > _BOXES):
            way = way[:depth]
            break
        boxes += way[depth].boxes
    return [size.id for size in way[1:]]


def _towards_the_model(atlas: Atlas) -> Iterator[_Size]:
    """The top, and then each box that holds most of the model's nodes."""
    level, is_model = atlas.level(""), (atlas.purposes == Purpose.MODEL).astype(np.int64)
    while level:
        links = atlas.links(level)
        main = np.ones(len(level.boxes), bool)
        main[list(atlas.aside(level, links))] = False
        inside, boxes = main[links.source] & main[links.target], int(main.sum())
        rows = len(heaviest_path(Adjacency(len(main), links.target[inside], links.source[inside]), main * 1.0))
        main &= np.array([box.label != LOOSE_OPS and not is_loss_scope(box.label) for box in level.boxes], bool)
        sizes = level.sums(is_model) * main
        layers = sum(bool(size) and not box.op for box, size in zip(level.boxes, sizes.tolist(), strict=True))
        yield _Size(level.id, _WRAPPED_ROWS if rows == boxes == inside.sum() + 1 > _ROWS else rows, boxes, layers)
        if not sizes.any() or (largest := level.boxes[sizes.argmax()]).op:
            return
        # A SavedModel may have the same model under several signatures.
        share = 0.3 if largest.id in atlas.inlined.titles else 0.6
        level = atlas.level(largest.id) if sizes.max() >= share * sizes.sum() else None
