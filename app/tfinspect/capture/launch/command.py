"""Replaces this process with the script's, so that signals, the exit code and the process id are simply its own."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from typing import NoReturn

from tfinspect.capture.capacity import allocator_settings
from tfinspect.capture.cluster import this_task
from tfinspect.capture.launch.children import variables_for, without_startup
from tfinspect.capture.launch.folder import RunFolder
from tfinspect.capture.launch.settings import RunOptions, Settings


def launch(arguments: list[str], folder: RunFolder, options: RunOptions) -> NoReturn:
    """Runs `python ARGUMENTS` with our hooks. Windows can't replace a process, so there it is a child."""
    if (task := this_task()) and task.has_peers:
        folder = replace(folder, task=task.name)
    relay = None
    if os.name == "posix":
        from tfinspect.capture.launch.channel import divert_output

        relay = divert_output(folder)
    environment = allocator_settings() | dict(os.environ)
    environment["PYTHONPATH"] = without_startup(environment.get("PYTHONPATH", ""))  # This may be a run inside a run.
    environment |= variables_for(Settings(options, folder, relay), environment)
    command = [sys.executable, *arguments]
    if os.name != "posix":
        signal.signal(signal.SIGINT, lambda *_: None)  # The script gets Ctrl-C too, and must have time to save.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


def launch_and_upload(arguments: list[str], url: str, name: str, options: RunOptions) -> NoReturn:
    """Runs the script as `launch` does, but as a child, and ends once its run is at the URL."""
    from tfinspect.capture.upload.link import NOT_UPLOADED, uploading

    with uploading(url, name) as upload:
        from tfinspect.capture.launch import parent  # Windows has been refused by now.

        code = parent.run_as_child(lambda: launch(arguments, upload.folder, options), on_signal=upload.hurry)
    parent.end_like(code or (0 if upload.url else NOT_UPLOADED))
