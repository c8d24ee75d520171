"""Finds which stored tensor is the same variable as each of a model's, whether or not a plain restore would read it.

The surest clues come first, and each step only looks at what the earlier ones left: keys that say what they mean, then
whole layers, then variables outside any layer, and last the optimizer's state, which follows its weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfinspect.analysis.restore import state
from tfinspect.analysis.restore.layer_pairing import Clues, LayerPairing, pair_layers
from tfinspect.analysis.restore.layers import Layer, have_one_name, layers_of, pair_variables
from tfinspect.analysis.restore.native import goes_by_place
from tfinspect.analysis.restore.pairing import (
    Entry,
    Pairing,
    alike,
    alone_with_their_shapes,
    grouped,
    ids_of,
    pair_up,
    renumbered,
)
from tfinspect.analysis.restore.places import exported_position, is_by_attributes
from tfinspect.analysis.restore.renumbering import undo_renumbering
from tfinspect.analysis.restore.sides import Side, describe
from tfinspect.analysis.restore.spelling import Parts, is_automatic, last_part, plain_part, split_number
from tfinspect.analysis.restore.wanted import of_checkpoint
from tfinspect.model.checkpoint import Checkpoint
from tfinspect.model.restore import Model

MOST_CANDIDATES = 8


@dataclass
class Belonging(Pairing):
    """The tensors that belong to a model's variables. Everything in it goes by the model's keys."""

    #: Where a variable's layer has another given name: the model's and the checkpoint's.
    renamed: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: The variables that have no counterpart, though an unused layer of their kind has other shapes.
    maybe_resized: set[str] = field(default_factory=set)


def find_belonging(checkpoint: Checkpoint, model: Model, native: Mapping[str, str]) -> Belonging:
    """`native` has the keys that a plain restore would read."""
    own = describe(model)
    other = describe(of_checkpoint(checkpoint))
    if _is_unchanged(own, other, native):
        return Belonging(dict(native))
    by_place = goes_by_place(checkpoint, model)
    belonging = Belonging()
    if by_place:
        belonging.found = _by_attributes(own, other, native, is_keras_file=checkpoint.style == "keras")
        _drop_renumbered_attributes(own, other, belonging, is_keras_file=checkpoint.style == "keras")
    elif model.kind == "graph":  # A Saver that was given keys of its own says which tensor it means.
        with_own_keys = [variable.key for variable in model.variables if variable.key != variable.name]
        belonging.found = {key: native[key] for key in with_own_keys if key in native}

    own_left, other_left = belonging.left(own.weights, other.weights)
    own_layers, other_layers = layers_of(own_left, own), layers_of(other_left, other)
    classes = own.classes | other.classes | _counted_names(own_layers) | _counted_names(other_layers)
    clues = Clues(native, classes, are_numbers_real=own.has_layer_names and other.has_layer_names)
    _add_layers(own_layers, other_layers, clues, belonging)
    if model.kind == "live":
        _add_exported_variables(own.weights, other.weights, belonging)
    _add_unscoped_variables(
        _outside_automatic_layers(own.weights, own_layers, classes),
        _outside_automatic_layers(other.weights, other_layers, classes),
        belonging,
    )
    _add_state(own, other, native, by_place, belonging)
    _add_layers_with_the_same_shapes(own_layers, other_layers, belonging)
    return belonging


def _is_unchanged(own: Side, other: Side, native: Mapping[str, str]) -> bool:
    """Whether a plain restore gives each variable its namesake, and no other layer lies beside those that it reads."""
    stored = {entry.id: entry for entry in other.entries}
    for entry in own.entries:
        source = stored.get(native.get(entry.id, ""))
        if source is None or (source.name, source.shape) != (entry.name, entry.shape):
            return False
    read = set(native.values())
    unread = [entry for entry in (*other.weights, *other.shadows) if entry.id not in read]
    return not unread or _around_layers([*own.weights, *own.shadows], own).isdisjoint(_around_layers(unread, other))


def _around_layers(entries: list[Entry], side: Side) -> set[Parts]:
    """The scopes around these variables' layers: `net` for both `net/fc/kernel` and `net/gru/gru_cell/kernel`."""
    scopes = {layer.path[:-1] for layer in layers_of(entries, side)}
    return scopes | {()} if _unscoped(entries) else scopes


