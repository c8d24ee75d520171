"""Groups the runs that one training wrote into one experiment, by the names of their folders.

Keras writes `a/train` and `a/validation`, a cluster `a/worker_0` and `a/worker_1`, and our own record lies in `a`. All
are the experiment `a`, whether or not that folder holds a file, and so is `a/checkpoints`. A script's further model,
`a/model_2`, is another.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from tfinspect.logdir.indexed_runs import indexed
from tfinspect.logdir.run import Run

_TRAINING = re.compile(r"train|training", re.IGNORECASE)
_TASK = re.compile(r"(chief|master|worker|workertemp|ps|evaluator)_\d+(_\d+)?")
#: An Estimator's named evaluations are in folders such as `eval_holdout`.
VALIDATION_FOLDER = re.compile(r"val|valid|validate|validation|dev|evaluation|eval(?:_(?P<name>.+))?", re.IGNORECASE)
TEST_FOLDER = re.compile(r"test|testing", re.IGNORECASE)
#: TensorBoard's tutorials put a script's own summaries here.
_METRICS_FOLDER = "metrics"
_FURTHER_MODEL = re.compile(r"model_\d+")


def group_runs(runs: Mapping[str, Run]) -> dict[str, list[Run]]:
    """The runs of each experiment, by its name. Its own folder comes first, then training, then the others."""
    trained = {_split(name)[0] for name in runs if _is_training(_split(name)[1])}
    trained |= {name for name, run in runs.items() if _has_record(run)}
    groups = defaultdict(list)
    for name, run in runs.items():
        groups[_without_training_folders(_owner(name, run, trained))].append(run)
    for name, members in groups.items():
        if len(members) > 1:
            members.sort(key=partial(_rank, name))
    return dict(groups)


def is_grouped_alike(run: Run, earlier: Run) -> bool:
    """Whether a run still belongs where an earlier version of it did, if no run has come or gone."""
    return _has_record(run) == _has_record(earlier) and _has_journal(run) == _has_journal(earlier)


def members_of(runs: Mapping[str, Run], name: str) -> list[Run]:
    """The runs of the experiment with this name. There are none if it names no experiment."""
    return group_runs(indexed(runs).within(name)).get(name, [])


def likely_experiment(name: str) -> str:
    """The experiment that a run is most likely a part of, going by its name alone."""
    above, folder = _split(name)
    return _without_training_folders(above if _is_side(folder) else name)


def script_run(runs: Mapping[str, Run], name: str) -> Run | None:
    """For a script's further model, such as `a/model_2`, the run around it. That has the journal of their process."""
    above, folder = _split(name)
    return runs.get(above) if _FURTHER_MODEL.fullmatch(folder) else None


def _owner(name: str, run: Run, trained: set[str]) -> str:
    """The folder of the training that a run belongs to. `trained` has the folders in which something was trained."""
    above, folder = _split(name)
    # On its own, a folder named `test` is more likely a trial than the test of anything.
    if _is_side(folder) and above in trained and not _has_journal(run):
        return above
    if _has_record(run) or _is_training(folder) or name in trained:
        return name
    # Checkpoints and exported models are the training's around them, as in `a/saved/1/variables`.
    while above not in trained and above != ".":
        above = _split(above)[0]
    return above if above in trained and not run.of_kind("profile") else name


def _has_record(run: Run) -> bool:
    """Whether a run tells of a training, or still may."""
    return bool(run.scalars or run.hparams or run.loading) or _has_journal(run)


def _has_journal(run: Run) -> bool:
    return any(source.kind == "journal" for source in run.sources)


def _split(name: str) -> tuple[str, str]:
    above, _, folder = name.rpartition("/")
    return above or ".", folder


def _is_training(folder: str) -> bool:
    return bool(_TRAINING.fullmatch(folder) or _TASK.fullmatch(folder))


def _is_side(folder: str) -> bool:
    return folder == _METRICS_FOLDER or bool(VALIDATION_FOLDER.fullmatch(folder) or TEST_FOLDER.fullmatch(folder))


def _without_training_folders(name: str) -> str:
    above, folder = _split(name)
    return _without_training_folders(above) if _is_training(folder) else name


def _rank(experiment: str, run: Run) -> tuple[bool, bool, bool, int, bool]:
    folder = _split(run.name)[1]
    is_helper = folder.startswith(("ps_", "evaluator_"))
    return run.name != experiment, not _is_training(folder), not _is_side(folder), run.name.count("/"), is_helper
