"""Models that changed since they were saved. The printed code is run, and the weights are compared."""

import json
import os
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfinspect
from tests.analysis.test_restore import causes, save_graph, treat
from tests.analysis.test_restore_by_order import FILES, build, save
from tests.support.findings import findings_in
from tests.support.model_changes import FORMATS, PACKAGES, try_one
from tests.support.programs import run, run_json
from tests.support.restoring import as_saved_on_windows
from tfinspect.logdir.opening import open_source
from tfinspect.logdir.store import Store
from tfinspect.queries.checkpoints.restoring import match_source, model_of

layers = tf.keras.layers


def match_files(checkpoint, model, kind="checkpoint"):
    store = Store()
    sources = open_source(str(checkpoint), "checkpoint")[1], open_source(str(model), kind)[1]
    return match_source(store, sources[0], model_of(store, sources[1]))


def assert_restores(found, model, old):
    exec(found.code, {"model": model})
    np.testing.assert_equal(model.get_weights(), old.get_weights())


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("file", FORMATS)
def test_random_changes_never_load_a_wrong_value(tmp_path, package, file):
    """`make check WHAT=restore` tries many more."""
    outcomes = sum((try_one(tmp_path, seed, package, file) for seed in range(3)), Counter())
    assert outcomes["restored"]


@pytest.mark.parametrize("file", FILES)
def test_a_new_layer_does_not_take_a_name_that_differs_in_its_number(tmp_path, file):
    old = build(tf.keras, ("fc_2", 4), ("out", 2))
    new = build(tf.keras, ("block", [("fc_2", 4)]), ("fc_6", 4), ("out", 2))
    initial = new.get_weights()
    exec(tfinspect.match_checkpoint(save(old, tmp_path / file), new).code, {"model": new})
    np.testing.assert_equal(new.get_weights(), old.get_weights()[:2] + initial[2:4] + old.get_weights()[2:])


def test_a_name_that_was_taken_keeps_its_layer(tmp_path):
    saved = save_graph(tmp_path / "m", {"a/kernel": (4, 4), "b/kernel": (4, 4), "logits/kernel": (4, 2)})
    wanted = {"a_1/kernel": (4, 4), "new/kernel": (4, 4), "b_1/kernel": (4, 4), "logits_1/kernel": (4, 3)}
    found, restored = treat(tmp_path / "m", wanted)
    assert causes(found) == ["numbering", "head", "new"]
    np.testing.assert_equal([restored["a_1/kernel"], restored["b_1/kernel"]], [saved["a/kernel"], saved["b/kernel"]])


def test_numbers_that_rise_and_fall_within_a_class_are_no_order(tmp_path):
    old = build(tf.keras, ("fc1", 4), ("mid", 4), ("fc5", 4))
    named = [layers.Dense(width, name=name) for name, width in (("fc1", 7), ("mid", 4), ("fc7", 4), ("fc5", 4))]
    new = tf.keras.Sequential([tf.keras.Input((4,)), layers.LayerNormalization(name="fc9"), *named])
    exec(match_files(save(old, tmp_path / "m.keras"), save(new, tmp_path / "new.keras")).code, {"model": new})
    np.testing.assert_equal(new.get_layer("fc5").get_weights(), old.get_layer("fc5").get_weights())


@pytest.mark.parametrize(
    "others",
    [{"fc5/kernel": (4, 5), "fc3/kernel": (5, 2)}, {"fc3/kernel": (4, 2), "fc9/kernel": (4, 2)}],
    ids=["resized", "undecided"],
)
def test_a_renamed_layer_is_found_whatever_became_of_its_family(tmp_path, others):
    save_graph(tmp_path / "m", {"fc1/kernel": (4, 4), "fc3/kernel": (4, 2)})
    save_graph(tmp_path / "new", {"fc8/kernel": (4, 4)} | others)
    found = match_files(tmp_path / "m", tmp_path / "new")
    assert found.name_map == {"fc8/kernel": "fc1/kernel"}


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("file", FILES)
def test_an_object_based_checkpoint_tells_how_its_model_is_nested(tmp_path, package, file):
    keras = pytest.importorskip(package)
    old, nested = build(keras, ("a", 4), ("b", 3)), build(keras, ("block", [("a", 4), ("b", 3)]))
    path = save(old, tmp_path / file)
    assert match_files(path, save_as(old, tmp_path / "same_objects")).verdict.startswith("It restores: ")
    found = match_files(path, save_as(nested, tmp_path / "nested_objects"))
    assert found.verdict.startswith("The weights fit")
    assert_restores(found, nested, old)


