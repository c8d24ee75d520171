"""Listing and reading a checkpoint of 1 GiB beside TensorFlow's own tools, and matching 5,000 variables."""

import statistics
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import ROUNDS, compare, completed, made_once, tfinspect

STATISTICS = """
import sys, numpy as np, tensorflow as tf
reader = tf.train.load_checkpoint(sys.argv[1])
for key, dtype in reader.get_variable_to_dtype_map().items():
    if dtype.is_floating:
        values = reader.get_tensor(key)
        print(key, values.min(), values.max(), values.mean(), values.std())
        print(np.isnan(values).sum(), np.isinf(values).sum())
"""


def write_checkpoint(folder: Path, variables: int) -> None:
    import tensorflow as tf

    shape = [1024, (1 << 18) // variables]
    kernels = [tf.Variable(tf.random.normal(shape), name=f"layer{number}/kernel") for number in range(variables)]
    tf.train.Checkpoint(variables=kernels).write(str(folder / "ckpt"))


def write_renamed(folder: Path) -> None:
    """Every name has another prefix, number and spelling, and all have the same shape."""
    import tensorflow as tf

    for prefix, pattern in (("old", "model/block{}/fc/weights"), ("new", "net/Block{}/fc_1/kernel")):
        names = [pattern.format(number) for number in range(5000)]
        tensors = [tf.zeros([2, 2])] * len(names)
        tf.raw_ops.SaveV2(
            prefix=str(folder / prefix), tensor_names=names, shape_and_slices=[""] * 5000, tensors=tensors
        )


def main() -> None:
    many, one = (str(made_once(f"checkpoint-{n}", partial(write_checkpoint, variables=n)) / "ckpt") for n in (256, 1))
    ours = [tfinspect(), "ckpt"]
    inspect = [sys.executable, "-m", "tensorflow.python.tools.inspect_checkpoint", f"--file_name={many}"]
    compare("Listing", lambda: completed([*ours, "ls", many]), "TensorFlow", lambda: completed(inspect))
    theirs = [sys.executable, "-c", STATISTICS, many]
    compare("Statistics", lambda: completed([*ours, "ls", many, "--stats"]), "TensorFlow", lambda: completed(theirs))
    print(f"Statistics of one tensor of 1 GiB: {completed([*ours, 'ls', one, '--stats']).peak_mib:.0f} MiB")
    folder = made_once("checkpoint-renamed", write_renamed)
    command = [*ours, "match", str(folder / "old"), str(folder / "new")]
    print(f"Matching 5,000 variables: {statistics.median(completed(command, 1).seconds for _ in range(ROUNDS)):.2f} s")


if __name__ == "__main__":
    main()
