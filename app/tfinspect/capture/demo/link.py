"""The server's side of the demo: it starts the trainer, hears what that is doing, and ends it."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tfinspect.capture.demo.stories import STORIES
from tfinspect.capture.demo.story_folder import StoryFolder
from tfinspect.formats.io.urls import is_url
from tfinspect.model.problem import InputError


def missing_stories(logdir: str) -> list[str]:
    """The names of the stories that are not complete in a log directory."""
    return [story.name for story in STORIES if StoryFolder(logdir, story).needs_training()]


def check_can_train(logdir: str) -> None:
    """Raises if no story could be trained into this folder or URL."""
    if importlib.util.find_spec("tensorflow") is None:
        cause = "it trains real models, and TensorFlow is not installed"
        raise InputError("demo", cause, "Run: pip install tensorflow")
    if is_url(logdir):
        from tfinspect.capture.upload.claims import check_writable

        check_writable(logdir)
        return
    try:
        os.makedirs(logdir, exist_ok=True)
        tempfile.TemporaryFile(dir=logdir).close()
    except OSError as error:
        raise InputError(logdir, f"it can't be written ({error.strerror})", "Pass another --logdir.") from error


@contextmanager
def training(logdir: str, on_end: Callable[[], None]) -> Iterator[Callable[[], str]]:
    """Trains the missing stories for as long as the block lasts. It gives a function that says what is being trained.

    The trainer stops when its stdin ends, so also if this process is killed. It has a session of its own, so that
    Ctrl-C can't interrupt its clearing up. `on_end` is called, in another thread, if it ends before the block does.
    """
    command = [sys.executable, "-m", "tfinspect.capture.demo.trainer", logdir]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    requests, answers = process.stdin, process.stdout
    assert requests and answers
    activity = "Starting to train…"

    def listen() -> None:
        nonlocal activity
        for line in answers:
            activity = line.decode().strip()
        process.wait()
        activity = ""
        if not requests.closed:
            on_end()

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        yield lambda: activity
    finally:
        requests.close()
        with suppress(KeyboardInterrupt):  # A second Ctrl-C ends only the waiting.
            listener.join()
