"""The routes for scalars: every point for scripts, and thinned lines for charts."""

from pydantic import BaseModel, Field

from tfinspect.queries import scalars
from tfinspect.web.api.routing import CurrentWorkspace, Routes
from tfinspect.web.shortcuts import (
    LEAST_CHART_WIDTH,
    MOST_CHART_RUNS,
    MOST_CHART_WIDTH,
    MOST_SMOOTHING,
    USUAL_CHART_WIDTH,
)

routes = Routes()


class ChartRequest(BaseModel):
    """Sent as a body, because the names of many runs would not fit in a URL."""

    tag: str
    runs: list[str] = Field(max_length=MOST_CHART_RUNS)
    width: int = Field(USUAL_CHART_WIDTH, ge=LEAST_CHART_WIDTH, le=MOST_CHART_WIDTH)
    smoothing: float = Field(0, ge=0, le=MOST_SMOOTHING)
    steps: tuple[float, float] | None = None


@routes.get("scalars")
def points(workspace: CurrentWorkspace, tag: str, run: str | None = None) -> scalars.TagPoints:
    """What `tfinspect scalars --json` prints."""
    return scalars.points(workspace, tag, run)


@routes.post("scalars/chart")
def chart(workspace: CurrentWorkspace, wanted: ChartRequest) -> scalars.Chart:
    """One tag in several runs, thinned to a chart's width. A non-finite value is null, and is among the marks."""
    return scalars.chart(workspace, wanted.tag, wanted.runs, wanted.width, wanted.smoothing, wanted.steps)
