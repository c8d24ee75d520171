"""The variables that a checkpoint lists. Their values stay on disk until asked for."""

import math
from dataclasses import dataclass
from functools import cached_property

from tfinspect.model.problem import Problem


@dataclass(frozen=True)
class Piece:
    """One stored block of a tensor: all of it, or a slice of a partitioned variable."""

    path: str
    offset: int
    length: int
    checksum: int
    corner: tuple[int, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    key: str
    name: str
    dtype: str
    shape: tuple[int, ...]
    pieces: tuple[Piece, ...]
    big_endian: bool = False

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return sum(piece.length for piece in self.pieces)


@dataclass(frozen=True)
class Checkpoint:
    tensors: tuple[Tensor, ...]
    problems: tuple[Problem, ...] = ()

    @cached_property
    def by_key(self) -> dict[str, Tensor]:
        return {tensor.key: tensor for tensor in self.tensors}
