"""The process that uploads a staging folder. Like a watcher, it outlives whatever ends the training."""

import json
import os
import select
import shlex
import shutil
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from tfinspect.capture.console import reason_of
from tfinspect.capture.upload.claims import check_writable
from tfinspect.capture.upload.link import HURRY
from tfinspect.capture.upload.mirror import Mirror
from tfinspect.capture.upload.staging import Staging
from tfinspect.capture.watcher.main import stand_aside
from tfinspect.capture.watcher.voice import Voice
from tfinspect.model.problem import InputError

_LOOK_SECONDS = 0.5
#: At the end, uploads that fail are tried again for this long.
_PATIENCE_SECONDS = 60.0
#: A watcher takes less than this to tell of a death, so after that it is another process that keeps us waiting.
_WATCHER_SECONDS = 40.0


def main(descriptor: int, root: str) -> None:
    """Answers the command twice on its socket: when the URL has been checked, and when the upload has ended."""
    stand_aside()
    voice, staging, command = Voice(), Staging(root), socket.socket(fileno=descriptor)

    def say(text: str) -> None:
        voice.say([text])

    def answer(**fields: object) -> None:
        with suppress(OSError):  # It was killed.
            command.sendall(f"{json.dumps(fields)}\n".encode())

    try:
        staging.hold_for_uploader()
        check_writable(staging.read_plan().url)
    except InputError as error:
        answer(refusal=[error.file, error.cause, error.remedy])
        return
    answer(refusal=None)
    url = None
    try:
        mirror = Mirror(staging, say)
        _follow(mirror, staging, command, say)
        url = _complete(mirror, staging)
        if mirror.places.plan.places:
            say(f"the run is uploaded to {url}")
    except InputError as error:
        say(str(error))
    except Exception as error:
        say(str(incomplete(root, reason_of(error))))
    answer(url=url)
    os._exit(0)  # Python would wait for requests that have been given up on.


def upload_rest(root: str, say: Callable[[str], None]) -> str:
    """Completes an upload that has failed or was killed, in this process, and returns the run's URL."""
    staging = Staging(root)
    if not staging.exists():
        remedy = "Give the folder that `tfinspect run` named when its upload failed."
        raise InputError(root, "it is no staging folder of a run that was recorded for a bucket", remedy)
    lock = staging.hold_for_uploader()
    if lock is None:
        raise InputError(root, "it is being uploaded already", "Wait until that has ended, which removes the folder.")
    try:
        if staging.is_watched():
            raise InputError(root, "a training is still being recorded in it", "Upload it when that has ended.")
        check_writable(staging.read_plan().url)
        return _complete(Mirror(staging, say), staging)
    finally:
        os.close(lock)


def incomplete(root: str, cause: str) -> InputError:
    remedy = f"It is kept in this folder. To upload the rest: tfinspect upload {shlex.quote(root)}"
    return InputError(root, f"not all of the run is uploaded: {cause}", remedy)


def _follow(mirror: Mirror, staging: Staging, command: socket.socket, say: Callable[[str], None]) -> None:
    """Uploads until the command is done or dead, and then until the last watcher has written how its process ended."""
    while True:
        with suppress(InputError):  # The folder can't be read just now. If that lasts, the last look says so.
            mirror.look()
        if select.select([command], [], [], _LOOK_SECONDS)[0]:
            mirror.hurry()
            if not _is_told_to_hurry(command):
                break
    tell_at = time.monotonic() + _WATCHER_SECONDS
    while staging.is_watched():
        mirror.look()
        time.sleep(_LOOK_SECONDS)
        if time.monotonic() > tell_at:
            say("a process that the script has started is still being recorded, so the upload goes on.")
            tell_at = float("inf")


def _is_told_to_hurry(command: socket.socket) -> bool:
    with suppress(OSError):
        return command.recv(1) == HURRY
    return False


def _complete(mirror: Mirror, staging: Staging) -> str:
    if not mirror.finish(_PATIENCE_SECONDS):
        raise incomplete(staging.root, mirror.failure)
    if not staging.exists():
        cause = f"it was deleted during the run, so {mirror.places.url} has only what was uploaded before"
        raise InputError(staging.root, cause, "Set TFINSPECT_STAGING_DIR to a folder that nothing clears.")
    shutil.rmtree(staging.root, ignore_errors=True)
    return mirror.places.url
