"""Records one cell of a notebook as `tfinspect run` records a script, and then takes everything off again.

It imports no TensorFlow before the cell does, which may first set variables that TensorFlow reads.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType, TracebackType
from typing import Any

from tfinspect.capture.console import Console
from tfinspect.capture.launch import patches
from tfinspect.capture.launch.folder import RunFolder, unique_name
from tfinspect.capture.launch.hooks import RECORDED, AfterImport, has_imported_tensorflow
from tfinspect.capture.launch.script import Script
from tfinspect.capture.launch.settings import RunOptions, Settings
from tfinspect.capture.options import chosen_place, needs_upload
from tfinspect.capture.upload import staging
from tfinspect.capture.upload.link import Upload
from tfinspect.capture.whole_run import observer
from tfinspect.capture.whole_run.source_lines import keep_no_source

_NOT_ALL = "not all of the cell is recorded"


def is_being_recorded() -> bool:
    """Whether `tfinspect run` or a cell's recording is at work in this process."""
    return any(isinstance(finder, AfterImport) for finder in sys.meta_path)


class Cell(Script):
    """Records what runs in its `with` block, in a new folder inside `logdir`.

    It raises ValueError for a bad option, and InputError for a URL that can't be written.
    """

    is_whole_process = False

    def __init__(self, file: str, logdir: str, name: str, options: RunOptions) -> None:
        if not name or os.path.basename(name) != name or name.startswith("."):
            raise ValueError(f"“{name}” can't begin a folder's name. Give --name a plain word, and --logdir the path.")
        name = unique_name(f"{name}.py")
        place = os.path.join(chosen_place(logdir), name)
        #: For a URL. It is for the caller to `finish`, once it has read the run.
        self.upload = Upload(place, name) if needs_upload(place) else None
        super().__init__(Settings(options, self.upload.folder if self.upload else RunFolder(place, name, time.time())))
        #: The file that the cell's code is compiled as.
        self._file = file
        self._console = Console()
        self._undo = ExitStack()
        self._patched: set[str] = set()
        self._is_following = False
        #: What ends each loop that is still open when the cell does.
        self._endings: dict[Callable[[], None], None] = {}
        #: Whether an exception has ended the cell.
        self._has_failed = False

    @property
    def has_failed(self) -> bool:
        return self._has_failed

    def at_end_of_child(self, end: Callable[[], None], is_last: bool = False) -> None:
        """A cell, too, ends without Python's exit handlers."""
        self._endings[end] = None

    def __enter__(self) -> None:
        if not self.options.keeps_source:
            keep_no_source()
        finder = AfterImport(dict.fromkeys(RECORDED, self._patch))
        sys.meta_path.insert(0, finder)
        self._undo.callback(sys.meta_path.remove, finder)
        self._undo.callback(staging.use, "")
        _running.append(self)
        self._undo.callback(_running.remove, self)
        try:
            for module in filter(None, map(sys.modules.get, RECORDED)):
                self._patch(module)
        except BaseException:
            self._undo.close()
            raise

    def _patch(self, module: ModuleType) -> None:
        with self._console.shield(_NOT_ALL):
            if module.__name__ not in self._patched:
                self._patched.add(module.__name__)
                self._patch_once(module)
            if has_imported_tensorflow():
                if not self._is_following:
                    self._follow()
                patches.add_all_taps()

    def _patch_once(self, module: ModuleType) -> None:
        if module.__name__ == "tensorflow":
            v1 = module.compat.v1
            self._restore_later(v1.Session, "run")
            self._restore_later(v1.InteractiveSession, "run")
            patches.patch_sessions(v1, self)
        else:
            self._restore_later(module.Model, "fit")
            patches.patch_fit(module, self)

    def _restore_later(self, owner: Any, name: str) -> None:
        if name in vars(owner):
            self._undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            self._undo.callback(_remove_own, owner, name)

    def _follow(self) -> None:
        from tfinspect.capture.found_loops.finder import LoopFinder
        from tfinspect.capture.keras_loops import failed_fits
        from tfinspect.capture.taps import activity, install

        self._is_following = True
        failed_fits.finish_all()
        self._undo.enter_context(install.taps())
        for start_afresh in (activity.start_afresh, observer.start_afresh):
            start_afresh()
            self._undo.callback(start_afresh)
        self._undo.callback(activity.this_threads_activity().end_validation)
        observer.the_observer().watch_process(self.folder, is_child=False, cell_file=self._file)
        activity.Activity.finder = LoopFinder(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if os.getpid() != self.pid:
            return
        self._has_failed = error is not None
        with self._undo, ExitStack() as endings, self._console.shield(_NOT_ALL):
            if self._is_following:
                endings.callback(observer.the_observer().end_process, error, is_process_ending=False)
            for end in self._endings:
                end()
            self.note_error(error)
            self._endings.clear()


def _remove_own(owner: Any, name: str) -> None:
    if name in vars(owner):
        delattr(owner, name)


_running: list[Cell] = []


def _leave_fork_alone() -> None:
    """A fork of the kernel would record into the kernel's own files."""
    for cell in list(_running):
        cell._undo.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_fork_alone)
