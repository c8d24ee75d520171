"""The order in which names are listed."""

import re


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts `ckpt-9` before `ckpt-10`."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part) for index, part in enumerate(parts)]
