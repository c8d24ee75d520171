"""The server's settings, and the choice of who is answered."""

import os
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tfinspect.logdir.roots import Root
from tfinspect.model.limits import CACHE_BYTES
from tfinspect.model.problem import InputError
from tfinspect.web.listening import Listener
from tfinspect.web.peers import kernel_tells_users_apart, user_id

if TYPE_CHECKING:
    from tfinspect.logdir.workers import Workers

_TOKEN_BYTES = 24


@dataclass(frozen=True)
class Access:
    """Who is answered: these `users` of this machine, and only with the `token`. What is None is not asked for."""

    token: str | None = None
    users: frozenset[int] | None = None


@dataclass(frozen=True)
class Settings:
    """The options of `tfinspect serve`, checked and parsed."""

    roots: tuple[Root, ...]
    #: Empty, or with a leading and no closing slash.
    prefix: str = ""
    access: Access = Access()
    allowed_hosts: frozenset[str] = frozenset()
    tensorboard: bool = True
    fast_tensorboard: bool = False
    poll_seconds: float = 5.0
    cache_bytes: int = CACHE_BYTES
    #: The workers of `--cluster`, already connected.
    cluster: "Workers | None" = None
    #: For a notebook's dashboard: the origins besides its own that may frame it, and what its route `proof` answers.
    frame_origins: tuple[str, ...] = ()
    proof: str | None = None
    #: For the demo: says what is being trained just now, or gives an empty string.
    activity: Callable[[], str] | None = None


def clean_prefix(prefix: str) -> str:
    """Brings a path prefix into the form that `Settings` has: `tools/tfi/` gives `/tools/tfi`."""
    parts = [part for part in prefix.split("/") if part]
    if any(part in (".", "..") or re.search(r"[?#%\\\s]", part) for part in parts):
        raise InputError(f"--path_prefix {prefix}", "it is no plain URL path", "Use something like /tools/tfinspect.")
    return "".join(f"/{part}" for part in parts)


def choose_access(token: str | None, no_token: bool, allowed_users: Sequence[str], listener: Listener) -> Access:
    """Decides who is answered: by default only our own user, or where the system can't tell, who has a new token."""
    _refuse_contradictions(token, no_token, allowed_users)
    if token or no_token:
        return Access(token=token)
    if listener.is_loopback and all(map(kernel_tells_users_apart, listener.sockets)):
        return Access(users=frozenset([os.geteuid(), *map(_allowed_user_id, allowed_users)]))
    if allowed_users:
        cause = "only Linux tells whose a connection is, and only on a loopback address outside a sandbox"
        raise InputError("--allow-user", cause, "Leave it out, and give that user the token that is printed.")
    return Access(token=secrets.token_urlsafe(_TOKEN_BYTES))


def _refuse_contradictions(token: str | None, no_token: bool, allowed_users: Sequence[str]) -> None:
    drop_one = "Drop one of them; TFINSPECT_TOKEN counts as --token."
    if token and no_token:
        raise InputError("--no-token", "a token is given too", drop_one)
    if token is not None and not token.strip():
        raise InputError("--token", "it is empty", "Give a secret, or leave the option out.")
    if allowed_users and no_token:
        raise InputError("--allow-user", "--no-token lets every user in", "Drop one of them.")
    if allowed_users and token:
        raise InputError("--allow-user", "a token is given too, which every user must then send", drop_one)


def _allowed_user_id(name: str) -> int:
    user = user_id(name)
    if user is None:
        raise InputError(f"--allow-user {name}", "this machine has no such user", "Give a user's name or number.")
    return user
