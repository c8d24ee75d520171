"""`tfinspect run`, held against plain `python`."""

import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.programs import COMMAND, run, run_json
from tests.support.training import Captured
from tfinspect.capture.launch import patches
from tfinspect.capture.launch.folder import RunFolder
from tfinspect.capture.launch.script import Script
from tfinspect.capture.launch.settings import RunOptions, Settings

MIRROR = """
import os, sys, beside
print(__name__, __file__, sys.argv, sys.path, beside.VALUE, sys.stdin.read(), os.environ.get("PYTHONPATH"))
print([name for name in ("numpy", "tensorflow") if name in sys.modules], getattr(sys, "customized", None))
print("to stderr", sys.stderr.line_buffering, sys.stderr.write_through, file=sys.stderr)
os.write(2, b"native\\n")
"""
FIT = """
import hashlib, numpy as np, {keras} as keras
keras.utils.set_random_seed(0)
layers = keras.layers
model = keras.Sequential([keras.Input((8,)), layers.Dense(700), layers.Dropout(0.5), layers.Dense(1)])
model.compile("adam", "mse")
for epoch in range(2):
    model.fit(np.random.rand(128, 8), np.random.rand(128), 16, 1, 0)
print(hashlib.sha1(b"".join(weight.tobytes() for weight in model.get_weights())).hexdigest())
"""
#: Runs out of memory after a line of input, and ends when its input does.
FAILING = """
import os, sys
print("started", flush=True)
sys.stdin.readline()
os.write(2, f"bfc_allocator.cc:512] ran out of memory trying to allocate 2GiB for {sys.argv[1]}\\n".encode())
sys.stdin.read()
"""
SESSION = """
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
with tf.variable_scope("fc"):
    loss = tf.reduce_sum(tf.square(tf.get_variable("w", [50, 50])))
train = tf.train.AdamOptimizer().minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(6):
        train.run()
        loss.eval()
"""


def script(folder, text):
    (folder / "train.py").write_text(text)
    return folder / "train.py"


@pytest.mark.parametrize("ending", ["", "sys.exit(7)", "sys.exit('a message')", "1 / 0", "os.abort()"])
def test_a_script_sees_and_gives_what_it_does_under_python(tmp_path, ending):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/beside.py").write_text("VALUE = 42")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    script(tmp_path / "code", MIRROR + ending)
    arguments = ["code/train.py", "--logdir", "x", "--", "--help", "a b", ""]
    options = {"cwd": tmp_path, "input": "typed", "capture_output": True, "text": True}
    options["env"] = os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONUNBUFFERED": ""}
    plain = subprocess.run([sys.executable, *arguments], **options)
    ours = subprocess.run([*COMMAND, "run", *arguments], **options)
    assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)
    theirs = [line for line in ours.stderr.splitlines() if not line.startswith("tfinspect: nothing was captured")]
    assert theirs == plain.stderr.splitlines() and "native" in theirs
    assert ending or "never imported TensorFlow" in ours.stderr
    assert not (tmp_path / "tmp").exists()


def test_an_unchanged_keras_script(keras, tmp_path):
    path = script(tmp_path, FIT.format(keras=keras.__name__))
    done = run("run", "--logdir", tmp_path / "logs", "--profile-steps", "2:5", path)
    assert done.stdout == subprocess.run([sys.executable, path], capture_output=True, text=True).stdout
    captured = Captured(tmp_path / "logs")
    assert captured.steps == [2, 3, 4] and list(captured.scalars("loss")) == list(range(16))
    assert not run_json("memory", tmp_path / "logs")["replayed"]
    assert (16, 700) in {owner.shape for allocator in captured.profile.memory.allocators for owner in allocator.owners}
    assert done.stderr.count("tfinspect serve --logdir") == 1 and "warning" not in done.stderr.partition("tfinspect")[2]


@pytest.mark.long
def test_a_script_that_fits_one_batch_at_a_time_and_then_compiles_again(tmp_path):
    text = FIT.format(keras="keras").replace("range(2)", "range(14)").replace("16, 1, 0", "128, 1, 0")
    text += 'model.compile("sgd", "mse")\nmodel.fit(np.ones((64, 8)), np.ones(64), 16, 1, 0)'
    done = run("run", "--logdir", tmp_path / "logs", script(tmp_path, text))
    assert re.findall(r"traced (steps? [^.]+)", done.stderr) == ["step 0", "step 10", "steps 15 to 17"]
    assert len(list(tmp_path.glob("logs/*tfevents*"))) == 1


