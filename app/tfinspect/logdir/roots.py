"""The paths that a user gave, and the names that runs get below them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from tfinspect.formats.io import folders
from tfinspect.formats.io.urls import is_url
from tfinspect.formats.layout import path_meant_by
from tfinspect.formats.packed import refuse_archive
from tfinspect.model.problem import InputError
from tfinspect.model.source import Kind


@dataclass(frozen=True)
class Root:
    """A folder, or a single file to be read alone. `name` goes in front of its runs' names, and may be empty."""

    name: str
    path: str

    @property
    def is_remote(self) -> bool:
        return is_url(self.path)

    def exists(self) -> bool:
        return folders.exists(self.path)

    def run_name(self, relative: str) -> str:
        return "/".join(part for part in (self.name, relative) if part) or "."


def root_for(path: str, name: str = "", kind: Kind | None = None) -> Root:
    """The root for a path that a user gave. `kind` says what is wanted of a file that could be two things."""
    path = folders.absolute(path_meant_by(folders.path_from_user(path), kind))
    refuse_archive(path)
    return Root(name, path)


def parse_roots(specs: Sequence[str], tensorboard_spec: str = "") -> list[Root]:
    """Roots from `[NAME=]PATH` arguments and from TensorBoard's `[NAME:]PATH,…`.

    Several unnamed ones are told apart by the ends of their paths.
    """
    roots = [_from_tensorboard_spec(spec) for spec in tensorboard_spec.split(",") if spec]
    roots = list(dict.fromkeys([*roots, *map(_from_spec, specs)]))
    if len(roots) > 1:
        unnamed = [root.path for root in roots if not root.name]
        roots = [root if root.name else Root(_distinct_end(root.path, unnamed), root.path) for root in roots]
    for earlier, root in combinations(roots, 2):
        if f"{root.name}/".startswith(f"{earlier.name}/") or f"{earlier.name}/".startswith(f"{root.name}/"):
            cause = f"its name “{root.name}” clashes with that of {earlier.path}"
            raise InputError(root.path, cause, "Give each its own with --logdir NAME=PATH.")
    return roots


def _from_spec(spec: str) -> Root:
    """Folders such as `lr=0.1` are common, so a path that exists as typed is never split."""
    name, _, path = spec.partition("=")
    is_named = name and path and "/" not in name and os.sep not in name and not folders.exists(spec)
    return root_for(path, name) if is_named else root_for(spec)


def _from_tensorboard_spec(spec: str) -> Root:
    name, colon, path = spec.partition(":")
    has_drive = bool(os.path.splitdrive(spec)[0])
    is_url = path.startswith("//")
    is_named = colon and "/" not in name and not has_drive and not is_url
    return root_for(path, name) if is_named else root_for(spec)


def _distinct_end(path: str, paths: list[str]) -> str:
    """The shortest end of a path that none of the other `paths` has."""
    parts = [part for part in path.split(os.sep) if part] or ["root"]
    for count in range(1, len(parts)):
        if sum(other.split(os.sep)[-count:] == parts[-count:] for other in paths) == 1:
            return "/".join(parts[-count:])
    return "/".join(parts)
