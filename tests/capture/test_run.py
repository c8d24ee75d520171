"""`tfinspect run`, held against plain `python`."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.programs import COMMAND, run, run_json
from tests.support.training import Captured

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
    assert sorted(theirs) == sorted(plain.stderr.splitlines()) and "native" in theirs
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
    assert "use tfinspect.profile()" in run("run", script(tmp_path, "import tensorflow"), cwd=tmp_path).stderr
    assert "there is no such script" in run("run", tmp_path / "absent.py", code=2).stderr
    assert "no range of steps" in run("run", "--profile-steps", "9:3", tmp_path / "train.py", code=2).stderr


def test_importing_tfinspect_loads_and_changes_nothing():
    check = "import os, sys; env = dict(os.environ); import tfinspect; print(env == os.environ, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "True False\n"


def test_ctrl_c_in_a_session_that_is_still_open(tmp_path):
    path = script(tmp_path, SESSION.replace("with tf.Session() as session:", "if session := tf.InteractiveSession():"))
    path.write_text(path.read_text() + "raise KeyboardInterrupt")
    done = subprocess.run([*COMMAND, "run", "--profile-steps", "1", path], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == -signal.SIGINT and "Slowest layers" in done.stderr
