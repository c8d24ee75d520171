"""The routes for what is wrong with runs, and for the report to send."""

import os
from typing import Annotated

from fastapi import Query, Response

from tfinspect.queries.findings.check import Check, check
from tfinspect.queries.report.contents import report, runs_matching
from tfinspect.web.api.routing import CurrentContext, CurrentWorkspace, Routes
from tfinspect.web.report import render_report
from tfinspect.web.responses import as_download

routes = Routes()
RunNames = Annotated[list[str] | None, Query(alias="run")]


@routes.get("findings")
def findings(workspace: CurrentWorkspace, runs: RunNames = None, profile: str | None = None) -> Check:
    """What `tfinspect check --json` prints, for all runs or for those that `run` names. It may be repeated."""
    return check(workspace, runs, profile)


@routes.get("report")
def report_file(
    context: CurrentContext, runs: RunNames = None, profile: str | None = None, matching: str | None = None
) -> Response:
    """What `tfinspect report` writes. Without `run`, `matching` chooses the runs as the run list's filter does."""
    workspace = context.workspace()
    title = ", ".join(os.path.basename(root.path) for root in context.settings.roots)
    if matching and not runs:
        runs = runs_matching(workspace, matching)
        title += f" (runs that match “{matching}”)"
    page = render_report(report(workspace, runs, profile), title)
    return Response(page, media_type="text/html", headers=as_download("report.html"))
