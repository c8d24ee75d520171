"""What the user has asked a recording for."""

import os
import re
from dataclasses import dataclass

from tfinspect.capture import schedule
from tfinspect.capture.cluster import with_task
from tfinspect.formats.io.urls import clean_url, is_url
from tfinspect.model.problem import InputError

_HOW_TO_UPLOAD = (
    "To record into a bucket, leave this recorder out and start the script as `tfinspect run --logdir URL SCRIPT`, "
    "with --nan for a guard. Or record into a folder, and copy it afterwards."
)
#: What `pathlib` makes of a URL.
_COLLAPSED_URL = re.compile(r"[a-zA-Z][\w+.-]+:/(?!/)")


def chosen_place(logdir: str) -> str:
    """A `--logdir` as a URL, or as an absolute path, since the program may change its directory."""
    if _COLLAPSED_URL.match(logdir):
        clean_url(logdir.replace(":/", "://", 1))  # One with a secret in it is refused without being repeated.
        raise InputError(logdir, "it looks like a URL that has lost a slash", "Write it with ://, and not as a Path.")
    place = clean_url(logdir) if is_url(logdir) else logdir
    return place if is_url(place) else os.path.abspath(os.path.expanduser(place))


def needs_upload(place: str) -> bool:
    """Whether a place that `chosen_place` has given is elsewhere than in a local folder."""
    return is_url(place)


def local_folder(logdir: str | os.PathLike[str]) -> str:
    """Returns the folder as an absolute path. One of several workers gets its own folder inside it.

    It refuses a URL: a recorder inside a program has no command that would wait for the upload when that has died.
    """
    try:
        path = chosen_place(os.fspath(logdir))
    except InputError as error:
        raise ValueError(f"{error.file} is not a local folder: {error.cause}. {_HOW_TO_UPLOAD}") from None
    if is_url(path):
        raise ValueError(f"{path} is not a local folder. {_HOW_TO_UPLOAD}")
    return with_task(path)


def note_source_choice(source: bool) -> None:
    """Takes the `source` argument of a callback or the like. False holds for the rest of the process."""
    if not source:
        from tfinspect.capture.whole_run.source_lines import keep_no_source  # It would slow the start of every run.

        keep_no_source()


@dataclass(frozen=True)
class Options:
    """ProfileCallback describes the first four."""

    logdir: str
    steps: range | None = None
    timeline: bool = False
    replay: bool = True
    #: Whether the script doesn't know about us. Its stdout is then left alone, and `tfinspect run` has the last word.
    is_launched: bool = False
    #: Such as `model_2: `, for the closing lines of a script that has several runs.
    name_prefix: str = ""

    @classmethod
    def of(
        cls, logdir: str | os.PathLike[str], steps: schedule.Steps | None, timeline: bool, replay: bool, source: bool
    ) -> "Options":
        """Checks the user's arguments, so that a mistake raises before the training begins."""
        wanted = None if steps is None else schedule.parse_steps(steps)
        note_source_choice(source)
        return cls(local_folder(logdir), wanted, timeline, replay)
