"""Questions about the tensors of a recording: those of a step, the next that passes a filter, and one with its values.

A `turn` is a step's place among the steps of the recording, which need not be its number in the training.
"""

from dataclasses import dataclass

import numpy as np

from tfinspect.analysis.numerics.blame import bad_path
from tfinspect.analysis.numerics.places import Places
from tfinspect.analysis.numerics.rows import ExplainedTensor, RecordedTensor, describe_row, explain_row, rows_of_node
from tfinspect.analysis.numerics.rows import TensorFilter as TensorFilter
from tfinspect.model.numerics import Recording
from tfinspect.model.problem import NotFoundError
from tfinspect.model.source import Source
from tfinspect.queries.checkpoints.values import NpyFile, TensorDetails, ValueGrid, describe_fully, npy_file, value_grid
from tfinspect.queries.numerics.recordings import first_bad_position, tensor_of
from tfinspect.queries.workspace import Workspace

_LISTED_ROWS = 5000
_LISTED_STEPS = 2000


@dataclass(frozen=True)
class ChosenRecording:
    """A recording that was asked for by name, and has been loaded."""

    workspace: Workspace
    source: Source
    recording: Recording

    def require_row(self, number: int) -> None:
        row_count = len(self.recording.rows)
        if not 0 <= number < row_count:
            raise NotFoundError(self.source.name, f"it has no row {number}", f"It has {row_count:,}.")


@dataclass(frozen=True)
class RecordedStepChoice:
    """A step that the page offers."""

    turn: int
    name: str
    #: Whether any of its tensors has NaN or Inf.
    is_bad: bool


@dataclass(frozen=True)
class TensorsOfStep:
    turn: int
    #: The steps around this one.
    turns: list[RecordedStepChoice]
    #: Every op type of the recording.
    types: list[str]
    #: The rows that the first NaN or Inf went through.
    path: list[int]
    #: How many tensors pass the filter: in the whole recording, and in this step.
    matches: int
    in_turn: int
    #: Of a step with very many only a stretch is listed, and this many come before it.
    first: int
    rows: list[RecordedTensor]


@dataclass(frozen=True)
class NextTensor:
    #: None if there is no further one.
    tensor: RecordedTensor | None


@dataclass(frozen=True)
class InspectedTensor(ExplainedTensor):
    """A row with what its values show, if they were recorded."""

    values: TensorDetails | None
    #: The index of its first NaN or Inf.
    first_bad: list[int] | None


@dataclass(frozen=True)
class UnrecordedNode:
    """The answer for a node of which the recording has no tensor."""

    #: A sentence that says so.
    missing: str


def choose_recording(workspace: Workspace, run: str | None = None, recording: str | None = None) -> ChosenRecording:
    _, source = workspace.source("recording", run, recording)
    return ChosenRecording(workspace, source, workspace.store.recording(source))


def tensors_of_step(
    chosen: ChosenRecording, wanted: TensorFilter, step_index: int | None = None, row: int | None = None
) -> TensorsOfStep:
    """The tensors that pass a filter: of the step that has `row`, or of the given step, or of the origin's."""
    recording = chosen.recording
    path = bad_path(recording)
    step_of_row = recording.rows["step_index"]
    if row is not None:
        chosen.require_row(row)
        middle_row = row
    else:
        middle_row = path[0] if path else 0
    if step_index is None or row is not None:
        step_index = int(step_of_row[middle_row]) if len(step_of_row) else 0

    matches = wanted.matching_rows(recording)
    in_step = matches[step_of_row[matches] == step_index]
    first = int(np.searchsorted(in_step, middle_row)) - _LISTED_ROWS // 2
    first = max(min(first, len(in_step) - _LISTED_ROWS), 0)
    return TensorsOfStep(
        turn=step_index,
        turns=_steps_around(recording, step_index),
        types=sorted({op.type for op in recording.ops if op.type}),
        path=path,
        matches=len(matches),
        in_turn=len(in_step),
        first=first,
        rows=[describe_row(recording, number) for number in in_step[first : first + _LISTED_ROWS].tolist()],
    )


def _steps_around(recording: Recording, step_index: int) -> list[RecordedStepChoice]:
    bad_steps = set(np.unique(recording.rows["step_index"][recording.rows["is_bad"]]).tolist())
    first = max(step_index - _LISTED_STEPS // 2, 0)
    steps = recording.steps[first : first + _LISTED_STEPS]
    return [RecordedStepChoice(index, step.name, index in bad_steps) for index, step in enumerate(steps, first)]


def next_tensor(
    chosen: ChosenRecording, wanted: TensorFilter, row: int | None = None, step_index: int = 0, backwards: bool = False
) -> NextTensor:
    """The nearest tensor that passes the filter, going from `row`, or else from the start of a step.

    With an empty filter, it is the nearest that has NaN or Inf.
    """
    recording = chosen.recording
    if wanted == TensorFilter():
        wanted = TensorFilter(only_bad=True)
    hits = wanted.matching_rows(recording)
    if row is not None:
        hits = hits[hits < row] if backwards else hits[hits > row]
    else:
        steps = recording.rows["step_index"][hits]
        hits = hits[steps < step_index] if backwards else hits[steps >= step_index]
    if not len(hits):
        return NextTensor(None)
    nearest = hits[-1] if backwards else hits[0]
    return NextTensor(describe_row(recording, int(nearest)))


def inspect_tensor(chosen: ChosenRecording, row: int | None = None, node: str = "") -> InspectedTensor | UnrecordedNode:
    """A row with its source, inputs and recipients. For a `node` it is its first bad row, or else its first."""
    recording = chosen.recording
    if row is None:
        rows = rows_of_node(recording, node)
        if not len(rows):
            return UnrecordedNode(f"No tensor of {node} was recorded.")
        bad_rows = rows[recording.rows["is_bad"][rows]]
        row = int(bad_rows[0] if len(bad_rows) else rows[0])
    chosen.require_row(row)
    places = chosen.workspace.store.derived(chosen.source, Places)
    explained = explain_row(recording, places, recording.row(row))
    if not explained.has_values:
        return InspectedTensor(**vars(explained), values=None, first_bad=None)
    tensor = tensor_of(recording, row)
    details = describe_fully(tensor)
    first_bad = first_bad_position(tensor) if explained.is_bad and details.error is None else None
    return InspectedTensor(**vars(explained), values=details, first_bad=first_bad)


def tensor_values(chosen: ChosenRecording, row: int, index: str = "") -> ValueGrid:
    """A table of a row's values and a heatmap, chosen by a NumPy-style index."""
    chosen.require_row(row)
    return value_grid(tensor_of(chosen.recording, row), index)


def tensor_as_npy(chosen: ChosenRecording, row: int, index: str = "") -> NpyFile:
    """The same values as a NumPy file, which is named after the variable that the op wrote, or else after the op."""
    chosen.require_row(row)
    described = describe_row(chosen.recording, row)
    output = f"{described.op}:{described.slot}" if described.slot else described.op
    return npy_file(tensor_of(chosen.recording, row), described.variable or output, index)