def test_a_renamed_layer_is_known_by_its_shapes(tmp_path):
    def module(first, classes):
        root = tf.Module()
        for name, shape in {first: (7, 4), "head": (4, classes)}.items():
            setattr(root, name, tf.train.Checkpoint(kernel=tf.Variable(tf.random.normal(shape))))
        return root

    old, new = module("fc1", 3), module("encoder", 5)
    paths = [tf.train.Checkpoint(root).write(str(tmp_path / name)) for name, root in (("old", old), ("new", new))]
    found = match_files(*paths)
    assert causes(found) == ["structure", "rename", "head"]
    exec(found.code, {"model": new})
    np.testing.assert_equal(new.encoder.kernel.numpy(), old.fc1.kernel.numpy())


def test_renamed_layers_and_variables_in_a_session(tmp_path):
    saved = save_graph(tmp_path / "m", {"fc1/kernel": (4, 5), "fc1/bias": (5,), "W": (5, 2), "a/w": (3,), "b/w": (3,)})
    wanted = {"encoder/kernel": (4, 5), "encoder/bias": (5,), "softmax": (5, 2), "c/w": (3,), "d/w": (3,)}
    found, restored = treat(tmp_path / "m", wanted)
    assert causes(found) == ["rename", "ambiguous"] and found.variables[3].candidates == ["a/w", "b/w"]
    np.testing.assert_equal(list(restored.values()), [*list(saved.values())[:3], np.zeros(3), np.zeros(3)])


def test_a_layer_with_another_name_and_other_shapes_is_not_called_renamed(tmp_path):
    save_graph(tmp_path / "m", {"fc/kernel": (8, 2), "fc/bias": (2,)})
    with tf.Graph().as_default() as graph:
        tf.compat.v1.get_variable("other/kernel", (5, 2)), tf.compat.v1.get_variable("other/bias", (2,))
    found = tfinspect.match_checkpoint(tmp_path / "m", graph)
    assert causes(found) == ["unmatched"] and not found.code


def test_naming_the_first_layer_shifts_the_numbers_and_the_slots(tmp_path):
    def shapes(*names):
        return {f"{name}/kernel{slot}": (4, 4) for name in names for slot in ("", "/Adam")}

    saved = save_graph(tmp_path / "m", shapes("dense", "dense_1", "dense_2"))
    _, restored = treat(tmp_path / "m", shapes("first", "dense", "dense_1"))
    np.testing.assert_equal(list(restored.values()), list(saved.values()))
    found, restored = treat(tmp_path / "m", shapes("first", "dense", "dense_1", "dense_2"))
    assert "ambiguous" in causes(found) and not any(value.any() for value in restored.values())


@pytest.mark.parametrize("file", FILES)
def test_a_layer_that_was_named_keeps_its_place(tmp_path, file):
    old, new = build(tf.keras, ("dense", 4), ("dense_1", 4)), build(tf.keras, ("first", 4), ("dense", 4))
    found = tfinspect.match_checkpoint(save(old, tmp_path / file), new)
    assert found.restores and not found.causes and found.verdict.startswith("It restores: ")


def save_as(model, path):
    return tf.train.Checkpoint(model=model).write(str(path)) if path.name.endswith("objects") else save(model, path)


@pytest.mark.parametrize("file", [*FILES, "objects"])
@pytest.mark.parametrize("names", [("fc0", "fc1", "fc2"), ("fc2", "fc3", "fc4")])
def test_renumbered_layers_restore_where_only_their_order_fits(tmp_path, file, names):
    old = build(tf.keras, ("fc1", 4), ("fc2", 4), ("fc3", 2))
    new = build(tf.keras, *zip(names, (4, 4, 2), strict=True))
    found = tfinspect.match_checkpoint(save_as(old, tmp_path / file), new)
    assert found.restores_correctly and not found.causes and found.verdict.startswith("It restores: ")


