"""Tells a URL from a local path, and brings it into the one form that the rest of tfinspect carries around.

In that form, `os.path.join` and `os.path.split` work on a URL as they do on a path. A chain of file systems has its
inner path in front, so it is turned around: `zip://logs::s3://bucket/a.zip` becomes `zip://::s3://bucket/a.zip!/logs`.
"""

import re

from tfinspect.model.problem import InputError

_START = re.compile(r"(\w+::)*[a-zA-Z][\w+.-]*://")
#: A colon there may also begin a port or the next link of a chain, and GitHub's form is `github://owner:repo@branch`.
_PASSWORD = re.compile(r"((?<!github)://[^/:]*:)(?!:|\d+(?:/|$)).+@")
_TOKEN_AS_USER = re.compile(r"(https?://)[^/]+@")
_SIGNED_QUERY = re.compile(r"((?:https?|abfss?|az|webhdfs|dav)://[^?]*\?).+")
_CHAIN = re.compile(r"(?P<protocol>\w+://)(?P<inner>[^:]*)(?P<outer>::.+)")
_TURNED_CHAIN = re.compile(r"(?P<protocol>\w+://)(?P<outer>::.+?)!(?:/(?P<inner>.*))?")
_LOCAL = re.compile(r"(file|local)://(localhost(?=/))?")


def is_url(path: str) -> bool:
    return "://" in path and _START.match(path) is not None


def clean_url(url: str) -> str:
    """The form that we carry, which for `file://` is a local path.

    A URL that holds a secret is refused, since paths show in the process list, in errors, in pages and in reports.
    """
    masked = _SIGNED_QUERY.sub(r"\1…", _TOKEN_AS_USER.sub(r"\1…@", _PASSWORD.sub(r"\1…@", url)))
    if masked != url:
        remedy = "Leave it out, and give it to the driver in ~/.config/fsspec or the environment; see docs/buckets.md."
        raise InputError(masked, "it holds a password or a signature, which would show wherever the path does", remedy)
    if local := _LOCAL.match(url):
        return url[local.end() :]
    if not _TURNED_CHAIN.fullmatch(url) and (chain := _CHAIN.fullmatch(url)):
        url = f"{chain['protocol']}{chain['outer']}!/{chain['inner'].lstrip('/')}"
    return url if url.endswith("://") else url.rstrip("/")


def archive_around(url: str) -> str | None:
    """The path or URL of the archive that one of our URLs leads into, if it does."""
    chain = _TURNED_CHAIN.fullmatch(url)
    return chain["outer"].removeprefix("::") if chain else None


def for_fsspec(url: str) -> str:
    """One of our URLs as fsspec writes it."""
    chain = _TURNED_CHAIN.fullmatch(url)
    return f"{chain['protocol']}{chain['inner'] or ''}{chain['outer']}" if chain else url
