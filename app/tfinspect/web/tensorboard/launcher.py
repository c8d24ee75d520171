"""The child's own program: starts TensorBoard, says where, and lives only as long as its standard input is open.

Run as a script with `with-tensorflow` or `without-tensorflow`, then TensorBoard's arguments.
"""

import os
import signal
import sys
import threading
from typing import NoReturn

READY = "tfinspect: TensorBoard is at "


def _end() -> NoReturn:
    if os.name == "posix" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # The group holds just us and TensorBoard's data server.
    os._exit(1)


def _end_with_parent() -> None:
    # The system closes the pipe however the parent ends, SIGKILL included.
    while os.read(0, 1024):
        pass
    _end()


def _main() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.argv[1] == "without-tensorflow":
        sys.modules["tensorflow"] = None  # type: ignore[assignment]  # Makes its import fail, which saves 600 MB.

    from tensorboard import program

    tensorboard = program.TensorBoard()
    tensorboard.configure(argv=["tensorboard", *sys.argv[2:]])
    print(f"\n{READY}{tensorboard.launch()}", flush=True)
    try:
        os.wait()
    except (ChildProcessError, AttributeError):  # It has no data server on this system, or for these arguments.
        threading.Event().wait()
    print("TensorBoard's data server ended.", flush=True)  # TensorBoard would carry on, with no data.
    _end()


if __name__ == "__main__":
    if sys.path and os.path.samefile(sys.path[0] or ".", os.path.dirname(__file__)):
        del sys.path[0]  # Our neighbours must not hide the modules that TensorBoard imports.
    _main()
