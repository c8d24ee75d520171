"""What the benchmarks read. Each input is made once, nearly all by TensorFlow. `scale` makes it that much larger."""

import functools
import inspect
import os
import shutil
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import SCRATCH

RUNS, TAGS, STEPS = 4, 10, 100_000
SMALL_RUNS, SMALL_STEPS = 1000, 100


def made_once(write: Callable[..., None]) -> Callable[..., Path]:
    """`write(folder, …)` becomes a function that returns the folder. It runs apart, as it leaves TensorFlow behind."""

    @functools.wraps(write)
    def folder_of(*arguments: object) -> Path:
        given = inspect.signature(write).bind(None, *arguments)
        given.apply_defaults()
        folder = SCRATCH / "-".join(map(str, (write.__name__, *given.args[1:])))
        if not folder.exists():
            (partial := folder.with_name(f"{folder.name}.{os.getpid()}")).mkdir(parents=True)
            process = get_context("fork").Process(target=write, args=(partial, *arguments))
            process.start()
            process.join()
            assert process.exitcode == 0, f"{folder.name} could not be made"
            partial.rename(folder)
        return folder

    return folder_of


def _log(folder: Path, steps: int, now_and_then: Callable[[Any], None] = lambda step: None) -> None:
    import tensorflow as tf

    def write(values: Any) -> None:
        def one_step(step: Any) -> list[Any]:
            with step.graph.name_scope(None):
                for tag in range(TAGS):
                    tf.summary.scalar(f"metrics/m{tag}", values[step, tag], step)
                now_and_then(step)
            return [step + 1]

        tf.while_loop(lambda step: step < steps, one_step, [tf.constant(0, tf.int64)], parallel_iterations=1)

    with tf.summary.create_file_writer(str(folder), max_queue=10_000).as_default():
        tf.function(write, autograph=False)(np.random.default_rng(0).random((steps, TAGS), "f"))


def _copy_first_run(folder: Path, runs: int) -> None:
    for run in range(1, runs):
        shutil.copytree(folder / "run0", folder / f"run{run}")


@made_once
def tensor_scalars(folder: Path) -> None:
    _log(folder / "run0", STEPS)
    _copy_first_run(folder, RUNS)


