"""Installs what is committed as a wheel, an sdist and a git URL, and serves every page from outside the checkout.

Each goes into an environment with no TensorFlow, with the oldest that we support, and with the newest.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import programs
from tests.support.programs import Server, run, wait_for
from tfinspect.web.pages import VIEWS

ROOT = Path(__file__).resolve().parent.parent
UV = Path(sys.executable).with_name("uv")
GUARDED = ("tensorflow", "protobuf", "numpy", "keras", "tensorboard", "h5py", "ml-dtypes")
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
        for requirement in ("", "tensorflow==2.15.*", "tensorflow"):
            check_environment(requirement, sources | {"git": f"git+{Path('clone').absolute().as_uri()}"})


if __name__ == "__main__":
    main()
