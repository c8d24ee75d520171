"""A profile's timeline, one viewport at a time."""

import re
from itertools import chain, islice
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response

from tfinspect.analysis.steps import Window
from tfinspect.analysis.timeline import (
    Timeline,
    hidden_by_default,
    lay_out,
    most_telling,
    only_labels,
    row_of,
    viewport,
)
from tfinspect.model.profile import Label, Profile
from tfinspect.web.api.profiles import Chosen, Loaded, Time
from tfinspect.web.context import Context, Shared
from tfinspect.web.responses import json_response

router = APIRouter(prefix="/timeline")
_MOST_ROWS = 400


@router.get("")
def tracks(context: Shared, chosen: Chosen, everything: bool = False) -> Response:
    """The lanes and their rows. `everything` adds the lanes that repeat others, and thread pool noise."""
    profile = chosen.profile
    described = []
    for track in context.store.derived(chosen.source, lay_out, everything).tracks:
        lane = profile.lanes[track.lane]
        described.append(vars(track) | lane._asdict() | {"role": lane.role.name.lower()})
    return json_response({"tracks": described, "hidden_slices": int(hidden_by_default(profile).sum())})


@router.get("/slices")
def slices(
    context: Shared,
    chosen: Chosen,
    start_ns: Time,
    pixel_ns: Annotated[int, Query(ge=1, le=1 << 46)],
    pixels: Annotated[int, Query(ge=1, le=1 << 15)],
    rows: Annotated[str, Query(pattern=r"^([0-9]{1,9}-[0-9]{1,9},?)+$", examples=["0-7,40-42"])] = "0-99",
    everything: bool = False,
    node: str | None = None,
) -> Response:
    """For each row and pixel, the longest slice and a count. `marked` has the same for just the slices of `node`."""
    profile = chosen.profile
    ranges = (range(int(first), int(last) + 1) for first, last in re.findall(r"(\d+)-(\d+)", rows))
    wanted = list(islice(chain.from_iterable(ranges), _MOST_ROWS))
    used = np.zeros(len(profile.labels), bool)

    def reduced(timeline: Timeline) -> list[dict[str, Any]]:
        described = []
        for view in viewport(timeline, wanted, start_ns, pixel_ns, pixels):
            used[label := profile.label[view.slice]] = True
            times = {"start_ns": profile.start_ns[view.slice], "duration_ns": profile.duration_ns[view.slice]}
            described.append(vars(view) | times | {"label": label})
        return described

    answer = {
        "rows": reduced(context.store.derived(chosen.source, lay_out, everything)),
        "marked": reduced(_matches(context, chosen, everything, node)) if node else [],
    }
    labels = {index: _describe_label(profile.labels[index]) for index in np.flatnonzero(used).tolist()}
    return json_response(answer | {"labels": labels})


@router.get("/slice")
def one_slice(
    context: Shared,
    chosen: Chosen,
    index: Annotated[int | None, Query(ge=0)] = None,
    node: str | None = None,
    start_ns: Time = 0,
    end_ns: Time = 1 << 60,
    everything: bool = False,
) -> Response:
    """Everything about one slice: the one with this index, or else the longest of `node`. Null if there is none."""
    profile = chosen.profile
    if index is None and node:
        index = most_telling(profile, _matches(context, chosen, everything, node), Window(start_ns, end_ns))
    if index is None or index >= len(profile):
        return json_response({"slice": None})
    label, lane = profile.labels[profile.label[index]], profile.lanes[profile.lane[index]]
    described = (
        _describe_label(label)
        | {"index": index, "row": row_of(context.store.derived(chosen.source, lay_out, everything), index)}
        | {"kernel": label.kernel, "detail": label.detail}
        | {"start_ns": profile.start_ns[index], "duration_ns": profile.duration_ns[index]}
        | {"host": lane.host, "device": lane.device, "lane": lane.name, "role": lane.role.name.lower()}
    )
    return json_response({"slice": described})


def _describe_label(label: Label) -> dict[str, str]:
    return {"title": label.title, "op": label.op, "type": label.op_type, "work": label.work.name.lower()}


def _matches(context: Context, chosen: Loaded, everything: bool, node: str) -> Timeline:
    def select(profile: Profile) -> Timeline:
        wanted = np.array([label.op == node for label in profile.labels], bool)
        return only_labels(profile, context.store.derived(chosen.source, lay_out, everything), wanted)

    return context.store.remember(chosen.source, ("matches", everything, node), select)
