import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import batch_runs, profiles, xplanes
from tests.support.memory_runs import BATCH, HUGE, LEAKED
from tests.support.programs import run, run_json
from tfinspect.analysis.memory.batch import estimate_batch
from tfinspect.analysis.memory.curves import stack
from tfinspect.analysis.memory.history import histories
from tfinspect.analysis.memory.layer_bands import layer_bands
from tfinspect.analysis.memory.moment import moment, row_at
from tfinspect.analysis.memory.placement import Pool
from tfinspect.analysis.memory.summary import summarise
from tfinspect.analysis.profiles.merge import merge_steps
from tfinspect.analysis.profiles.steps import whole
from tfinspect.capture.capacity import allocator_settings
from tfinspect.model.out_of_memory import rounded
from tfinspect.queries.memory.overview import memory_overview
from tfinspect.queries.workspace import open_workspace

MIB = 1 << 20


def fullest(folder, *options):
    return run_json("memory", folder, *options)["allocators"][0]


def test_the_peak_is_xprofs(memory_runs, tmp_path):
    from xprof.convert.raw_to_tool_data import xspace_to_tool_data

    path = shutil.copy(next((memory_runs / "profiles/plain").rglob("*.xplane.pb")), tmp_path)
    ours = fullest(path)
    theirs = json.loads(xspace_to_tool_data([path], "memory_profile", {"use_saved_result": False})[0])
    summary = theirs["memoryProfilePerAllocator"][ours["name"]]["profileSummary"]
    assert ours["peak_bytes"] == int(summary["peakStats"]["peakBytesInUse"])
    assert ours["limit_bytes"] == int(summary["memoryCapacity"]) == 2048 * MIB
    assert ours["earlier_bytes"] + sum(block["bytes"] for block in ours["at_peak"]) == ours["peak_bytes"]


@pytest.mark.parametrize("name", ["plain", "xla"])
def test_a_huge_activation_is_first_at_the_peak(memory_runs, name):
    found = fullest(memory_runs / "profiles" / name)
    # Its gradient asks for as much, and comes before it if the allocator happened to give that a larger chunk.
    first = max(found["at_peak"][:2], key=lambda block: (block["requested_bytes"], block["kind"] == "activations"))
    assert (first["layer"], first["shape"], first["dtype"]) == ("net/huge", HUGE, "float32")
    assert (first["kind"], first["in_xla"], first["requested_bytes"]) == (
        "activations",
        name == "xla",
        4 * np.prod(HUGE),
    )
    assert (
        first["born_ns"] <= found["traced_peak_ns"] < first["died_ns"]
        and sum(found["kinds"].values()) == found["peak_bytes"]
    )
    assert found["kinds"]["gradients"] > 0 and found["growth"]["leaks"] is False
    printed = run("memory", memory_runs / "profiles" / name).stdout.split("Layer")[1].splitlines()
    assert "net/huge" in printed[1 + found["at_peak"].index(first)]


@pytest.mark.parametrize("name", ["plain", "xla"])
def test_the_stack_and_every_moment_add_up_to_what_the_allocator_reported(memory_runs, name):
    profile = profiles.open_profile(memory_runs / "profiles" / name)
    history = next(iter(histories(profile).values()))
    drawn = stack(history, layer_bands(history), whole(profile), 16)
    totals = sum(drawn.layers.values())
    assert totals.max() == history.allocator.reported_bytes.max() and "net/huge" in drawn.layers
    assert min(level.min() for level in drawn.layers.values()) >= 0
    for time_ns in np.linspace(history.allocator.time_ns[0], profile.end_ns, 200, dtype=int).tolist():
        found = moment(history, row := row_at(history, time_ns), time_ns, most=5)
        assert found.earlier_bytes + sum(b.bytes for b in found.blocks) == history.allocator.reported_bytes[row]


def test_a_leak_is_found_and_its_twin_has_none(memory_runs):
    leak, tidy = (fullest(memory_runs / "profiles" / name)["growth"] for name in ("leak", "tidy"))
    assert leak["leaks"] and leak["bytes_per_step"] == pytest.approx(4 * np.prod(LEAKED), rel=0.3)
    assert [(op["op"], op["shape"]) for op in leak["ops"]] == [("features/MatMul", LEAKED)]
    assert (tidy["leaks"], tidy["ops"]) == (False, [])


