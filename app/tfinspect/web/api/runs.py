"""The routes for the list of runs: once, or as a stream of changes."""

from fastapi import Response

from tfinspect.queries import runs
from tfinspect.web.api.routing import CurrentContext, CurrentWorkspace, Routes
from tfinspect.web.live import live_response

routes = Routes()


@routes.get("runs")
def run_list(workspace: CurrentWorkspace) -> runs.RunList:
    """What `tfinspect ls --json` prints, as far as it has been read."""
    return runs.runs(workspace)


@routes.get("live")
async def live(context: CurrentContext) -> Response:
    """Server-sent events, each a RunChanges: first every run, then the runs that changed."""
    return live_response(context)
