import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.support import profiles
from tests.support.events import header, only_run, open_library, write
from tfinspect.analysis.memory.summary import summarise
from tfinspect.analysis.profiles.op_table import op_table
from tfinspect.analysis.profiles.steps import step_window, whole
from tfinspect.formats.registry import FORMATS
from tfinspect.logdir.cache import Cache
from tfinspect.logdir.choose import choose_source
from tfinspect.logdir.store import Store
from tfinspect.logdir.workers import LocalWorkers
from tfinspect.model.problem import InputError
from tfinspect.model.scalars import Scalars


def test_requests_for_the_same_thing_share_one_load():
    cache, loads, arrived = Cache(1000), [], threading.Barrier(4)

    def ask(_):
        arrived.wait()
        return cache.get("key", lambda: threading.Event().wait(0.2) or loads.append(1) or object())

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, range(4)))) == len(loads) == 1


def test_the_cache_drops_what_was_used_longest_ago():
    cache = Cache(3000)
    for key in "abcad":
        cache.get(key, lambda: np.zeros(1000, np.uint8))
    assert [key in cache for key in "abcd"] == [True, False, True, True]
    assert cache.used_bytes == 3000


def test_a_worker_returns_the_same_model_and_the_same_errors(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "event_run_metadata", replace(FORMATS["event_run_metadata"], worker_bytes=0))
    path = profiles.write_run(tmp_path, step1=profiles.gpu_step())
    (source,) = only_run(tmp_path).sources
    here, there = Store().profile(source), Store(LocalWorkers()).profile(source)
    assert op_table(there, whole(there)) == op_table(here, whole(here))
    write(path, header())
    with pytest.raises(InputError, match="changed after it was read"):
        Store(LocalWorkers()).profile(source)


def test_a_worker_that_dies_is_explained():
    with pytest.raises(InputError, match=r"big\.pb: the process that was reading it was killed"):
        LocalWorkers().run("big.pb", os._exit, 9)


def test_a_pattern_merges_traced_steps(tmp_path):
    step = profiles.gpu_step()
    profiles.write_run(tmp_path, step1=step, step2=step, step3=step, eval1=step)
    merged = Store().profile(choose_source(open_library(tmp_path).state, "", "profile", None, "step*")[1])
    assert [step.name for step in merged.steps] == ["step1", "step2", "step3"]
    kernel_us = {
        steps: op_table(merged, step_window(merged, steps)).kernel_us for steps in (None, "step2", "step1:step3")
    }
    assert kernel_us == {None: 4200, "step2": 1400, "step1:step3": 2800}
    # Each step leaves a block allocated; that must not pile up into a peak that never was.
    assert summarise(merged, whole(merged))[0].traced_peak_bytes == 14_096


def test_what_is_derived_counts_without_its_model_and_leaves_before_it():
    cache, model = Cache(29_000), Scalars(*np.zeros((3, 800)))
    cache.get("model", lambda: model)
    cache.get("view", lambda: [model, np.zeros(100)], "model")
    assert 20_000 < cache.used_bytes < 22_000
    cache.get("other", lambda: np.zeros(1130))
    assert "model" in cache and "view" not in cache
