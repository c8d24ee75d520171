"""Each error is raised by the real library, and then read as if it had been pasted."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from tests.formats.test_bundle import load
from tfinspect.analysis.restore.errors import read_error

v1 = tf.compat.v1


def error_of(action):
    with pytest.raises((ValueError, AssertionError, OSError, tf.errors.OpError)) as raised:
        action()
    return str(raised.value)


def build(keras, classes=3, bias=True):
    head = keras.layers.Dense(classes, name="logits", use_bias=bias)
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(6, name="hidden"), head], name="net")


def saved(model, path):
    """The checkpoint as we read it, and a function that restores it into a model."""
    if path.name == "objects":
        tf.train.Checkpoint(model=model).write(str(path))
        return load(path), lambda into: tf.train.Checkpoint(model=into).read(str(path)).expect_partial()
    (model.save_weights if path.name.endswith(".weights.h5") else model.save)(str(path))
    return load(path), lambda into: into.load_weights(str(path))


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize("file", ["objects", "m.keras", "m.weights.h5", "m.h5"])
def test_another_shape(tmp_path, package, file):
    keras = pytest.importorskip(package)
    checkpoint, restore = saved(build(keras), tmp_path / file)
    reading = read_error(error_of(lambda: restore(build(keras, classes=5))), checkpoint)
    (about,) = reading.names
    assert reading.is_mismatch and about.complaint.name.removeprefix("net/") in ("logits/kernel", "logits/bias")
    assert (about.complaint.wanted_shape[-1], about.complaint.stored_shape[-1]) == (5, 3)
    assert [tensor.shape for tensor in about.nearest] == [about.complaint.stored_shape]
    assert about.found or not checkpoint.has_layer_names


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize("file", ["m.keras", "m.h5"])
def test_an_error_that_names_only_a_layer(tmp_path, package, file):
    keras = pytest.importorskip(package)
    checkpoint, restore = saved(build(keras), tmp_path / file)
    reading = read_error(error_of(lambda: restore(build(keras, bias=False))), checkpoint)
    (about,) = reading.names
    assert reading.is_mismatch and about.found and about.complaint.name == "logits"
    assert {tensor.shape for tensor in about.nearest} == {(6, 3), (3,)}


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_errors_whose_wording_tells_the_cause(tmp_path, package):
    keras = pytest.importorskip(package)
    checkpoint, restore = saved(model := build(keras), tmp_path / "m.h5")
    prefix = tf.train.Checkpoint(model=model).write(str(tmp_path / "c"))
    model.save_weights(weights := str(tmp_path / "m.weights.h5"))
    deeper = keras.Sequential([keras.Input((4,)), *(keras.layers.Dense(units) for units in (6, 3, 2))])
    failures = {
        "different numbers of layers": lambda: restore(deeper),
        "found nothing at this layer's place": lambda: deeper.load_weights(weights),
        "no variables yet": lambda: keras.Sequential([keras.layers.Dense(6)]).load_weights(weights),
        "Give it the prefix": lambda: tf.train.Checkpoint(model=model).restore(f"{prefix}-7"),
        "no TensorFlow checkpoint": lambda: tf.train.Checkpoint(model=model).restore(f"{prefix}.data-00000-of-00001"),
        "another attribute": lambda: tf.train.Checkpoint(net=model).read(prefix).assert_nontrivial_match(),
    }
    if package == "keras":
        failures["Keras 3 does not load"] = lambda: model.load_weights(prefix)
    for advice, action in failures.items():
        (given,) = read_error(error_of(action), checkpoint).advice
        assert advice in given
    reading = read_error(error_of(lambda: build(keras, classes=5).set_weights(model.get_weights())), checkpoint)
    assert reading.names[0].nearest[0].name.endswith("logits/kernel")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [("net/out_1/weights", [5, 3], "float32"), ("out/kernel", [5, 4], "float32"), ("out/kernel", [5, 3], "float64")],
)
def test_a_savers_errors(tmp_path, version, name, shape, dtype):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("fc/kernel", [4, 5]), v1.get_variable("out/kernel", [5, 3])
        session.run(v1.global_variables_initializer())
        path = v1.train.Saver(write_version=version).save(session, str(tmp_path / "m"))
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable(name, shape, dtype, use_resource=False)
        errors = [error_of(lambda: v1.train.Saver().restore(session, path))]
        if dtype == "float32":
            errors.append(error_of(lambda: v1.train.init_from_checkpoint(path, {name: name})))
    for error in errors:
        reading = read_error(error, load(path))
        assert reading.is_mismatch and reading.names[0].nearest[0].key == "out/kernel"
        assert reading.names[0].found == (name == "out/kernel")


def test_the_assertions_of_an_object_based_restore(tmp_path):
    first, second = tf.Variable(np.ones(2), name="fc/w"), tf.Variable(np.ones(2), name="extra/w")
    path = tf.train.Checkpoint(net=tf.train.Checkpoint(first=first)).write(str(tmp_path / "c"))
    status = tf.train.Checkpoint(net=tf.train.Checkpoint(second=second)).read(path).expect_partial()
    extra = tf.train.Checkpoint(net=tf.train.Checkpoint()).read(path).expect_partial()
    (unused,) = read_error(error_of(extra.assert_consumed), load(path)).names
    assert unused.found and unused.nearest[0].name == "fc/w"
    (unbound,) = read_error(error_of(status.assert_existing_objects_matched), load(path)).names
    assert (unbound.complaint.name, unbound.found) == ("extra/w", False)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("other/w", [2])
        reading = read_error(error_of(lambda: v1.train.Saver().restore(session, path)), load(path))
    assert "other/w" in [about.complaint.name for about in reading.names]
    bare = read_error("fc/w:0", load(path))
    assert bare.names[0].found and not bare.is_mismatch
    assert not read_error("Nothing to do with it", load(path)).names


def test_a_missing_key_is_found_only_under_that_very_name(tmp_path):
    def saver_of(name, session):
        session.run(v1.get_variable(name, [2]).initializer)
        return v1.train.Saver()

    paths = {}
    for name in ("net/fc/kernel", "fc/kernel"):
        with tf.Graph().as_default(), v1.Session() as session:
            saver = saver_of(name, session)
            paths[name] = saver.save(session, str(tmp_path / str(len(paths))))
            if name == "fc/kernel":
                error = error_of(partial(saver.restore, session, paths["net/fc/kernel"]))
    failed, other = (read_error(error, load(path)) for path in paths.values())
    assert failed.is_mismatch and not failed.names[0].found and failed.names[0].nearest[0].key == "net/fc/kernel"
    assert not other.is_mismatch and other.names[0].found and other.names[0].complaint.is_missing
    assert read_error("Key decoder/embeddings not found", load(paths["fc/kernel"])).names[0].nearest == []
