"""Changes a Keras model at random, follows the restore doctor's advice, and checks every weight that it loads."""

import contextlib
import importlib
import io
import itertools
import random
import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

import tfinspect
from tfinspect.logdir.opening import open_source
from tfinspect.logdir.store import Store
from tfinspect.queries.checkpoints.restoring import match_source, model_of

FORMATS = ("m.keras", "m.weights.h5", "m.h5", "objects", "names")
PACKAGES = ("keras", "tf_keras")
_KINDS = ("dense", "dense", "dense", "dense", "no bias", "conv", "batch norm", "layer norm", "gru", "custom")
_UNTOUCHED = -1


@dataclass(frozen=True)
class Plan:
    """One layer. Its `identity` stays the same through every change."""

    identity: int
    kind: str
    width: int
    name: str | None
    #: The nested model that it lies in, if any: its number, and its name.
    block: tuple[int, str | None] | None = None


class Changer:
    """Makes up a model and changes to it. Few widths are used, so that many layers have the same shapes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._numbers = itertools.count(1)
        self._share_named = self.random.choice([0, 0, 0.5, 1, 1])
        self._stems = self.random.choice([["fc", "enc", "proj"], ["fc"], ["fc_"]])

    def name(self):
        return f"{self.random.choice(self._stems)}{next(self._numbers)}"

    def layer(self, width=None):
        name = self.name() if self.random.random() < self._share_named else None
        return Plan(next(self._numbers), self.random.choice(_KINDS), width or self.random.choice([4, 4, 5]), name)

    def model(self):
        plans = [self.layer() for _ in range(self.random.randint(2, 5))]
        return self.nest(plans) if self.random.random() < 0.25 else plans

    def _one(self, plans, change):
        chosen = self.random.choice(plans)
        return [change(plan) if plan is chosen else plan for plan in plans]

    def rename(self, plans):
        return self._one(plans, lambda plan: replace(plan, name=self.random.choice([self.name(), self.name(), None])))

    def renumber(self, plans):
        """Passes each given name on to the next layer with the same stem, or to the one before."""
        goes_up = self.random.random() < 0.5
        new_names = {}
        for stem in self._stems:
            names = [plan.name for plan in plans if _stem(plan.name) == stem]
            shifted = [*names, f"{stem}{next(self._numbers)}"][1:] if goes_up else [f"{stem}0", *names][:-1]
            new_names.update(zip(names, shifted, strict=True))
        return [replace(plan, name=new_names.get(plan.name)) for plan in plans]

    def resize(self, plans):
        return self._one(plans, lambda plan: replace(plan, width=self.random.choice([4, 5, 6, 7])))

    def insert(self, plans):
        at = self.random.randint(0, len(plans))
        block = plans[at].block if at < len(plans) else None
        return [*plans[:at], replace(self.layer(), block=block), *plans[at:]]

    def remove(self, plans):
        chosen = self.random.choice(plans)
        return [plan for plan in plans if plan is not chosen]

    def nest(self, plans):
        """Wraps some layers in a model. Those that lie in one already are taken out of it."""
        if any(plan.block for plan in plans):
            return [replace(plan, block=None) for plan in plans]
        first = self.random.randrange(len(plans))
        block = (next(self._numbers), self.random.choice([None, self.name()]))
        inside = range(first, first + self.random.randint(1, 3))
        return [replace(plan, block=block) if at in inside else plan for at, plan in enumerate(plans)]

    def use_cells(self, plans):
        return [replace(plan, kind="gru cell") if plan.kind == "gru" else plan for plan in plans]

    def change(self, plans):
        """Leaves out combinations that can give the very same files as another change.

        A removal and an insertion can look like a rename. Renumbering and removing the first layer can look like
        removing the last.
        """
        if any(plan.name for plan in plans) and self.random.random() < 0.3:
            plans = self.renumber(plans)
            return self.nest(plans) if self.random.random() < 0.3 else plans
        changes = [self.rename, self.rename, self.insert, self.insert, self.nest, self.resize, self.use_cells]
        chosen = self.random.sample(changes, self.random.randint(0, 3))
        if not {self.insert, self.resize}.intersection(chosen) and self.random.random() < 0.3:
            chosen.append(self.remove)
        for change in chosen:
            plans = change(plans)
        return plans


def _stem(name):
    return name and name.rstrip("0123456789")


def _may_be_renumbered(before, after):
    """The stems, such as `fc`, that have both lost a name and gained one."""
    old, new = ({plan.name for plan in plans if plan.name} for plans in (before, after))
    return set(map(_stem, old - new)) & set(map(_stem, new - old))


def _build(keras, plans, is_compiled):
    """The model, and its layers by their identity."""
    layers = keras.layers

    class Affine(layers.Layer):
        def build(self, shape):
            self.slope = self.add_weight(name="slope", shape=shape[-1:])
            self.lift = self.add_weight(name="lift", shape=shape[-1:])

        def call(self, inputs):
            return inputs * self.slope + self.lift

    zeros = {"kernel_initializer": "zeros"}
    recurrent = zeros | {"recurrent_initializer": "zeros"}
    makers = {
        "dense": lambda plan: layers.Dense(plan.width, name=plan.name, **zeros),
        "no bias": lambda plan: layers.Dense(plan.width, use_bias=False, name=plan.name, **zeros),
        "conv": lambda plan: layers.Conv1D(plan.width, 1, name=plan.name, **zeros),
        "batch norm": lambda plan: layers.BatchNormalization(name=plan.name),
        "layer norm": lambda plan: layers.LayerNormalization(name=plan.name),
        "gru": lambda plan: layers.GRU(plan.width, return_sequences=True, unroll=True, name=plan.name, **recurrent),
        "gru cell": lambda plan: layers.RNN(
            layers.GRUCell(plan.width, **recurrent), return_sequences=True, unroll=True, name=plan.name
        ),
        "custom": lambda plan: Affine(name=plan.name),
    }
    made, outer = {plan.identity: makers[plan.kind](plan) for plan in plans}, []
    for block, members in itertools.groupby(plans, lambda plan: plan.block):
        inner = [made[plan.identity] for plan in members]
        outer += [keras.Sequential(inner, name=block[1])] if block else inner
    model = keras.Sequential([keras.Input((1, 4)), *outer])
    if is_compiled:
        model.compile("adam", "mse")
        model.optimizer.build(model.trainable_variables)
    return model, made


def _save(model, path):
    if path.name.endswith("objects"):
        return tf.train.Checkpoint(model=model).write(str(path))
    if path.name.endswith("names"):
        names = [getattr(variable, "path", variable.name).removesuffix(":0") for variable in model.weights]
        tf.raw_ops.SaveV2(
            prefix=str(path), tensor_names=names, shape_and_slices=[""] * len(names), tensors=model.get_weights()
        )
    else:
        (model.save_weights if path.name.endswith(".weights.h5") else model.save)(str(path))
    return str(path)


def _shapes(layer):
    return tuple(sorted(tuple(variable.shape) for variable in layer.weights))


def _has_impostor(old, new):
    """Whether a layer took over the shapes that another lost. No reader can tell that from a rename."""
    kept = {identity for identity in old if identity in new and _shapes(old[identity]) == _shapes(new[identity])}
    lost = {_shapes(layer) for identity, layer in old.items() if identity not in kept}
    return any(_shapes(layer) in lost for identity, layer in new.items() if identity not in kept)


def _fill(layers, value):
    for identity, layer in layers.items():
        for number, variable in enumerate(layer.weights):
            variable.assign(np.full(variable.shape, value(identity, number), "f"))


def _mark(identity, number):
    return 10 * identity + number


def _restore_plainly(model, path, file):
    """Returns whether there is a plain restore for this format, apart from the doctor's code."""
    if file == "objects":
        tf.train.Checkpoint(model=model).read(path).expect_partial()
    elif file != "names":
        model.load_weights(path)
    return file != "names"