@pytest.mark.parametrize("file", [*FILES, "objects"])
@pytest.mark.parametrize("stem", ["fc", "block_"])
def test_renumbered_layers_that_also_fit_by_name_are_not_loaded(tmp_path, file, stem):
    old, new = (build(tf.keras, *((f"{stem}{first + n}", 4) for n in range(3)), ("out", 2)) for first in (2, 1))
    initial = new.get_weights()
    found = tfinspect.match_checkpoint(save_as(old, tmp_path / file), new)
    assert causes(found) == ["ambiguous"] and not found.restores_correctly
    exec(found.code, {"model": new})
    np.testing.assert_equal(new.get_weights(), initial[:6] + old.get_weights()[6:])


@pytest.mark.parametrize("pattern", ["fc{}/kernel", "block{0}/q/kernel block{0}/k/kernel", "a/fc{0}/w b/fc{0}/w"])
def test_renumbered_layers_and_scopes_in_a_session(tmp_path, pattern):
    def shapes(first):
        numbered = enumerate((4, 4, 2), start=first)
        return {name: (4, width) for number, width in numbered for name in pattern.format(number).split()}

    saved = save_graph(tmp_path / "m", shapes(1))
    _, restored = treat(tmp_path / "m", shapes(0))
    np.testing.assert_equal(list(restored.values()), list(saved.values()))


@pytest.mark.parametrize("file", ["m.weights.h5", "objects"])
@pytest.mark.parametrize("last_width", [2, 4])
def test_renumbered_attributes(tmp_path, file, last_width):
    class Net(tf.keras.Model):
        def __init__(self, first):
            super().__init__()
            for number, width in enumerate((4, 4, last_width), start=first):
                setattr(self, f"fc{number}", layers.Dense(width, bias_initializer="random_normal"))
                getattr(self, f"fc{number}").build((None, 4))
            self.built = True

    old, new = Net(1), Net(0)
    expected = old.get_weights() if last_width == 2 else new.get_weights()
    found = tfinspect.match_checkpoint(save_as(old, tmp_path / file), new)
    assert ("ambiguous" in causes(found)) == (last_width == 4)
    exec(found.code, {"model": new})
    np.testing.assert_equal(new.get_weights(), expected)


def test_numbered_names_hold_where_their_order_explains_no_more(tmp_path):
    saved = save_graph(tmp_path / "m", {f"fc{n}/kernel": (4, 4) for n in (1, 2)})
    found, restored = treat(tmp_path / "m", {f"fc{n}/kernel": (4, 4) for n in (0, 1, 2)})
    assert causes(found) == ["new"]
    np.testing.assert_equal(restored, saved | {"fc0/kernel": np.zeros((4, 4))})


@pytest.mark.parametrize("file", [*FILES, "objects"])
@pytest.mark.parametrize("change", ["to both ways", "to one way", "to another class"])
def test_a_layer_is_not_new_while_an_unused_one_has_its_shapes(tmp_path, file, change):
    pair = [layers.LSTM(3), layers.Bidirectional(layers.LSTM(3), merge_mode="sum")]
    if change == "to one way":
        pair.reverse()
    elif change == "to another class":
        pair = [layers.Dense(4, use_bias=False), layers.PReLU()]
    old, new = (tf.keras.Sequential([tf.keras.Input((4, 4)), layer, layers.Dense(2)]) for layer in pair)
    initial = new.get_weights()
    found = tfinspect.match_checkpoint(save_as(old, tmp_path / file), new)
    assert "ambiguous" in causes(found) and all(variable.candidates for variable in found.variables[:-2])
    exec(found.code, {"model": new})
    np.testing.assert_equal(new.get_weights(), initial[:-2] + old.get_weights()[-2:])


