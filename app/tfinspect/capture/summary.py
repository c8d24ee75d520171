"""The form of the few lines that every capture ends with."""

import shlex

from tfinspect.capture.upload.staging import with_urls


def opening(logdir: str) -> str:
    return f"Open the dashboard:  tfinspect serve --logdir {shlex.quote(with_urls(logdir))}"


def closing(headline: str, lines: list[str], logdir: str | None) -> list[str]:
    """The headline, and below it these lines and the command that opens the dashboard, if there is a `logdir`."""
    lines = [with_urls(line) for line in lines]
    if logdir is not None:
        lines = [*lines, opening(logdir)]
    return [f"tfinspect: {headline}", *(f"  {line}".rstrip() for line in lines)]
