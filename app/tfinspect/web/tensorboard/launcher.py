"""The child's own program: starts TensorBoard, says where, and lives only as long as its standard input is open.

It is run as a script, with `with-tensorflow` or `without-tensorflow`. The first line of its input is a `Launch`,
as JSON.
"""

import contextlib
import hmac
import json
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from tfinspect.logdir.roots import Root

#: Begins the line in which the child tells the server its URL.
READY = "tfinspect: TensorBoard is at "
SECRET_HEADER = "x-tfinspect-secret"
_BUCKET_THREADS = 16


@dataclass(frozen=True)
class Launch:
    """What the child is told. It comes through a pipe, because other users can read a command line."""

    #: Every request must carry it.
    secret: str
    #: The paths of the log directories, by name.
    roots: dict[str, str]
    #: A folder that only our user can enter, for links and caches.
    scratch: str
    #: Whether to use TensorBoard's data server, whose port is open to every user of the machine.
    fast: bool


def _end(scratch: str) -> NoReturn:
    """Removes the private folder, and ends this process and its children at once."""
    shutil.rmtree(scratch, ignore_errors=True)  # Removes the links, not what they point to.
    if os.name == "posix" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # The group holds just us and what TensorBoard has started.
    os._exit(1)


def _end_with_parent(pipe: int, scratch: str) -> None:
    """Waits until the pipe from the server closes, which the system does however that ends, SIGKILL included."""
    while os.read(pipe, 1024):
        pass
    _end(scratch)


def _stand_in_for_pkg_resources() -> None:
    """Supplies the two functions that older TensorBoards take from `pkg_resources`, which setuptools 81 may lack."""
    from tensorboard.version import VERSION

    def iter_entry_points(group: str) -> list[Any]:
        return [SimpleNamespace(load=point.load, resolve=point.load) for point in metadata.entry_points(group=group)]

    def parse_version(version: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", version)[:3]))

    if parse_version(VERSION) < (2, 21) and not find_spec("pkg_resources"):
        module = ModuleType("pkg_resources")
        vars(module).update(iter_entry_points=iter_entry_points, parse_version=parse_version)
        sys.modules["pkg_resources"] = module


def _requiring_secret(application: Callable[..., Any], secret: str) -> Callable[..., Any]:
    """This WSGI application, refusing every request that lacks the secret. Any user can connect to its port."""
    header = f"HTTP_{SECRET_HEADER.upper().replace('-', '_')}"

    def guarded(environ: dict[str, Any], start_response: Any) -> Any:
        if hmac.compare_digest(environ.get(header, "").encode(), secret.encode()):
            return application(environ, start_response)
        start_response("403 Forbidden", [("content-type", "text/plain")])
        return [b"Open TensorBoard through tfinspect.\n"]

    return guarded


def _start_tensorboard(launch: Launch) -> str:
    """Starts TensorBoard in a thread, and returns its URL."""
    from tensorboard import program

    from tfinspect.logdir.roots import Root
    from tfinspect.web.tensorboard.events import feed_python_loader
    from tfinspect.web.tensorboard.one_run import plugins_for_one_run
    from tfinspect.web.tensorboard.profiles import confine_xprof

    def guarded_server(application: Any, flags: Any) -> Any:
        return program.create_port_scanning_werkzeug_server(_requiring_secret(application, launch.secret), flags)

    roots = [Root(name, path) for name, path in launch.roots.items()]
    logdir = _one_logdir(roots, launch.scratch)
    feed_python_loader(roots, logdir)
    tensorboard = program.TensorBoard(plugins_for_one_run(roots), server_class=guarded_server)
    mirror = os.path.join(launch.scratch, "profiles")
    tensorboard.plugin_loaders = confine_xprof(tensorboard.plugin_loaders, roots, mirror)
    if any(root.is_remote for root in roots):  # Only we can read those, and mostly by waiting.
        loader = ["--load_fast=false", f"--max_reload_threads={_BUCKET_THREADS}"]
    else:  # With `auto` it goes on with the Python loader on a system that has no data server.
        loader = ["--load_fast=auto" if launch.fast else "--load_fast=false"]
    tensorboard.configure(argv=["tensorboard", "--host=127.0.0.1", "--port=0", *loader, f"--logdir={logdir}"])
    return tensorboard.launch()


def _one_logdir(roots: "list[Root]", scratch: str) -> str:
    """A folder in which each run lies under its name, which is where the projector and the data server look for it.

    For a run in a bucket it has only the copies that the projector needs.
    """
    local = [root for root in roots if not root.is_remote]
    folders = {root.name: os.path.dirname(root.path) if os.path.isfile(root.path) else root.path for root in local}
    if "" in folders:  # Only a lone log directory has no name.
        return folders[""]
    links = os.path.join(scratch, "logs")
    os.makedirs(links)
    for name, folder in folders.items():
        link = os.path.join(links, name)
        os.makedirs(os.path.dirname(link), exist_ok=True)
        with contextlib.suppress(OSError):  # Windows may forbid links, and then only the projector misses them.
            os.symlink(folder, link, target_is_directory=True)
    return links


def _main(launch: Launch) -> None:
    """Runs TensorBoard. It returns only if TensorBoard's data server ends."""
    os.umask(0o077)  # Whatever TensorBoard or a plugin writes holds the user's data.
    # On Windows, loading a library can wait for a read of the standard input, so the pipe is moved out of its way.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(pipe, launch.scratch), daemon=True).start()
    if sys.argv[1] == "without-tensorflow":
        sys.modules["tensorflow"] = None  # type: ignore[assignment]  # Makes its import fail, which saves 600 MB.
    _stand_in_for_pkg_resources()
    print(f"\n{READY}{_start_tensorboard(launch)}", flush=True)
    try:
        os.wait()
    except (ChildProcessError, AttributeError):  # It has no data server.
        threading.Event().wait()
    print("TensorBoard's data server ended.", flush=True)  # TensorBoard would carry on, with no data.


def _run_as_script() -> NoReturn:
    if sys.path and os.path.samefile(sys.path[0] or ".", os.path.dirname(__file__)):
        del sys.path[0]  # Our neighbours must not hide the modules that TensorBoard imports.
    launch = Launch(**json.loads(sys.stdin.buffer.readline()))
    try:
        _main(launch)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    _end(launch.scratch)


if __name__ == "__main__":
    _run_as_script()
