"""Judges whether two sides with the same weights also nest and order their layers alike.

Keras loads by that order. For a traced step, or a Keras file of the other layout, its restore can't be followed key by
key, so the weights are paired by their names and shapes, and this says how far that can be trusted.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Literal

from tfinspect.analysis.restore import places
from tfinspect.analysis.restore.outcome import MatchedVariable
from tfinspect.analysis.restore.places import Place, comes_before
from tfinspect.analysis.restore.sides import describe
from tfinspect.analysis.restore.wanted import of_checkpoint
from tfinspect.model.checkpoint import Checkpoint
from tfinspect.model.restore import Model

LayerOrder = Literal["alike", "unknown", "different"]


def compare_layer_order(checkpoint: Checkpoint, model: Model, variables: Sequence[MatchedVariable]) -> LayerOrder:
    """`variables` are the model's, and each has a tensor."""
    saved = of_checkpoint(checkpoint)
    stored_keys = {wanted.key: found.key or "" for wanted, found in zip(model.variables, variables, strict=True)}
    if _has_swapped_layers(model, saved, stored_keys):
        # A traced step only shows the order in which the layers are called, which need not be the model's.
        return "different" if model.style == "keras" else "unknown"
    if any("rename" in variable.causes for variable in variables):
        return "unknown"
    extra_depths = {found.name.count("/") - checkpoint.by_key[found.key or ""].name.count("/") for found in variables}
    if len(extra_depths) > 1:
        return "unknown"
    if model.kind == "saved" and not _are_nested_alike(model, saved, stored_keys):
        return "unknown"
    return "alike"


def _are_nested_alike(model: Model, saved: Model, stored_keys: dict[str, str]) -> bool:
    """Whether two files agree on the nesting, as far as they tell it. It goes by places: Keras 2's names hide it."""
    if model.style == "names":
        return True
    if not _have_the_same_outermost_layers(model, saved, stored_keys):
        return False
    if model.layers or saved.layers:  # The older layout only tells the outermost layers.
        return True
    own_places, stored_places = describe(model).places, describe(saved).places
    return all(
        _depth(own_places.get(own, ())) == _depth(stored_places.get(key, ())) for own, key in stored_keys.items()
    )


def _depth(place: Place) -> int:
    """How many lists of layers lead to a place."""
    return sum(step.position != places.ATTRIBUTE for step in place)


def _has_swapped_layers(model: Model, saved: Model, stored_keys: dict[str, str]) -> bool:
    """Whether one variable is known to come before another on one side, and after it on the other."""
    own_order = describe(model).order
    stored_order = describe(saved).order
    pairs = [(own_order.get(own, ()), stored_order.get(stored, ())) for own, stored in stored_keys.items()]
    # A newer Keras file only orders the layers of each class, so the other side's neighbours may not be comparable.
    return _goes_backwards(pairs) or _goes_backwards([(stored, own) for own, stored in pairs])


def _goes_backwards(pairs: list[tuple[Place, Place]]) -> bool:
    """Whether, going through the pairs in the order of their first places, the second places ever go back."""
    return any(
        comes_before(first, next_first) and comes_before(next_second, second)
        for (first, second), (next_first, next_second) in pairwise(sorted(pairs))
    )


def _have_the_same_outermost_layers(model: Model, saved: Model, stored_keys: dict[str, str]) -> bool:
    """Whether two files group the variables into the same outermost layers."""
    own_layers = _outermost_layers(model)
    stored_layers = _outermost_layers(saved)
    pairs = {(own_layers.get(own), stored_layers.get(stored)) for own, stored in stored_keys.items()}
    return len(pairs) == len({own for own, _ in pairs}) == len({stored for _, stored in pairs})


def _outermost_layers(file: Model) -> dict[str, Hashable]:
    """For each key of a file, something that stands for the outermost layer around it."""
    if file.layers:
        return {key: position for position, keys in enumerate(file.layers) for key in keys}
    if file.style == "objects":
        return {key: _up_to_first_list(place) for key, place in describe(file).places.items()}
    return {variable.key: places.keras_folders(variable.key)[:2] for variable in file.variables}


def _up_to_first_list(place: Place) -> Place:
    """The steps as far as the first member of a list, or without a list, as far as the variable's own layer."""
    for length, step in enumerate(place, start=1):
        if step.position != places.ATTRIBUTE:
            return place[:length]
    return place[:-1]
