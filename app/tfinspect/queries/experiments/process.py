"""What an experiment's row needs of a journal. It is small, so that thousands can be kept."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from tfinspect.analysis.journal.columns import began_at, length_of
from tfinspect.analysis.journal.epochs import EpochEnds, epoch_ends
from tfinspect.analysis.journal.status import Outcome, outcome_of
from tfinspect.logdir.run import Run
from tfinspect.logdir.store import Store
from tfinspect.model.hparams import Setting
from tfinspect.model.journal import Journal, Loop
from tfinspect.model.problem import InputError, UnreachableError


@dataclass(frozen=True)
class Process:
    """One recorded process."""

    began: float
    last_write: float
    #: How it ended, or else that it was running at `last_write`.
    outcome: Outcome
    trainings: list[Loop]
    #: By the folder of a further model, which is empty for the first.
    settings: dict[str, dict[str, Setting]]
    epoch_ends: EpochEnds


#: A script's further models all ask for the processes of the run around them.
_known: WeakKeyDictionary[Run, list[Process]] = WeakKeyDictionary()


def processes_of(store: Store, run: Run) -> list[Process]:
    """The processes that were recorded in a run, oldest first. A journal that can't be read is left to the findings."""
    if run in _known:
        return _known[run]
    processes = []
    for source in run.of_kind("journal"):
        try:
            processes.append(_process(store.journal_outline(source)))
        except UnreachableError:
            return []  # It is tried again at the next question.
        except InputError:
            continue
    _known[run] = sorted(processes, key=lambda process: process.began)
    return _known[run]


def _process(journal: Journal) -> Process:
    settings: dict[str, dict[str, Setting]] = {}
    for entry in journal.settings:
        settings.setdefault(entry.run, {}).update(entry.values)
    began = began_at(journal)
    return Process(
        began=began,
        last_write=began + length_of(journal),
        outcome=outcome_of(journal, silent_seconds=0),
        trainings=[loop for loop in journal.loops if loop.kind == "train"],
        settings=settings,
        epoch_ends=epoch_ends(journal.marks),
    )