def test_a_script_that_redirects_its_stderr_or_survives_a_failed_allocation(tmp_path):
    harmless = "bfc_allocator.cc:296] ran out of memory trying to allocate 2GiB. This is not a failure"
    text = f"import os\nos.write(2, b'{harmless}\\n')\nos.dup2(os.open('log', os.O_CREAT | os.O_WRONLY), 2)\n1 / 0"
    run("run", script(tmp_path, text), cwd=tmp_path, code=1)
    assert "ZeroDivisionError" in (tmp_path / "log").read_text() and not list(tmp_path.rglob("out_of_memory.log"))


def test_an_unchanged_session_script(tmp_path):
    done = run("run", "--profile-steps", "3:5", script(tmp_path, SESSION), cwd=tmp_path)
    (logdir,) = (tmp_path / "tmp/summary").iterdir()
    captured = Captured(logdir)
    assert [source.name for source in captured.run.of_kind("profile")] == ["step3", "step4"]
    assert "fc/Square" in captured.graph.index and str(logdir) in done.stderr


def test_runs_that_start_in_one_second_get_a_folder_each(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import time; time.strftime = lambda *_: '20240712_120000'")
    path = script(tmp_path, FAILING)
    for name in "ab":
        run("run", path, name, cwd=tmp_path, input="", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert sorted(log.read_text()[-2] for log in tmp_path.glob("tmp/summary/*/out_of_memory.log")) == ["a", "b"]


def test_a_logdir_is_shared_only_by_runs_that_follow_one_another(tmp_path):
    logs, path = tmp_path / "logs", script(tmp_path, FAILING)

    def start(name):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([*COMMAND, "run", "--logdir", logs, path, name], **pipes, text=True)
        process.stdout.readline()
        return process

    first, beside, slow = start("a"), start("b"), start("c")
    assert not logs.exists()  # The script may want to create it.
    first.stdin.write("\n")
    first.stdin.flush()
    first.stderr.readline()
    said = beside.communicate()[1]
    first.communicate()
    slow.communicate()
    start("d").communicate()

    def names(log):
        return "".join(line[-1] for line in log.read_text().splitlines())

    assert names(logs / "out_of_memory.log") == "ad"
    inner = {names(log): str(log) for log in logs.glob("*/out_of_memory.log")}
    assert inner.keys() == {"b", "c"} and inner["b"] in said


@pytest.fixture
def hook_into(monkeypatch, tmp_path):
    """Patches a Keras in this process as `tfinspect run` does, until the test ends."""

    def hook(keras):
        monkeypatch.setattr(keras.Model, "fit", keras.Model.fit)
        monkeypatch.setattr(patches.restores, "patch", lambda *_: None)
        settings = Settings(RunOptions(steps="1000:1001"), RunFolder(str(tmp_path), "train", began=0))
        patches.patch(keras, Script(settings))

    return hook


@pytest.mark.parametrize("nan", [False, True])
def test_a_session_runs_although_our_recording_cannot_be_loaded(tf, monkeypatch, tmp_path, capfd, nan):
    class Session(tf.compat.v1.Session):
        pass

    monkeypatch.setitem(sys.modules, "tfinspect.capture.session", None)
    monkeypatch.setattr(patches.restores, "patch", lambda *_: None)
    module = SimpleNamespace(__name__="tensorflow", Session=Session, InteractiveSession=Session)
    patches.patch(module, Script(Settings(RunOptions(nan=nan), RunFolder(str(tmp_path), "train", began=0))))
    with tf.Graph().as_default(), Session() as session:
        assert [session.run(tf.constant(number)) for number in range(2)] == [0, 1]
    assert capfd.readouterr().err.count("the Session is not recorded") == 1


def small_model(keras):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def test_every_form_of_callbacks_does_what_it_does_without_us(keras, hook_into, tmp_path):
    class OwnList(keras.callbacks.CallbackList):
        pass

    model, x, y = small_model(keras), np.ones((2, 2)), np.ones(2)

    def outcomes():
        calls = []
        a, b = (keras.callbacks.LambdaCallback(on_epoch_end=lambda *_, name=name: calls.append(name)) for name in "ab")
        given = [a]
        lists = [kind([a], model=model) for kind in (keras.callbacks.CallbackList, OwnList)]
        for callbacks in (None, [], (), a, given, (b, a), [[a], (b,)], {"z": a, "y": b}, *lists):
            model.history = None
            history = model.fit(x, y, 2, 1, 0, callbacks)
            calls.append(history and history.epoch)
        model.fit(x=x, y=y, callbacks=given, verbose=0)
        return calls, len(given)

    alone = outcomes()
    hook_into(keras)
    assert outcomes() == alone
    assert list(Captured(tmp_path).scalars("loss")) == list(range(9))  # All but the two with a CallbackList.


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_a_keras_that_looks_at_each_callback_as_it_does_on_jax(hook_into, monkeypatch, tmp_path, capfd, backend):
    keras = pytest.importorskip("keras", minversion="3")
    monkeypatch.setattr("keras.src.backend.IS_THREAD_SAFE", True)
    monkeypatch.setattr(keras.backend, "backend", lambda: backend)
    hook_into(keras)
    model = small_model(keras)
    for _ in range(2):
        assert model.fit(np.ones((2, 2)), np.ones(2), verbose=0, callbacks=[keras.callbacks.History()]).epoch == [0]
    is_recorded = backend == "tensorflow"
    assert bool(list(tmp_path.glob("*tfevents*"))) == is_recorded
    assert capfd.readouterr().err.count("Keras runs on jax") == (0 if is_recorded else 1)


@pytest.mark.long
def test_an_interrupt_that_is_noticed_late_is_reported_once_and_keeps_its_status(tmp_path):
    stop = "keras.callbacks.LambdaCallback(on_train_batch_begin=lambda n, logs: n == 4 and signal.raise_signal(2))"
    start = "import signal, sys; sys.setprofile(lambda *_: None); signal.signal(2, signal.default_int_handler)\n"
    path = script(tmp_path, start + FIT.format(keras="keras").replace("16, 1, 0)", f"16, 1, 0, [{stop}])"))
    command = [*COMMAND, "run", "--logdir", tmp_path / "logs", "--profile-steps", "2:7", path]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr.count("traced steps 2 to 3")) == (-signal.SIGINT, 1)


def test_ctrl_c_saves_the_trace_and_ends_as_under_python(tmp_path):
    waiting = (
        "keras.callbacks.LambdaCallback(on_train_batch_begin=lambda n, logs: n == 4 and (print(flush=True), input()))"
    )
    path = script(tmp_path, FIT.format(keras="keras").replace("16, 1, 0)", f"16, 1, 0, [{waiting}])"))
    command = [*COMMAND, "run", "--logdir", tmp_path / "logs", "--profile-steps", "2:7", path]
    # A background job inherits a SIGINT that is ignored.
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert Captured(tmp_path / "logs").steps[:2] == [2, 3]


def test_the_allocators_dump_is_kept(tmp_path):
    path = script(tmp_path, "import tensorflow as tf\nprint(tf.zeros([8]))\ntf.random.uniform([512, 1024, 256])")
    environment = os.environ | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "256", "TF_CPP_MIN_LOG_LEVEL": "0"}
    done = subprocess.run(
        [*COMMAND, "run", "--logdir", tmp_path, path], capture_output=True, text=True, env=environment
    )
    kept = (tmp_path / "out_of_memory.log").read_text()
    assert done.returncode == 1 and "out_of_memory.log" in done.stderr
    for part in ("ran out of memory trying to allocate 512.00MiB", "Limit:", "shape[512,1024,256]"):
        assert part in kept and part in done.stderr


def test_what_was_not_captured_is_explained(tmp_path):
    assert "with tfinspect.profile()" in run("run", script(tmp_path, "import tensorflow"), cwd=tmp_path).stderr
    assert "there is no such script" in run("run", tmp_path / "absent.py", code=2).stderr
    assert "no range of steps" in run("run", "--profile-steps", "9:3", tmp_path / "train.py", code=2).stderr


def test_importing_tfinspect_loads_and_changes_nothing():
    check = "import os, sys; env = dict(os.environ); import tfinspect; print(env == os.environ, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "True False\n"


@pytest.mark.long
def test_ctrl_c_in_a_session_that_is_still_open(tmp_path):
    path = script(tmp_path, SESSION.replace("with tf.Session() as session:", "if session := tf.InteractiveSession():"))
    path.write_text(path.read_text() + "raise KeyboardInterrupt")
    done = subprocess.run([*COMMAND, "run", "--profile-steps", "1", path], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == -signal.SIGINT and "Slowest layers" in done.stderr
