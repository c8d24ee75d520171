"""Runs that are listed here and read elsewhere, a batch at a time."""

import pytest

from tests.support.events import write
from tests.support.mixed_runs import write_losses, write_mixed_runs
from tests.support.programs import run
from tfinspect.logdir import reading, text_allowance
from tfinspect.logdir.cluster.same_files import Difference, Sight, look_at, require_same
from tfinspect.logdir.library import State
from tfinspect.logdir.listing import Listing, RunsOnDemand, list_runs
from tfinspect.logdir.opening import read_path
from tfinspect.logdir.roots import root_for
from tfinspect.logdir.store import Store
from tfinspect.logdir.workers import ClusterError, LocalWorkers
from tfinspect.queries.findings import batches
from tfinspect.queries.findings.check import check
from tfinspect.queries.workspace import Workspace


def listing_of(folder):
    return Listing.unpack(Listing(list_runs([root_for(str(folder))])).pack())


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write_mixed_runs(folder)
    return folder


def test_the_runs_on_demand_are_those_of_a_library(logs):
    runs, read_at_once = RunsOnDemand(listing_of(logs)), read_path(str(logs)).runs
    assert "notes" not in runs and "nothing" not in runs
    assert [(name, run.files, run.problems) for name, run in runs.items()] == [
        (name, run.files, run.problems) for name, run in read_at_once.items()
    ]


def test_checking_a_run_reads_only_those_that_its_rules_ask_for(logs):
    read = []
    runs = RunsOnDemand(listing_of(logs), lambda entries: read.extend(each.folders[0].relative for each in entries))
    found = check(Workspace(State(runs), Store(), ""), ["many/7", "z_host/worker_1"]).findings
    assert {"non-finite-loss", "straggler"} <= {finding.id for finding in found}
    assert sorted(read) == ["a_host/worker_0", "many/7", "z_host/worker_1"]


def test_a_batch_holds_whole_experiments(tmp_path):
    for number in range(20):
        for part in ("train", "validation", "worker_0/train"):
            write_losses(tmp_path / f"trial_{number}" / part)
    listing = listing_of(tmp_path)
    assert [len(batch) for batch in listing.batches(list(listing.names))] == [27, 27, 6]


def test_runs_that_share_too_small_an_allowance_of_text_are_read_together(tmp_path, monkeypatch):
    for module in (reading, text_allowance):
        monkeypatch.setattr(module, "OTHER_TEXT_BYTES", 250_000)
    for name, lines in (("a", 50_000), ("b", 51_000), ("c", 1)):
        write_losses(tmp_path / name)
        write(tmp_path / name / "corpus.txt", b"1,2\n" * lines)
    listing = listing_of(tmp_path)
    assert listing.inseparable == {"a", "b"}
    (unsearched,) = read_path(str(tmp_path)).runs["b"].problems
    assert RunsOnDemand(listing)["b"].problems == (unsearched,)


def test_a_file_may_change_or_vanish_between_the_listing_and_a_workers_look(tmp_path):
    write(tmp_path / "grown", b"12")
    grown, gone, listed = str(tmp_path / "grown"), str(tmp_path / "gone"), Sight(1, 1)
    require_same([Difference(grown, listed, look_at([grown])[grown]), Difference(gone, listed, None)])
    with pytest.raises(ClusterError, match="can't read it"):
        require_same([Difference(grown, listed, None)])


def test_the_cores_of_this_machine_give_the_same_answer(logs, monkeypatch):
    alone = run("check", logs, "--json", code=1)
    functions, real_map = [], LocalWorkers.map
    monkeypatch.setattr(LocalWorkers, "map", lambda *call: functions.append(call[1].__name__) or real_map(*call))
    monkeypatch.setattr(batches, "LEAST_RUNS_FOR_CORES", 10)
    monkeypatch.setattr(batches, "usable_cores", lambda: 2)
    together = run("check", logs, "--json", code=1)
    assert (together.stdout, together.stderr, functions) == (alone.stdout, alone.stderr, ["_judge_batch"])
