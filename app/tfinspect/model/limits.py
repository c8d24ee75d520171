"""How much a file may claim. Each limit is far above real use, and docs/formats.md lists them."""

import math
from collections.abc import Sequence

MOST_ELEMENTS, MOST_AXES = 1 << 44, 32
#: How deep name scopes and function calls may lie. The work grows with the square of that.
MOST_SCOPES, MOST_CALLS = 200, 64
#: What has been loaded is kept up to this, by default.
CACHE_BYTES = 2 << 30
_ALWAYS_UNPACKED_BYTES, _MOST_GROWTH = 64 << 20, 200
BOMB = f"unpacks to more than {_MOST_GROWTH} times its size, which no real one does"


def is_possible_shape(shape: Sequence[int]) -> bool:
    """An empty axis doesn't excuse the others."""
    return len(shape) <= MOST_AXES and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) <= MOST_ELEMENTS


def is_bomb(stored_bytes: int, unpacked_bytes: int) -> bool:
    """Traces unpack to about 20 times their size, and weights to little more than theirs."""
    return unpacked_bytes > max(_ALWAYS_UNPACKED_BYTES, _MOST_GROWTH * stored_bytes)