def test_an_estimate_says_when_a_leak_will_overtake_it(memory_runs):
    leak, tidy = (fullest(memory_runs / "profiles" / name, "--fit", "1GiB")["batch"] for name in ("leak", "tidy"))
    assert "any batch runs out" in leak["message"] and tidy["message"].endswith("fits in 1.00 GiB.")


def test_the_demos_leak_is_seen_in_its_profile_and_in_its_log(demo):
    found = run_json("memory", demo / "memory_hog")
    kept = found["allocators"][0]["growth"]["ops"][0]
    assert (kept["layer"], kept["shape"]) == ("features", [64, 26, 26, 16])
    assert found["oom"]["cause"] == "full" and found["oom"]["sizes"][0]["count"] > 20


def test_the_estimate_predicts_a_run_with_twice_the_batch(memory_runs):
    doubled = fullest(memory_runs / "profiles/doubled")
    needed = doubled["earlier_bytes"] + sum(block["requested_bytes"] for block in doubled["at_peak"])
    found = fullest(memory_runs / "profiles/plain", "--fit", str(needed))["batch"]
    assert found["batch_size"] == BATCH and found["ceiling_batch"] == pytest.approx(2 * BATCH, rel=0.2)
    assert 0 < found["largest_batch"] < found["ceiling_batch"]
    assert found["message"].startswith("Estimate") and "assumes" in found["assumption"]
    assert fullest(memory_runs / "profiles/xla", "--fit", "1KiB")["batch"]["largest_batch"] == 0
    assert "is no size" in run("memory", memory_runs / "profiles/plain", "--fit", "much", code=2).stderr


@pytest.mark.long
def test_a_cnn_trains_at_the_estimate(tmp_path):
    def train(*arguments):
        command = [sys.executable, batch_runs.__file__, "cnn", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, timeout=280).returncode

    assert train(32, 1 << 16, tmp_path) == 0
    unlimited = fullest(tmp_path)
    assert (unlimited["limit_bytes"], unlimited["batch"]["largest_batch"]) == (None, None)
    printed = run("memory", tmp_path).stdout
    assert "limit" not in printed and "--fit" in printed
    found = fullest(tmp_path, "--fit", "256MiB")["batch"]
    assert found["largest_batch"] > found["ceiling_batch"] / 3
    assert train(found["largest_batch"], 256) == 0


@pytest.mark.parametrize("given", [2 * BATCH, 50, HUGE[-1]], ids=["twice", "unrelated", "a layer's width"])
def test_a_batch_that_the_shapes_rule_out_is_not_used(memory_runs, given):
    right, found = (fullest(memory_runs / "profiles/plain", *more)["batch"] for more in ((), ("--batch-size", given)))
    assert (found["batch_size"], found["largest_batch"]) == (BATCH, right["largest_batch"])
    assert f"a batch of {BATCH}, not {given}" in found["message"]


def test_a_batch_that_may_be_folded_into_the_first_dimension_is_used(memory_runs):
    right, found = (fullest(memory_runs / "profiles/plain", *more)["batch"] for more in ((), ("--batch-size", 12)))
    assert found["batch_size"] == 12 and found["ceiling_batch"] == pytest.approx(right["ceiling_batch"] / 2, rel=0.1)


def allocations(path, blocks, allocator="GPU_0_bfc", limit=1 << 30):
    """A profile in which each (op, shape, bytes) is allocated in turn, and none is freed."""
    events, in_use = [], 0
    for number, (op, shape, size) in enumerate(blocks):
        in_use += size
        stats = {"allocator_name": allocator, "addr": number + 1, "allocation_bytes": size, "bytes_allocated": in_use}
        stats |= {"tf_op": op, "shape": str(shape)} if op else {}
        events.append(xplanes.event("MemoryAllocation", 10 * number, 0, bytes_available=limit - in_use, **stats))
    path.write_bytes(xplanes.space({"/host:CPU": {"python": events}}).SerializeToString())
    return profiles.open_profile(path)