def _by_attributes(own: Side, other: Side, native: Mapping[str, str], is_keras_file: bool) -> dict[str, str]:
    """What a plain restore reaches by the names of attributes alone. No list is involved that could have shifted."""
    own_roles = {entry.id: plain_part(last_part(entry.name)) for entry in own.entries}
    stored_roles = {entry.id: plain_part(last_part(entry.name)) for entry in other.entries}
    found = {}
    for own_key, key in native.items():
        own_place, place = own.places.get(own_key, ()), other.places.get(key, ())
        if not is_by_attributes(own_place) or not is_by_attributes(place):
            continue
        shorter = min(len(own_place), len(place))  # One side may start a level further down.
        if own_place[-shorter:] != place[-shorter:]:
            continue
        # A Keras file numbers a layer's variables, and those numbers shift when it loses one.
        if not is_keras_file or own_roles[own_key] == stored_roles[key] or stored_roles[key].isdecimal():
            found[own_key] = key
    return found


def _drop_renumbered_attributes(own: Side, other: Side, belonging: Belonging, is_keras_file: bool) -> None:
    """Takes back the pairs of attributes whose numbers shifted, as from `self.fc1` to `self.fc0`.

    Those that go by their order are left to be paired as layers. Where two readings fit, they get candidates.
    """
    own_layers = _layers_by_attributes(own, is_keras_file)
    other_layers = _layers_by_attributes(other, is_keras_file)
    own_paths, other_paths = undo_renumbering(own_layers, other_layers, own.classes | other.classes)
    for layer in own_layers:
        if own_paths.get(layer) != layer.path:
            for entry in layer.variables:
                belonging.found.pop(entry.id, None)
    undecided = [layer for layer in own_layers if layer not in own_paths]
    unused = [layer for layer in other_layers if layer not in other_paths]
    _add_layers_with_the_same_shapes(undecided, unused, belonging)


def _layers_by_attributes(side: Side, is_keras_file: bool) -> list[Layer]:
    """The layers that attributes alone lead to, with those attributes for their paths."""
    entries = []
    for entry in side.weights:
        place = side.places.get(entry.id, ())
        if is_by_attributes(place):
            parts = [step.label for step in place]
            if is_keras_file:  # There a place ends at the layer.
                parts.append(last_part(entry.name))
            entries.append(entry._replace(name="/".join(parts)))
    return layers_of(entries, side)


def _counted_names(layers: Sequence[Layer]) -> set[str]:
    """`affine` where there is also `affine_1`: that is how automatic names count, so it is most likely a class."""
    names = {layer.name for layer in layers}
    return {stem for stem, number in map(split_number, names) if number and stem in names}


def _add_layers(own: list[Layer], other: list[Layer], clues: Clues, belonging: Belonging) -> None:
    """Pairs the layers, and then the variables inside them."""
    layers = pair_layers(own, other, clues)
    for layer, source in layers.found.items():
        variables = pair_variables(layer, source)
        belonging.add(variables)
        if _is_renamed(layer, source, clues):
            belonging.renamed |= dict.fromkeys(variables.found, (layer.name, source.name))
    belonging.candidates |= _keys_in_candidate_layers(layers)
    taken = set(layers.found.values())
    unused_kinds = {layer.kind for layer in other if layer not in taken}
    for layer in own:
        if layer not in layers.found and layer.kind in unused_kinds:
            belonging.maybe_resized.update(entry.id for entry in layer.variables)


def _is_renamed(own: Layer, other: Layer, clues: Clues) -> bool:
    are_automatic = is_automatic(own.name, clues.classes) and is_automatic(other.name, clues.classes)
    return clues.are_numbers_real and not are_automatic and not have_one_name(own, other)


def _keys_in_candidate_layers(layers: LayerPairing) -> dict[str, list[str]]:
    """For each variable of an undecided layer, its keys in the stored layers that this could be."""
    candidates: dict[str, list[str]] = {}
    for layer, sources in layers.candidates.items():
        for source in sources[:MOST_CANDIDATES]:
            variables = pair_variables(layer, source)
            for own_key, key in variables.found.items():
                candidates.setdefault(own_key, []).append(key)
            for own_key, keys in variables.candidates.items():
                candidates.setdefault(own_key, []).extend(keys)
    return candidates


def _add_layers_with_the_same_shapes(own: list[Layer], other: list[Layer], belonging: Belonging) -> None:
    """Offers each variable that is left the tensors of its shape, in the unused layers that have its layer's shapes.

    Their roles and their count may differ, as between an `LSTM` and a `Bidirectional` one, so nothing is paired.
    """
    taken = set(belonging.found.values())
    unused = [layer for layer in other if taken.isdisjoint(entry.id for entry in layer.variables)]
    for layers, sources in grouped(own, unused, lambda layer: frozenset(layer.shapes)):
        wanted = [entry for layer in layers for entry in layer.variables]
        stored = [entry for source in sources[:MOST_CANDIDATES] for entry in source.variables]
        belonging.candidates |= alike(*belonging.left(wanted, stored), key=lambda entry: entry.shape)


