"""The two ways to report trouble with an input.

A `Problem` is listed beside whatever could still be read. An `InputError` is raised when nothing could. Both name the
file, the cause and the remedy.
"""

from dataclasses import dataclass, replace
from typing import Literal

ProblemCode = Literal["", "damaged", "incomplete", "empty", "no-kernels", "unchecked"]


@dataclass(frozen=True)
class Problem:
    """Something that was skipped, cut or inferred. A `note` is normal, such as a record still being written."""

    file: str
    #: What is the matter, in whole sentences.
    cause: str
    severity: Literal["warning", "note"] = "warning"
    #: Where in the file the trouble begins, and how much of the file it cost.
    offset: int | None = None
    skipped_bytes: int | None = None
    #: The kinds that findings are made of. A check lists an `unchecked` file as one that it did not look at.
    code: ProblemCode = ""
    #: What to do about it, in whole sentences.
    remedy: str = ""
    #: What an error that we only pass on from another program is about, so that no logic has to read its wording.
    #: An error of `cupti`, NVIDIA's tracing library, shows that the run used a GPU even if no kernel was recorded.
    #: `gpu-memory` marks our own note that a GPU's allocations are missing.
    topic: Literal["", "cupti", "gpu-memory"] = ""
    #: The cause and the remedy together. It is always made from those two, whatever is given.
    message: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", f"{self.cause} {self.remedy}".rstrip())


class InputError(Exception):
    """Input that can't be used: exit code 2 in a command, a 4xx answer in the API."""

    def __init__(self, file: str, cause: str, remedy: str) -> None:
        super().__init__(file, cause, remedy)
        self.file, self.cause, self.remedy = file, cause, remedy

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}. {self.remedy}"

    def as_problem(self) -> Problem:
        """This error as a problem, for when other files could be read and the answer goes on without this one."""
        return Problem(self.file, f"{self.cause[:1].upper()}{self.cause[1:]}.", code="damaged", remedy=self.remedy)


class NotFoundError(InputError):
    """A run, tag, node or the like was asked for by a name that nothing has."""


class StaleError(InputError):
    """A file has changed since it was indexed, so what the index points at is no longer there."""


class UnreachableError(InputError):
    """A bucket did not answer, or refused. That says nothing about the file, and may be over in a moment."""

    def as_problem(self) -> Problem:
        return replace(super().as_problem(), code="unchecked")


class ReplacedError(UnreachableError):
    """An object in a bucket was replaced while it was being read. To open it again gives the new version."""
