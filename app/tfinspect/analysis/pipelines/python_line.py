"""Finds the line at which a stage's Python spends its time, from the journal's samples."""

from dataclasses import replace

from tfinspect.analysis.journal.hot_line import HotLine, hot_line
from tfinspect.analysis.journal.loop_time import LoopTime
from tfinspect.analysis.pipelines.stages import Stage
from tfinspect.analysis.pipelines.timing import TimedPipeline
from tfinspect.model.journal import Journal

#: About five samples. Fewer don't say where the time goes.
_ENOUGH_SECONDS = 0.1


def busy_python_line(
    journal: Journal, time: LoopTime, pipeline: TimedPipeline | None, stage: Stage | None
) -> HotLine | None:
    """The line that a stage's Python is mostly at, if that lasts for most of the time that the steps wait.

    Without a pipeline, all the Python that makes batches counts.
    """
    least_seconds = time.seconds("input") / 2
    if pipeline and stage:
        is_in_ops = bool(stage.ops) and not stage.runs_python
        if is_in_ops or not (stage.python or stage.runs_python):
            return None
        journal = _without_others(journal, pipeline, stage)
        if stage in (pipeline.bottleneck, pipeline.busiest):  # The samples then need only say where in it.
            seen_seconds = max(_wait_with_python_in_sight(journal, time) / 8, _ENOUGH_SECONDS)
            least_seconds = min(least_seconds / 4, seen_seconds)
    line = hot_line(journal, time.start, time.end, lambda role, part: role == "input")
    return line if line and line.share > 0.5 and line.seconds >= least_seconds else None


def _wait_with_python_in_sight(journal: Journal, time: LoopTime) -> float:
    """The seconds that the loop waited for input, in just those entries that have samples of the input's Python.

    A sample has to wait for the GIL, so at Python's usual switch interval it misses every call that takes under 5 ms.
    The sampler shortens that interval only now and then, and the entries in between say nothing about such calls.
    """
    return sum(
        seconds
        for samples in journal.samples
        if time.start <= samples.start < time.end and any(role == "input" for _, role, _, _ in samples.found)
        for _, role, part, seconds in samples.found
        if role == "loop" and part == "input"
    )


def _without_others(journal: Journal, pipeline: TimedPipeline, stage: Stage) -> Journal:
    """The journal without the samples that are in the Python of other stages."""
    of_others = {code for other in pipeline.stages for code in _codes_of(other)} - _codes_of(stage)
    left_out = {
        number
        for number, frames in journal.stacks.items()
        if any((frame.file, frame.function) in of_others for frame in frames)
    }
    if not left_out:
        return journal
    samples = [
        replace(each, found=tuple(sample for sample in each.found if sample[0] not in left_out))
        for each in journal.samples
    ]
    return replace(journal, samples=samples)


def _codes_of(stage: Stage) -> set[tuple[str, str]]:
    return {(code.defined.file, code.defined.function) for code in stage.python if code.defined}
