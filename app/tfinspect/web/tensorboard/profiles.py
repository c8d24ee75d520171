"""Keeps XProf's plugin, in the child process, from writing into the log directories.

XProf writes caches beside each profile that it opens, and writes through any link that has a cache's name. So it is
given a private folder in place of the log directory, with the same layout and a link to each profile. A profile in a
bucket is an empty file there until it is first opened.
"""

import copy
import os
import shutil
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from tensorboard.plugins.base_plugin import TBLoader

from tfinspect.logdir.for_tensorboard import find_captures
from tfinspect.logdir.local_copies import copy_out, is_url
from tfinspect.logdir.roots import Root
from tfinspect.model.problem import InputError, UnreachableError

#: XProf's package, and what it was called before.
_PACKAGES = ("xprof", "tensorboard_plugin_profile")
#: The first would record a profile into the private folder, where it is lost. The second writes where it is told to.
_WRITING_ROUTES = ("/capture_profile", "/generate_cache")
#: With these, a request has XProf open any folder and write its caches there.
_PATH_PARAMETERS = ("session_path", "run_path")
_REFUSAL = b"Inside tfinspect, XProf only shows the log directories. Start xprof itself to capture or open others.\n"


def confine_xprof(loaders: Sequence[Any], roots: Sequence[Root], folder: str) -> list[Any]:
    """TensorBoard's plugin loaders, with XProf's changed to work in this private folder."""
    mirror = _Mirror(roots, folder)
    return [_ConfinedLoader(loader, mirror) if _is_xprof(loader) else loader for loader in loaders]


def _is_xprof(loader: Any) -> bool:
    return type(loader).__module__.partition(".")[0] in _PACKAGES


class _Mirror:
    """A folder with links to the profiles below some roots, under the names of their runs."""

    def __init__(self, roots: Sequence[Root], folder: str) -> None:
        self.folder = folder
        self._roots = roots
        self._lock = threading.Lock()
        #: The files of each capture, by the folder that mirrors it.
        self._captures: dict[str, dict[str, Hashable]] = {}

    def refresh(self) -> None:
        """Adds the new captures. One that has changed or is gone loses its caches."""
        with self._lock:
            try:
                found = find_captures(self._roots)
            except UnreachableError:  # The dashboard says so, and the captures stay as they were.
                return
            captures = {os.path.join(self.folder, name): files for name, files in found.items()}
            for place, files in self._captures.items():
                if captures.get(place) != files:
                    shutil.rmtree(place, ignore_errors=True)
            for place, files in captures.items():
                if self._captures.get(place) != files:
                    os.makedirs(place, exist_ok=True)
                    for path in files:
                        _link_or_copy(path, os.path.join(place, os.path.basename(path)))
            self._captures = captures

    def fetch(self, xprof_run: str) -> None:
        """Copies a capture out of its bucket. XProf calls it by its run's name and its own: `train/2026_01_01`."""
        run, capture = os.path.split(xprof_run.rstrip("/"))
        place = os.path.join(self.folder, run, "plugins", "profile", capture)
        with self._lock:
            for path in self._captures.get(place, ()):
                target = os.path.join(place, os.path.basename(path))
                if is_url(path) and not os.path.getsize(target):  # noqa: TID251
                    copy_out(path, target)


def _link_or_copy(path: str, link: str) -> None:
    if is_url(path):
        Path(link).touch()
    elif os.name == "posix":
        os.symlink(path, link)
    else:  # On Windows, making a link takes a privilege.
        shutil.copyfile(path, link)


class _ConfinedLoader(TBLoader):  # type: ignore[misc]  # TensorBoard has no types.
    """Loads XProf's plugin with the mirror for its log directory."""

    def __init__(self, loader: Any, mirror: _Mirror) -> None:
        self._loader = loader
        self._mirror = mirror
        self.define_flags = loader.define_flags
        self.fix_flags = loader.fix_flags

    def load(self, context: Any) -> Any:
        context = copy.copy(context)  # The other plugins keep the real log directory.
        context.logdir = self._mirror.folder
        context.hide_capture_profile_button = True
        plugin = self._loader.load(context)
        if plugin is None:
            return None
        generate_runs = plugin.generate_runs

        def generate_fresh_runs() -> Iterator[str]:
            self._mirror.refresh()
            return generate_runs()

        routes = {route: _only_reading(route, app, self._mirror) for route, app in plugin.get_plugin_apps().items()}
        plugin.generate_runs = generate_fresh_runs
        plugin.get_plugin_apps = lambda: routes
        self._mirror.refresh()  # A page that was open before a restart asks for a profile without listing the runs.
        return plugin


def _only_reading(route: str, application: Callable[..., Any], mirror: _Mirror) -> Callable[..., Any]:
    """This WSGI application, without the requests that would write or reach outside the mirror."""

    def checked(environ: dict[str, Any], start_response: Any) -> Any:
        query = parse_qs(environ.get("QUERY_STRING", ""))
        if route in _WRITING_ROUTES or any(name in query for name in _PATH_PARAMETERS):
            start_response("403 Forbidden", [("content-type", "text/plain")])
            return [_REFUSAL]
        try:
            for run in query.get("run", ()):
                mirror.fetch(run)
        except InputError as error:
            start_response("502 Bad Gateway", [("content-type", "text/plain")])
            return [str(error).encode()]
        return application(environ, start_response)

    return checked
