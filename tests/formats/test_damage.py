"""No damage to any format gets past a clear refusal, in any view. checks/fuzz.py searches for much longer."""

import random
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.damage import TARGETS, mutate
from tests.support.tour import Tour
from tests.support.variants import long_but
from tfinspect.model.journal import Entry

CRASHES = sorted((Path(__file__).parent / "data/crashes").glob("*"))
#: One for each family of parsers.
USUAL_TARGETS = (
    "graph_binary", "step_stats_binary", "chrome_trace", "xplane_gpu", "small_files", "bundle", "keras_hdf5",
    "numerics", "oom_log", "journal_learning", "failed_restore", "tfdbg_v2_execution",
)  # fmt: skip
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def tour():
    return Tour()


@pytest.mark.parametrize("name", long_but(TARGETS, *USUAL_TARGETS))
def test_a_damaged_file_is_shown_or_refused(name, samples, tmp_path, tour):
    write, seed = TARGETS[name].writer(samples, tmp_path), TARGETS[name].seed(samples)
    write(seed)
    sound = tour(tmp_path)
    assert len(sound) > 4 and '"damaged' not in str(sound)

    @settings(max_examples=6)
    @given(st.integers(0, 1 << 32), st.integers(1, 5))
    def damaged(number, count):
        data, rng = seed, random.Random(number)
        for _ in range(count):
            data = mutate(data, rng)
        write(data)
        assert ("runs", 200) in [answer[:2] for answer in tour(tmp_path)]

    damaged()


def test_every_kind_of_entry_is_in_a_journal_that_is_damaged(samples):
    kinds = {line.partition(" ")[0] for path in samples.rglob("*.journal") for line in path.read_text().splitlines()}
    assert kinds >= {kind.__name__ for kind in get_args(Entry)}


@pytest.mark.parametrize("crash", CRASHES, ids=lambda path: path.name)
def test_what_the_fuzzer_found(crash, samples, tmp_path, tour):
    TARGETS[crash.name.partition("-")[0]].writer(samples, tmp_path)(crash.read_bytes())
    assert ("findings", 200) in [answer[:2] for answer in tour(tmp_path)]
