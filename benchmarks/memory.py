"""A profile of a million allocations and their frees, and a log of 1 GB."""

import statistics
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import ROUNDS, completed, made_once, tfinspect

ALLOCATIONS, A_STEP, OPS = 1_000_000, 2000, 400
DUMP = """Allocator (GPU_0_bfc) ran out of memory trying to allocate 4.00MiB (rounded to 4194304)requested by op a/b
{chunks}Limit: 51200000
InUse: 51200000
"""


def write_profile(folder: Path) -> None:
    """Each event has the stats that TensorFlow gives it. A step allocates all its blocks, then frees them."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    space, rng = xplane_pb2.XSpace(), np.random.default_rng(0)
    plane, ids = space.planes.add(name="/host:CPU"), dict[str, int]()
    for number, name in enumerate(("MemoryDeallocation", "MemoryAllocation", "train"), 1):
        plane.event_metadata[number].id, plane.event_metadata[number].name = number, name

    def named(name: str) -> int:
        if name not in ids:
            ids[name] = plane.stat_metadata[len(ids) + 1].id = len(ids) + 1
            plane.stat_metadata[ids[name]].name = name
        return ids[name]

    def add(kind: int, at_us: int, duration_us: int, stats: dict[str, object]) -> None:
        event = line.events.add(metadata_id=kind, offset_ps=at_us * 10**6, duration_ps=duration_us * 10**6)
        for name, value in stats.items():
            field = {int: "int64_value", float: "double_value", str: "ref_value"}[type(value)]
            event.stats.add(metadata_id=named(name), **{field: named(value) if isinstance(value, str) else value})

    line, widths, in_use = plane.lines.add(name="python", timestamp_ns=10**18), rng.integers(1, 4096, OPS), 1 << 30
    for step in range(ALLOCATIONS // A_STEP):
        add(3, step * 2 * A_STEP, 2 * A_STEP, {"step_num": step})
        for place, block in enumerate([*range(A_STEP), *rng.permutation(A_STEP).tolist()]):
            op, allocates = block % OPS, place < A_STEP
            size = 256 * int(widths[op])
            in_use += size if allocates else -size
            stats = {"allocator_name": "GPU_0_bfc", "bytes_reserved": 0, "bytes_allocated": in_use}
            stats |= {"bytes_available": (16 << 30) - in_use, "fragmentation": 0.1, "peak_bytes_in_use": 4 << 30}
            stats |= {"requested_bytes": size, "allocation_bytes": size, "addr": (1 << 46) + (block << 20)}
            stats |= {"tf_op": f"net/layer_{op // 4}/Op{op % 4}", "id": -(1 << 60) - step, "region_type": "output"}
            stats |= {"data_type": 1, "shape": f"[64,{widths[op]}]"}
            add(1 + allocates, step * 2 * A_STEP + place, 0, stats)
    (folder / "host.xplane.pb").write_bytes(space.SerializeToString())


def write_log(folder: Path) -> None:
    progress = "".join(f"Epoch 1, step {step}: loss 0.{step:04} - accuracy 0.9 - 12 ms\n" for step in range(20_000))
    chunks = "".join(f"I bfc_allocator.cc:1095] InUse at {n * 256:x} of size 256 next {n}\n" for n in range(200_000))
    with open(folder / "job.err", "w") as file:
        file.writelines([progress] * (10**9 // len(progress)) + [DUMP.format(chunks=chunks)])


def main() -> None:
    from tfinspect.analysis.memory.ledger import ledgers
    from tfinspect.analysis.memory.moment import moment, row_at
    from tfinspect.analysis.output import to_json
    from tfinspect.logdir.opening import open_source
    from tfinspect.logdir.store import Store

    folder, loads, moments = made_once("allocations", write_profile), [], []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        profile = Store().profile(open_source(str(folder), "profile")[1])
        ledger = ledgers(profile)["GPU_0_bfc"]
        loads.append(time.perf_counter() - began)
    print(f"Loading {len(ledger.total):,} allocations and frees: {statistics.median(loads):.2f} s")
    for time_ns in np.linspace(0, profile.end_ns, 97, dtype=int).tolist():
        began = time.perf_counter()
        to_json(moment(ledger, row_at(ledger, time_ns), time_ns, most=2000))
        moments.append(1000 * (time.perf_counter() - began))
    print(f"What was alive at a moment: {statistics.median(moments):.0f} ms; {max(moments):.0f} ms at worst")
    for title, path in (("that profile", folder), ("a log of 1 GB", made_once("long-log", write_log) / "job.err")):
        seconds, memory = completed([tfinspect(), "memory", str(path)])
        print(f"`tfinspect memory` on {title}: {seconds:.2f} s, {memory:.0f} MiB")


if __name__ == "__main__":
    main()
