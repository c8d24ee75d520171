"""How names are listed and shown."""

import re


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts `ckpt-9` before `ckpt-10`."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part) for index, part in enumerate(parts)]


def function_title(name: str) -> str:
    """A traced function's name as it is in the source: `train_step` for `__inference_train_step_812`."""
    return re.sub(r"^__(inference|forward)_|_\d+$", "", name)
