"""The programs that XLA compiled, as far as is needed to trace an instruction back to the op it came from."""

from typing import NamedTuple


class Origin(NamedTuple):
    """One operation, on its own or inside a fusion, and the op that XLA's metadata names for it (often none)."""

    opcode: str
    op_name: str
    op_type: str
    dimensions: tuple[int, ...]
    operand_dimensions: tuple[tuple[int, ...], ...]


class Instruction(NamedTuple):
    name: str
    own: Origin
    fused: tuple[Origin, ...]
    #: Positions in the module, all before this instruction's own.
    operands: tuple[int, ...]


HloModule = tuple[Instruction, ...]


class Buffer(NamedTuple):
    instruction: str
    bytes: int
    dtype: str | None
    shape: tuple[int, ...] | None
    #: Buffers are numbered as they come to life. This is the number of the first to do so after it has died.
    outlived_by: int


class Arena(NamedTuple):
    """One block for all of a program's intermediate values, which the compiler has laid out."""

    bytes: int
    buffers: tuple[Buffer, ...]