@made_once
def simple_values(folder: Path) -> None:
    """As TensorFlow 1 writes merged summaries: one event a step."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default(), tf.summary.FileWriter(str(folder / "run0"), max_queue=10_000) as writer:
        for step, values in enumerate(np.random.default_rng(0).random((STEPS, TAGS)).tolist()):
            listed = [{"tag": f"metrics/m{tag}", "simple_value": value} for tag, value in enumerate(values)]
            writer.add_summary(tf.Summary(value=listed), step)
    _copy_first_run(folder, RUNS)


@made_once
def validated_scalars(folder: Path) -> None:
    """The same scalars, with one more at every 500th step."""
    import tensorflow as tf

    def now_and_then(step: Any) -> None:
        with tf.summary.record_if(step % 500 == 0):
            tf.summary.scalar("val_loss", tf.random.normal([]), step)

    _log(folder / "run0", STEPS, now_and_then)
    _copy_first_run(folder, RUNS)


@made_once
def mixed_summaries(folder: Path) -> None:
    """The same scalars, with 8 histograms at every 20th step and an image of 12 kB at every 50th."""
    import tensorflow as tf

    def now_and_then(step: Any) -> None:
        with tf.summary.record_if(step % 20 == 0):
            for layer in range(8):
                tf.summary.histogram(f"layer{layer}/kernel", tf.random.normal([64]), step)
        with tf.summary.record_if(step % 50 == 0):
            tf.summary.image("samples", tf.random.uniform([1, 64, 64, 3]), step)

    _log(folder / "run0", STEPS, now_and_then)
    _copy_first_run(folder, RUNS)


@made_once
def small_runs(folder: Path, runs: int = SMALL_RUNS) -> None:
    _log(folder / "run0", SMALL_STEPS)
    _copy_first_run(folder, runs)


@made_once
def images(folder: Path) -> None:
    """2,000 of 200 kB."""
    import tensorflow as tf

    with tf.summary.create_file_writer(str(folder / "run0")).as_default():
        for step in range(2000):
            tf.summary.image("samples", tf.random.uniform([1, 256, 256, 3]), step)


@made_once
def repeated(folder: Path, name: str, scale: int) -> None:
    """Each event file of another input, written so many times over."""
    source = globals()[name]()
    for path in source.rglob("events.*"):
        (target := folder / path.relative_to(source)).parent.mkdir()
        with target.open("wb") as file:
            file.writelines([path.read_bytes()] * scale)


@made_once
def cpu_profile(folder: Path, scale: int = 1) -> None:
    """1,000 steps of 100 tiny layers, unoptimised, give 1.6 million events."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    kernels = {f"block{n // 10}/layer{n}": tf.Variable(tf.eye(8)) for n in range(100)}

    @tf.function
    def train(values: Any) -> None:
        with tf.GradientTape() as tape:
            for scope, kernel in kernels.items():
                with tf.name_scope(scope):
                    values = tf.tanh(values @ kernel)
        for scope, gradient in tape.gradient(values, kernels).items():
            kernels[scope].assign_sub(gradient * 0.01)

    train(batch := tf.ones((4, 8)))
    with tf.profiler.experimental.Profile(str(folder)):
        for step in range(1000 * scale):
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                train(batch)


class _Plane:
    """Builds one of an XSpace with TensorFlow's messages."""

    def __init__(self, space: Any, name: str) -> None:
        self._plane, self._ids = space.planes.add(name=name, id=len(space.planes)), dict[tuple[str, str], int]()

    def line(self, name: str) -> Any:
        return self._plane.lines.add(id=len(self._plane.lines) + 1, name=name, timestamp_ns=10**18)

    def add(self, line: Any, name: str, at_us: float, duration_us: float, stats: dict[str, object]) -> None:
        times = {"offset_ps": round(at_us * 1000) * 1000, "duration_ps": round(duration_us * 1000) * 1000}
        event = line.events.add(metadata_id=self._id("event_metadata", name), **times)
        for key, value in stats.items():
            field = {int: "int64_value", float: "double_value", str: "ref_value"}[type(value)]
            value = self._id("stat_metadata", value) if isinstance(value, str) else value
            event.stats.add(metadata_id=self._id("stat_metadata", key), **{field: value})

    def _id(self, table: str, name: str) -> int:
        if (table, name) not in self._ids:
            number = self._ids[table, name] = len(entries := getattr(self._plane, table)) + 1
            entries[number].id, entries[number].name = number, name
        return self._ids[table, name]


@made_once
def gpu_profile(folder: Path, steps: int = 1000) -> None:
    """Built, not recorded. A step has 533 ops, each with its launch and its kernel, and the stats that CUPTI gives."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    space, rng, ops = xplane_pb2.XSpace(), np.random.default_rng(0), 533
    host, device = _Plane(space, "/host:CPU"), _Plane(space, "/device:GPU:0")
    python, executor, stream = host.line("python"), host.line("tf_Compute/1"), device.line("Stream #13(Compute)")
    types = "Conv2D", "BiasAdd", "FusedBatchNormV3", "Relu"
    for step in range(steps):
        host.add(python, "train", step * ops * 100, ops * 100, {"step_num": step, "_r": 1})
        for op, jitter in enumerate(rng.random(ops).tolist()):
            number, name = step * ops + op + 1, f"net/layer_{op // 4}/{types[op % 4]}:{types[op % 4]}"
            at_us, kernel = (number - 1) * 100 + jitter, f"void {types[op % 4]}Kernel<float, {op % 40}>(float const*)"
            host.add(executor, name, at_us, 20 + jitter, {"id": -(1 << 60) - step, "iter_num": 0})
            shared = {"correlation_id": number, "context_id": "$$1"}
            host.add(executor, kernel, at_us + 5, 5 + jitter, shared | {"device_id": 0})
            details = f"regs:32 static_shared:0 dynamic_shared:0 grid:{op + 1},1,1 block:256,1,1 occ_pct:100"
            stats = {"tf_op": name, "kernel_details": details, "theoretical_occupancy_pct": 100.0}
            device.add(stream, kernel, at_us + 12, 5 + op % 80 + jitter, shared | stats)
    (folder / "host.xplane.pb").write_bytes(space.SerializeToString())


@made_once
def allocations(folder: Path) -> None:
    """Built, not recorded: a million, with the stats that TensorFlow gives them. A step makes 2,000 and frees them."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    space, rng, blocks, ops = xplane_pb2.XSpace(), np.random.default_rng(0), 2000, 400
    plane = _Plane(space, "/host:CPU")
    line, widths, in_use = plane.line("python"), rng.integers(1, 4096, ops).tolist(), 1 << 30
    for step in range(500):
        plane.add(line, "train", step * 2 * blocks, 2 * blocks, {"step_num": step})
        for place, block in enumerate([*range(blocks), *rng.permutation(blocks).tolist()]):
            op, allocates = block % ops, place < blocks
            size = 256 * widths[op]
            in_use += size if allocates else -size
            stats = {"allocator_name": "GPU_0_bfc", "bytes_reserved": 0, "bytes_allocated": in_use}
            stats |= {"bytes_available": (16 << 30) - in_use, "fragmentation": 0.1, "peak_bytes_in_use": 4 << 30}
            stats |= {"requested_bytes": size, "allocation_bytes": size, "addr": (1 << 46) + (block << 20)}
            stats |= {"tf_op": f"net/layer_{op // 4}/Op{op % 4}", "id": -(1 << 60) - step, "region_type": "output"}
            stats |= {"data_type": 1, "shape": f"[64,{widths[op]}]"}
            name = "MemoryAllocation" if allocates else "MemoryDeallocation"
            plane.add(line, name, step * 2 * blocks + place, 0, stats)
    (folder / "host.xplane.pb").write_bytes(space.SerializeToString())


@made_once
def long_log(folder: Path) -> None:
    """1 GB of progress, and then an allocator's dump."""
    progress = "".join(f"Epoch 1, step {step}: loss 0.{step:04} - accuracy 0.9 - 12 ms\n" for step in range(20_000))
    with open(folder / "job.err", "w") as file:
        file.writelines([progress] * (10**9 // len(progress)))
        file.write("Allocator (GPU_0_bfc) ran out of memory trying to allocate 4.00MiB (rounded to 4194304)\n")
        file.writelines(f"I bfc_allocator.cc:1095] InUse at {n * 256:x} of size 256 next {n}\n" for n in range(200_000))
        file.write("Limit: 51200000\nInUse: 51200000\n")


@made_once
def graph(folder: Path, scale: int = 1) -> None:
    """A residual network of 600 layers with its gradients, Adam and a Saver: 55,000 nodes. Larger, it has towers."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as built:
        x = tf.placeholder(tf.float32, [None, 8], name="x")
        for layer in range(600):
            with tf.variable_scope(f"block{layer // 20}"), tf.variable_scope(f"layer{layer}"):
                weights, bias = tf.get_variable("w", [8, 8]), tf.get_variable("b", [8])
                x += tf.nn.relu(x @ weights + bias)
        tf.train.AdamOptimizer().minimize(tf.reduce_mean(x))
        tf.train.Saver()
    if scale > 1:
        tower = built.as_graph_def()
        with tf.Graph().as_default() as built:
            for number in range(scale):
                tf.import_graph_def(tower, name=f"tower{number}")
    with built.as_default():
        tf.summary.FileWriter(str(folder), built).close()


@made_once
def checkpoint(folder: Path, variables: int = 256, gib: int = 1) -> None:
    import tensorflow as tf

    shape = [1024, (gib << 18) // variables]
    kernels = [tf.Variable(tf.random.normal(shape), name=f"layer{number}/kernel") for number in range(variables)]
    tf.train.Checkpoint(variables=kernels).write(str(folder / "ckpt"))


@made_once
def renamed_checkpoints(folder: Path) -> None:
    """`old` and `new`. Each of 5,000 names has another prefix, number and spelling, and all have the same shape."""
    import tensorflow as tf

    for prefix, pattern in (("old", "model/block{}/fc/weights"), ("new", "net/Block{}/fc_1/kernel")):
        names = [pattern.format(number) for number in range(5000)]
        tensors = [tf.zeros([2, 2])] * len(names)
        tf.raw_ops.SaveV2(
            prefix=str(folder / prefix), tensor_names=names, shape_and_slices=[""] * 5000, tensors=tensors
        )
