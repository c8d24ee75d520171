"""The routes for where a profile's time went: its outline, the op table, the tree of name scopes, and one row."""

from typing import Annotated

from fastapi import Depends, Response

from tfinspect.queries.profiles import ops
from tfinspect.queries.profiles.outline import ProfileOutline, profile_outline
from tfinspect.queries.profiles.selection import FoundLayer, KernelOrigin, kernel_origin, layer_time
from tfinspect.web.api.routing import CurrentWorkspace, Routes
from tfinspect.web.api.time_parameters import ChosenTime
from tfinspect.web.responses import as_download

routes = Routes()


async def _row_choice(
    by: ops.Grouping = "op", filter: str = "", sort: str | None = None, scope: str = "", file: str = "", line: int = 0
) -> ops.RowChoice:
    return ops.RowChoice(by, filter, sort, scope, file, line)


ChosenRows = Annotated[ops.RowChoice, Depends(_row_choice)]


@routes.get("profile")
def outline(
    workspace: CurrentWorkspace,
    run: str | None = None,
    profile: str | None = None,
    steps: str | None = None,
    memory: bool = False,
) -> ProfileOutline:
    """A profile's length, steps, allocators and problems, and the `window` of time that `steps` selects.

    With `memory`, a capture that has a replayed step means that step.
    """
    return profile_outline(workspace, run, profile, steps, memory)


@routes.get("ops")
def time_table(
    workspace: CurrentWorkspace, time: ChosenTime, rows: ChosenRows, run: str | None = None, profile: str | None = None
) -> ops.TimeTable:
    """What `tfinspect ops --json` prints."""
    return ops.time_table(workspace, run, profile, time, rows)


@routes.get("ops/csv")
def time_table_csv(
    workspace: CurrentWorkspace, time: ChosenTime, rows: ChosenRows, run: str | None = None, profile: str | None = None
) -> Response:
    """What `tfinspect ops --csv` prints."""
    text = ops.time_table_csv(workspace, run, profile, time, rows)
    return Response(text, media_type="text/csv", headers=as_download(f"time-by-{rows.by}.csv"))


@routes.get("ops/scopes")
def scope_tree(
    workspace: CurrentWorkspace, time: ChosenTime, run: str | None = None, profile: str | None = None, scope: str = ""
) -> ops.ScopeTime:
    """Summed time by name scope, a few levels down from `scope`."""
    return ops.time_by_scope_tree(workspace, run, profile, time, scope)


@routes.get("ops/layer")
def layer(
    workspace: CurrentWorkspace, time: ChosenTime, node: str, run: str | None = None, profile: str | None = None
) -> FoundLayer:
    """The time a step of the layer that `node` is or lies in, in both passes and with the layers inside it."""
    return layer_time(workspace, node, run, profile, time)


@routes.get("ops/kernel")
def kernel(
    workspace: CurrentWorkspace, time: ChosenTime, name: str, run: str | None = None, profile: str | None = None
) -> KernelOrigin:
    """The ops that launched a kernel, and its longest call."""
    return kernel_origin(workspace, name, run, profile, time)
