"""A command's side of an upload: it makes the staging folder, starts the uploader, and waits for it at the end."""

import json
import os
import shlex
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tfinspect.capture.launch.folder import RunFolder
from tfinspect.capture.launch.script import say
from tfinspect.capture.summing_up import detached
from tfinspect.capture.upload.staging import Plan, Staging
from tfinspect.model.problem import InputError

#: The only request. The end of the socket's stream says that the command is done, or dead.
HURRY = b"!"
#: The exit code of a command that went well but for its upload. In a container, the rest of the run is then lost.
NOT_UPLOADED = 2
_FOLDER_VARIABLE = "TFINSPECT_STAGING_DIR"
#: Its arguments are the socket's descriptor, the staging folder, and the folders to find packages in.
_PROGRAM = """# tfinspect's uploader
import sys
descriptor, root, *sys.path[:] = sys.argv[1:]
sys.modules["tensorflow"] = None
from tfinspect.capture.upload.uploader import main
main(int(descriptor), root)
"""


class Upload:
    """Begins to upload to a URL whatever is written into `folder`. Raises InputError if the URL can't be written."""

    def __init__(self, url: str, name: str) -> None:
        if os.name != "posix":
            raise InputError(url, "recording into a bucket needs Linux or macOS", "Record into a folder, and copy it.")
        plan = Plan(url, name, places={})
        staging = _new_staging(plan)
        self.folder = RunFolder(staging.folder_of(plan), name, time.time(), staging=staging.root)
        #: Where the run is, once all of it is uploaded.
        self.url: str | None = None
        try:
            self._socket = _start_uploader(staging.root)
            answer = self._next_answer()
            if answer is None:
                raise InputError(url, "the uploader did not start", f"See what `tfinspect ls {url}` says.")
            if answer["refusal"]:
                self._socket.close()
                raise InputError(*answer["refusal"])
        except BaseException:
            shutil.rmtree(staging.root, ignore_errors=True)
            raise

    def hurry(self) -> None:
        """Has all that is written so far sent at once."""
        with suppress(OSError):
            self._socket.send(HURRY, socket.MSG_DONTWAIT)

    def finish(self) -> None:
        """Waits until all is uploaded, or the uploader has said why not. Ctrl-C ends only the waiting."""
        root = self.folder.staging
        with self._socket:
            try:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_WR)
                answer = self._next_answer()
            except KeyboardInterrupt:
                say(f"the upload goes on in the background. {root} is removed when it is complete.")
                return
        if answer is None:
            say(f"the uploader was killed. To upload the rest of the run: tfinspect upload {shlex.quote(root)}")
        else:
            self.url = answer["url"]

    def _next_answer(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError), self._socket.makefile("rb", buffering=0) as answers:
            return json.loads(answers.readline())
        return None


@contextmanager
def uploading(url: str, name: str) -> Iterator[Upload]:
    upload = Upload(url, name)
    try:
        yield upload
    finally:
        upload.finish()


def _new_staging(plan: Plan) -> Staging:
    """A private folder that outlasts a reboot, or a temporary one for a user without a home, as in some containers."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    chosen = os.environ.get(_FOLDER_VARIABLE)
    parents = [chosen] if chosen else [os.path.join(state, "tfinspect", "uploads"), tempfile.gettempdir()]
    for parent in parents:
        staging = Staging(os.path.realpath(os.path.join(os.path.expanduser(parent), plan.name)))
        try:
            os.makedirs(staging.root, 0o700)
            staging.write_plan(plan)
            staging.is_watched()  # This fails on a file system without locks.
            return staging
        except OSError as error:
            cause = f"the run can't be kept here while it is uploaded ({error.strerror})"
    raise InputError(parent, cause, f"Set {_FOLDER_VARIABLE} to a folder on a local disk.")


def _start_uploader(root: str) -> socket.socket:
    ours, theirs = (detached.above_streams(end.detach()) for end in socket.socketpair())
    command = [sys.executable, "-I", "-c", _PROGRAM, str(theirs), root, *detached.package_folders()]
    try:
        detached.start_beside(command, dict(os.environ), [theirs], has_stderr=True)
    finally:
        os.close(theirs)
    return socket.socket(fileno=ours)
