"""What the server was asked to do."""

import re
import secrets
from dataclasses import dataclass

from tfinspect.logdir.roots import Root
from tfinspect.model.limits import CACHE_BYTES
from tfinspect.model.problem import InputError


@dataclass(frozen=True)
class Settings:
    roots: tuple[Root, ...]
    #: Empty, or with a leading and no closing slash.
    prefix: str = ""
    token: str | None = None
    allowed_hosts: frozenset[str] = frozenset()
    tensorboard: bool = True
    poll_seconds: float = 5.0
    cache_bytes: int = CACHE_BYTES


def clean_prefix(prefix: str) -> str:
    parts = [part for part in prefix.split("/") if part]
    if any(part in (".", "..") or re.search(r"[?#%\\\s]", part) for part in parts):
        raise InputError(f"--path_prefix {prefix}", "it is no plain URL path", "Use something like /tools/tfinspect.")
    return "".join(f"/{part}" for part in parts)


def choose_token(given: str | None, no_token: bool, on_loopback: bool) -> str | None:
    if given and no_token:
        raise InputError("--no-token", "a token is given too", "Drop one of them; TFINSPECT_TOKEN counts as --token.")
    if given is not None and not given.strip():
        raise InputError("--token", "it is empty", "Give a secret, or leave the option out.")
    if given or no_token or on_loopback:
        return given
    return secrets.token_urlsafe(24)
