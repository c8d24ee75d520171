"""Printing. Text from users' files never reaches the terminal as control codes or markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from tfinspect.analysis.output import printable, to_json
from tfinspect.model.problem import Problem


def say(text: str = "") -> None:
    print(printable(text))


def warn(problems: Iterable[Problem]) -> None:
    for problem in problems:
        print(printable(f"{problem.severity}: {problem.file}: {problem.message}"), file=sys.stderr)


def print_json(value: Any) -> None:
    print_data(to_json(value) + b"\n")


def print_data(data: bytes | str) -> None:
    """JSON and CSV are UTF-8 whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(data if isinstance(data, bytes) else data.encode())
    sys.stdout.buffer.flush()


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], top: int = 0) -> None:
    """A column whose title begins with `>` is aligned right. Names are never cut or wrapped, so they can be copied."""
    right = [title.startswith(">") for title in header]
    lines = [[title.removeprefix(">") for title in header]]
    lines += [[printable(str(cell)) for cell in row] for row in (rows[:top] if top else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        text = "  ".join(pad + cell if end else cell + pad for cell, pad, end in zip(line, pads, right, strict=True))
        print(f"\033[1m{text.rstrip()}\033[0m" if number == 0 and sys.stdout.isatty() else text.rstrip())
    if 0 < top < len(rows):
        print(f"… and {len(rows) - top:,} more; --top 0 prints all.")