@pytest.mark.parametrize(
    ("allocator", "limit_mib", "is_real"),
    [
        ("bfc_cpu_allocator_for_gpu", 1 << 16, False),
        ("bfc_cpu_allocator_for_gpu", int(allocator_settings()["TF_CPU_BFC_MEM_LIMIT_IN_MB"]), False),
        ("gpu_host_bfc", 1 << 17, False),
        ("mklcpu", 23 << 10, False),
        ("bfc_cpu_allocator_for_gpu", 256, True),
        ("GPU_0_bfc", 1 << 16, True),
    ],
)
def test_only_a_real_limit_is_kept(tmp_path, allocator, limit_mib, is_real):
    profile = allocations(tmp_path / "a.xplane.pb", [("net/a/Relu", [8, 8], 256)], allocator, limit_mib * MIB)
    assert profile.memory.allocators[0].limit_bytes == (limit_mib * MIB if is_real else None)


@pytest.mark.parametrize(
    ("block", "grows"),
    [
        (("", None, 32 * 1000), True),
        (("net/lstm/transpose", [25, 32, 10], 32 * 1000), True),
        (("adam/Square", [32 * 5, 50], 32 * 1000), True),
        (("adam/Square", [32 * 25, 10], 32 * 1000), False),
    ],
    ids=["a batch from tf.data", "time before the batch", "an embedding's gradient", "a weight's gradient"],
)
def test_what_grows_with_the_batch(tmp_path, block, grows):
    activations = [(f"net/{name}/Relu", [32, 5, 50], 32 * 1000) for name in "ab"]
    profile = allocations(tmp_path / "a.xplane.pb", [*activations, block])
    found = estimate_batch(histories(profile)["GPU_0_bfc"], whole(profile), 6_032_000, None, False)
    assert found.ceiling_batch == (2010 if grows else 3000)


def test_the_pool_hands_out_the_chunks_that_tensorflows_did(tmp_path):
    script = """
import random, sys, tensorflow as tf
generator, kept = random.Random(0), []
with tf.profiler.experimental.Profile(sys.argv[1]):
    for _ in range(150):
        kept.append(tf.fill([generator.randrange(1, 3000), 256], 1.0))
        if generator.random() < 0.7:
            kept.pop(generator.randrange(len(kept)))
"""
    settings = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=os.environ | settings, check=True, timeout=280)
    (real,) = profiles.open_profile(tmp_path).memory.allocators
    pool, chunks, is_same = Pool(64 << 30, grows=True), {}, []
    for row, (size, requested) in enumerate(zip(real.delta_bytes.tolist(), real.requested_bytes.tolist(), strict=True)):
        if size > 0:
            start, end = chunks[real.freed_at[row]] = pool.allocate(rounded(requested))
            is_same.append(end - start == size)
        elif row in chunks:
            pool.free(*chunks[row])
    assert all(is_same) and (real.delta_bytes > real.requested_bytes + 256).sum() > 20


@pytest.mark.parametrize("name", ["mixed", "mixed_xla"])
def test_weights_that_are_cast_or_as_long_as_the_batch_stay_fixed(memory_runs, name):
    found = fullest(memory_runs / "profiles" / name, "--fit", "1GiB", "--batch-size", "8")["batch"]
    # An example needs a few vectors of 2,048 numbers; each of the kernels, at 8 MiB or more, would allow 1,000.
    assert found["ceiling_batch"] > 10_000


def test_a_replay_counts_the_batch_that_it_was_fed(tf, tmp_path):
    import tfinspect

    model = tf.keras.Sequential([tf.keras.Input((4096,)), tf.keras.layers.Dense(2)])
    model.compile("sgd", "mse", jit_compile=False)
    callback = tfinspect.ProfileCallback(tmp_path, steps=(1, 3))
    model.fit(np.ones((128, 4096), "float32"), np.ones((128, 2)), batch_size=32, verbose=0, callbacks=[callback])
    found = fullest(tmp_path, "--fit", "1GiB")["batch"]
    assert found["ceiling_batch"] == pytest.approx((1 << 30) / (2 * 4 * 4096), rel=0.1)  # With the next batch.


