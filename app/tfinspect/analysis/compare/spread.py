"""A change of time, held against how much the steps differ among themselves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tfinspect.model.columns import Array

Verdict = Literal["slower", "faster", "same", "unknown", "added", "removed"]
_FEWEST_STEPS = 3
#: Two processes differ by about this much even where each is steady in itself.
_LEAST_CHANGE = 0.1


@dataclass(frozen=True)
class Times:
    steps: int
    median_us: float
    #: The quartiles.
    low_us: float
    high_us: float
    #: How many steps in a row were averaged into each of the values that the median and quartiles are of.
    stretch: int = 1

    @classmethod
    def of(cls, each_us: Array) -> "Times":
        return cls(len(each_us), *np.quantile(each_us, (0.5, 0.25, 0.75)).tolist())

    @classmethod
    def of_stretches(cls, each_us: Array) -> "Times":
        """A stall at every tenth step counts, and steps of many lengths even out, but one long stall doesn't count."""
        steps = len(each_us)
        stretch = max(steps // 20, min(steps // 8, 10), 1)
        means = each_us[steps % stretch :].reshape(-1, stretch).mean(axis=1)
        return replace(cls.of(means), steps=steps, stretch=stretch)

    @classmethod
    def of_each(cls, named: Mapping[str, Array]) -> dict[str, "Times"]:
        if not named:
            return {}
        table = np.stack(list(named.values()))
        rows = np.quantile(table, (0.5, 0.25, 0.75), axis=1).T.tolist()
        return {name: cls(table.shape[1], *row) for name, row in zip(named, rows, strict=True)}

    @property
    def deviation_us(self) -> float:
        """As for a normal distribution with these quartiles, so that a single slow step doesn't count."""
        return (self.high_us - self.low_us) / 1.349


@dataclass(frozen=True)
class Change:
    before: Times | None
    after: Times | None
    change_us: float
    #: As a share of the time before.
    change: float | None
    #: A smaller change says nothing. None with too few steps to tell.
    noise_us: float | None
    verdict: Verdict


def change(before: Times | None, after: Times | None, least_us: float = 0) -> Change:
    """The noise is the spread of single values, or three standard errors of the medians if that is more."""
    if not before or not after:
        change_us = after.median_us if after else -before.median_us if before else 0.0
        return Change(before, after, change_us, None, None, "added" if after else "removed")
    change_us, steps = after.median_us - before.median_us, min(t.steps // t.stretch for t in (before, after))
    relative = change_us / before.median_us if before.median_us else None
    if steps < _FEWEST_STEPS:
        return Change(before, after, change_us, relative, None, "unknown")
    noise_us = math.hypot(before.deviation_us, after.deviation_us) * max(1, 3.75 / math.sqrt(steps))
    is_real = abs(change_us) > max(noise_us, least_us, _LEAST_CHANGE * min(before.median_us, after.median_us))
    verdict: Verdict = "same" if not is_real else "slower" if change_us > 0 else "faster"
    return Change(before, after, change_us, relative, noise_us, verdict)
