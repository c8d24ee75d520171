"""Runs the manual's examples, in a folder that has the demo and a small `train.py`."""

import re
import shlex
import shutil
import subprocess

import pytest

from tests.support.programs import COMMAND
from tests.test_docs import PAGES, ROOT
from tfinspect.capture.demo.stories import STORIES

TRAIN = """
import numpy as np, tensorflow as tf
weights = tf.Variable(tf.ones([8, 1]))
model = tf.keras.Sequential([tf.keras.Input((8,)), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse", jit_compile=False)
x, y = np.ones((640, 8), "f") / 8, np.ones((640, 1), "f")
dataset = tf.data.Dataset.from_tensor_slices(x).batch(32)

@tf.function
def train_step(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(batch @ weights))
    weights.assign_sub(0.1 * tape.gradient(loss, weights))
    return loss

if __name__ == "__main__":
    model.fit(x, y, verbose=0)
"""
FIGURE = r"(?<![\w/])-?\d[\d,.]*(?:e-?\d+)?(?: [KMG]iB| [µm]?s\b| [kMGTP]\b)?"


def blocks(language):
    found = [
        pytest.param(text, id=f"{page.relative_to(ROOT)}-{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M))
        if language != "sh" or re.search("^tfinspect ", text, re.M)
    ]
    assert found
    return found


@pytest.fixture
def workspace(tmp_path, example, request, monkeypatch):
    """What `compare` says depends on how busy the machine was, so it gets committed recordings of the same stories."""
    folder = tmp_path / "tmp/demo"
    folder.mkdir(parents=True)
    if "tfinspect compare " in example:
        recorded = request.getfixturevalue("recorded")
        shutil.copytree(recorded / "fit", folder / "healthy/train")
        shutil.copytree(recorded / "slow_map", folder / "slow_input")
    else:
        for story in STORIES:  # The fixture has more than a user's demo does.
            (folder / story.name).symlink_to(request.getfixturevalue("demo") / story.name)
    for script in (ROOT / "app/tfinspect/capture/demo/scripts").glob("*.py"):
        shutil.copy(script, tmp_path)
    (tmp_path / "train.py").write_text(TRAIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    return tmp_path


def output_of(line):
    done = subprocess.run([*COMMAND, *shlex.split(line, comments=True)[1:]], capture_output=True, text=True)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return done.stderr if line.startswith("tfinspect run ") else done.stdout


def without_figures(line):
    """A line without its figures, its spacing, and the folders of a finding's file."""
    return re.sub(FIGURE, "#", re.sub("^At: .*/", "At: ", " ".join(line.split())))


@pytest.mark.parametrize("example", blocks("console"))
def test_a_command_prints_the_lines_that_are_shown_apart_from_their_figures(workspace, example):
    command, *shown = example.splitlines()
    printed = iter(map(without_figures, output_of(command.removeprefix("$ ")).splitlines()))
    for line in map(without_figures, shown):
        assert any(found.startswith(line[:-1]) if line.endswith("…") else found == line for found in printed), line


@pytest.mark.parametrize("example", blocks("sh"))
def test_commands_run_one_after_the_other(workspace, serve, example):
    for line in re.findall("^tfinspect .*", example, re.M):
        _, command, *arguments = shlex.split(line, comments=True)
        if command == "serve":
            assert serve(*arguments).loaded().runs()
        else:
            assert output_of(line)


@pytest.mark.parametrize("example", blocks("python"))
def test_python_runs_and_leaves_something_to_see(workspace, example, capsys):
    names = {"__name__": "example"}
    exec(f"import tfinspect\n{TRAIN}\n{example}", names)
    if "print(" in example:
        assert "does not restore" in capsys.readouterr().out
    else:
        assert any(path.stat().st_size for path in workspace.glob("[lt]*/[rs]*/*.*"))
    assert (workspace / "logs/run1/timeline.ctf.json").exists() == ("timeline=True" in example)
