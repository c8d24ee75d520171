"""A profile's memory."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from tfinspect.analysis.memory import curves, summarise
from tfinspect.analysis.op_table import op_types
from tfinspect.analysis.steps import Window, step_window
from tfinspect.logdir.choose import not_found
from tfinspect.web.api.profiles import ChosenForMemory, Time
from tfinspect.web.context import Shared
from tfinspect.web.responses import json_response

router = APIRouter(prefix="/memory")


@router.get("")
def memory(context: Shared, chosen: ChosenForMemory, steps: str | None = None) -> Response:
    """What `tfinspect memory --json` prints, and each op's type."""
    allocators = context.store.derived(chosen.source, summarise, step_window(chosen.profile, steps))
    answer = {"replayed": chosen.profile.replayed, "allocators": allocators, "op_types": op_types(chosen.profile)}
    return json_response(chosen.names() | answer)


@router.get("/curves")
def use_over_time(
    chosen: ChosenForMemory,
    allocator: str,
    start_ns: Time,
    end_ns: Time,
    width: Annotated[int, Query(ge=16, le=8000)] = 1000,
) -> Response:
    """An allocator's traced and reported use, thinned to a chart's width without losing a peak."""
    allocators = {found.name: found for found in chosen.profile.memory.allocators}
    if allocator not in allocators:
        raise not_found("The profile", "allocator", allocator, allocators)
    return json_response(curves(allocators[allocator], Window(start_ns, max(end_ns, start_ns)), width))
