"""The process that trains the missing stories, one after the other, until its stdin ends.

It tells the user how it goes on stderr. Each line on its stdout says what it is doing now, for the dashboard.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfinspect.capture.demo.stories import SCRIPTS, STORIES, Story, written_by
from tfinspect.capture.demo.story_folder import UNFINISHED, StoryFolder
from tfinspect.capture.launch.script import write
from tfinspect.display.output import printable
from tfinspect.formats.io.urls import is_url
from tfinspect.model.problem import InputError

_LOOK_SECONDS = 0.1
_SHOWN_LINES_OF_FAILURE = 15


class _StoppedError(Exception):
    """The server has ended, and so must the training."""


class _FailedError(Exception):
    """A script did not end as its story has it. The message is the end of its output."""


class Trainer:
    """Trains stories into a log directory. Any thread may set `stop`."""

    def __init__(self, logdir: str) -> None:
        self.logdir = logdir
        self.stop = threading.Event()

    def train_missing(self) -> None:
        """A story that fails is told of, and the next one is trained."""
        for number, story in enumerate(STORIES, 1):
            try:
                self._train_if_missing(story, f"{number} of {len(STORIES)}")
            except _StoppedError:
                _say(f"  Stopped. {story.name} is trained again at the next start.")
                return
            except (_FailedError, InputError, OSError) as error:
                _say(f"  {story.name} has failed, and is trained again at the next start:")
                for line in str(error).splitlines()[-_SHOWN_LINES_OF_FAILURE:]:
                    _say(f"    {line}")

    def _train_if_missing(self, story: Story, position: str) -> None:
        folder = StoryFolder(self.logdir, story)
        with self._turn():
            if not folder.needs_training():
                return
            with suppress(OSError):  # The server was killed, which `stop` is about to say.
                os.write(sys.stdout.fileno(), f"Training {story.name} ({position})…\n".encode())
            _say(f"Training {story.name} ({position}): {story.about}")
            folder.clear()
            try:
                outcome = self._train_and_upload(folder) if is_url(self.logdir) else self._train(folder)
                folder.mark_complete()
            except BaseException:
                folder.clear()
                raise
        for line in outcome:
            _say(f"  {line}")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Waits while another demo trains in the same local folder, whose story would look as if cut off."""
        if self.stop.is_set():
            raise _StoppedError
        if is_url(self.logdir) or os.name != "posix":
            yield
            return
        os.makedirs(self.logdir, exist_ok=True)
        descriptor = os.open(self.logdir, os.O_RDONLY)
        try:
            while not _try_to_lock(descriptor):
                if self.stop.wait(_LOOK_SECONDS):
                    raise _StoppedError
            yield
        finally:
            os.close(descriptor)

    def _train_and_upload(self, folder: StoryFolder) -> list[str]:
        with tempfile.TemporaryDirectory(prefix="tfinspect-demo-") as scratch:
            local = StoryFolder(scratch, folder.story)
            outcome = self._train(local)
            names = local.files() - folder.files()
            names = {name for name in names if not os.path.basename(name).startswith(".") and not name.endswith(".pyc")}
            folder.mark_unfinished(names)
            for name in sorted(names):
                if self.stop.is_set():
                    raise _StoppedError
                folder.write(name, Path(local.path, name).read_bytes())
        return outcome

    def _train(self, folder: StoryFolder) -> list[str]:
        """Runs a story in a local folder, and returns a line for each of its findings."""
        story, earlier = folder.story, folder.files()
        scripts = set(story.files) - earlier
        folder.mark_unfinished(scripts)
        for name in scripts:
            folder.write(name, (SCRIPTS / name).read_bytes())
        logdir, script = (_short(os.path.join(folder.path, name)) for name in (story.run, story.files[0]))
        arguments = ["tfinspect", "run", *story.options, "--logdir", logdir, script]
        _say(f"  $ {shlex.join(arguments)}")
        return _outcome(folder, self._run([sys.executable, "-m", *arguments], folder, scripts, earlier))

    def _run(
        self, command: list[str], folder: StoryFolder, scripts: set[str], earlier: set[str]
    ) -> subprocess.CompletedProcess[bytes]:
        """Runs a command, and keeps the folder's list of our own files up to date.

        The watcher and the relay hold the command's output open, so once that has ended nothing more is written.
        """
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        output, listed = None, scripts
        try:
            while output is None:
                if self.stop.is_set():
                    process.kill()
                with suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=_LOOK_SECONDS)[0]
                new = folder.files() - earlier - {UNFINISHED}
                written = {name for name in new if written_by(process.pid).fullmatch(name.replace(os.sep, "/"))}
                if not written <= listed:
                    listed = listed | written
                    folder.mark_unfinished(listed)
        finally:
            process.kill()
        if self.stop.is_set():
            raise _StoppedError
        return subprocess.CompletedProcess(command, process.returncode, output)


def _outcome(folder: StoryFolder, done: subprocess.CompletedProcess[bytes]) -> list[str]:
    """A line for each warning and error of a story that has run. Raises if its script failed for another reason."""
    from tfinspect.queries.findings.check import check
    from tfinspect.queries.workspace import open_workspace

    workspace = open_workspace(folder.path)
    findings = [finding for finding in check(workspace).findings if finding.severity != "info"]
    has_failed_as_meant = done.returncode == 1 and folder.story.fails_with in {finding.id for finding in findings}
    if not workspace.state.runs or (done.returncode and not has_failed_as_meant):
        raise _FailedError(f"{done.stdout.decode(errors='replace')}The script's exit code was {done.returncode}.")
    lines = []
    for finding in findings:
        where = f", at {os.path.basename(finding.file)}:{finding.line}" if finding.file else ""
        lines.append(f"{finding.severity}: {finding.title}{where}")
    return lines or ["Nothing wrong found."]


def _try_to_lock(descriptor: int) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # This file system has no locks.
    return True


def _short(path: str) -> str:
    """A path as a user would type it."""
    whole = Path(path)
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)


def _say(line: str) -> None:
    write(f"{printable(line)}\n")


def main(logdir: str) -> None:
    trainer = Trainer(logdir)

    def stop_when_stdin_ends() -> None:
        os.read(sys.stdin.fileno(), 1)
        trainer.stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: trainer.stop.set())
    threading.Thread(target=stop_when_stdin_ends, daemon=True).start()
    trainer.train_missing()


if __name__ == "__main__":
    main(sys.argv[1])
