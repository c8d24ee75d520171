"""Small event files that are read together against the same files read alone, which TensorBoard's reader checks."""

import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.test_events import LAYOUTS, SCALARS
from tests.support.events import NAME, append, event, header, open_library, record, refresh, scalars, write
from tfinspect.logdir.event_file import EventFile


def contents(library):
    def points(run, tag):
        found = run.points(tag)
        return found.step.tolist(), found.wall_time.tolist(), found.value.dtype, found.value.tobytes()

    return {
        name: (
            {tag: points(run, tag) for tag in run.scalars},
            (run.plugins, run.sources, run.problems, run.last_write, run.loading, repr(run.hparams)),
        )
        for name, run in library.state.runs.items()
    }


def read_alone(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EventFile, "is_small_and_new", False)
        return contents(open_library(folder))


def small_file(rng):
    """Mostly plain scalars, with now and then another layout, plugin or kind of event, a cut, or damage."""
    plugins = {"a": SCALARS, "b": rng.choice([SCALARS, None]), "损失": {"plugin_data": {"plugin_name": "custom"}}}
    layouts = {tag: rng.choice(LAYOUTS) for tag in plugins}
    names_it_once = rng.random() < 0.5
    records = [header(rng.choice([1.7e9, 1.8e9]))] if rng.random() < 0.9 else []
    for step in range(rng.choice([0, 1, 3, 20])):
        values = []
        for tag in rng.sample(list(plugins), rng.choice([1, 2])):
            layout = layouts[tag] if rng.random() < 0.97 else rng.choice([*LAYOUTS, lambda _: {"histo": {"num": 1}}])
            metadata = None if step and names_it_once else plugins[tag]
            values.append({"tag": tag, **layout(rng.random()), "metadata": metadata})
        records.append(event(wall_time=1.7e9 + step, step=step, summary={"value": values}))
        if rng.random() < 0.02:
            turned_around = event(summary={"value": values})[12:-4] + b"\x10\x05"
            records.append(record(rng.choice([b"\xff no event", turned_around, b""])))
    data = bytearray(b"".join(records))
    if data and rng.random() < 0.1:
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data[: len(data) - rng.randrange(30)] if rng.random() < 0.1 else data)


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_files_read_the_same_together_and_alone(tmp_path, seed):
    rng = random.Random(seed)
    shutil.rmtree(tmp_path / "logs", ignore_errors=True)
    for number in range(12):
        write(tmp_path / "logs" / f"run{number % 9}" / f"{NAME}.{number}", small_file(rng))
    assert contents(open_library(tmp_path / "logs")) == read_alone(tmp_path / "logs")


def test_what_tensorflow_wrote_reads_the_same_and_none_of_it_is_read_alone(samples, recorded, monkeypatch):
    for folder in (samples, recorded):
        assert contents(open_library(folder)) == read_alone(folder)
    monkeypatch.delattr(EventFile, "read_block")
    assert len(open_library(recorded / "fit", recorded / "loop", recorded / "session").state.runs) >= 3


def test_files_that_were_read_together_are_followed_and_checked(tmp_path):
    paths = [write(tmp_path / name / NAME, header() + scalars(range(50))) for name in "ab"]
    library = open_library(tmp_path)
    append(paths[0], scalars([50]))
    write(paths[1], header() + scalars(range(51), value=lambda step: -1 if step == 25 else step))
    refresh(library)
    assert contents(library) == read_alone(tmp_path)
    assert library.state.runs["b"].points("loss").value[25] == -1