def test_a_choice_that_is_left_to_the_user_can_be_made_in_the_code(tmp_path):
    old, new = build(tf.keras, ("a", 4), ("b", 4)), build(tf.keras, ("c", 4))
    found = tfinspect.match_checkpoint(save(old, tmp_path / "m.keras"), new)
    assert causes(found) == ["ambiguous"] and "may get another layer's values" in found.verdict
    lines = found.code.splitlines()
    chosen = [f"{line.split(':')[0].replace('#', '')}: {line.split(' or ')[1]}" for line in lines if "' or '" in line]
    after = lines.index("name_map = {") + 1
    exec("\n".join([*lines[:after], *chosen, *lines[after:]]), {"model": new})
    np.testing.assert_equal(new.get_weights(), old.get_weights()[2:])


@pytest.mark.parametrize("package", PACKAGES)
def test_a_file_from_windows(tmp_path, package):
    keras, shape = pytest.importorskip(package), [("a", 4), ("block", [("b", 4), ("c", 4)])]
    here = save(old := build(keras, *shape), tmp_path / "here.keras")
    there = as_saved_on_windows(here, tmp_path / "there.keras")
    with pytest.raises(ValueError, match="received 0 variables"):
        build(keras, *shape).load_weights(there)
    for found in (match_files(there, here), tfinspect.match_checkpoint(there, new := build(keras, *shape))):
        assert not found.restores and causes(found) == ["windows"]
        assert_restores(found, new, old)
        new.set_weights([weight * 0 for weight in new.get_weights()])
    assert match_files(there, there).restores


def test_between_two_layouts_another_nesting_is_not_said_to_restore(tmp_path):
    flat = [("a", 4), ("b", 3)]
    old, nested = build(tf.keras, *flat), build(tf.keras, ("block", flat))
    path = save(old, tmp_path / "old.h5")
    assert match_files(path, save(old, tmp_path / "same.keras")).verdict.startswith("It restores: ")
    found = match_files(path, save(nested, tmp_path / "nested.keras"))
    assert found.verdict.startswith("The weights fit")
    assert_restores(found, nested, old)


@pytest.mark.parametrize("files", [("m.h5", "new.keras"), ("m.weights.h5", "new.h5"), ("m.keras", "new.keras")])
def test_layers_that_would_get_each_others_values_fail_the_command(tmp_path, files):
    old, swapped = build(tf.keras, ("a", 4), ("b", 4)), build(tf.keras, ("b", 4), ("a", 4))
    path, model_path = save(old, tmp_path / files[0]), save(swapped, tmp_path / files[1])
    swapped.load_weights(path)
    np.testing.assert_equal(swapped.get_layer("b").get_weights(), old.get_layer("a").get_weights())
    answer = run_json("ckpt", "match", path, model_path, code=1)
    assert answer["restores"] and not answer["restores_correctly"] and "another" in answer["verdict"]
    exec(answer["code"], {"model": swapped})
    np.testing.assert_equal(swapped.get_layer("b").get_weights(), old.get_layer("b").get_weights())
    assert match_files(path, save(old, tmp_path / f"same_{files[1]}")).restores_correctly


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("file", FILES)
def test_keras_converts_the_floats_of_its_own_files(tmp_path, package, file):
    keras = pytest.importorskip(package)
    old, new = (keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, dtype=t)]) for t in ("float16", "float32"))
    path = save(old, tmp_path / file)
    new.load_weights(path)
    np.testing.assert_equal(new.get_weights(), old.get_weights())
    found = tfinspect.match_checkpoint(path, new)
    assert found.restores_correctly and found.verdict.endswith("Keras converts the type of 2.")


def test_the_code_reads_a_keras_file_by_its_content_whatever_its_name(tmp_path):
    """Until 2.12, Keras wrote plain HDF5 to a name that ends in `.keras`."""
    old, nested = build(tf.keras, ("a", 4)), build(tf.keras, ("block", [("a", 4)]), ("out", 3))
    os.rename(save(old, tmp_path / "m.h5"), tmp_path / "m.keras")
    exec(tfinspect.match_checkpoint(tmp_path / "m.keras", nested).code, {"model": nested})
    np.testing.assert_equal(nested.get_weights()[:2], old.get_weights())


