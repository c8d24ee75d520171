"""A model that doesn't learn does so once the printed advice is followed. `checks/learning.py` tries many more."""

import re

import numpy as np
import pytest

import tfinspect
from checks.learning import LEARNING_FINDINGS
from checks.trainings import tasks

pytestmark = pytest.mark.usefixtures("no_summary")


def train(keras, folder, optimizer, first_layer=None, loss="sparse_categorical_crossentropy", last="softmax", epochs=4):
    """Trains on stripes, and returns the accuracy on new ones and the warnings about learning."""
    x, y, x_test, y_test = tasks.pictures(rows=1024)
    keras.utils.set_random_seed(0)
    layers = keras.layers
    first_layer = first_layer or layers.Rescaling(1 / 64, offset=-2)
    hidden = [layers.Dense(32, "relu") for _ in range(3)]
    model = keras.Sequential([keras.Input((12, 12, 1)), first_layer, layers.Flatten(), *hidden, layers.Dense(4, last)])
    model.compile(optimizer, loss)
    model.fit(x, y, 16, epochs=epochs, verbose=0, callbacks=[tfinspect.ProfileCallback(folder)])
    findings = [each for each in tfinspect.check(folder).findings if each.id in LEARNING_FINDINGS]
    return np.mean(np.argmax(model(x_test), 1) == y_test), [each for each in findings if each.severity != "info"]


def the_finding_of(accuracy, warnings):
    assert accuracy < 0.6 and len(warnings) == 1
    return warnings[0]


def assert_learns(accuracy, warnings):
    assert accuracy > 0.9 and not warnings


# SGD is told 0.003 or 0.01, depending on which steps were sampled. It gets the time to learn at either.
@pytest.mark.parametrize(
    ("kind", "rate", "epochs"), [("Adam", 0.5, 4), pytest.param("SGD", 1e-6, 8, marks=pytest.mark.long)]
)
def test_it_learns_at_the_rate_that_is_printed(keras, tmp_path, kind, rate, epochs):
    optimizer = getattr(keras.optimizers, kind)
    finding = the_finding_of(*train(keras, tmp_path / "faulty", optimizer(rate), epochs=epochs))
    printed_rate = float(re.search(rf"{kind} learning_rate=([\d.e-]*\d)", finding.advice)[1])
    assert finding.id == "learning-rate" and printed_rate == finding.measurements["suggested_learning_rate"]
    assert_learns(*train(keras, tmp_path / "fixed", optimizer(printed_rate), epochs=epochs))


def test_it_learns_behind_the_layer_that_is_printed(keras, tmp_path):
    as_they_are = keras.layers.Activation("linear")
    finding = the_finding_of(*train(keras, tmp_path / "faulty", keras.optimizers.SGD(0.05), as_they_are))
    assert finding.id == "unscaled-data"
    printed_layer = eval(re.search(r"keras\.layers\.Rescaling\(.*?\)", finding.advice)[0], {"keras": keras})
    assert_learns(*train(keras, tmp_path / "fixed", keras.optimizers.SGD(0.05), printed_layer))


@pytest.mark.long
def test_it_learns_with_the_loss_that_is_printed(keras, tmp_path):
    finding = the_finding_of(*train(keras, tmp_path / "faulty", "adam", last=None))
    assert finding.id == "loss-mismatch" and "from_logits=True" in finding.advice
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    assert_learns(*train(keras, tmp_path / "fixed", "adam", loss=loss, last=None))
