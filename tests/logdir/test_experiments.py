"""Grouping, metrics, settings and status, on runs that are made up for each case."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, summary, summary_v2

from tests.support.events import NAME, append, event, header, open_library, refresh, scalars, write
from tests.support.journals import BEGAN, FIT, start, write_journal
from tfinspect.logdir.store import Store
from tfinspect.model.hparams import SessionStart
from tfinspect.model.journal import End, Loop, Mark, Settings
from tfinspect.queries.experiments.config import config_of
from tfinspect.queries.experiments.names import better_of, metric_of
from tfinspect.queries.experiments.table import experiment, experiments
from tfinspect.queries.runs import changes
from tfinspect.queries.workspace import Workspace, open_workspace

FITTING = [start(), Loop(BEGAN, "train", FIT, is_fit=True)]
EXIT = End(BEGAN + 90, "exit", exit_code=0)


def table_of(folder):
    return experiments(open_workspace(str(folder)), with_findings=False)


def rows_of(folder):
    return {row.name: row for row in table_of(folder).experiments}


def log(folder, values, tag="loss", first_step=0, name=NAME, wall_time=BEGAN):
    steps = range(first_step, first_step + len(values))
    points = scalars(steps, tag, lambda step: values[step - first_step], wall_time)
    append(folder / name, (b"" if (folder / name).exists() else header(wall_time)) + points)


def hparams(folder, *summaries, wall_time=BEGAN):
    events = (event(wall_time=wall_time, summary=Summary.FromString(each.SerializeToString())) for each in summaries)
    write(folder / f"{NAME}.hparams", header() + b"".join(events))


@pytest.mark.parametrize(
    "groups",
    [
        {"a": ["a/train", "a/validation"], "b": ["b/train"]},
        {".": ["train", "test"]},
        {"a": ["a", "a/eval", "a/eval_holdout"], "a/model_2": ["a/model_2"], "a/process_1": ["a/process_1"]},
        {"a": ["a/chief_0", "a/worker_0", "a/worker_10", "a/worker_0/train", "a/worker_0/validation"]},
        {"baseline": ["baseline"], "test": ["test"], "train_longer": ["train_longer"]},
    ],
)
def test_the_runs_of_one_training_are_one_experiment(tmp_path, groups):
    for name in (name for names in groups.values() for name in names):
        log(tmp_path / name, [1])
    assert {name: row.runs for name, row in rows_of(tmp_path).items()} == groups


def test_a_folder_without_scalars_belongs_to_the_training_around_it_and_a_recording_is_its_own(tmp_path):
    log(tmp_path / "a/train", [1])
    write(tmp_path / "a/saved/1" / NAME, header())
    write(tmp_path / "elsewhere" / NAME, header())
    write_journal(write(tmp_path / "a/test" / NAME, header()).parent, [*FITTING, EXIT])
    found = {name: row.runs for name, row in rows_of(tmp_path).items()}
    assert found == {"a": ["a/train", "a/saved/1"], "a/test": ["a/test"], "elsewhere": ["elsewhere"]}
    assert experiment(open_workspace(str(tmp_path)), "a/saved/1").name == "a"


def test_a_row_and_the_pages_groups_follow_what_is_written(tmp_path):
    log(tmp_path / "a/train", [3, 2], "epoch_loss")
    library, store = open_library(tmp_path), Store()
    before = Workspace(library.state, store, "")
    assert experiment(before, "a").metrics["loss"].last == 2
    log(tmp_path / "a/train", [1], "epoch_loss", first_step=2)
    grown = Workspace(refresh(library), store, "")
    assert experiment(grown, "a").metrics["loss"].last == 1 and changes(before, grown, "").groups is None
    log(tmp_path / "a/validation", [5], "epoch_loss")
    validated = Workspace(refresh(library), store, "")
    assert experiment(validated, "a").metrics["val_loss"].last == 5
    assert changes(grown, validated, "").groups == {"a": ["a/train", "a/validation"]}


@pytest.mark.parametrize(
    ("folder", "tag", "name", "better"),
    [
        ("validation", "epoch_sparse_categorical_accuracy", "val_sparse_categorical_accuracy", "higher"),
        ("validation", "evaluation_loss_vs_iterations", "val_loss", "lower"),
        ("train", "epoch_mean_absolute_error", "mean_absolute_error", "lower"),
        ("train", "epoch_mean_io_u", "mean_io_u", "higher"),
        ("train", "epoch_auc_1", "auc_1", "higher"),
        ("train", "epoch_binary_crossentropy", "binary_crossentropy", "lower"),
        ("eval_holdout", "loss", "val_holdout_loss", "lower"),
        ("test", "accuracy", "test_accuracy", "higher"),
        ("a", "Loss/val", "val_Loss", "lower"),
        ("a", "train/dice_loss", "dice_loss", "lower"),
        ("a", "loss_scale", "loss_scale", None),
        ("a", "policy_entropy", "policy_entropy", None),
        ("a", "value", "value", None),
    ],
)
def test_a_tag_has_its_metrics_name_and_direction(folder, tag, name, better):
    assert (metric_of(folder, tag).name, better_of(name)) == (name, better)


def test_a_word_that_only_describes_a_metric_gives_no_direction():
    names = {
        "higher": "error_type_accuracy recall_at_false_positive_rate true_positives_1 val_mAP mAP@0.5",
        "lower": "length_loss loss/dice depth_map_mae false_negatives kl_loss loss/cross_entropy",
        None: "neg_mean_squared_error accuracy_gap reward_variance win_loss_ratio y_true_mean feature_map_mean",
    }
    names[None] += " reward_kl Loss/entropy"
    expected = {name: better for better, text in names.items() for name in text.split()}
    assert {name: better_of(name) for name in expected} == expected


@pytest.mark.parametrize("tag", ["step_time_ms", "evaluate/input_time_ms", "epoch_learning_rate", "global_step/sec"])
def test_times_and_rates_are_no_metrics(tag):
    assert metric_of("train", tag) is None


def test_nan_and_inf_are_never_best_and_never_hidden(tmp_path):
    log(tmp_path / "recovers", [3, -math.inf, math.nan, 2])
    log(tmp_path / "never", [math.nan])
    log(tmp_path / "dies/train", [3, 2], "epoch_loss")
    log(tmp_path / "dies", [3, 2, 2, math.nan])
    losses = {name: row.metrics["loss"] for name, row in rows_of(tmp_path).items()}
    found = {name: (loss.last, loss.best, loss.non_finite_step) for name, loss in losses.items()}
    assert found == {"recovers": (2, 2, 1), "never": ("NaN", None, 0), "dies": ("NaN", 2, 3)}


@pytest.mark.parametrize(
    ("is_fit", "end", "expected"),
    [
        (True, EXIT, (1, 1, 9)),
        (True, End(BEGAN + 90, "signal", name="SIGKILL"), (1, 3, 5)),
        (False, End(BEGAN + 90, "signal", name="SIGKILL"), (1, 2, 5)),
    ],
)
def test_the_best_of_recorded_steps_is_a_whole_epochs(tmp_path, is_fit, end, expected):
    log(tmp_path, [9, 7, 5, 0, 3, 3, 4, 4, 4, 1])
    marks = [Mark(BEGAN, BEGAN, "epoch", 0, count=3), Mark(BEGAN + 1, BEGAN + 1, "epoch", 9)]
    write_journal(tmp_path, [start(), Loop(BEGAN, "train", FIT, is_fit=is_fit), *marks, end])
    loss = rows_of(tmp_path)["."].metrics["loss"]
    assert (loss.last, loss.best, loss.best_step) == expected


def test_a_restart_is_told_and_what_it_went_back_before_is_not_best(tmp_path):
    log(tmp_path, [5, 4, 1, 1])
    log(tmp_path, [3, 3.5], first_step=2, name=f"{NAME}.2", wall_time=BEGAN + 100)
    row = rows_of(tmp_path)["."]
    assert (row.status, row.restarts, row.metrics["loss"].best) == ("restarted", 1, 3)


def test_examples_a_second_count_slow_steps_by_their_time_and_not_the_first(tmp_path):
    log(tmp_path, [5000, 10, 10, 980], "step_time_ms")
    log(tmp_path, [2, 1000, 1000, 10 / 0.98], "examples_per_second")
    assert rows_of(tmp_path)["."].examples_per_second == pytest.approx(30)


@pytest.mark.parametrize(
    ("end", "status"),
    [
        (EXIT, "done"),
        (End(BEGAN, "error", name="ValueError"), "failed"),
        (End(BEGAN, "exit", exit_code=3), "failed"),
        (End(BEGAN, "error", name="KeyboardInterrupt"), "killed"),
        (End(BEGAN, "unknown"), "killed"),
        (End(BEGAN, "unwatched", loop_has_finished=True), "done"),
        (End(BEGAN, "unwatched", loop_has_finished=False), "failed"),
        (End(BEGAN, "unwatched"), "stopped"),
        (None, "stopped"),
    ],
)
def test_a_journal_gives_the_status_and_the_gravest_workers_counts(tmp_path, end, status):
    for name, ends in (("worker_0", [EXIT]), ("worker_1", [end] if end else [])):
        log(tmp_path / "cluster" / name, [1])
        write_journal(tmp_path / "cluster" / name, [*FITTING, *ends])
    log(tmp_path / "alone", [1])
    write_journal(tmp_path / "alone", [*FITTING, *ends])
    assert {name: row.status for name, row in rows_of(tmp_path).items()} == {"alone": status, "cluster": status}


@pytest.mark.parametrize("has_journal", [False, True])
def test_running_ends_with_silence_though_no_file_changes(tmp_path, monkeypatch, has_journal):
    log(tmp_path, [3, 2, 1])
    if has_journal:
        write_journal(tmp_path, FITTING)
    workspace = open_workspace(str(tmp_path))
    for seconds, status in ((10, "running"), (1000, "stopped")):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: BEGAN + seconds)
        assert experiment(workspace, ".").status == status


def test_a_second_process_is_a_restart_only_if_it_trains(tmp_path):
    for name, kind in (("resumed", "train"), ("evaluated", "evaluate")):
        log(tmp_path / name, [1])
        write_journal(tmp_path / name, [*FITTING, End(BEGAN + 1, "signal", name="SIGTERM")])
        write_journal(tmp_path / name, [start(time=BEGAN + 50), Loop(BEGAN + 50, kind, FIT), EXIT], "2.host.8.journal")
    assert {name: row.status for name, row in rows_of(tmp_path).items()} == {
        "resumed": "restarted",
        "evaluated": "killed",
    }


def test_a_scripts_models_have_their_own_settings_and_only_the_last_has_its_end(tmp_path):
    for number, folder in enumerate(["", "model_2", "model_3"]):
        log(tmp_path / folder, [1, 1], "step_time_ms", wall_time=BEGAN + 10 * number)
        write_journal(tmp_path, [*([] if number else FITTING), Settings(BEGAN, folder, {"width": 2**number})])
    write_journal(tmp_path, [End(BEGAN + 30, "error", name="ValueError")])
    found = {name: (row.config["width"], row.status) for name, row in rows_of(tmp_path).items()}
    assert found == {".": (1, "done"), "model_2": (2, "done"), "model_3": (4, "failed")}


def test_a_scripts_models_have_their_own_epochs(tmp_path):
    for folder, began, is_fit, epoch_steps in (("", BEGAN, True, 3), ("model_2", BEGAN + 10, False, 2)):
        for tag in ("loss", "step_time_ms"):
            log(tmp_path / folder, [6, 2, 4, 1, 5, 5], tag, wall_time=began)
        marks = [Mark(began + step - 0.5, began + step - 0.5, "epoch", step) for step in range(0, 6, epoch_steps)]
        write_journal(tmp_path, [start(), Loop(began, "train", FIT, is_fit=is_fit), *marks])
    losses = {name: row.metrics["loss"] for name, row in rows_of(tmp_path).items()}
    assert {name: (loss.best, loss.best_step) for name, loss in losses.items()} == {".": (4, 2), "model_2": (2.5, 3)}


def test_hparams_that_tensorboard_made_give_settings_and_the_end(tmp_path):
    settings = {"units": 32, "rate": 0.5, "name": "ünï", "bias": False, "zero": 0, "limit": math.inf}
    hparams(tmp_path / "a", summary_v2.hparams_pb(settings), summary.session_end_pb(api_pb2.STATUS_FAILURE))
    hparams(tmp_path / "b", summary.session_end_pb(api_pb2.STATUS_SUCCESS), summary.session_start_pb({"units": 8}))
    rows = rows_of(tmp_path)
    assert rows["a"].config == settings | {"limit": "inf"} and type(rows["a"].config["units"]) is int
    assert (rows["a"].status, rows["b"].status, rows["b"].config) == ("failed", "stopped", {"units": 8})


def test_damaged_hparams_and_journals_leave_the_row(tmp_path):
    damaged = summary_v2.hparams_pb({"units": 32})
    damaged.value[0].metadata.plugin_data.content = b"\xff\xff"
    hparams(tmp_path, damaged)
    log(tmp_path, [1])
    write(tmp_path / "1.host.1.journal", write_journal(tmp_path, FITTING).read_bytes().replace(b" 1\n", b" 999\n", 1))
    row = rows_of(tmp_path)["."]
    assert (row.config, row.metrics["loss"].last) == ({}, 1)
    assert len(open_workspace(str(tmp_path)).state.runs["."].problems) == 1


def test_settings_differ_by_value_or_by_absence_but_not_for_lack_of_a_recording(tmp_path):
    usual = Settings(BEGAN, "", {"tensorflow": "2.15", "learning_rate": 0.1, "--lr": 0.1, "--out": "logs/a"})
    other = replace(usual, values=usual.values | {"learning_rate": 1, "--lr": 1, "--out": "logs/b", "--augment": True})
    for name, settings in (("a", usual), ("b", other)):
        log(tmp_path / name, [1])
        write_journal(tmp_path / name, [*FITTING, settings, EXIT])
    log(tmp_path / "c", [0.1], "epoch_learning_rate")
    table = table_of(tmp_path)
    assert table.differing == ["learning_rate", "--lr", "--out", "--augment"]
    assert table.telling == ["learning_rate", "--augment"]
    assert table.experiments[2].config == {"learning_rate": 0.1}


@pytest.mark.parametrize(
    ("plain_sgd", "telling"),
    [({"optimizer.momentum": 0.9}, ["optimizer"]), ({}, ["optimizer", "optimizer.momentum"])],
)
def test_an_optimizers_own_settings_are_shown_only_if_they_differ_for_one_optimizer(tmp_path, plain_sgd, telling):
    sgd, adam = {"optimizer": "SGD"}, {"optimizer": "Adam", "optimizer.beta_1": 0.9}
    for name, values in (("a", sgd | {"optimizer.momentum": 0.9}), ("b", sgd | plain_sgd), ("c", adam)):
        log(tmp_path / name, [1])
        write_journal(tmp_path / name, [*FITTING, Settings(BEGAN, "", values), EXIT])
    assert table_of(tmp_path).telling == telling


def test_a_recorded_value_that_contradicts_the_hparams_is_kept_beside_them(tmp_path):
    hparams(tmp_path, summary_v2.hparams_pb({"learning_rate": 0.1, "optimizer": "adam"}))
    write_journal(tmp_path, [*FITTING, Settings(BEGAN, "", {"learning_rate": 0.001, "optimizer": "Adam"})])
    assert rows_of(tmp_path)["."].config == {
        "learning_rate": 0.1,
        "optimizer": "adam",
        "learning_rate (recorded)": 0.001,
    }


def test_hparams_that_are_secrets_are_hidden():
    given = {"api_key": "sesame", "data": "s3://me:pw@bucket/x", "model": "gs://bucket/vit", "max_token": 512}
    run = SimpleNamespace(hparams=[SessionStart(0, given)], scalars={})
    assert config_of([run], {}).values == given | {"api_key": "…", "data": "…"}
