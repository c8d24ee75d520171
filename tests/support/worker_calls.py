"""Functions for workers to call, which must be able to import them."""

import itertools
import os
import signal
import time
from pathlib import Path


def touch(path, then_sleep):
    Path(path).touch()
    time.sleep(then_sleep)
    return path


def die_on(number, fatal):
    if number == fatal:
        os._exit(9)
    return number


def die_in_call(number):
    """Has this Dask worker be killed when it is given its call of this number, counting from 1."""
    from tfinspect.logdir.cluster import calls

    answer, numbers = calls.answer, itertools.count(1)

    def answer_or_die(call):
        if next(numbers) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return answer(call)

    calls.answer = answer_or_die
