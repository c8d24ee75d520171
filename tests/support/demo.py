"""Runs `tfinspect demo` to its end."""

import subprocess
import sys
from pathlib import Path

from tests.support.programs import Server, wait_for
from tfinspect.capture.demo.stories import STORIES

ROOT = Path(__file__).parents[2]
#: The finding that each story with a fault is about.
FINDINGS = {
    "wont_learn": "learning-rate",
    "not_a_number": "non-finite-weights",
    "slow_input": "input-bound",
    "wont_restore": "checkpoint-mismatch",
    "memory_hog": "out-of-memory",
}


def wait_for_training(server):
    """Waits until a demo has trained all that it will, and returns what it has said."""
    wait_for(lambda: "Training is over" in server.errors() or server.process.poll() is not None, seconds=280)
    assert server.process.poll() is None, server.errors()
    return server.errors()


def write_demo(folder):
    """Fills a folder with the runs of `own_logs`, and then with the demo's."""
    subprocess.run([sys.executable, "-m", "tests.support.own_logs", folder], cwd=ROOT, check=True)
    server = Server("--logdir", folder, "--no-tensorboard", command="demo")
    try:
        said = wait_for_training(server)
        assert "has failed" not in said, said
    finally:
        server.stop()


def leave_only(logdir, *names):
    """Takes the folders of all other stories in a log directory, so that a demo trains only these."""
    for story in STORIES:
        if story.name not in names:
            (logdir / story.name).mkdir(parents=True)
            (logdir / story.name / "taken").touch()
    return logdir
