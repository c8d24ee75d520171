"""The runs of `tfinspect demo`. Each story trains in a process of its own, so the server never loads TensorFlow."""

import importlib.util
import os
import subprocess
import sys
import tempfile

from tfinspect.formats.io import folders
from tfinspect.formats.io.urls import is_url
from tfinspect.model.problem import InputError

#: Each story's module and folder name, and what it shows.
STORIES = {
    "session": "a tf.compat.v1 classifier with name scopes, traced steps and a Saver",
    "diverging": "a custom loop that blows up, and is restarted from a checkpoint",
    "wont_restore": "a fine-tuning job whose model no longer fits its pretrained checkpoint",
    "not_a_number": "a Keras layer whose gradient becomes NaN, caught by NanGuard",
    "wont_learn": "a Keras classifier whose learning rate kills its ReLUs, recorded by tfinspect run",
    "memory_hog": "a custom loop that keeps tensors until it runs out of memory",
    "healthy": "a Keras CNN trained with fit(), with nothing wrong",
    "slow_input": "the same CNN, fed by a Python function that denoises one image at a time",
}
#: These know nothing of tfinspect. The others record themselves into the folder that they are given.
_PLAIN_SCRIPTS = ("wont_learn",)


def train_missing_stories(logdir: str) -> None:
    """A story whose folder exists is kept. Each is moved into place when complete, so none is ever half there."""
    missing = [story for story in STORIES if not folders.exists(os.path.join(logdir, story))]
    if missing and importlib.util.find_spec("tensorflow") is None:
        raise InputError(
            "demo", "it trains real models, and TensorFlow is not installed", "Run: pip install tensorflow"
        )
    for story in missing:
        print(f"Training {story}: {STORIES[story]} …", file=sys.stderr, flush=True)
        if is_url(logdir):
            _train_and_upload(story, f"{logdir}/{story}")
        else:
            _train_into(story, logdir)


def _train_into(story: str, logdir: str) -> None:
    try:
        os.makedirs(logdir, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".training-", dir=logdir) as scratch:
            _train(story, os.path.join(scratch, story))
            os.rename(os.path.join(scratch, story), os.path.join(logdir, story))
    except OSError as error:
        raise InputError(logdir, f"it can't be written ({error.strerror})", "Pass another --logdir.") from error


def _train_and_upload(story: str, url: str) -> None:
    from tfinspect.capture.launch.folder import unique_name
    from tfinspect.capture.upload.link import uploading

    with uploading(url, unique_name(story)) as upload:
        _train_into(story, upload.folder.staging)
    if upload.url is None:
        raise InputError(url, "not all of it is uploaded, as is said above", "Complete that, and start the demo again.")


def _train(story: str, folder: str) -> None:
    module = f"{__name__}.{story}"
    arguments = ["tfinspect", "run", "--logdir", folder, "-m", module] if story in _PLAIN_SCRIPTS else [module, folder]
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=os.path.dirname(folder))
    if done.returncode:
        print(done.stderr[-3000:], file=sys.stderr)
        raise InputError("demo", f"training {story} failed as shown above", "Check that TensorFlow works here.")
