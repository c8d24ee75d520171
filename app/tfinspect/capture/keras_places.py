"""Where Keras looks in one of its own files for each variable of a live model. It goes by place, never by name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

_NUMBERED = re.compile(r"(.*?)vars/\d+")


def layers_in_order(model: Any) -> Iterator[list[Any]]:
    """The variables of each layer that has any, as the older `.h5` lists them."""
    return filter(None, (layer.trainable_weights + layer.non_trainable_weights for layer in model.layers))


def variables_by_key(model: Any, keys: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """The file's own folders are followed through the model, because their names differ between versions of Keras."""
    listed: dict[int, tuple[Any, dict[str, Any]]] = {}
    for folder in dict.fromkeys(found[1] for key in keys if (found := _NUMBERED.fullmatch(key))):
        item = model
        for part in folder.split("/")[:-1]:
            if isinstance(item, list | tuple | dict):
                item = (listed.get(id(item)) or listed.setdefault(id(item), (item, _by_class(item))))[1].get(part)
            else:
                item = getattr(item, "layers" if part == "_layer_checkpoint_dependencies" else part, None)
        yield from ((f"{folder}vars/{number}", variable) for number, variable in enumerate(_own_variables(item)))


def _by_class(container: Any) -> dict[str, Any]:
    members, uses = {}, Counter[str]()
    for item in container.values() if isinstance(container, dict) else container:
        words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", type(item).__name__).lower()
        name = "container" if isinstance(item, list | tuple | dict) else words
        members[f"{name}_{uses[name]}" if uses[name] else name] = item
        uses[name] += 1
    return members


def _own_variables(layer: Any) -> list[Any]:
    word = "weights" if hasattr(layer, "_trainable_weights") else "variables"
    return [*getattr(layer, f"_trainable_{word}", ()), *getattr(layer, f"_non_trainable_{word}", ())]