def _add_exported_variables(wanted: list[Entry], stored: list[Entry], belonging: Belonging) -> None:
    """Pairs a live model's variables with those that an exported model has without names, in the same order."""
    own, other = belonging.left(wanted, stored)
    # Such a tensor has only its key for a name: `variables/3` for `variables/3/.ATTRIBUTES/VARIABLE_VALUE`.
    listed = [entry for entry in other if entry.name.startswith("variables/") and entry.id.startswith(f"{entry.name}/")]
    listed.sort(key=lambda entry: exported_position(entry.id) or 0)
    if _ranks(own) == _ranks(listed):
        belonging.found |= ids_of(list(zip(own, listed, strict=True)))
    else:
        belonging.candidates |= alike(own, listed, key=lambda entry: entry.shape)


def _ranks(entries: list[Entry]) -> list[int]:
    return [len(entry.shape or ()) for entry in entries]


def _outside_automatic_layers(entries: list[Entry], layers: list[Layer], classes: frozenset[str]) -> list[Entry]:
    """Leaves out the variables of layers with automatic names, from which nothing more can be learned."""
    inside = {entry.id for layer in layers if is_automatic(layer.name, classes) for entry in layer.variables}
    return [entry for entry in entries if entry.id not in inside]


def _add_unscoped_variables(wanted: list[Entry], stored: list[Entry], belonging: Belonging) -> None:
    """Pairs the variables without a scope: by their names, and then by a shape that no other has."""

    def left() -> tuple[list[Entry], list[Entry]]:
        return belonging.left(_unscoped(wanted), _unscoped(stored))

    belonging.found |= renumbered(*left())
    own, other = left()
    namesakes = {entry.name: entry.id for entry in other}
    for entry in own:
        if entry.name in namesakes:
            belonging.found[entry.id] = namesakes.pop(entry.name)

    # A scope may have been added or dropped, so now one side's unscoped names are held against all of the other's.
    either_way = [(_unscoped(wanted), stored), (wanted, _unscoped(stored))]
    for own, other in either_way:
        belonging.add(pair_up(*belonging.left(own, other)))
    for own, other in either_way:  # This finds what has changed both its name and its shape.
        belonging.found |= pair_up(*belonging.left(own, other), by_shape=False).found

    for entry, source in alone_with_their_shapes(*left()):
        if entry.shape:  # All scalars have the same shape, so theirs says nothing.
            belonging.found[entry.id] = source.id
            belonging.renamed[entry.id] = entry.name, source.name
    belonging.candidates |= alike(*left(), key=lambda entry: (entry.shape, entry.dtype))


def _unscoped(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if "/" not in entry.name]


def _add_state(own: Side, other: Side, native: Mapping[str, str], by_place: bool, belonging: Belonging) -> None:
    """Pairs the optimizer's state, moving averages and counters.

    A slot follows its weight. What has no weight to follow goes where a plain restore puts it, or by its name.
    """
    own_state = [*own.state, *own.shadows]
    stored_state = [*other.state, *other.shadows]
    all_stored = [*stored_state, *other.weights]
    own_slots = state.slots_among(own_state, own.weights)
    stored_slots = state.slots_among(stored_state, other.weights)
    taken = set(belonging.found.values())
    for own_key, key in state.pair_slots(own_slots, stored_slots, belonging.found).items():
        if key not in taken:
            belonging.found.setdefault(own_key, key)

    own_rest = [entry for entry in own_state if entry.id not in own_slots]
    stored_rest = [entry for entry in stored_state if entry.id not in stored_slots]
    _keep_native(own_state if by_place else own_rest, all_stored, native, belonging)
    _keep_native(own.weights, stored_state, native, belonging)  # A layer that is named like an optimizer.
    # What is only numbered, as `adam/2` is, has no name to be found by.
    named = [entry for entry in own_rest if not last_part(entry.name).isdecimal()]
    belonging.add(pair_up(*belonging.left(named, stored_rest)))
    belonging.add(state.pair_step_counters(*belonging.left(own_state, all_stored)))


def _keep_native(wanted: list[Entry], stored: list[Entry], native: Mapping[str, str], belonging: Belonging) -> None:
    """Pairs those that are left on both sides as a plain restore would."""
    own, other = belonging.left(wanted, stored)
    unused = {entry.id for entry in other}
    belonging.found |= {entry.id: native[entry.id] for entry in own if native.get(entry.id) in unused}