def test_without_traced_calls_workspace_is_what_is_freed_before_another_op_allocates(tmp_path):
    moves = [("net/a/Conv2D", 1, 1), ("net/a/Conv2D", 2, 1), ("", 2, -1), ("net/b/Relu", 3, 1), ("", 1, -1)]
    stats = {"allocator_name": "GPU_0_bfc", "allocation_bytes": MIB, "region_type": "temp"}
    events = [
        xplanes.event(f"Memory{'A' if sign > 0 else 'Dea'}llocation", 100 * n, 0, addr=address, tf_op=op, **stats)
        for n, (op, address, sign) in enumerate(moves)
    ]
    (tmp_path / "a.xplane.pb").write_bytes(xplanes.space({"/host:CPU": {"python": events}}).SerializeToString())
    conv = fullest(tmp_path / "a.xplane.pb")["ops"][0]
    assert (conv["allocated_bytes"], conv["retained_bytes"]) == (2 * MIB, MIB)


def test_allocators_without_names_are_told_apart_by_their_device(tmp_path):
    events = [xplanes.event("MemoryAllocation", n, 0, addr=1, allocation_bytes=MIB, index_on_host=n) for n in range(2)]
    (tmp_path / "a.xplane.pb").write_bytes(xplanes.space({"/host:CPU": {"python": events}}).SerializeToString())
    found = run_json("memory", tmp_path / "a.xplane.pb")["allocators"]
    assert [(one["name"], one["traced_peak_bytes"]) for one in found] == [("device_0", MIB), ("device_1", MIB)]


def test_step_stats_tell_workspace_from_what_an_op_leaves(tmp_path):
    step = profiles.gpu_step()
    described = {"dtype": 1, "shape": {"dim": [{"size": 1024}]}}
    described["allocation_description"] = {"allocator_name": "GPU_0_bfc", "requested_bytes": 4096}
    step.step_stats.dev_stats[-1].node_stats[0].output.add(tensor_description=described)
    profiles.write_run(tmp_path, step1=step)
    found = fullest(tmp_path)
    assert [(b["bytes"], b["kind"]) for b in found["at_peak"]] == [(10_000, "workspace"), (4096, "activations")]
    assert found["earlier_bytes"] == 9000 - 4096 and found["growth"]["leaks"] is None
    conv = found["ops"][0]
    assert (conv["allocated_bytes"], conv["peak_bytes"], conv["retained_bytes"]) == (14_096, 14_096, 4096)


def constructed(path, moves, step_us=None, before=MIB):
    """From (address, size or 0 to free), 10 µs apart, on top of the bytes that were there before."""
    events, live = [], {}
    for number, (address, size) in enumerate(moves):
        if (address in live) != bool(size):
            size = live.setdefault(address, size) if size else -live.pop(address)
            stats = {
                "allocator_name": "GPU_0_bfc",
                "addr": address,
                "allocation_bytes": abs(size),
                "fragmentation": 0.25,
            }
            stats |= {"bytes_allocated": before + sum(live.values()), "tf_op": f"net/layer{address % 12}/Relu"}
            events.append(xplanes.event(f"Memory{'A' if size > 0 else 'Dea'}llocation", number * 10, 0, **stats))
    starts = range(0, len(moves) * 10, step_us or len(moves) * 10)
    events += [xplanes.event("train", at, starts.step, step_num=n) for n, at in enumerate(starts)]
    path.write_bytes(xplanes.space({"/host:CPU": {"python": events}}).SerializeToString())
    return profiles.open_profile(path)


@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from([0, 0, 256, 4096, MIB])), min_size=1, max_size=200))
def test_any_moment_is_what_a_plain_replay_gives(tmp_path_factory, moves):
    moves = [(99, 256), *moves]
    profile = constructed(tmp_path_factory.getbasetemp() / "moves.xplane.pb", moves)
    history, live, peak = histories(profile)["GPU_0_bfc"], {}, 0
    for number, (address, size) in enumerate(moves):
        live.setdefault(address, size) if size else live.pop(address, None)
        found = moment(history, row_at(history, number * 10_000), number * 10_000)
        assert [block.bytes for block in found.blocks] == sorted(live.values(), reverse=True)
        assert found.earlier_bytes == MIB
        peak = max(peak, found.total_bytes)
    drawn = stack(history, layer_bands(history), whole(profile), 4)
    assert sum(drawn.layers.values()).max() == peak and set(drawn.fragmentation) == {0.25}


