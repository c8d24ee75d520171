"""Gives each file of a staging folder its URL, which is never that of an object that somebody else wrote.

The recorders choose their folders as if they were alone. What `launch.folder` would have done about the other runs in
a local folder is done here, when a folder's first file is uploaded.
"""

import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, count

from tfinspect.capture.launch.folder import CLAIM_FILE
from tfinspect.capture.upload.claims import Claims
from tfinspect.capture.upload.staging import Staging
from tfinspect.formats.io import folders

_CHILD_FOLDER = re.compile(r"process_\d+")


class Places:
    """Any thread may ask. An answer is final, and is kept in the plan before anything is written to it."""

    def __init__(self, staging: Staging, say: Callable[[str], None]) -> None:
        self._staging, self._say = staging, say
        self.plan = staging.read_plan()
        self.folder = staging.folder_of(self.plan)
        claimed = [url for path, url in self.plan.places.items() if not path or self._is_task_folder(path)]
        self.claims = Claims(self.plan.name, taken_before=claimed)
        self._lock = threading.RLock()

    @property
    def url(self) -> str:
        """The folder that holds all that was uploaded."""
        own = self.plan.places.get("", self.plan.url)
        return own if all(f"{url}/".startswith(f"{own}/") for url in self.plan.places.values()) else self.plan.url

    def url_for(self, path: str) -> str:
        """The URL of the file with this path in the run."""
        return self._placed(path, self._free_file)

    def _placed(self, path: str, choose: Callable[[str], str]) -> str:
        if path not in self.plan.places:
            with self._lock:
                if path not in self.plan.places:
                    url = choose(path)  # This may place the file's folder first.
                    self.plan.places = self.plan.places | {path: url}
                    with suppress(OSError):  # A full disk must not stop the upload.
                        self._staging.write_plan(self.plan)
        return self.plan.places[path]

    def _free_file(self, path: str) -> str:
        """Its own name, or one such as `out_of_memory_2.log` if an earlier run has left an object with that."""
        top, _, below = path.partition("/")
        if below and self._is_task_folder(top):
            wanted = f"{self._placed(top, self._task_folder)}/{below}"
        elif below and _CHILD_FOLDER.fullmatch(top):
            wanted = f"{self._placed(top, self._child_folder)}/{below}"
        else:
            wanted = f"{self._placed('', self._run_folder)}/{path}"
        folder, name = os.path.split(wanted)
        stem, dot, ending = name.partition(".")
        numbered = (f"{folder}/{stem}_{number}{dot}{ending}" for number in count(2))
        return next(url for url in chain([wanted], numbered) if self._is_free(url))

    def _is_task_folder(self, path: str) -> bool:
        return os.path.exists(os.path.join(self.folder, path, CLAIM_FILE))

    def _run_folder(self, _: str) -> str:
        if self.claims.take(self.plan.url):
            return self.plan.url
        inner = f"{self.plan.url}/{self.plan.name}"
        self._say(f"another run is using {self.plan.url}, so this one is recorded in {inner}")
        return inner

    def _task_folder(self, task: str) -> str:
        """The tasks of a cluster share the URL. Each has `worker_1` in it, or `worker_1_2` if that is in use."""
        names = chain([task], (f"{task}_{number}" for number in count(2)))
        urls = (f"{self.plan.url}/{name}" for name in names)
        return next(url for url in urls if url not in self.plan.places.values() and self.claims.take(url))

    def _child_folder(self, name: str) -> str:
        """A child is a run of its own, so it never goes on in the folder of an earlier run's child."""
        run = self._placed("", self._run_folder)
        urls = (f"{run}/process_{number}" for number in count(int(name.partition("_")[2])))
        return next(url for url in urls if self._is_free(url))

    def _is_free(self, url: str) -> bool:
        return url not in self.plan.places.values() and not folders.exists(url)
