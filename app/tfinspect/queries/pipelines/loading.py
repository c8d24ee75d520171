"""Joins a profile to the pipelines that its run's journal has."""

from tfinspect.analysis.pipelines.choice import likely_pipelines
from tfinspect.analysis.pipelines.timing import TimedPipeline, timed_pipeline, untimed_pipeline
from tfinspect.logdir.choose import is_trace_of_stall
from tfinspect.logdir.store import Store
from tfinspect.model.journal import Journal
from tfinspect.model.source import Source


def pipeline_of(store: Store, profile: Source | None, journal: Journal | None, folder: str = "") -> TimedPipeline:
    """Without a profile that shows it, the pipeline has no times. Without a journal either, it has no stages.

    `folder` is that of the profile's run within the journal's, as for a script's second model.
    """
    name = f"{folder}/{profile.name}".removeprefix("/") if profile else ""
    recorded = likely_pipelines(journal, name) if journal else ()
    if profile:
        timed = store.derived(profile, timed_pipeline, recorded, is_trace_of_stall(profile))
        if timed.stages or not recorded:
            return timed
    return untimed_pipeline(recorded[0][0]) if recorded else TimedPipeline([], is_recorded=False)
