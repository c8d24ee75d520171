"""Has TensorFlow's own debuggers dump a training that goes wrong. They change the process, so it is one of its own."""

import subprocess
import sys
from pathlib import Path

MODES = ("CURT_HEALTH", "CONCISE_HEALTH", "FULL_HEALTH", "FULL_TENSOR")
BAD_STEP = 2


def dump_v2(folder, mode, ring, is_eager=False):
    import tensorflow as tf

    kernel = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="kernel")

    def step(x):
        with tf.GradientTape() as tape, tf.name_scope("layer"):
            loss = tf.reduce_mean(tf.math.log(x @ kernel))  # The fault.
        kernel.assign_sub(0.01 * tape.gradient(loss, kernel))
        return loss

    batches = [tf.constant([[1.0, 1.0], [float(number != BAD_STEP)] * 2]) for number in range(8)]
    tf.debugging.experimental.enable_dump_debug_info(str(folder), mode, circular_buffer_size=ring)
    run = step if is_eager else tf.function(step)
    for batch in batches:
        run(batch if ring < 0 else batch + 0.0)  # So that the call, like Keras's, has a recorded input.
    tf.debugging.experimental.disable_dump_debug_info()


def dump_v1(folder, debug_op):
    import tensorflow as tf
    from tensorflow.python import debug

    v1 = tf.compat.v1
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [2, 2], "x")
        kernel = v1.Variable([[1.0, 2.0], [3.0, 4.0]], name="kernel", use_resource=False)
        with tf.name_scope("layer"):
            loss = tf.reduce_mean(tf.math.log(x @ kernel))
        update = v1.train.GradientDescentOptimizer(0.01).minimize(loss)
        options = debug.WatchOptions([debug_op], tolerate_debug_op_creation_failures=True)
        session = debug.DumpingDebugWrapperSession(v1.Session(), str(folder), lambda *_: options)
        session.run(kernel.initializer)
        for number in range(5):
            session.run([loss, update], {x: [[1.0, 1.0], [float(number != BAD_STEP)] * 2]})


def dump_all(folder):
    subprocess.run([sys.executable, __file__, str(folder)], check=True, capture_output=True)
    return folder


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for debug_op in ("DebugIdentity", "DebugNumericSummary", "DebugNanCount"):
        dump_v1(root / debug_op, debug_op)
    for mode in (*MODES, "NO_TENSOR", "SHAPE"):
        dump_v2(root / mode, mode, -1)
        dump_v2(root / f"{mode}_eager", mode, -1, is_eager=True)
    dump_v2(root / "ring", "FULL_HEALTH", 40)
    dump_v2(root / "ring_eager", "FULL_HEALTH", 40, is_eager=True)