@pytest.mark.parametrize(
    ("after", "fault"),
    [
        ([("a", 4), ("out", 6), ("new", 2)], None),
        ([("out", 6)], "such as out/kernel, which is stored as layers/dense_1/vars/0."),
        (
            [("new", 5), ("a", 4), ("out", 6)],
            "such as new/kernel, which is [4, 5] but would be given a tensor of [4, 4].",
        ),
        ([("a", 4), ("out", 7)], "such as out/kernel, which is [4, 7] but is stored as [4, 6]."),
    ],
)
def test_the_finding_says_what_is_wrong_with_the_variable_that_it_names(tmp_path, after, fault):
    for epoch, plan in enumerate(([("a", 4), ("out", 6)], after)):
        os.utime(save(build(tf.keras, *plan), tmp_path / f"epoch_{epoch}.weights.h5"), (1.7e9 + epoch,) * 2)
    finding = findings_in(tmp_path).get("checkpoint-mismatch")
    assert finding["message"].endswith(fault) if fault else finding is None


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("file", FILES)
def test_either_of_two_like_recurrent_layers_may_be_the_one_that_is_left(tmp_path, package, file):
    keras = pytest.importorskip(package)

    def stack(*names):
        recurrent = [keras.layers.GRU(4, return_sequences=True, name=name) for name in names]
        return keras.Sequential([keras.Input((2, 4)), *recurrent], name="net")

    found = tfinspect.match_checkpoint(save(stack("gru", "gru_1"), tmp_path / file), stack("gru"))
    assert "ambiguous" in causes(found) and not found.restores_correctly


def test_a_gru_that_became_an_rnn_of_its_cell(tmp_path):
    old, new = (
        tf.keras.Sequential([tf.keras.Input((2, 3)), r]) for r in (layers.GRU(2), layers.RNN(layers.GRUCell(2)))
    )
    path = save(old, tmp_path / "old.keras")
    for found in (match_files(path, save(new, tmp_path / "new.keras")), tfinspect.match_checkpoint(path, new)):
        assert causes(found) == ["class"] and "has rnn where the file has gru" in found.causes[0].message
        assert_restores(found, new, old)


def test_the_step_counter(tmp_path):
    def checkpoint(name, **counters):
        (model := tf.Module()).w = tf.Variable([1.0, 2.0])
        variables = {attribute: tf.Variable(value) for attribute, value in counters.items()}
        return tf.train.Checkpoint(model=model, **variables).write(str(tmp_path / name)), model

    (old, _), (new, model) = checkpoint("old", global_step=7), checkpoint("new", step=0)
    found, scope = match_files(old, new), {"model": model}
    assert causes(found) == ["rename"] and found.verdict.startswith("It does not restore")
    exec(found.code, scope)
    assert scope["beside_model"] == {"step": 7}
    found = match_files(checkpoint("none")[0], new)
    assert causes(found) == ["step"] and found.verdict.endswith("The weights themselves are all there.")


@pytest.mark.parametrize("package", PACKAGES)
def test_the_graph_of_a_keras_run(tmp_path, package):
    keras = pytest.importorskip(package)
    (model := build(keras, (None, 4), (None, 4), ("out", 3))).compile("adam", "mse")
    callback = tfinspect.ProfileCallback(tmp_path / "run", steps=(1, 2), replay=False)
    model.fit(np.ones((4, 4)), np.ones((4, 3)), batch_size=1, verbose=0, callbacks=[callback])
    for file in FILES:
        assert match_files(save(model, tmp_path / file), tmp_path / "run", "graph").restores
    old, new = build(keras, (None, 4), (None, 4), ("out", 7)), build(keras, (None, 4), (None, 4), ("out", 3))
    answer = run("ckpt", "match", save(old, tmp_path / "old.keras"), tmp_path / "run", "--json", code=1).stdout
    assert [cause["id"] for cause in json.loads(answer)["causes"]] == ["head"]
    exec(json.loads(answer)["code"], {"model": new})
    np.testing.assert_equal(new.get_weights()[:4], old.get_weights()[:4])


