"""A run's input pipeline, with each stage's line and times: what `tfinspect input` and the Input page show."""

import re
from dataclasses import dataclass

from tfinspect.analysis.journal.loop_time import loop_time
from tfinspect.analysis.pipelines.buffers import buffer_bytes
from tfinspect.analysis.pipelines.python_line import busy_python_line
from tfinspect.analysis.pipelines.stages import Stage
from tfinspect.analysis.pipelines.timing import TimedPipeline
from tfinspect.analysis.pipelines.waits import InputWait, input_wait
from tfinspect.display.source import NumberedLines, lines_around
from tfinspect.display.units import duration, percent
from tfinspect.logdir.choose import choose_run, default_source, is_trace_of_stall, usual_profile
from tfinspect.logdir.run import Run
from tfinspect.model.frames import Frame
from tfinspect.model.journal import Journal
from tfinspect.model.pipeline import Maker
from tfinspect.model.problem import NotFoundError
from tfinspect.model.source import Source
from tfinspect.queries.pipelines.advice import Machine
from tfinspect.queries.pipelines.diagnosis import Diagnosis, of_slow_stage, of_whole_run
from tfinspect.queries.pipelines.loading import pipeline_of
from tfinspect.queries.pipelines.words import function_name, stage_title
from tfinspect.queries.profiles.opening import open_profile
from tfinspect.queries.workspace import Workspace

_MOST_OPS = 8
_NOT_RECORDED = (
    "These stages are those that the profile shows, after tf.data has rewritten the pipeline. "
    "Record with `tfinspect run` to see them as you wrote them, with their functions and lines."
)
_NO_LINES = "The pipeline was made before recording began. With `tfinspect run`, each stage has the line that made it."
_NO_TIMES = "No profile shows this pipeline at work, so its stages have no times."
_NO_PIPELINE = "No tf.data pipeline was recorded here, and no profile shows one."


@dataclass(frozen=True)
class CodePlace:
    """A line of the user's code, with the recorded lines around it."""

    file: str
    line: int
    function: str
    source: NumberedLines


@dataclass(frozen=True)
class StageOp:
    """An op in a stage's function."""

    name: str
    type: str
    self_us: float
    file: str | None
    line: int | None


@dataclass(frozen=True)
class InputStage:
    """One call that the script made. Its times are those of a mean step, and null where they are not known."""

    #: Its position among the stages, and that of the stage that reads it.
    id: int
    feeds: int | None
    #: Whether it is what the function of that stage returns, as in an interleave.
    is_inner: bool
    #: The call, such as `map`; and with its argument, such as `map(smooth)`.
    name: str
    title: str
    made_by: Maker
    #: If a library made it, the function that the user's line calls, such as `fit`.
    made_in: str | None
    function: str | None
    #: Where it was made, or else where its function is defined; and that line with those around it.
    file: str | None
    line: int | None
    source: NumberedLines
    defined: CodePlace | None
    #: For a generator, a PyDataset or a py_function: the line that its Python is mostly at, or else its definition.
    python: CodePlace | None
    #: Its own work, summed over threads; and the part of the step's wait that is its fault.
    self_us: float | None
    wait_us: float | None
    elements_per_second: float | None
    is_bottleneck: bool
    #: The stages that tf.data ran as one with it. If their times can't be told apart, each has those of them all.
    fused_with: list[int]
    shares_times: bool
    #: As the script gave them; -1 is AUTOTUNE. For a PyDataset, `parallelism` is its workers.
    parallelism: int | None
    buffer: int | None
    batch_size: int | None
    #: Whether it makes several elements at once, be it only because tf.data chose that.
    runs_in_parallel: bool
    buffer_bytes: int | None
    cache_file: str | None
    element_bytes: int | None
    is_random: bool
    #: Its function's longest ops.
    ops: list[StageOp]


@dataclass(frozen=True)
class WholeRunWait:
    """The figures of the finding `input-bound`, which are of the run's steps and not only of the traced ones."""

    step_us: float
    wait_share: float
    omits_first_epoch: bool


