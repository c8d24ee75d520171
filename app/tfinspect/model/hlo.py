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