def try_one(folder, seed, package, file):
    """Raises AssertionError if the advice is wrong. Returns how many layers were `restored`, `undecided` or `new`."""
    keras, changer = importlib.import_module(package), Changer(f"{seed} {package} {file}")
    chance = changer.random.random

    def build(plans, is_compiled=None):
        if chance() < 0.6:  # As in a new process. Otherwise the automatic names count on.
            keras.backend.clear_session(**({"free_memory": False} if package == "keras" else {}))
        return _build(keras, plans, chance() < 0.4 if is_compiled is None else is_compiled)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        before = changer.model()
        old, old_layers = build(before)
        new, new_layers = build(after := changer.change(before))
        while _has_impostor(old_layers, new_layers):
            new, new_layers = build(after := changer.change(before))
        _fill(old_layers, _mark)
        path = _save(old, folder / file)
        other_file = changer.random.choice([None, None, file, file, changer.random.choice(FORMATS)])
        if other_file in (None, "names"):  # A model that is known by a Saver's checkpoint is restored in a Session.
            other_file, found = None, tfinspect.match_checkpoint(path, new)
        else:
            store = Store()
            sources = [open_source(p, "checkpoint")[1] for p in (path, _save(new, folder / f"new_{other_file}"))]
            found = match_source(store, sources[0], model_of(store, sources[1]))
            # The code must work however the model is compiled. A verdict only holds for the model that it is about.
            new, new_layers = build(after, None if found.code else getattr(new, "optimizer", None) is not None)
        _fill(new_layers, lambda *_: _UNTOUCHED)
        story = "\n".join(map(str, [f"seed {seed}, {package}, {file} into {other_file or 'a live model'}", *before]))
        story += "\n".join(map(str, ["\nbecame", *after, found]))
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                exec(found.code, names := {"model": new})
            assert not any(names.get("files", ())), "An HDF5 file was left open."
            if not found.code and not found.causes and not _restore_plainly(new, path, file):
                return Counter()
        except Exception as error:
            raise AssertionError(f"{error!r}\n{story}") from error

    has_names = package == "keras" or "m.weights.h5" not in (file, other_file)
    old_names = {plan.name for plan in before if plan.name and has_names}
    old_names -= {name for name in old_names if _stem(name) in _may_be_renumbered(before, after)}
    uses = [Counter(map(_shapes, layers.values())) for layers in (old_layers, new_layers)]
    outcomes = Counter()
    for plan in after:
        layer = new_layers[plan.identity]
        values = [float(variable.numpy().flat[0]) for variable in layer.weights]
        right = [_mark(plan.identity, number) for number in range(len(values))]
        is_never_wrong = all(value in (_UNTOUCHED, own) for value, own in zip(values, right, strict=True))
        assert is_never_wrong, f"{plan} got {values}\n{story}"
        if plan.identity not in old_layers or _shapes(old_layers[plan.identity]) != _shapes(layer):
            outcomes["new"] += 1
        elif values == right:
            outcomes["restored"] += 1
        else:
            is_plain_to_see = plan.name in old_names or uses[0][_shapes(layer)] == uses[1][_shapes(layer)] == 1
            is_said = "ambiguous" in [cause.id for cause in found.causes]
            # A Keras file only numbers these variables, and two of them have the same shape.
            is_numbered = plan.kind == "custom" or (plan.kind == "gru cell" and not has_names)
            assert is_said and (is_numbered or not is_plain_to_see), f"{plan} was left out\n{story}"
            outcomes["undecided"] += 1
    assert after != before or not outcomes["undecided"] or other_file not in (None, file), f"No change\n{story}"
    return outcomes
