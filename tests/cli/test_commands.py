import csv
import io
import math
import os
import subprocess
import sys

import pytest

from tests.support import profiles
from tests.support.events import NAME, header, scalars, write
from tests.support.programs import run, run_json, run_process


def test_ls(demo):
    runs = {item["name"]: item for item in run_json("ls", demo)["runs"]}
    train = runs["session/train"]
    assert train["scalars"] == {"accuracy": 500, "loss": 500}
    assert [profile["name"] for profile in train["profiles"]] == [f"step{n}99" for n in range(5)]
    assert [checkpoint["name"] for checkpoint in train["checkpoints"]] == ["model.ckpt-249", "model.ckpt-499"]
    assert [graph["name"] for graph in train["graphs"]] == ["graph", "model.ckpt-249.meta", "model.ckpt-499.meta"]
    assert train["problems"] == []
    assert "model.ckpt-499" in run("ls", demo).stdout


def test_scalars_prints_every_point_in_each_form(tmp_path):
    values = {0: 0.5, 1: math.nan, 2: math.inf, 3: -math.inf}
    write(tmp_path / NAME, header() + scalars([0, 1, 2, 3, 0], value=values.get))
    wanted = [0.5, "NaN", "Infinity", "-Infinity", 0.5]
    assert [point["value"] for point in run_json("scalars", tmp_path, "--tag", "loss")["points"]] == wanted
    rows = list(csv.DictReader(io.StringIO(run("scalars", tmp_path, "--tag", "loss", "--csv").stdout)))
    assert [row["value"] for row in rows] == list(map(str, wanted))
    assert "5 points" in run("scalars", tmp_path, "--tag", "loss").stdout


def test_without_a_run_the_newest_is_taken_and_named(tmp_path):
    for name, wall_time in (("new", 1.8e9), ("old", 1.6e9)):
        write(tmp_path / name / NAME, header(wall_time) + scalars([1], wall_time=wall_time))
    assert run_json("scalars", tmp_path, "--tag", "loss")["run"] == "new"


def test_graph(mnist):
    node = run_json("graph", mnist, "--node", "hidden1/Relu:0")
    assert (node["op"], node["inputs"]) == ("Relu", ["hidden1/add"]) and "hidden2/matmul" in node["recipients"]
    assert "cross_entropy/" in run("graph", mnist).stdout
    assert "Recipients (3)" in run("graph", mnist, "--node", "hidden1/Relu").stdout


def test_ops_and_memory(tmp_path):
    profiles.write_run(tmp_path, step1=profiles.gpu_step(), step2=profiles.gpu_step())
    newest, merged = run_json("ops", tmp_path), run_json("ops", tmp_path, "--profile", "step*")
    assert (newest["profile"], newest["kernel_us"], merged["kernel_us"]) == ("step2", 1400, 2800)
    assert "900 µs" in run("ops", tmp_path).stdout
    assert next(csv.DictReader(io.StringIO(run("ops", tmp_path, "--csv").stdout)))["name"] == "conv/Conv2D"
    assert run_json("memory", tmp_path)["allocators"][0]["peak_bytes"] == 9512
    assert "13.8 KiB of traced blocks" in run("memory", tmp_path).stdout


def test_ckpt_ls_counts_the_nans_of_a_run_that_blew_up(tf, demo):
    good, bad = (run_json("ckpt", "ls", demo / "diverging" / name, "--stats") for name in ("ckpt-200", "ckpt-300"))
    tensor = good["tensors"][0]
    wanted = tf.train.load_variable(str(demo / "diverging/ckpt-200"), tensor["key"])
    assert (tensor["name"], tensor["max"], tensor["nan"]) == ("hidden/kernel", wanted.max(), 0)
    assert bad["tensors"][0]["nan"] > 0
    assert "hidden/kernel" in run("ckpt", "ls", demo / "diverging", "--stats").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ls", "absent"], "absent: it does not exist"),
        (["ls", "empty"], "empty: it is empty"),
        (["ls", "notes.txt"], "notes.txt: it is no file that tfinspect reads"),
        (["ls", "s4://bucket/logs"], "no driver knows s4://"),
        (["scalars", ".", "--tag", "los"], "no scalar tag “los”. It has: loss"),
        (["scalars", ".", "--tag", "loss", "--run", "x"], "no run “x”"),
        (["graph", "."], "holds no graph"),
        (["ops", "."], "holds no profile"),
        (["ckpt", "ls", "."], "holds no checkpoint"),
    ],
)
def test_unusable_input_is_exit_2_with_the_cause(tmp_path, monkeypatch, arguments, message):
    write(tmp_path / NAME, header() + scalars([1]))
    write(tmp_path / "empty", b"")
    write(tmp_path / "notes.txt", b"hello")
    monkeypatch.chdir(tmp_path)
    done = run(*arguments, "--json", code=2)
    assert message in done.stderr and done.stdout == ""


def test_a_process_ends_with_the_code_and_the_output_that_a_call_gives(tmp_path):
    """Most tests call commands in their own process, and this holds that against the real thing."""
    write(tmp_path / NAME, header() + scalars([1], value=lambda step: math.nan))
    for command, code in (("nan", 1), ("graph", 2)):
        called, started = run(command, tmp_path, code=code), run_process(command, tmp_path, code=code)
        assert (called.stdout, called.stderr) == (started.stdout, started.stderr) != ("", "")


def test_a_damaged_file_is_a_listed_problem_not_a_failure(tmp_path):
    write(tmp_path / "bad" / NAME, b"\x01" * 500)
    assert run_json("ls", tmp_path)["runs"][0]["problems"][0]["file"] == f"bad/{NAME}"


def test_names_stay_text_in_the_terminal_and_in_csv(tmp_path):
    calls = [profiles.call("=cmd()\x1b[2J汉", 0, 5)]
    profiles.write_run(tmp_path, step1=profiles.run_metadata({profiles.GPU_EXECUTOR: calls}))
    assert "=cmd()\\x1b[2J汉" in run("ops", tmp_path).stdout
    assert "\n'=cmd()\\x1b[2J汉," in run("ops", tmp_path, "--csv").stdout
    assert "=cmd()" in run("ops", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


def test_no_command_imports_tensorflow(mnist):
    script = "import sys, tfinspect.cli.main as m\ntry: m.main()\nfinally: print('tensorflow' in sys.modules)"
    for command in (["ls"], ["graph"], ["ops"], ["memory"], ["ckpt", "ls", "--stats"]):
        done = subprocess.run(
            [sys.executable, "-c", script, *command, mnist], capture_output=True, text=True, check=True
        )
        assert done.stdout.endswith("False\n")


@pytest.mark.parametrize("command", [["demo"], ["run", "sitecustomize.py"]])
def test_a_command_that_needs_tensorflow_says_how_to_get_it(tmp_path, command):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    said = run(*command, code=2, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stderr
    assert "pip install tensorflow" in said