def test_quantized_and_bfloat16_layers(tmp_path):
    def model(is_nested):
        inner = [layers.Dense(4, bias_initializer="ones"), layers.Dense(2, dtype="bfloat16")]
        made = tf.keras.Sequential([tf.keras.Input((4,)), *([tf.keras.Sequential(inner)] if is_nested else inner)])
        inner[0].quantize("int8")
        return made

    path = save(old := model(False), tmp_path / "old.weights.h5")
    assert not tfinspect.match_checkpoint(path, model(False)).causes
    assert_restores(match_files(path, save(model(True), tmp_path / "new.weights.h5")), model(True), old)
    assert_restores(tfinspect.match_checkpoint(path, new := model(True)), new, old)


def test_layers_without_a_bias_whose_widths_were_swapped_are_not_transposed(tmp_path):
    save_graph(tmp_path / "m", {"in/kernel": (4, 5), "out/kernel": (5, 4)})
    with tf.Graph().as_default() as graph:
        tf.compat.v1.get_variable("in/kernel", (5, 4)), tf.compat.v1.get_variable("out/kernel", (4, 5))
    found = tfinspect.match_checkpoint(tmp_path / "m", graph)
    assert causes(found) == ["reshaped"] and not found.code


def test_a_variable_that_was_never_tracked_is_not_called_new(tmp_path):
    class Untracked(tf.Module):
        variables = property(lambda self: [self.seen, *self.hidden()])

    module, unseen = Untracked(), tf.Variable([2.0], name="unseen")
    module.seen, module.hidden = tf.Variable([1.0], name="seen"), lambda: [unseen]
    found = tfinspect.match_checkpoint(tf.train.Checkpoint(module).write(str(tmp_path / "c")), module)
    assert causes(found) == ["untracked"]


def test_an_exported_model_whose_variables_have_no_names(tmp_path):
    """Keras 3 exports the list `model.variables`, and for a subclassed model their names can all be the same."""

    def export(model, name):
        variables = [tf.Variable(weight, name="net/kernel") for weight in model.get_weights()]
        return tf.train.Checkpoint(variables=variables).write(str(tmp_path / name))

    old, new = (build(tf.keras, ("a", 4), ("b", 4), ("out", classes)) for classes in (3, 5))
    path = export(old, "old")
    for found in (tfinspect.match_checkpoint(path, new), match_files(path, export(new, "new"))):
        new.set_weights([weight * 0 for weight in new.get_weights()])
        exec(found.code, {"model": new})
        assert "new" not in causes(found)
        np.testing.assert_equal(new.get_weights()[:4], old.get_weights()[:4])


def transformer(keras, classes=3):
    """Subclassed layers, in which the same names and shapes come again and again."""

    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.attention = keras.layers.MultiHeadAttention(2, 2)
            self.ffn = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(4)], name="ffn")
            self.before, self.after = keras.layers.LayerNormalization(), keras.layers.LayerNormalization()
            self.out = keras.layers.Dense(4, name="project")

        def call(self, inputs):
            return self.out(self.after(self.ffn(self.before(self.attention(inputs, inputs)))))

    flow = inputs = keras.Input((2, 4))
    for _ in range(2):
        flow = Block()(flow)
    flow = keras.layers.Bidirectional(keras.layers.LSTM(2, unroll=True))(flow)
    model = keras.Model(inputs, keras.layers.Dense(classes)(flow))
    random = np.random.default_rng(classes)
    model.set_weights([random.normal(size=weight.shape) for weight in model.weights])
    return model


@pytest.mark.parametrize("package", PACKAGES)
def test_subclassed_blocks_with_another_head(tmp_path, package):
    keras = pytest.importorskip(package)
    old, same, new = transformer(keras), transformer(keras), transformer(keras, classes=5)
    for file in ("m.weights.h5", "objects"):

        def write(model, name, file=file):
            return save_as(model, tmp_path / f"{name}_{file}")

        path = write(old, "old")
        assert not tfinspect.match_checkpoint(path, same).causes and not match_files(path, write(same, "same")).causes
        for found in (tfinspect.match_checkpoint(path, new), match_files(path, write(new, "new"))):
            assert causes(found) == ["head"]
            new.set_weights([weight * 0 for weight in new.get_weights()])
            exec(found.code, {"model": new})
            np.testing.assert_equal(new.get_weights()[:-2], old.get_weights()[:-2])
