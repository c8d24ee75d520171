"""Where a profile's time went."""

from fastapi import APIRouter, Response

from tfinspect.analysis.op_table import op_table
from tfinspect.analysis.steps import step_window
from tfinspect.web.api.profiles import Chosen
from tfinspect.web.context import Shared
from tfinspect.web.responses import json_response

router = APIRouter()


@router.get("/profile")
def profile(chosen: Chosen, steps: str | None = None) -> Response:
    """A profile's length, steps and problems, and the `window` of time that `steps` selects."""
    model = chosen.profile
    described = {"end_ns": model.end_ns, "window": step_window(model, steps), "problems": model.problems}
    return json_response(chosen.names() | described | {"steps": [step._asdict() for step in model.steps]})


@router.get("/ops")
def ops(context: Shared, chosen: Chosen, steps: str | None = None) -> Response:
    """What `tfinspect ops --json` prints."""
    table = context.store.derived(chosen.source, op_table, step_window(chosen.profile, steps))
    return json_response(chosen.names() | vars(table))
