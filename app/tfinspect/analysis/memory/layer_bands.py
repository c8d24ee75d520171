"""Chooses the layers that get a band of their own in the chart of memory over time.

A chart has room for only a few colours, so they go to the layers that hold most for longest. A deep model's layers are
grouped until the bands cover most of its memory: first the numbered ones, and then whole scopes.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfinspect.analysis.memory.history import AllocatorHistory
from tfinspect.analysis.memory.moment import XLA_REST
from tfinspect.model.columns import Array, Interner

_MOST_BANDS = 8
#: The named bands should together have this share of the weight, and each must have the second.
_COVERED_SHARE = 0.7
_LEAST_SHARE = 1 / 500
_OTHER_LAYERS = "(other layers)"


class LayerBands(NamedTuple):
    #: In the order in which they first allocate. The last two are all other layers, and the unused room of XLA.
    names: list[str]
    #: For each owner, its position in `names`.
    of_owner: Array
    #: The layers in each band but the last two.
    members: dict[str, list[str]]


def layer_bands(history: AllocatorHistory) -> LayerBands:
    layers = Interner[str]()
    layer_of_owner = np.array([layers(place.layer) for place in history.places], np.int64)
    layer_weight, first_ns = _weights_and_first_times(history, layer_of_owner, len(layers.values()))
    for group_names in _ever_coarser(layers.values()):
        groups = Interner[str]()
        group_of_layer = np.array([groups(name) for name in group_names], np.int64)
        weight = np.bincount(group_of_layer, layer_weight)
        heaviest = np.argsort(-weight)[:_MOST_BANDS].tolist()
        named = [group for group in heaviest if weight[group] > weight.sum() * _LEAST_SHARE]
        if weight[named].sum() >= _COVERED_SHARE * weight.sum():
            break
    named.sort(key=lambda group: first_ns[group_of_layer == group].min())
    band_of_group = np.full(len(weight), len(named))
    band_of_group[named] = range(len(named))
    names = [*(groups[group] for group in named), _OTHER_LAYERS, XLA_REST]
    members: dict[str, list[str]] = {groups[group]: [] for group in named}
    for layer, group_name in zip(layers.values(), group_names, strict=True):
        if group_name in members:
            members[group_name].append(layer)
    return LayerBands(names, band_of_group[group_of_layer[layer_of_owner]], members)


def _weights_and_first_times(history: AllocatorHistory, layer_of_owner: Array, layer_count: int) -> tuple[Array, Array]:
    """For each layer, the sum of its blocks' sizes times their lifetimes; and when it first allocates."""
    allocator = history.allocator
    end_ns = int(allocator.time_ns.max(initial=0)) + 1
    weight = np.zeros(layer_count)
    first_ns = np.full(layer_count, end_ns)

    def add(owner: Array, sizes: Array, born_ns: Array, died_ns: Array) -> None:
        layer = layer_of_owner[owner]
        weight[:] += np.bincount(layer, sizes * (np.minimum(died_ns, end_ns) - born_ns + 1), layer_count)
        np.minimum.at(first_ns, layer, born_ns)

    block_sizes = np.maximum(allocator.delta_bytes, 0).astype(float)
    buffers = allocator.xla_buffers
    if buffers is not None:
        block_sizes[buffers.block_row] = 0
        add(buffers.owner, buffers.bytes.astype(float), buffers.born_ns, buffers.died_ns)
    add(allocator.owner, block_sizes, allocator.time_ns, history.died_ns)
    return weight, first_ns


def _ever_coarser(layers: Sequence[str]) -> Iterator[Sequence[str]]:
    """Ways to group the layers, each as the name of every layer's group.

    `net/conv_1` is first alone, then in `net/conv (12 layers)`, and then in `net (40 layers)`.
    """
    yield layers
    paths = [re.sub(r"_\d+(?=/|$)", "", layer).split("/") for layer in layers]
    for depth in range(max(map(len, paths), default=0), 0, -1):
        scopes = ["/".join(path[:depth]) for path in paths]
        members = Counter(scopes)
        yield [
            f"{scope} ({members[scope]} layers)" if members[scope] > 1 else layer
            for layer, scope in zip(layers, scopes, strict=True)
        ]
