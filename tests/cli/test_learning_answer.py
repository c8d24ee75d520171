"""`tfinspect learning`, its routes' queries, and the report's section."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.deep_model import first_batches, sample
from tests.support.events import NAME, event, header, scalars, write
from tests.support.journals import BEGAN, start, write_journal
from tests.support.programs import run, run_json
from tfinspect.model.learning import NotSampled
from tfinspect.queries.learning.answer import learning
from tfinspect.queries.learning.heat_maps import LayerBand, shown_samples
from tfinspect.queries.learning.layers import layer_details, layer_of
from tfinspect.queries.learning.scales import SCALES
from tfinspect.queries.workspace import open_workspace


def values_of(maps, measure):
    return next(each.values for each in maps.maps if each.measure == measure)


def falling(step):
    return 2 / (1 + step / 2)


def test_tensorboards_epochs_are_enough_for_the_losses_and_a_finding(tmp_path):
    write(tmp_path / "train" / NAME, header() + scalars(range(30), "epoch_loss", falling))
    write(tmp_path / "validation" / NAME, header() + scalars(range(30), "epoch_loss", lambda n: falling(n) + n * 0.04))
    answer = run_json("learning", tmp_path, "--run", "validation")
    losses = answer["losses"]
    assert (answer["run"], losses["unit"], losses["training"][0]["step"]) == ("train", "epoch", list(range(1, 31)))
    (finding,) = answer["findings"]
    assert losses["best"]["epoch"] == losses["best"]["step"] == finding["measurements"]["best_epoch"] == 9
    assert answer["heat_maps"] is None and "tfinspect run" in answer["how_to_sample"]
    assert "Best validation loss: 0.72 after epoch 9" in run("learning", tmp_path).stdout


def test_a_validation_that_counts_epochs_lies_where_it_happened_among_the_steps(tmp_path):
    validations = [
        event(
            wall_time=BEGAN + 100 * epoch + 99.5,
            step=epoch,
            summary={"value": [{"tag": "val_loss", "simple_value": 1}]},
        )
        for epoch in range(4)
    ]
    write(tmp_path / NAME, header() + scalars(range(400), value=falling) + b"".join(validations))
    assert run_json("learning", tmp_path)["losses"]["validation"]["step"] == [99, 199, 299, 399]


def test_a_gans_losses_are_all_shown_and_none_is_called_fine(tmp_path):
    write(tmp_path / NAME, header() + b"".join(scalars(range(200), tag, lambda _: 0.7) for tag in ("d_loss", "g_loss")))
    answer = run_json("learning", tmp_path)
    assert [line["tag"] for line in answer["losses"]["training"]] == ["d_loss", "g_loss"]
    assert answer["all_clear"] == "The loss does not tell whether it learns."


@pytest.mark.parametrize("loss", [math.nan, math.inf, 0.0, -1.0, 3e38])
@pytest.mark.parametrize("points", [pytest.param(1, marks=pytest.mark.long), 100])
def test_any_loss_is_printed_and_reported(tmp_path, loss, points):
    both = b"".join(scalars(range(points), tag, lambda _: loss) for tag in ("loss", "val_loss"))
    write(tmp_path / "run" / NAME, header() + both)
    assert "Training loss" in run("learning", tmp_path).stdout
    run("report", tmp_path, "-o", tmp_path / "report.html")
    section = (tmp_path / "report.html").read_text().partition('id="run0-learning"')[2]
    assert ("<svg" in section) == math.isfinite(loss) and "Lnan" not in section and " nan" not in section


def test_a_folder_without_a_training_is_refused(tmp_path):
    write(tmp_path / NAME, header())
    assert "holds neither scalars nor a journal" in run("learning", tmp_path, code=2).stderr


def test_why_nothing_was_sampled_is_told_in_place_of_the_advice_to_record(tmp_path):
    write_journal(tmp_path, [start(), *[NotSampled(BEGAN, "", "The step is compiled by XLA.")] * 2])
    answer = run_json("learning", tmp_path)
    assert (answer["not_sampled"], answer["how_to_sample"]) == (["The step is compiled by XLA."], None)
    assert "Nothing wrong" not in run("learning", tmp_path).stdout


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """500 layers in 200 samples. Layer 333 dies at step 1,000."""
    folder = tmp_path_factory.mktemp("deep")
    samples = [sample(step, 500, 333 if step >= 1000 else None) for step in range(0, 2000, 10)]
    write_journal(folder, [start(), first_batches(500), *samples])
    return folder


def test_one_dead_layer_of_hundreds_shows_in_its_band_and_then_in_its_row(deep):
    workspace = open_workspace(str(deep))
    maps = learning(workspace, findings=False).heat_maps
    assert (len(maps.rows), len(maps.steps), maps.samples) == (24, 48, 200)
    assert [layer for row in maps.rows for layer in range(row.first, row.end)] == list(range(500))
    (band,) = [row for row, values in zip(maps.rows, values_of(maps, "dead"), strict=True) if max(values) == 1]
    assert band.first <= 333 < band.end

    closer = learning(workspace, findings=False, band=band, span=(975, 1015)).heat_maps
    assert closer.steps == [970, 980, 990, 1000, 1010, 1020]
    assert closer.rows[333 - band.first].label == "block_333"
    assert values_of(closer, "dead")[333 - band.first] == [0.05, 0.05, 0.05, 1, 1, 1]
    details = layer_details(workspace, None, "gradient_tape/net/block_333/MatMul", (975, 1015))
    assert values_of(details.heat_maps, "dead") == [[0.05, 0.05, 0.05, 1, 1, 1]]


@pytest.mark.parametrize(("band", "span"), [(LayerBand(900, 950), (10**9, 10**10)), (LayerBand(7, 3), (9, 3))])
def test_a_zoom_to_what_is_not_there_still_shows_something(deep, band, span):
    maps = learning(open_workspace(str(deep)), findings=False, band=band, span=span).heat_maps
    assert maps.steps and (maps.rows[0].first, maps.rows[-1].end) == (0, 500)


def test_a_table_that_is_cut_keeps_the_layer_that_stands_out(deep):
    lines = run("learning", deep, "--top", "3").stdout.splitlines()
    rows = [line for line in lines if line.startswith("net/block")]
    assert len(rows) == 3 and rows[-1].startswith("net/block_333") and rows[-1].endswith("▲ 100%")


@given(st.integers(1, 5000))
def test_the_columns_are_distinct_samples_from_the_first_to_the_last(length):
    shown = shown_samples(range(length))
    assert shown == sorted(set(shown)) and len(shown) == min(length, 48)
    assert (shown[0], shown[-1]) == (0, length - 1)


@given(st.sampled_from(list(SCALES.values())), st.floats(0, 1e18), st.floats(0, 1e18))
def test_no_usual_value_hides_an_unusual_one_in_its_band(scale, first, second):
    usual, other = sorted([first, second], key=scale.oddness)
    if not math.isclose(scale.oddness(usual), 1):
        assert scale.tone(usual).startswith("usual") or not scale.tone(other).startswith("usual")


def test_the_skipped_updates_are_those_since_the_column_before(tmp_path):
    counts = [(0, 0), (4, 4), (8, 6), (108, 6)]
    samples = [sample(n, 2, loss_scale=2.0 ** (15 - skips), skipped_updates=skips, updates=n) for n, skips in counts]
    write_journal(tmp_path, [start(), first_batches(2), *samples])
    scaling = run_json("learning", tmp_path)["heat_maps"]["loss_scaling"]
    assert scaling["skipped_shares"] == [None, 1, 0.5, 0] and scaling["scales"] == [32768, 2048, 512, 512]


def test_a_column_of_the_wrong_length_is_left_out(tmp_path):
    write_journal(tmp_path, [start(), first_batches(3), replace(sample(0, 3), spread=(1.0,))])
    assert list(run_json("learning", tmp_path)["layers"][2]["last"]) == ["gradient", "update", "dead"]


@pytest.mark.parametrize(
    ("node", "position"),
    [
        ("net/dense_1", 1),
        ("StatefulPartitionedCall/net/dense_1/MatMul", 1),
        ("gradient_tape/net/dense/MatMul_1", 0),
        ("net/left/query/einsum/Einsum", 3),
        ("dense_1/kernel:0", 1),
        ("query/kernel", None),
        ("net/dense_10/MatMul", None),
        ("net", None),
    ],
)
def test_the_layer_of_an_op_a_gradient_or_a_weight(node, position):
    assert layer_of(node, ["net/dense", "net/dense_1", "net/left", "net/left/query", "net/right/query"]) == position


def test_a_validation_by_step_lies_at_its_own_epoch(demo):
    losses = run_json("learning", demo, "--run", "healthy")["losses"]
    assert (losses["unit"], losses["validation"]["tag"]) == ("epoch", "val_loss")
    assert losses["validation"]["step"] == losses["training"][0]["step"]
    assert losses["best"]["step"] == losses["best"]["epoch"]