@pytest.mark.parametrize(
    ("kept", "leaks"),
    [
        ([1] * 8, True),
        ([1, 0] * 4, True),
        ([1, 1, 1, 0, 0, 0, 0, 0], False),
        ([1, 1, -2] * 3, False),
        ([0] * 8, False),
        ([1, 0, 0, 0] * 4, True),
    ],
    ids=[
        "every step",
        "every other step",
        "a buffer that fills",
        "one that comes and goes",
        "none",
        "every fourth step",
    ],
)
def test_which_growth_is_a_leak(tmp_path, kept, leaks):
    moves, held = [], []
    for step, count in enumerate(kept):
        held += [100 + step] * (count > 0)
        change = [(held[-1], MIB)] if count > 0 else [(held.pop(), 0) for _ in range(-count)]
        moves += [(1, MIB), *change, *[(2, 0)] * (2 - len(change)), (1, 0)]
    profile = constructed(tmp_path / "a.xplane.pb", moves, step_us=40)
    assert summarise(profile, whole(profile))[0].growth.leaks is leaks


@pytest.mark.parametrize(
    ("floors_kib", "leaks"),
    [
        ([0, 9, 0, 0, 450], False),
        ([0, 400, 300, 300, 450], True),
        ([0, 9, 9, 9, 450], False),
        ([0, 0, 0, 400, 450], False),
        ([0, 110, 200, 340, 450], True),
    ],
)
def test_floors_that_jump_by_chance_are_no_leak(tmp_path, floors_kib, leaks):
    """On a busy machine, ops overlap differently in each step of a Session."""
    moves = []
    for step, kib in enumerate(floors_kib):
        moves += [(99 + step, 0), (100 + step, kib * 1024), (1, 0), (1, 8 * MIB)]
    profile = constructed(tmp_path / "a.xplane.pb", moves, step_us=40)
    found = summarise(profile, whole(profile))[0].growth
    assert found.floor_bytes == [MIB + kib * 1024 for kib in floors_kib] and found.leaks is leaks


def test_a_variable_that_is_made_anew_in_single_steps_is_not_blamed_for_a_leak(tmp_path):
    moves = [(1, 4 * MIB), (2, MIB)]
    steps = [constructed(tmp_path / f"{n}.xplane.pb", moves, before=(1 + n) * MIB) for n in range(5)]
    profile = merge_steps(steps)
    found = summarise(profile, whole(profile))[0].growth
    assert found.bytes_per_step == MIB and [op.op for op in found.ops] == ["net/layer2/Relu"]


@pytest.mark.parametrize(("asked", "leaks"), [([4] * 5, False), ([4, 5, 6, 7, 8], True)], ids=["padding", "a concat"])
def test_a_tensor_that_is_made_anew_leaks_only_if_it_asks_for_more(tmp_path, asked, leaks):
    events = []
    for step, asked_mib in enumerate(asked):
        new = {"addr": step + 1, "allocation_bytes": (4 + step) * MIB, "requested_bytes": asked_mib * MIB}
        old = {"addr": step, "allocation_bytes": (3 + step) * MIB}
        events.append(xplanes.event("train", 40 * step, 40, step_num=step))
        events.append(xplanes.event("MemoryAllocation", 40 * step + 10, 0, allocator_name="GPU_0_bfc", **new))
        events.append(xplanes.event("MemoryDeallocation", 40 * step + 20, 0, allocator_name="GPU_0_bfc", **old))
    (tmp_path / "a.xplane.pb").write_bytes(xplanes.space({"/host:CPU": {"python": events}}).SerializeToString())
    assert fullest(tmp_path / "a.xplane.pb")["growth"]["leaks"] is leaks


def test_a_brief_answer_lacks_only_the_batch(demo_server):
    full = demo_server.api("memory", run="memory_hog")
    brief = demo_server.api("memory", run="memory_hog", brief=True)
    assert full["allocators"][0]["batch"]["batch_size"] == 64
    assert brief == full | {"allocators": [allocator | {"batch": None} for allocator in full["allocators"]]}


def test_a_layers_total_is_whole_though_its_small_blocks_are_summed(memory_runs):
    def by_layer_and_kind(name, most_blocks):
        totals = Counter()
        for block in memory_overview(workspace, name, most_blocks=most_blocks).allocators[0].at_peak:
            totals[block.layer, block.kind] += block.bytes
        return totals

    workspace = open_workspace(str(memory_runs / "profiles"))
    for name in ("plain", "xla"):
        whole = by_layer_and_kind(name, None)
        assert len(whole) > 3 and by_layer_and_kind(name, 2) == whole
