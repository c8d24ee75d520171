"""The lines of code that restore what can be restored. Every name goes in as a Python literal."""

from collections.abc import Iterable
from pprint import pformat

from tfinspect.analysis.restore.diagnosis import Variable
from tfinspect.analysis.restore.wanted import Model
from tfinspect.model.checkpoint import Checkpoint


def _literal(name: str, value: object) -> str:
    if not isinstance(value, dict) or not value:
        return f"{name} = {pformat(value, width=110, compact=True)}"
    return "\n".join([f"{name} = {{", *(f"    {own!r}: {key!r}," for own, key in value.items()), "}"])


def _reader(checkpoint: Checkpoint, path: str) -> list[str]:
    """Defines `read(key)`."""
    if checkpoint.style != "keras":
        return [f"read = tf.train.load_checkpoint({path!r}).get_tensor"]
    files = list(dict.fromkeys(piece.path for tensor in checkpoint.tensors for piece in tensor.pieces))
    opened = f"[h5py.File(name) for name in {files!r}]"
    if not path.endswith((".h5", ".hdf5", ".json")):
        opened = f"[h5py.File(zipfile.ZipFile({path!r}).open('model.weights.h5'))]"
    return [
        "import h5py, zipfile",
        f"files = {opened}",
        "read = lambda key: next(f[key][()] for f in files if key in f)",
    ]


def write_recipe(checkpoint: Checkpoint, path: str, model: Model, variables: Iterable[Variable]) -> str:
    pairs = list(zip(model.variables, variables, strict=True))
    label = {wanted.name: wanted.name if wanted.position is None else wanted.position for wanted, _ in pairs}
    usable = {wanted.name: v for wanted, v in pairs if v.fits or "transposed" in v.causes}
    if not usable:
        return ""
    transposed = [label[name] for name, v in usable.items() if not v.fits]
    lines = ["import tensorflow as tf", ""]
    if model.kind == "graph" or (model.kind == "saved" and model.style == "names"):
        name_map = {name: v.key for name, v in usable.items() if v.key != name}
        lines += [
            _literal("name_map", name_map),
            _literal("left_out", [*(w.name for w, _ in pairs if w.name not in usable), *model.unsaved]),
        ]
        lines += _for_session(checkpoint, path, usable, bool(transposed), any(w.is_partitioned for w, _ in pairs))
    else:
        lines += [_literal("name_map", {label[name]: v.key for name, v in usable.items()}), *_reader(checkpoint, path)]
        lines += [_literal("transposed", transposed)] * bool(transposed) + _for_object(model, bool(transposed))
    return "\n".join(lines) + "\n"


def _for_object(model: Model, transposes: bool) -> list[str]:
    path = "getattr(v, 'path', v.name).split(':')[0]"
    value = "    value = read(key)" + (".T if name in transposed else read(key)" if transposes else "")
    loop = ["for name, key in name_map.items():", value]
    if model.kind == "live":
        lines = [f"variables = {{{path}: v for v in model.variables}}"]
        if any(wanted.position is not None for wanted in model.variables):
            lines.append("variables.update(enumerate(model.variables))  # Where names repeat, the map has positions.")
        return [*lines, *loop, "    variables[name].assign(tf.cast(value, variables[name].dtype))"]
    # A file and its live model disagree on outer scopes, and the file may only number a layer's variables.
    numbered = [
        "    if (parts := name.split('/'))[-1].isdigit():",
        "        found = [v for path, v in paths if path.split('/')[-2:-1] == parts[-2:-1]][int(parts[-1]) :][:1]",
    ]
    return [
        f"paths = [('/' + {path}, v) for v in model.variables]",
        *loop,
        "    found = [v for path, v in paths if path.endswith('/' + name) or ('/' + name).endswith(path)]",
        *numbered * any(wanted.name.rpartition("/")[2].isdecimal() for wanted in model.variables),
        "    if len(found) != 1:",
        "        raise KeyError(f'{len(found)} variables are named {name}. Use tfinspect.match_checkpoint.')",
        "    found[0].assign(tf.cast(value, found[0].dtype))",
    ]


def _for_session(
    checkpoint: Checkpoint, path: str, usable: dict[str, Variable], transposes: bool, has_parts: bool
) -> list[str]:
    converted = [
        name for name, v in usable.items() if not v.fits or v.dtype != v.stored_dtype or checkpoint.style == "keras"
    ]
    lines = ["variables = {v.op.name: v for v in tf.compat.v1.global_variables()}"]
    if has_parts:
        lines = ["import re", *lines, "for part in [name for name in variables if re.search(r'/part_\\d+', name)]:"]
        lines += ["    variables.setdefault(re.sub(r'/part_\\d+', '', part), []).append(variables.pop(part))"]
    lines.append("sess.run(tf.compat.v1.global_variables_initializer())  # For what is left out.")
    if converted:
        lines += [_literal("converted", converted), *_reader(checkpoint, path), "for name in converted:"]
        lines += ["    value, variable = read(name_map.get(name, name)), variables.pop(name)"]
        lines += ["    value = value if value.shape == tuple(variable.shape) else value.T"] * transposes
        lines += ["    variable.load(value.astype(variable.dtype.as_numpy_dtype), sess)"]
    if len(converted) < len(usable):
        lines += ["kept = {name_map.get(name, name): v for name, v in variables.items() if name not in left_out}"]
        lines += [f"tf.compat.v1.train.Saver(kept).restore(sess, {path!r})"]
    return lines
