"""A restore that fails under `tfinspect run`: what is printed, what is kept, and what `check` makes of it."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests.support.findings import findings_in
from tests.support.journals import start, write_journal
from tests.support.programs import COMMAND
from tfinspect.capture.launch import restores
from tfinspect.capture.taps import late_restores
from tfinspect.model.journal import End
from tfinspect.queries.checkpoints.restoring import failed_in_run
from tfinspect.queries.workspace import open_workspace

v1 = tf.compat.v1
TRAIN = """\
import keras
def net(classes):
    layers = [keras.layers.Dense(6, name="body"), keras.layers.Dense(classes, name="head")]
    return keras.Sequential([keras.Input((4,)), *layers])
net(5).save_weights("old.weights.h5")
net(3).load_weights("old.weights.h5")
"""


class Script:
    """Stands for the running script, in this process."""

    def __init__(self, folder):
        self.folder, self.logdir, self.was_seen = folder, str(folder / "logs"), False
        self.before_closing = []

    def answer(self):
        return failed_in_run(open_workspace(self.logdir), None, None)

    def finding(self):
        return findings_in(self.logdir).get("checkpoint-mismatch")

    def files(self):
        return sorted((self.folder / "logs").glob("*.restore"))


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Patches TensorFlow for one test. Calling `end(error)` ends the script as Python does."""
    script = Script(tmp_path)
    patched = [(cls, "restore") for cls in (v1.train.Saver, v1.train.Checkpoint, tf.train.Checkpoint)]
    patched += [(tf.train.Checkpoint, "read")]
    patched += [(cls, name) for cls in late_restores.restore_status_classes() for name in restores._STATUS_METHODS]
    trackable = tf.__internal__.tracking.Trackable
    patched += [(trackable, "_handle_deferred_dependencies"), (trackable, "_add_variable_with_custom_getter")]
    for cls, name in patched:
        monkeypatch.setattr(cls, name, getattr(cls, name))
    restores.patch(tf, script)

    def end(error):
        monkeypatch.setattr(sys, "last_value", error, raising=False)
        script.before_closing[0]()

    script.end = end
    return script


@pytest.fixture
def net(keras, script, monkeypatch):
    monkeypatch.setattr(keras.Model, "load_weights", keras.Model.load_weights)
    restores.patch(keras, script)

    def net(classes, is_built=True):
        layers = [keras.layers.Dense(6, name="body"), keras.layers.Dense(classes, name="head")]
        return keras.Sequential([keras.Input((4,)), *layers] if is_built else layers, name="net")

    return net


def module(**shapes):
    made = tf.Module()
    for name, shape in shapes.items():
        setattr(made, name, tf.Variable(tf.fill(shape, 1234.5), name=name))
    return made


def failing(answer):
    return [(variable.shape, variable.stored_shape) for variable in answer.variables if variable.status != "ok"]


HEAD = [((6, 3), (6, 5)), ((3,), (5,))]


@pytest.mark.parametrize("name", ["w.weights.h5", "m.keras", "m.h5", "prefix"])
def test_load_weights_prints_code_that_restores_what_fits(keras, net, script, name, capfd):
    path, saved, model = str(script.folder / name), net(5), net(3)
    if name == "prefix" and hasattr(keras, "ops"):
        pytest.skip("Keras 3 has no such format.")
    (saved.save if name.startswith("m.") else saved.save_weights)(path)
    net(5).load_weights(path)
    assert not script.files() and not script.was_seen
    line = sys._getframe().f_lineno + 2
    with pytest.raises(ValueError, match=r"[Ss]hape") as raised:
        model.load_weights(path)
    script.end(raised.value)
    answer, finding = script.answer(), script.finding()
    assert failing(answer) == HEAD and answer.code in capfd.readouterr().err
    assert (finding["severity"], finding["file"], finding["line"]) == ("error", __file__, line)
    assert "model.load_weights(path)" in dict(finding["source"])[line]
    model = net(3)
    exec(answer.code, {"model": model})
    np.testing.assert_array_equal(model.get_weights()[0], saved.get_weights()[0])


def test_of_two_models_the_one_that_differs_is_named(keras, net, script):
    saved = tf.train.Checkpoint(first=net(3), second=net(5), step=tf.Variable(1), optimizer=keras.optimizers.Adam())
    tf.train.CheckpointManager(saved, script.folder / "saved", 1).save()
    wanted = tf.train.Checkpoint(first=net(3), second=net(3), step=tf.Variable(0), optimizer=keras.optimizers.Adam())
    with pytest.raises(ValueError, match=r"[Ss]hape"):
        tf.train.CheckpointManager(wanted, script.folder / "saved", 1).restore_or_initialize()
    answer = script.answer()
    assert failing(answer) == HEAD and "second" in answer.remarks[0] and len(script.files()) == 1
    assert "'first/" not in answer.code


def test_a_restore_that_fails_as_the_model_is_built(net, script):
    saved = net(5, is_built=False)
    saved(tf.ones([1, 4]))
    path, model = tf.train.Checkpoint(model=saved).save(script.folder / "ckpt"), net(3, is_built=False)
    status = tf.train.Checkpoint(model=model).restore(path).expect_partial()
    with pytest.raises(ValueError, match=r"[Ss]hape"):
        model(tf.ones([1, 4]))
    assert HEAD[0] in failing(script.answer()) and "Build the model" in script.answer().remarks[0]
    assert status and len(script.files()) == 1