@dataclass(frozen=True)
class InputPipeline:
    run: str
    profile: str | None
    #: Whether the stages are those that the script wrote, and not only those that a profile shows.
    is_recorded: bool
    #: The number of the profile's steps that were timed, their mean time, and their mean wait for input.
    steps: int
    step_us: float | None
    wait_us: float | None
    #: Null unless the journal shows that the run waits.
    whole_run: WholeRunWait | None
    #: If most of the run's wait is in a stall at each epoch's start, how long that is.
    epoch_stall_us: float | None
    #: Why the steps wait and what to change, if they do.
    cause: str | None
    advice: str | None
    #: In the order that elements pass them.
    stages: list[InputStage]
    notes: list[str]


def input_pipeline(workspace: Workspace, run_name: str | None = None, profile: str | None = None) -> InputPipeline:
    """A name that is left out means the newest run, and its usual profile."""
    run, source = _choose(workspace, run_name, profile)
    journal, folder = _journal_of(workspace, run, source)
    pipeline = pipeline_of(workspace.store, source, journal, folder)
    time = loop_time(journal) if journal and not folder else None
    wait = input_wait(journal, time) if journal and time and time.knows_input else None

    diagnosis = None
    if journal and wait:
        diagnosis = of_whole_run(pipeline, journal, wait, is_of_stall=bool(source and is_trace_of_stall(source)))
    if diagnosis is None and (stage := pipeline.bottleneck):
        line = busy_python_line(journal, time, pipeline, stage) if journal and time else None
        diagnosis = of_slow_stage(pipeline, stage, Machine.of(journal), line)
    is_timed = any(stage.elements is not None for stage in pipeline.stages)
    return InputPipeline(
        run=run.name,
        profile=source.name if source else None,
        is_recorded=pipeline.is_recorded,
        steps=pipeline.step_count,
        step_us=pipeline.step_us or None,
        wait_us=pipeline.wait_us if pipeline.step_us else None,
        whole_run=_of_whole_run(wait) if wait else None,
        epoch_stall_us=wait.stall_seconds * 1e6 if wait and wait.is_at_epoch_starts else None,
        cause=_cause_as_sentence(diagnosis) if diagnosis else None,
        advice=diagnosis.advice.text if diagnosis and not _only_fills_cache(diagnosis) else None,
        stages=[_row(stage, pipeline, diagnosis, journal) for stage in pipeline.stages],
        notes=_notes(pipeline, is_timed, diagnosis, wait),
    )


def _choose(workspace: Workspace, run_name: str | None, profile: str | None) -> tuple[Run, Source | None]:
    if profile is None:
        state, where = workspace.state, workspace.where
        run = choose_run(state, run_name, where, lambda run: run.of_kind("profile") or run.of_kind("journal"))
        if run is None or not (run.of_kind("profile") or run.of_kind("journal")):
            workspace.warn_of_any_problems()
            remedy = "Record them with `tfinspect run train.py`, or with tfinspect.ProfileCallback in fit()."
            raise NotFoundError(run.path if run else where, "it holds no profile and no journal", remedy)
        usual = usual_profile(run)
        if usual is None:
            return run, None
        run_name, profile = run.name, usual.name
    opened = open_profile(workspace, run_name, profile)
    return workspace.state.runs[opened.run_name], opened.source


def _journal_of(workspace: Workspace, run: Run, profile: Source | None) -> tuple[Journal | None, str]:
    """The journal of the process that made the profile, and the run's folder within that journal's."""
    above, _, folder = run.name.rpartition("/")
    parent = workspace.state.runs.get(above or ".")
    if run.of_kind("journal") or parent is None or not re.fullmatch(r"model_\d+", folder):
        parent, folder = run, ""
    sources = parent.of_kind("journal")
    if not sources:
        return None, ""
    begun_before = [source for source in sources if profile and _began(source) <= profile.time]
    chosen = max(begun_before, key=_began) if len(sources) > 1 and begun_before else default_source(parent, "journal")
    return workspace.store.journal(chosen), folder


