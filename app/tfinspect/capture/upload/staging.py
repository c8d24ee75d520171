"""The local folder that a run is recorded in while it is uploaded, and what its processes tell each other there."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass

from tfinspect.capture.summing_up.detached import above_streams
from tfinspect.model.problem import InputError

PLAN_VERSION = 1
_PLAN_FILE = ".tfinspect-upload"
#: Each watcher has a shared lock on the first of these files, and the uploader an exclusive one on the second.
_WATCHERS_LOCK, _UPLOADER_LOCK = ".tfinspect-watchers", ".tfinspect-uploader"


@dataclass
class Plan:
    """Where a staging folder's files go. It is kept on disk, so that `tfinspect upload` can go on with it."""

    #: The URL that was asked for.
    url: str
    #: The run's `unique_name`.
    name: str
    #: The URL that each file or claimed folder was given, by its path in the run. That of the run itself is "".
    places: dict[str, str]
    version: int = PLAN_VERSION

    @property
    def folder_name(self) -> str:
        """The URL's last part, since a run is named after its folder."""
        return os.path.basename(self.url).lstrip(".") or self.name


@dataclass(frozen=True)
class Staging:
    #: It holds our own hidden files, and the run's folder.
    root: str

    def read_plan(self) -> Plan:
        with open(os.path.join(self.root, _PLAN_FILE), encoding="utf-8") as file:
            fields = json.load(file)
        if fields["version"] > PLAN_VERSION:
            raise InputError(self.root, "a newer tfinspect has recorded it", "Upgrade tfinspect to upload it.")
        return Plan(**fields)

    def write_plan(self, plan: Plan) -> None:
        path = os.path.join(self.root, _PLAN_FILE)
        with open(f"{path}.new", "w", encoding="utf-8") as file:
            json.dump(vars(plan), file)
        os.replace(f"{path}.new", path)

    def exists(self) -> bool:
        return os.path.exists(os.path.join(self.root, _PLAN_FILE))

    def folder_of(self, plan: Plan) -> str:
        """The local folder that stands for the plan's URL."""
        return os.path.join(self.root, plan.folder_name)

    def hold_for_watcher(self) -> int | None:
        """A descriptor that keeps the upload from ending until every copy of it is closed."""
        return self._lock(_WATCHERS_LOCK, is_shared=True)

    def is_watched(self) -> bool:
        """Whether a watcher may still write, as it does after its process has died."""
        try:
            descriptor = self._lock(_WATCHERS_LOCK, is_shared=False)
        except FileNotFoundError:
            return False
        if descriptor is not None:
            os.close(descriptor)
        return descriptor is None

    def hold_for_uploader(self) -> int | None:
        """A descriptor that keeps other uploaders away, or None if one is at work."""
        return self._lock(_UPLOADER_LOCK, is_shared=False)

    def _lock(self, name: str, is_shared: bool) -> int | None:
        import fcntl

        descriptor = above_streams(os.open(os.path.join(self.root, name), os.O_RDWR | os.O_CREAT, 0o600))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if not isinstance(error, BlockingIOError):
                raise
            return None
        return descriptor


_in_use: Staging | None = None


def use(root: str) -> None:
    """Says which staging folder this process records in. An empty `root` stands for a run that is not uploaded."""
    global _in_use
    _in_use = Staging(root) if root else None


def lock_for_watcher() -> int | None:
    """`hold_for_watcher` of the staging folder in use, if there is one."""
    with suppress(OSError):  # The upload has ended.
        return _in_use.hold_for_watcher() if _in_use else None
    return None


def has_ended() -> bool:
    """Whether this process has outlived the upload of its run."""
    return _in_use is not None and not _in_use.exists()


def with_urls(text: str) -> str:
    """A text for the user, with each path in the staging folder, which won't last, replaced by its URL."""
    if _in_use is None or _in_use.root not in text:
        return text
    with suppress(OSError):
        plan = _in_use.read_plan()
        folder = _in_use.folder_of(plan)
        urls = {folder: plan.url} | {os.path.join(folder, path).rstrip("/"): url for path, url in plan.places.items()}
        paths = "|".join(map(re.escape, sorted(urls, key=len, reverse=True)))
        return re.sub(rf"(?:{paths})(?![\w-])", lambda found: urls[found[0]], text)
    return text
