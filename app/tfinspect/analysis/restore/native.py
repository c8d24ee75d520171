"""Which stored tensor TensorFlow's own restore would give each variable."""

from tfinspect.analysis.restore.wanted import Model
from tfinspect.model.checkpoint import Checkpoint, Objects


def native_keys(checkpoint: Checkpoint, model: Model) -> tuple[dict[str, str], str]:
    """From the model's keys to the checkpoint's; and the attribute that the model was saved under, if any."""
    stored = checkpoint.by_key
    if checkpoint.style == "objects" and model.objects.children and checkpoint.objects.children:
        # `Checkpoint(model=model)` puts the model one level down, while a SavedModel has it at the root.
        roots = [("", 0, 0), *((name, 0, node) for name, node in checkpoint.objects.children[0].items())]
        roots += [("", node, 0) for node in model.objects.children[0].values()]
        name, pairs = max(
            ((name, _walk(model.objects, checkpoint.objects, *both)) for name, *both in roots[:50]),
            key=lambda found: len(found[1]),
        )
        slots = {v.key: v.key for v in model.variables if ".OPTIMIZER_SLOT" in v.key and v.key in stored}
        return {own: key for own, key in (slots | pairs).items() if key in stored}, name
    by_name = {tensor.name: tensor.key for tensor in checkpoint.tensors}
    # A Saver falls back on the names in an object-based checkpoint, but only if it finds every one.
    if model.kind == "graph" and checkpoint.style == "objects" and all(v.name in by_name for v in model.variables):
        return {v.key: by_name[v.name] for v in model.variables}, ""
    if model.kind == "live" and checkpoint.style != "objects":
        return {v.key: by_name[v.name] for v in model.variables if v.name in by_name}, ""
    return {v.key: v.key for v in model.variables if v.key in stored}, ""


def _walk(model: Objects, checkpoint: Objects, model_root: int, checkpoint_root: int) -> dict[str, str]:
    """Follow the attributes that both have. A key is only the shortest way to its variable, so keys may differ."""
    pairs, pending, seen = {}, [(model_root, checkpoint_root)], {model_root}
    for own, stored in pending:
        if own in model.keys and stored in checkpoint.keys:
            pairs[model.keys[own]] = checkpoint.keys[stored]
        for name, child in model.children[own].items():
            if child not in seen and name in checkpoint.children[stored]:
                seen.add(child)
                pending.append((child, checkpoint.children[stored][name]))
    return pairs
