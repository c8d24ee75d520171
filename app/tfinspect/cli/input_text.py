"""The readable form of `tfinspect input`."""

from pathlib import PureWindowsPath

from tfinspect.cli.terminal import heading, print_table, say
from tfinspect.display.units import count, duration, percent, size
from tfinspect.model.pipeline import AUTOTUNE
from tfinspect.queries.pipelines.answer import InputPipeline, InputStage


def print_pipeline(pipeline: InputPipeline, top: int = 0) -> None:
    heading(pipeline.run, f"profile {pipeline.profile}" if pipeline.profile else "")
    if pipeline.step_us and pipeline.wait_us is not None:
        timed = f"{count(pipeline.steps, 'step')} of" if pipeline.steps else "No steps, in a profile of"
        gaps = ", each until the next begins" if pipeline.steps else ""
        say(f"{timed} {duration(pipeline.step_us)}{gaps}; {percent(pipeline.wait_us / pipeline.step_us)} input wait")
    if pipeline.epoch_stall_us:
        say(f"Each epoch first waits {duration(pipeline.epoch_stall_us)}")
    if pipeline.stages:
        header = ["Stage", "Line", ">Self/step", ">Wait/step", ">Elements/s", "Notes"]
        print_table(header, [_row(stage, pipeline.stages) for stage in pipeline.stages], top)
    for text in filter(None, [pipeline.cause, pipeline.advice, *pipeline.notes]):
        say(text)


def _row(stage: InputStage, stages: list[InputStage]) -> list[str]:
    return [
        "  " * _depth(stage, stages) + stage.title,
        f"{PureWindowsPath(stage.file).name}:{stage.line}" if stage.file else "",
        "" if stage.self_us is None else duration(stage.self_us),
        duration(stage.wait_us) if stage.wait_us else "",
        ""
        if stage.elements_per_second is None
        else f"{stage.elements_per_second:,.{int(stage.elements_per_second < 10)}f}",
        "; ".join(_notes(stage, stages)),
    ]


def _depth(stage: InputStage, stages: list[InputStage]) -> int:
    """A branch is indented above the stage that it joins."""
    if stage.feeds is None:
        return 0
    first_input = next(each for each in stages if each.feeds == stage.feeds)
    return _depth(stages[stage.feeds], stages) + int(stage.is_inner or stage is not first_input)


def _notes(stage: InputStage, stages: list[InputStage]) -> list[str]:
    notes = ["BOTTLENECK"] if stage.is_bottleneck else []
    if stage.python and stage.name != "from_generator":
        notes.append(f"Python at {PureWindowsPath(stage.python.file).name}:{stage.python.line}")
    if stage.parallelism is not None:
        notes.append("parallel: AUTOTUNE" if stage.parallelism == AUTOTUNE else f"{stage.parallelism} at a time")
    elif stage.runs_in_parallel:
        notes.append("parallel")
    if stage.buffer_bytes:
        notes.append(f"buffer of {size(stage.buffer_bytes)}")
    if stage.cache_file:
        notes.append(f"in the file {stage.cache_file}")
    if stage.shares_times:
        notes.append("timed as one with " + " and ".join(stages[other].title for other in stage.fused_with))
    return notes
