"""Does work that mostly waits, such as requests to a bucket, in several threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
Result = TypeVar("Result")


def repeat_in_threads(step: Callable[[], bool], threads: int) -> None:
    """Has each of so many threads, this one among them, call `step` until it returns False. An error ends them all."""
    failures: list[BaseException] = []

    def repeat() -> None:
        try:
            while not failures and step():
                pass
        except BaseException as error:  # Ctrl-C too, which must not wait for the others to do the rest.
            failures.append(error)

    # A pool's threads would be waited for at exit, even while one hangs on a dead mount.
    others = [threading.Thread(target=repeat, name="tfinspect-reader", daemon=True) for _ in range(threads - 1)]
    for thread in others:
        thread.start()
    repeat()
    for thread in others:
        thread.join()
    if failures:
        raise failures[0]


def map_in_threads(function: Callable[[T], Result], items: Iterable[T], threads: int) -> list[Result]:
    """Equals `[function(item) for item in items]`."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def do_next() -> bool:
        try:
            place, item = waiting.popleft()
        except IndexError:
            return False
        results[place] = function(item)
        return True

    repeat_in_threads(do_next, min(threads, len(waiting)))
    return [results[place] for place in range(len(results))]
