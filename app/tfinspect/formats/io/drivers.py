"""Finds the fsspec driver for a URL, and turns whatever it raises into an error that a user can act on.

Credentials, endpoints and retries are the driver's own business. We only keep its secrets out of what we print.
"""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

from tfinspect.formats.io.urls import for_fsspec
from tfinspect.model.problem import InputError, UnreachableError
from tfinspect.model.secret_signs import speaks_of_secret

#: How many requests are worth having under way at once.
CONNECTIONS = 32
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_HOW_TO_SIGN_IN = {
    "s3": "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, for a user who may {access} it.",
    "gcs": "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, "
    "for a user who may {access} it.",
}
_HOW_TO_READ_PUBLIC_S3 = """For a public bucket, set FSSPEC_S3='{"anon": true}'."""
_CREDENTIAL_ERROR = re.compile(r"Credential|Authentication|ProfileNotFound|SSO|Token|RefreshError")
_REFUSING_STATUSES = (401, 403)
#: What a driver's message may quote: a URL's query or password, and the values of the headers that sign a request.
_QUOTED_SECRET = re.compile(r"(?<=\w\?)\w[\w-]*=\S+|(?<=://)[^/\s@]+(?=@)|(?<=Bearer )\S+|(?<=Signature=)\S+")
_SHORTEST_SECRET = 6
_LONGEST_MESSAGE = 300
_MOST_DRIVERS = 64
_creating = threading.Lock()
#: By its file system's URL, what each archive was like when it was last looked at.
_archive_states: dict[str, object] = {}


class _Driver(NamedTuple):
    system: Any
    #: Only the asynchronous drivers can serve several threads at once.
    turn: AbstractContextManager[Any]


@contextmanager
def driver_for(url: str, is_writing: bool = False) -> Iterator[tuple[Any, str]]:
    """The URL's file system, and its path there. Any error but a FileNotFoundError becomes an InputError."""
    try:
        system_url = _system_part(url)
        with _creating:
            driver = _driver(system_url, os.getpid(), _archive_states.get(system_url))
        with driver.turn:
            yield driver.system, driver.system._strip_protocol(_path_part(url))
    except (FileNotFoundError, InputError):
        raise
    except Exception as error:  # Each driver has errors of its own. A traceback could quote a secret.
        raise _explained(url, error, is_writing) from None


def note_archive(url: str, state: object) -> None:
    """Says what the archive around a URL is like now. Its driver holds it open, so a changed one gets a new driver."""
    _archive_states[_system_part(url)] = state


def _system_part(url: str) -> str:
    """As much of a URL as decides its file system, such as `s3://bucket`."""
    return re.sub(r"(://[^/:][^/]*|://)(/.*)?$", r"\1", url, count=1) if "://::" not in url else _archive_of(url)


def _archive_of(url: str) -> str:
    protocol, _, rest = for_fsspec(url).partition("://")
    return f"{protocol}://::{rest.partition('::')[2]}"


def _path_part(url: str) -> str:
    """The link of a chain that has the path."""
    return next(link for link in for_fsspec(url).split("::") if "://" in link) if "::" in url else url


@lru_cache(_MOST_DRIVERS)
def _driver(system_url: str, process: int, archive_state: object) -> _Driver:
    """One for each process, since a forked one can't use its parent's connections."""
    import logging

    import fsspec

    protocols = [link.partition("://")[0] for link in system_url.split("::") if link.isalnum() or "://" in link]
    for protocol in protocols:
        _require_driver(system_url, protocol)
    for library in ("gcsfs", "google.auth"):  # Without a handler, what they also raise would be printed as well.
        logging.getLogger(library).addHandler(logging.NullHandler())
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if _EXTRAS.get(protocols[0]) == "s3":
        own_settings = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": CONNECTIONS, **own_settings}
    system, _ = fsspec.url_to_fs(system_url, **options)
    return _Driver(system, nullcontext() if system.async_impl else threading.RLock())


def _require_driver(url: str, protocol: str) -> None:
    import fsspec

    try:
        fsspec.get_filesystem_class(protocol)
    except ValueError:
        remedy = "Check its spelling; S3 is s3:// and Google Cloud Storage is gs://."
        raise InputError(url, f"no driver knows {protocol}://", remedy) from None
    except ImportError as error:
        remedy = f"{str(error).rstrip('.')}."
        if protocol in _EXTRAS:
            remedy = f"Install tfinspect with its extra, as in `pip install '.[{_EXTRAS[protocol]}]'`."
        raise InputError(url, f"the driver for {protocol}:// is not installed", remedy) from None


def _explained(url: str, error: Exception, is_writing: bool) -> UnreachableError:
    said = _without_secrets(str(error)) or type(error).__name__
    status = getattr(error, "code", None) or getattr(error, "status", None)
    is_refusal = (
        isinstance(error, PermissionError)
        or status in _REFUSING_STATUSES
        or _CREDENTIAL_ERROR.search(type(error).__name__)
        or str(error).startswith("Forbidden")  # gcsfs raises a plain OSError.
    )
    if not is_refusal:
        remedy = "Check the network, the URL and the driver's settings, and try again."
        return UnreachableError(url, f"its storage did not answer as it should ({said})", remedy)
    service = _EXTRAS.get(url.partition("://")[0], "")
    remedy = _HOW_TO_SIGN_IN.get(service, "Give its driver credentials in ~/.config/fsspec; see docs/buckets.md.")
    remedy = remedy.format(access="list, read and write" if is_writing else "list and read")
    if service == "s3" and not is_writing:
        remedy = f"{remedy} {_HOW_TO_READ_PUBLIC_S3}"
    return UnreachableError(url, f"credentials for it are missing or were refused ({said})", remedy)


def _without_secrets(message: str) -> str:
    """A driver's message as one short line, without any secret of the environment or of fsspec's settings."""
    import fsspec

    for secret in sorted(_secrets_in({**os.environ, **fsspec.config.conf}), key=len, reverse=True):
        message = message.replace(secret, "…")
    return " ".join(_QUOTED_SECRET.sub("…", message).split())[:_LONGEST_MESSAGE].rstrip(".")


def _secrets_in(settings: dict[str, Any], is_secret: bool = False) -> Iterator[str]:
    """The words of each value whose name speaks of a secret. A file's path is none, and helps to find the fault."""
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _secrets_in(value, is_secret or speaks_of_secret(name))
        elif (is_secret or speaks_of_secret(name)) and isinstance(value, str) and not os.path.exists(value):
            yield from (word for word in value.split() if len(word) >= _SHORTEST_SECRET)
