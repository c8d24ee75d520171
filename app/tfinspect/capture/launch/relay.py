"""Passes TensorFlow's native log on to stderr, and keeps the allocator's dumps.

It is a process of its own, so it still gets the last words of a script that aborts.
"""

import os
import re
import sys
from contextlib import suppress

LOG_NAME = "out_of_memory.log"
_MOST_BYTES = 64 << 20
_LONGEST_LINE = 1 << 16
_BEGINS = re.compile(rb"ran out of memory trying to allocate|OOM when allocating|Out of memory (while )?allocating")
_FROM_ELSEWHERE = re.compile(rb"(?<![\w/])(?!\S*bfc_allocator)\S+\.cc:\d+\]")


def keep(path: str, text: bytes) -> None:
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            if file.tell() < _MOST_BYTES:
                file.write(text)


def _relay(path: str) -> None:
    rest, in_dump = b"", False
    while data := os.read(0, 1 << 16):
        with suppress(OSError):
            sys.stderr.buffer.write(data)
            sys.stderr.buffer.flush()
        *lines, rest = (rest + data).split(b"\n")
        rest, kept = rest[-_LONGEST_LINE:], []
        for line in lines:
            if in_dump or (_BEGINS.search(line) and b"not a failure" not in line):
                kept.append(line + b"\n")
                in_dump = not _FROM_ELSEWHERE.search(line)  # That line names the op that failed, so it is kept too.
        if kept:
            keep(path, b"".join(kept))


if __name__ == "__main__" and os.fork() == 0:  # The script must not find a child that it never started.
    _relay(sys.argv[1])
