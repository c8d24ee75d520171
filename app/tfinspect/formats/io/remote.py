"""Lists the objects below a URL, and fetches ranges of them. `folders` and `files` come here for every URL.

A listing already says which version of each object there is. That is remembered, so that opening one costs no request.
"""

import base64
import os
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from tfinspect.formats.io.drivers import CONNECTIONS, driver_for, note_archive
from tfinspect.formats.io.urls import archive_around, clean_url, is_url
from tfinspect.model.problem import UnreachableError

#: What drivers call a value that changes with an object's content, and its time. Checksums come first.
_TAG_FIELDS = ("md5Hash", "crc32c", "ETag", "etag", "generation", "sha")
_TIME_FIELDS = ("LastModified", "mtime", "last_modified", "created")
_MD5 = re.compile(r"[0-9a-f]{32}")


class Version(NamedTuple):
    """One state of an object."""

    size: int
    #: In seconds since 1970, or 0 if the storage doesn't say.
    time: float
    #: Differs whenever the content does. It is empty where the storage has no such thing.
    tag: str = ""
    #: Checksums that the storage gives. S3's ETag only looks like an MD5 under some kinds of encryption.
    md5: str = ""
    crc32c: int | None = None

    def is_same_as(self, other: "Version") -> bool:
        return (self.size, self.tag or self.time) == (other.size, other.tag or other.time)


#: By its URL, the version of each object when it was last listed or asked about.
_last_seen: dict[str, Version] = {}


def look_up(url: str) -> Version | None:
    """The version that an object has now, or None for a folder. Raises FileNotFoundError if it is neither."""
    try:
        archive_tag = _look_at_archive(url)
        with driver_for(url) as (system, path):
            details = _details(system, path)
    except FileNotFoundError:
        _last_seen.pop(url, None)
        raise
    if details["type"] == "directory":
        return None
    version = _last_seen[url] = _version(details, archive_tag)
    return version


def _look_at_archive(url: str) -> str:
    """Notices if the archive around a URL was replaced, and returns its tag. That stands for its members' tags."""
    archive = archive_around(url)
    if archive is None:
        return ""
    archive = clean_url(archive) if is_url(archive) else archive
    if is_url(archive):
        version = look_up(archive)
        note_archive(url, version)
        return version.tag if version else ""
    try:
        status = os.stat(os.path.expanduser(archive))
    except OSError:  # The driver says what is wrong.
        note_archive(url, None)
        return ""
    tag = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
    note_archive(url, tag)
    return tag


def _details(system: Any, path: str) -> dict[str, Any]:
    try:
        details = system.info(path)
    except PermissionError:
        # A user who may list only below a prefix is refused when asking for an object named like that prefix.
        # And where the refusal stands, that of a listing comes with its reason.
        if not any(entry["name"] != path for entry in system.ls(path, detail=True)):
            raise
        return {"type": "directory"}
    is_index_page = details.get("mimetype") == "text/html" and not path.endswith(".html")  # A web server's folder.
    return {"type": "directory"} if is_index_page else details


def last_seen(url: str) -> Version | None:
    """What `look_up` gives, but without a request if the object has been seen before."""
    return _last_seen.get(url) or look_up(url)


def has_tag(url: str) -> bool:
    """Whether the storage proves that an object is still the same. Its size and time alone don't."""
    version = _last_seen.get(url)
    return bool(version and version.tag)


def forget_below(url: str) -> None:
    """Forgets the versions of a folder's objects, which are then asked for again."""
    for known in list(_last_seen):
        if known.startswith(f"{url}/"):
            _last_seen.pop(known, None)


def objects_below(url: str) -> dict[str, Version]:
    """Every object in a folder and its subfolders, by its URL. A bucket lists them a thousand to a request."""
    found = {}
    try:
        archive_tag = _look_at_archive(url)
        with driver_for(url) as (system, path):
            for name, details in system.find(path, detail=True).items():
                if (below := _name_below(path, name)) and not name.endswith("/"):  # That would only mark a folder.
                    has_size = details.get("size") is not None  # A web server's index has only names.
                    found[f"{url}/{below}"] = _version(details if has_size else system.info(name), archive_tag)
    except FileNotFoundError:
        return {}
    forget_below(url)
    _last_seen.update(found)
    return found


def names_in(url: str) -> list[str]:
    """The names of the objects and folders that lie directly in a folder."""
    try:
        with driver_for(url) as (system, path):
            names = (_name_below(path, name).rstrip("/") for name in system.ls(path, detail=False))
            return [name for name in names if name]
    except (FileNotFoundError, NotADirectoryError):
        return []


def fetch(url: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """The bytes from each start up to each end, all asked for at once. They may be of any version of the object."""
    starts, ends = zip(*ranges, strict=True)
    with driver_for(url) as (system, path):
        options = {"batch_size": CONNECTIONS} if system.async_impl else {}
        answers = system.cat_ranges([path] * len(ranges), list(starts), list(ends), **options)
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers


def wrong_range(url: str) -> UnreachableError:
    remedy = "If it was uploaded with `Content-Encoding: gzip`, upload it again without; otherwise copy it here."
    return UnreachableError(url, "its storage answers with other bytes than those asked for", remedy)


def _name_below(folder: str, name: str) -> str:
    """A driver's name for something as a path below the folder, or nothing if it doesn't lie there."""
    start = f"{folder.strip('/')}/".lstrip("/")
    return name.lstrip("/")[len(start) :] if name.lstrip("/").startswith(start) else ""


def _version(details: dict[str, Any], archive_tag: str) -> Version:
    tag = next((str(details[field]).strip('"') for field in _TAG_FIELDS if details.get(field)), archive_tag)
    time = next((details[field] for field in _TIME_FIELDS if details.get(field)), 0)
    seconds = time.timestamp() if isinstance(time, datetime) else time if isinstance(time, int | float) else 0
    md5 = tag if details.get("ETag") and _MD5.fullmatch(tag) else ""
    crc32c = int.from_bytes(base64.b64decode(details["crc32c"]), "big") if details.get("crc32c") else None
    # S3's listing may give a time more exactly than its answer about one object does.
    return Version(int(details["size"] or 0), int(seconds) if "ETag" in details else seconds, tag, md5, crc32c)