def _began(journal: Source) -> float:
    """A journal's name begins with its time."""
    return float(found[0]) if (found := re.match(r"\d{1,12}", journal.name)) else 0.0


def _cause_as_sentence(diagnosis: Diagnosis) -> str:
    if diagnosis.is_filling:
        return f"Each epoch begins with a stall; {diagnosis.cause}."
    return f"{diagnosis.cause[0].upper()}{diagnosis.cause[1:]}."


def _only_fills_cache(diagnosis: Diagnosis) -> bool:
    return any(stage.dataset.kind == "Cache" for stage in diagnosis.stage.downstream())


def _of_whole_run(wait: InputWait) -> WholeRunWait:
    return WholeRunWait(wait.time.step_seconds * 1e6, wait.time.share_of_steps("input"), wait.omits_first_epoch)


def _notes(pipeline: TimedPipeline, is_timed: bool, diagnosis: Diagnosis | None, wait: InputWait | None) -> list[str]:
    if not pipeline.stages:
        return [_NO_PIPELINE]
    notes = [] if is_timed else [_NO_TIMES]
    if not pipeline.is_recorded:
        notes.append(_NOT_RECORDED)
    elif not any(stage.dataset.where for stage in pipeline.stages):
        notes.append(_NO_LINES)
    if diagnosis and _only_fills_cache(diagnosis):
        notes.append("These steps fill the cache, so later epochs may not wait.")
    if wait and pipeline.step_us:
        step, share = duration(wait.time.step_seconds * 1e6), percent(wait.time.share_of_steps("input"))
        span = "After the first epoch" if wait.omits_first_epoch else "Over the whole run"
        notes.append(
            f"The stages' times are of the traced steps. {span}, steps take {step} and wait for {share} of it."
        )
    return notes


def _row(stage: Stage, pipeline: TimedPipeline, diagnosis: Diagnosis | None, journal: Journal | None) -> InputStage:
    dataset, function, where = stage.dataset, stage.function, stage.where
    is_named = diagnosis is not None and diagnosis.stage is stage
    is_fused_with_named = diagnosis is not None and stage.shares_times and diagnosis.stage in stage.fused_with
    python = next((code.defined for code in stage.python if code.defined), None)
    if is_named and diagnosis and diagnosis.python_line:
        python = diagnosis.python_line
    workers = next((code.workers for code in stage.python if code.workers is not None), None)
    place = _place(where, journal)
    is_timed = stage.elements is not None or stage.self_us is not None
    return InputStage(
        id=stage.number,
        feeds=stage.reader.number if stage.reader else None,
        is_inner=stage.is_inner,
        name=stage.name,
        title=stage_title(stage),
        made_by=dataset.maker,
        made_in=dataset.made_in or None,
        function=function_name(stage) or None,
        file=where.file if where else None,
        line=where.line if where else None,
        source=place.source if place else [],
        defined=_place(function.defined if function else None, journal),
        python=_place(python, journal),
        self_us=stage.self_us,
        wait_us=stage.wait_us if is_timed else None,
        elements_per_second=None if stage.elements is None else stage.elements / (pipeline.step_us or 1) * 1e6,
        is_bottleneck=is_named or is_fused_with_named,
        fused_with=[other.number for other in stage.fused_with],
        shares_times=stage.shares_times,
        parallelism=workers or dataset.parallelism,
        buffer=dataset.buffer,
        batch_size=dataset.batch_size,
        runs_in_parallel=stage.runs_in_parallel or (workers or 0) > 1,
        buffer_bytes=buffer_bytes(stage),
        cache_file=dataset.cache_file or None,
        element_bytes=dataset.element_bytes,
        is_random=function is not None and function.is_random,
        ops=[
            StageOp(op.name, op.type, op.us, op.where.file if op.where else None, op.where.line if op.where else None)
            for op in stage.ops[:_MOST_OPS]
        ],
    )


def _place(frame: Frame | None, journal: Journal | None) -> CodePlace | None:
    recorded = journal.sources.get(frame.file, {}) if frame and journal else {}
    return CodePlace(*frame, lines_around(recorded, frame.line)) if frame else None
