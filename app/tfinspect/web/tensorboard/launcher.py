"""The child's own program: starts TensorBoard, says where, and lives only as long as its standard input is open.

It is run as a script, with `with-tensorflow` or `without-tensorflow`. The first line of its input is JSON: the `secret`
that every request must carry, and the log `folders` by name.
"""

import hmac
import json
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from importlib import metadata
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

READY = "tfinspect: TensorBoard is at "
SECRET_HEADER = "x-tfinspect-secret"
_scratch_folders: list[str] = []


def _end() -> NoReturn:
    for folder in _scratch_folders:
        shutil.rmtree(folder, ignore_errors=True)  # Removes the links, not what they point to.
    if os.name == "posix" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # The group holds just us and TensorBoard's data server.
    os._exit(1)


def _end_with_parent(pipe: int) -> None:
    # The system closes the pipe however the parent ends, SIGKILL included.
    while os.read(pipe, 1024):
        pass
    _end()


def _stand_in_for_pkg_resources() -> None:
    """Older TensorBoards take these two things from it, and setuptools 81 and later may not have it."""
    from tensorboard.version import VERSION

    def iter_entry_points(group: str) -> list[Any]:
        return [SimpleNamespace(load=point.load, resolve=point.load) for point in metadata.entry_points(group=group)]

    def parse_version(version: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", version)[:3]))

    if parse_version(VERSION) < (2, 21) and not find_spec("pkg_resources"):
        module = sys.modules["pkg_resources"] = ModuleType("pkg_resources")
        vars(module).update(iter_entry_points=iter_entry_points, parse_version=parse_version)


def _launch(secret: str, *arguments: str) -> str:
    from tensorboard import program

    def guarded_server(application: Any, flags: Any) -> Any:
        def guard(environ: dict[str, Any], start_response: Any) -> Any:
            given = environ.get(f"HTTP_{SECRET_HEADER.upper().replace('-', '_')}", "")
            if hmac.compare_digest(given.encode(), secret.encode()):
                return application(environ, start_response)
            start_response("403 Forbidden", [("content-type", "text/plain")])
            return [b"Open TensorBoard through tfinspect.\n"]

        return program.create_port_scanning_werkzeug_server(guard, flags)

    tensorboard = program.TensorBoard(server_class=guarded_server)
    tensorboard.configure(argv=["tensorboard", "--host=127.0.0.1", "--port=0", *arguments])
    return tensorboard.launch()


def _launch_on(folders: dict[str, str], secret: str) -> str:
    """Makes TensorBoard name the runs as we do."""
    if "" in folders:
        return _launch(secret, f"--logdir={folders['']}")
    try:
        # Only TensorBoard's fast loader follows links, and it takes only one folder.
        _scratch_folders.append(links := tempfile.mkdtemp(prefix="tfinspect-"))
        for name, folder in folders.items():
            os.makedirs(os.path.dirname(link := os.path.join(links, name)), exist_ok=True)
            os.symlink(folder, link, target_is_directory=True)
        return _launch(secret, f"--logdir={links}", "--load_fast=true")
    except (OSError, SystemExit):
        return _launch(secret, "--logdir_spec=" + ",".join(f"{name}:{folder}" for name, folder in folders.items()))


def _main() -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    # On Windows, loading a library can wait for a read of the standard input, so the pipe is moved out of its way.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True).start()
    if sys.argv[1] == "without-tensorflow":
        sys.modules["tensorflow"] = None  # type: ignore[assignment]  # Makes its import fail, which saves 600 MB.
    _stand_in_for_pkg_resources()
    print(f"\n{READY}{_launch_on(settings['folders'], settings['secret'])}", flush=True)
    try:
        os.wait()
    except (ChildProcessError, AttributeError):  # It has no data server on this system, or for these arguments.
        threading.Event().wait()
    print("TensorBoard's data server ended.", flush=True)  # TensorBoard would carry on, with no data.


if __name__ == "__main__":
    if sys.path and os.path.samefile(sys.path[0] or ".", os.path.dirname(__file__)):
        del sys.path[0]  # Our neighbours must not hide the modules that TensorBoard imports.
    try:
        _main()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    _end()
