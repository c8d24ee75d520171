"""Renders the report as one HTML file, with no script and nothing to load."""

import time
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache
from urllib.parse import urlsplit

import jinja2
import numpy as np

from tfinspect import __version__
from tfinspect.display import units
from tfinspect.display.source import dedented
from tfinspect.queries.findings.check import RunFinding
from tfinspect.queries.findings.tally import tally
from tfinspect.queries.learning.heat_maps import tone_stretches
from tfinspect.queries.report.contents import Report
from tfinspect.queries.scalars import RunLine
from tfinspect.web.assets import printing_templates
from tfinspect.web.report_charts import loss_picture

#: The section of a run that stands for each of the dashboard's views.
_SECTIONS = {
    "timeline": "time",
    "ops": "time",
    "memory": "memory",
    "numerics": "numerics",
    "learning": "learning",
    "checkpoints": "checkpoint",
}
#: Where a finding's evidence is in another section, or in none.
_OWN_SECTIONS = {"out-of-memory": "failure", "checkpoint-mismatch": "restore", "frozen-weights": "", "retracing": ""}
_WIDTH, _HEIGHT = 240, 64


def _date(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
    except (OverflowError, OSError, ValueError):
        return "an unknown time"


@dataclass(frozen=True)
class _Sparkline:
    #: SVG paths: the line, and an upright stroke at each value that is not finite.
    path: str
    marks: str
    low: float
    high: float
    last: float
    steps: tuple[int, int]


def _sparkline(line: RunLine) -> _Sparkline:
    """A small chart, whose line is broken at restarts and at values that are not finite."""
    values = line.value.astype(np.float64)
    is_finite = np.isfinite(values)
    finite = values[is_finite] if is_finite.any() else np.zeros(1)
    low, high = float(finite.min()), float(finite.max())
    first_step, last_step = int(line.step.min()), int(line.step.max())
    pixels_per_step = _WIDTH / (last_step - first_step or 1)
    x = (line.step.astype(np.float64) - first_step) * pixels_per_step
    # The values are halved, since the distance between two very large ones would overflow.
    half_range = high / 2 - low / 2
    y = _HEIGHT * (1 - (values / 2 - low / 2) / half_range) if half_range > 0 else np.full(len(x), _HEIGHT / 2)
    begins = ~np.append(False, is_finite[:-1])
    begins[line.breaks] = True
    # `h0` draws a dot, so that a point with no neighbour shows.
    strokes = (
        f"M{x[i]:.1f} {y[i]:.1f}h0" if begins[i] else f"L{x[i]:.1f} {y[i]:.1f}" for i in np.flatnonzero(is_finite)
    )
    bad_steps = np.concatenate([line.nan.steps, line.positive_inf.steps, line.negative_inf.steps]).astype(np.float64)
    marks = "".join(f"M{at:.1f} 0v{_HEIGHT}" for at in (bad_steps - first_step) * pixels_per_step)
    return _Sparkline("".join(strokes), marks, low, high, float(values[-1]), (first_step, last_step))


@cache
def _template() -> jinja2.Template:
    environment = printing_templates()
    helpers = {name: getattr(units, name) for name in ("duration", "size", "count", "shape", "number", "percent")}
    helpers |= {"date": _date, "sparkline": _sparkline, "dedented": dedented}
    helpers |= {"loss_picture": loss_picture, "tone_stretches": tone_stretches}
    return environment.get_template("report.html", globals=helpers)


def render_report(report: Report, title: str) -> bytes:
    places = {run.name: place for place, run in enumerate(report.runs)}

    def anchor(finding: RunFinding) -> str | None:
        """The id of the section that has a finding's evidence, if the report has that section."""
        view = urlsplit(finding.link).path.removeprefix("./")
        section = _OWN_SECTIONS.get(finding.id, _SECTIONS.get(view, ""))
        place = places.get(finding.run)
        if place is None or not getattr(report.runs[place], section, None):
            return None
        return f"run{place}-{section}"

    about = {"title": title, "version": __version__, "now": time.time(), "tally": tally(report.check)}
    return _template().render(vars(report) | about, anchor=anchor).encode()
