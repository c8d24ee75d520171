"""Lets a URL choose the run on TensorBoard's Graphs and Debugger V2 pages, in the child process.

Graphs opens its first run whatever the URL says, and Debugger V2 reads only a dump at the top of the log directory. But
below `experiment/ID/`, TensorBoard hands that ID to every plugin. Ours is the page's name, a dash, and the run's name
in hexadecimal, which no proxy takes apart. static/js/core/tensorboard.js writes it.
"""

import copy
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorboard import default, plugin_util
from tensorboard.plugins.base_plugin import TBLoader
from tensorboard.plugins.debugger_v2.debugger_v2_plugin import DebuggerV2Plugin
from tensorboard.plugins.graph.graphs_plugin import GraphsPlugin

from tfinspect.logdir.for_tensorboard import find_debugger_dumps
from tfinspect.logdir.roots import Root

#: How long the Graphs page is kept waiting for its run to be loaded.
_LOAD_SECONDS = 60
_LOOK_SECONDS = 0.2


def plugins_for_one_run(roots: Sequence[Root]) -> list[Any]:
    """TensorBoard's plugins, with ours in the place of those two."""
    ours = {GraphsPlugin: _Graphs, DebuggerV2Plugin: _DebuggerLoader(roots)}
    return [ours.get(plugin, plugin) for plugin in default.get_plugins()]


def _chosen_run(experiment: str | None, page: str) -> str | None:
    """The run that an experiment's ID chooses for this page, if any."""
    its_page, _, digits = (experiment or "").rpartition("-")
    try:
        return bytes.fromhex(digits).decode() if its_page == page else None
    except ValueError:
        return None


class _Graphs(GraphsPlugin):  # type: ignore[misc]  # TensorBoard has no types.
    def info_impl(self, ctx: Any, experiment: str | None = None) -> dict[str, Any]:
        """The graphs of the chosen run, or of all. The page asks only once, so this waits until the run is loaded."""
        run = _chosen_run(experiment, self.plugin_name)
        deadline = time.monotonic() + _LOAD_SECONDS
        while True:
            graphs = super().info_impl(ctx, experiment)
            if run is None:
                return graphs
            if run in graphs:
                return {run: graphs[run]}
            if time.monotonic() > deadline:
                return {}
            time.sleep(_LOOK_SECONDS)


class _DebuggerLoader(TBLoader):  # type: ignore[misc]
    def __init__(self, roots: Sequence[Root]) -> None:
        self._roots = roots

    def load(self, context: Any) -> Any:
        return _Debugger(context, self._roots)


class _Debugger(DebuggerV2Plugin):  # type: ignore[misc]
    """Passes each request on to a plugin of TensorBoard's own that was given the dump's folder."""

    def __init__(self, context: Any, roots: Sequence[Root]) -> None:
        super().__init__(context)
        self._context = context
        self._roots = roots
        self._lock = threading.Lock()
        #: The folder of each run's dump. None stands for a URL that chooses no run.
        self._folders: dict[str | None, str] = {}
        #: By a dump's folder, the routes that show it.
        self._routes: dict[str, dict[str, Callable[..., Any]]] = {}

    def get_plugin_apps(self) -> dict[str, Callable[..., Any]]:
        return {route: partial(self._answer, route) for route in super().get_plugin_apps()}

    def _answer(self, route: str, environ: dict[str, Any], start_response: Any) -> Any:
        run = _chosen_run(plugin_util.experiment_id(environ), self.plugin_name)
        return self._routes_for(run, is_opening=route == "/runs")[route](environ, start_response)

    def _routes_for(self, run: str | None, is_opening: bool) -> dict[str, Callable[..., Any]]:
        """The routes that show a run's dump, or without a run the newest at the time that the page was opened."""
        with self._lock:
            if run not in self._folders or (run is None and is_opening):
                dumps = find_debugger_dumps(self._roots)
                found = next(reversed(dumps.values()), None) if run is None else dumps.get(run)
                if found is None:
                    return super().get_plugin_apps()
                self._folders[run] = found
            folder = self._folders[run]
            if folder not in self._routes:
                _allow_tensorflow()
                context = copy.copy(self._context)
                context.logdir = folder
                self._routes[folder] = DebuggerV2Plugin(context).get_plugin_apps()
            return self._routes[folder]


def _allow_tensorflow() -> None:
    """Undoes the launcher's bar on importing TensorFlow, with which TensorBoard reads a dump."""
    if sys.modules.get("tensorflow") is None:
        sys.modules.pop("tensorflow", None)
