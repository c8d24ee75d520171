"""The table of rounds against the reader that finds each record, which the other tests hold against TensorBoard's."""

import random
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.test_events import LAYOUTS, SCALARS, assert_same_scalars
from tests.support.events import NAME, event, header, scalars, write
from tfinspect.formats.events import reader as events
from tfinspect.formats.events.repeating_rounds import RoundLayout
from tfinspect.formats.io.files import LocalFile, open_file


def read(path, block_bytes):
    reader, points = events.EventReader(str(path), block_bytes=block_bytes), defaultdict(list)
    with open_file(str(path)) as file:
        while reader.records.can_advance(file.size):
            for tag, part in reader.read(file).scalars.items():
                points[tag] += zip(part.step.tolist(), part.wall_time.tolist(), part.value.tolist(), strict=True)
        return points, reader.plugins, reader.problems(file.size), reader.first_time, reader.last_time


@st.composite
def long_files(draw):
    """Rounds of events, now and then with a stranger among them, a step that jumps, or damage."""
    rng = random.Random(draw(st.integers(0, 2**32)))
    layouts = LAYOUTS if rng.random() < 0.2 else [LAYOUTS[n] for n in (0, 1, 2, 4, 5)]
    one_round = [
        [(rng.choice(["a", "b", "ab", "损失"]), rng.choice(layouts)) for _ in range(rng.choice([1, 1, 3]))]
        for _ in range(rng.randrange(1, 5))
    ]
    records, step = [header()], rng.choice([0, 100, 16_300, 2**55, 2**62, -50])
    for number in range(300):
        for values in one_round:
            listed = [{"tag": tag, **layout(rng.random()), "metadata": SCALARS} for tag, layout in values]
            if rng.random() < 0.002:
                listed[0] = rng.choice([{"tag": "a", "histo": {"num": 1}}, listed[0] | {"tag": "c"}])
            records.append(event(wall_time=1.7e9 + number + rng.random(), step=step, summary={"value": listed}))
        step += 1 if rng.random() > 0.005 else -200
    data = bytearray(b"".join(records))
    for _ in range(draw(st.integers(0, 2))):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data[: len(data) - draw(st.integers(0, 30))])


@given(long_files(), st.sampled_from([2000, 16_000]))
def test_a_file_reads_the_same_with_and_without_the_shortcut(tmp_path, data, block_bytes):
    path = write(tmp_path / NAME, data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(events, "find_round_layout", lambda *_: None)
        wanted = read(path, block_bytes)
    assert read(path, block_bytes) == wanted


def test_most_of_a_long_run_is_read_as_rounds(tf, tmp_path, monkeypatch):
    @tf.function
    def log():
        for step in tf.range(12_000, dtype=tf.int64):
            tf.summary.scalar("loss", tf.random.normal([]), step)
            if step % 10 == 0:
                tf.summary.scalar("rate", 0.5, step)

    with tf.summary.create_file_writer(str(tmp_path), max_queue=1000).as_default():
        log()
    followed, follow = [], RoundLayout.read_rounds
    monkeypatch.setattr(RoundLayout, "read_rounds", lambda *given: followed.append(follow(*given)) or followed[-1])
    assert sorted(assert_same_scalars(tmp_path).scalars.values()) == [1200, 12_000]
    assert 2 * sum(size for size, _ in followed) > next(tmp_path.iterdir()).stat().st_size


@pytest.mark.parametrize("period", [100, 170, 300, 600, 1000, 3000])
def test_rounds_that_keep_breaking_off_do_not_have_the_file_read_over_and_over(tmp_path, monkeypatch, period):
    validation = event(wall_time=1.7e9, step=20_000, summary={"value": [{"tag": "val_loss", "simple_value": 1}]})
    data = header() + (scalars(range(20_000, 20_000 + period)) + validation) * (60_000 // period)
    sizes, read_into = [], LocalFile.read_into
    monkeypatch.setattr(LocalFile, "read_into", lambda *given: sizes.append(read_into(*given)) or sizes[-1])
    points = read(write(tmp_path / NAME, data), 1 << 16)[0]
    assert len(points["val_loss"]) == 60_000 // period == len(points["loss"]) / period
    assert len(data) <= sum(sizes) < 2.5 * len(data)
