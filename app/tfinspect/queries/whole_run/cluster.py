"""Finds the runs of the other workers that trained together with one."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from tfinspect.analysis.journal.workers import LinedUp, Progress, line_up, progress_of
from tfinspect.logdir.indexed_runs import indexed
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.journal import Journal, Start
from tfinspect.model.problem import InputError
from tfinspect.model.source import Source

#: These tasks of a cluster run no steps of the training.
_OTHER_JOBS = ("evaluator_", "ps_")


@dataclass(frozen=True)
class Worker:
    run: Run
    source: Source
    start: Start


@dataclass(frozen=True)
class Cluster:
    store: Store
    #: Those that have a journal, by task, in the cluster's order.
    workers: dict[str, Worker]
    #: The tasks that have none here.
    missing: list[str]

    def journal(self, task: str) -> Journal:
        return self.store.journal(self.workers[task].source)

    def progress(self) -> dict[str, Progress]:
        """Of each worker that has run enough steps."""
        found = {task: self.store.derived(worker.source, progress_of) for task, worker in self.workers.items()}
        return {task: progress for task, progress in found.items() if progress}

    def lined_up(self) -> LinedUp | None:
        progress = self.progress()
        return line_up(progress) if len(progress) > 1 else None


def cluster_of(store: Store, runs: Mapping[str, Run], run: Run, source: Source) -> Cluster | None:
    """The cluster that this journal's process was a worker of, or None if it trained alone.

    Their journals name the same addresses. If that cluster has run several times, each task's last journal goes with
    the others' last, and so on back, since the hosts' clocks may disagree.
    """
    start = store.derived(source, _start_of)
    tasks = [task for task in start.cluster if not task.startswith(_OTHER_JOBS)] if start else []
    if start is None or start.task not in tasks or len(tasks) < 2:
        return None
    all_runs, folder = indexed(runs), posixpath.dirname(run.name)
    beside = all_runs.named(lambda name: posixpath.dirname(name) == folder and _is_named_after_task(name, start))
    by_task = _journals_by_task(store, beside, start)
    if len(by_task) < 2:  # Each may have been given a folder of its own.
        by_task = _journals_by_task(store, all_runs.named(lambda name: _is_named_after_task(name, start)), start)
    age = next((age for age, worker in enumerate(by_task[start.task]) if worker.source.path == source.path), 0)
    workers = {task: by_task[task][age] for task in tasks if age < len(by_task[task])}
    workers[start.task] = Worker(run, source, start)
    return Cluster(store, workers, [task for task in tasks if task not in workers])


def _start_of(journal: Journal) -> Start | None:
    """A worker's child, which has its TF_CONFIG but only predicts, is no worker."""
    return journal.start if not journal.loops or any(loop.kind == "train" for loop in journal.loops) else None


def _is_named_after_task(run_name: str, start: Start) -> bool:
    """Only such a run's journals are opened."""
    return any(part in start.cluster or re.sub(r"_\d+$", "", part) in start.cluster for part in run_name.split("/"))


def _journals_by_task(store: Store, runs: Mapping[str, Run], start: Start) -> dict[str, list[Worker]]:
    """The journals of this cluster, each task's newest first."""
    by_task = defaultdict[str, list[Worker]](list)
    for run in runs.values():
        for source in run.of_kind("journal"):
            with suppress(InputError):  # The check of that run tells of it.
                other = store.derived(source, _start_of)
                if other and other.cluster == start.cluster:
                    by_task[other.task].append(Worker(run, source, other))
    for workers in by_task.values():
        workers.sort(key=lambda worker: -worker.start.time)
    return by_task
