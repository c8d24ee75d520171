"""Functions for workers to call, which must be able to import them."""

import os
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