def test_a_variable_that_a_module_gains_later(script):
    path, model = tf.train.Checkpoint(module(a=[2], b=[3])).write(script.folder / "ckpt"), module(a=[2])
    tf.train.Checkpoint(model).read(path).expect_partial()
    with pytest.raises(ValueError, match=r"[Ss]hape"):
        model.b = tf.Variable(tf.ones([4]), name="b")
    assert failing(script.answer()) == [((4,), (3,))]


def test_loose_variables_and_no_values(script):
    path = tf.train.Checkpoint(w=module(w=[3]).w, more=[tf.Variable(1.0)]).write(script.folder / "ckpt")
    with pytest.raises(ValueError, match=r"[Ss]hape"):
        tf.train.Checkpoint(w=module(w=[2]).w, more=[tf.Variable(1.0)]).read(path)
    assert failing(script.answer()) == [((2,), (3,))] and b"1234.5" not in script.files()[0].read_bytes()


@pytest.mark.parametrize(
    ("wanted", "check", "says"),
    [
        (lambda: {"model": module(a=[2], c=[3])}, "assert_existing_objects_matched", "c, which is stored as model/b"),
        (lambda: {"model": module(a=[2])}, "assert_consumed", "expect_partial"),
        (lambda: {"net": module(a=[2], b=[3])}, "assert_existing_objects_matched", "stored as model/a"),
        (lambda: {"root": module(a=[2], b=[3])}, "assert_consumed", "tf.train.Checkpoint(model=model)"),
    ],
)
def test_a_check_that_fails(script, wanted, check, says):
    path = tf.train.Checkpoint(model=module(a=[2], b=[3])).write(script.folder / "ckpt")
    status = tf.train.Checkpoint(**wanted()).read(path).expect_partial()
    assert not script.files()
    with pytest.raises(AssertionError):
        getattr(status, check)()
    assert says in script.finding()["message"]


def test_a_saver_is_held_to_its_own_variables(script):
    path = str(script.folder / "model.ckpt")
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(v1.get_variable("old/w", initializer=[1.0, 2.0]).initializer)
        v1.train.Saver().save(session, path)
    with tf.Graph().as_default(), v1.Session() as session:
        weights, _ = v1.get_variable("new/w", [2]), v1.get_variable("other", [7])
        v1.train.Saver()
        with pytest.raises(tf.errors.NotFoundError):
            v1.train.Saver([weights]).restore(session, save_path=path)
        answer = script.answer()
        assert [variable.name for variable in answer.variables] == ["new/w"]
        exec(answer.code, {"sess": session})
        assert session.run(weights).tolist() == [1, 2]


def test_errors_that_are_no_mismatch_pass_without_a_word(script, capfd):
    path = tf.train.Checkpoint(model=module(a=[2])).write(script.folder / "ckpt")
    wanted = tf.train.Checkpoint(model=module(a=[2], more=[3]))
    data = next(script.folder.glob("ckpt.data*"))
    data.write_bytes(b"\1" + data.read_bytes()[1:])
    for given in (script.folder / "none", script.folder, path):
        with pytest.raises(tf.errors.OpError):
            wanted.restore(given).expect_partial()
    assert not script.files() and "tfinspect" not in capfd.readouterr().err


def fail(script, size=3):
    path = tf.train.Checkpoint(model=module(a=[size])).write(script.folder / f"ckpt{size}")
    with pytest.raises(ValueError, match=r"[Ss]hape") as raised:
        tf.train.Checkpoint(model=module(a=[2])).read(path)
    return raised.value


def test_an_error_that_is_caught_is_no_error_finding(script):
    fail(script)
    script.end(ValueError("something else"))
    assert script.finding()["severity"] == "info"
    time = script.files()[0].stat().st_mtime
    write_journal(script.folder / "logs", [start(time=time - 9), End(time + 1, "exit", exit_code=1)])
    assert script.finding()["severity"] == "warning"


def test_of_many_failures_a_few_are_kept_and_the_one_that_ends_the_script(script):
    errors = [fail(script, size) for size in (3, 3, 4, 5, 6, 7)]
    assert len(script.files()) == 3
    script.end(SimpleNamespace(__cause__=errors[-1], args=()))
    assert script.finding()["severity"] == "error" and script.answer().path.endswith("ckpt7")


def test_a_later_run_that_works_ends_the_finding(script):
    script.end(fail(script))
    write_journal(script.folder / "logs", [start(time=script.files()[0].stat().st_mtime + 60)])
    assert script.finding() is None


def test_a_folder_that_cannot_be_written_leaves_the_error_and_the_answer(script, capfd):
    (script.folder / "logs").write_text("a file")
    assert "shape" in str(fail(script))
    printed = capfd.readouterr().err
    assert "1 of another shape" in printed and printed.count("warning") == 1


def test_under_run_the_script_ends_as_it_would_and_check_says_why(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    command = [*COMMAND, "run", "--logdir", "logs", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert done.returncode == 1 and "This restores all that fits" in done.stderr and "ValueError" in done.stderr
    assert "[checkpoint-mismatch]" in done.stderr and "uncaught-exception" not in done.stderr
    (tmp_path / "old.weights.h5").unlink()
    finding = findings_in(tmp_path / "logs")["checkpoint-mismatch"]
    assert (finding["severity"], finding["file"], finding["line"]) == ("error", str(tmp_path / "train.py"), 6)
