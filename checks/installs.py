"""Installs what is committed as a wheel, an sdist and a git URL, and serves every page from outside the checkout.

Each goes into an environment with no TensorFlow, with the oldest that we support, and with the newest. With
TensorFlow it also trains the demo. Before all that, `make demo` is run in a fresh clone.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import httpx

from tests.support import programs
from tests.support.demo import FINDINGS, leave_only, wait_for_training
from tests.support.programs import Server, run, wait_for
from tfinspect.web.pages import VIEWS

ROOT = Path(__file__).resolve().parent.parent
UV = Path(sys.executable).with_name("uv")
GUARDED = ("tensorflow", "protobuf", "numpy", "keras", "tensorboard", "h5py", "ml-dtypes")
FIRST_FINDING_SECONDS = 30
TRAIN = """
import numpy, tensorflow as tf
model = tf.keras.Sequential([tf.keras.layers.Dense(4)])
model.compile("sgd", "mse")
model.fit(numpy.ones((640, 4)), numpy.ones((640, 4)), verbose=0)
"""


def call(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def versions(python):
    listed = json.loads(call(UV, "pip", "list", "--quiet", "--python", python, "--format", "json"))
    return {package["name"]: package["version"] for package in listed}


def check_serving():
    server = Server("--logdir", "logs").loaded()
    try:
        assets = {
            "static/vendor/plotly/plotly-basic.min.js",
            *(f"static/{p.relative_to('clone/static')}" for p in Path("clone/static").rglob("*.*")),
        }
        for view in VIEWS:
            page = server.http.get(view).raise_for_status().text
            assets |= set(re.findall(r'(?:href|src)="\./(static/[^"]+)"', page))
        for asset in assets:
            server.http.get(asset).raise_for_status()
        for route in ("ops", "timeline", "graph", "memory", "numerics", "findings"):
            assert server.api(route, run="slow")
        assert "input-bound" in server.http.get("api/v1/report").text
        assert "TensorBoard" in server.http.get("tensorboard/").raise_for_status().text
        wait_for(lambda: "loss" in server.http.get("tensorboard/data/plugin/scalars/tags").text)
    finally:
        server.stop()


def check_fresh_clone():
    """`make demo` installs, serves, shows a first finding with its line, and ends on Ctrl-C."""
    command = ["make", "--silent", "demo", f"PYTHON={sys.executable}", "ARGS=--port 0"]
    with subprocess.Popen(command, cwd="clone", stdout=subprocess.PIPE, text=True, start_new_session=True) as make:
        try:
            url = next(line.split()[-1] for line in make.stdout if line.startswith("tfinspect is at"))
            installed_at = Path("clone/.venv/.ready").stat().st_mtime

            def warnings():
                time.sleep(0.5)
                findings = httpx.get(f"{url}api/v1/findings", trust_env=False, timeout=60).json().get("findings", [])
                return [finding for finding in findings if finding["severity"] == "warning"]

            first = wait_for(warnings, seconds=120)[0]
            seconds = time.time() - installed_at
        finally:
            os.killpg(make.pid, signal.SIGINT)
    assert first["id"] == FINDINGS["wont_learn"] and first["file"].endswith("wont_learn.py"), first
    assert not call("git", "-C", "clone", "status", "--porcelain")
    print(f"fresh clone: the first finding came {seconds:.0f} s after the install", flush=True)
    assert seconds < FIRST_FINDING_SECONDS


def check_demo(logdir, stories):
    """Each of these stories gives its finding, at a line of its own script."""
    server = Server("--logdir", leave_only(logdir, *stories), "--no-tensorboard", command="demo")
    try:
        said = wait_for_training(server)
        assert "has failed" not in said, said
    finally:
        server.stop()
    for story in stories:
        findings = json.loads(call(*programs.COMMAND, "check", logdir / story, "--json", "--fail-on", "never"))
        files = {found["id"]: found["file"] for found in findings["findings"] if found["severity"] != "info"}
        if story in FINDINGS:
            assert (files.get(FINDINGS[story]) or "").endswith(f"{story}.py"), files
        else:
            assert not files, files


def check_environment(requirement, sources):
    call(UV, "venv", "--quiet", "--clear", "--seed", "--python", sys.executable, "environment")
    python = Path("environment/bin/python").absolute()
    programs.COMMAND[:] = [str(python.with_name("tfinspect"))]
    if requirement:
        call(UV, "pip", "install", "--quiet", "--python", python, "--upgrade", "setuptools", requirement)
    before = versions(python)
    for name, source in sources.items():
        call(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", source)
        after = versions(python)
        changed = {package: (old, after[package]) for package, old in before.items() if after[package] != old}
        assert not changed.keys() & set(GUARDED), changed
        check_serving()
        if requirement:
            run("run", "--logdir", f"trained-{name}-{before['tensorflow']}", "train.py")
            assert programs.run_json("ops", f"trained-{name}-{before['tensorflow']}")["ops"]
            stories = [*FINDINGS, "healthy"] if name == "wheel" else ["wont_learn"]
            check_demo(Path(f"demo-{name}-{before['tensorflow']}"), stories)
        else:
            for command in (["demo"], ["run", "train.py"]):
                assert "pip install" in run(*command, code=2).stderr
        print(
            f"{name}, TensorFlow {before.get('tensorflow', 'absent')}: it works; changed: {changed or 'nothing'}",
            flush=True,
        )
        call(python, "-m", "pip", "uninstall", "--quiet", "--yes", "tfinspect")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        call("git", "clone", "--quiet", ROOT, "clone")
        call(UV, "build", "--quiet", "--out-dir", "built", "clone")
        sources = {"wheel": next(Path("built").glob("*.whl")), "sdist": next(Path("built").glob("*.tar.gz"))}
        with tarfile.open(ROOT / "tests/recorded/slow_map.tar.xz") as archive:
            archive.extractall("logs/slow")
        Path("train.py").write_text(TRAIN)
        check_fresh_clone()
        for requirement in ("", "tensorflow==2.15.*", "tensorflow"):
            check_environment(requirement, sources | {"git": f"git+{Path('clone').absolute().as_uri()}"})


if __name__ == "__main__":
    main()
