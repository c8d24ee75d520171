"""Real runs under TensorFlow's BFC allocator. It must be chosen before the first op, so each is a process."""

import os
import subprocess
import sys

HUGE, BATCH, LEAKED = [24, 30, 30, 512], 24, [24, 2048]
FAILURES = ("full", "fragmented", "too_large", "too_large_xla")


def record_all(folder):
    """Each failure waits ten seconds for memory to come free, so they all run at once."""
    processes = []
    for name in ("profiles", "near", *FAILURES):
        (folder / name).mkdir()
        settings = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPP_MIN_LOG_LEVEL": "0"}
        settings |= {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "2048" if name == "profiles" else "256"}
        settings |= {"TF_NUM_INTRAOP_THREADS": "2", "TF_NUM_INTEROP_THREADS": "2"}  # oneDNN's workspace is per thread.
        with open(folder / name / "job.err", "wb") as log:
            command = [sys.executable, __file__, name, folder / name]
            processes.append(subprocess.Popen(command, env=os.environ | settings, stderr=log))
    codes = [process.wait(280) for process in processes]
    assert codes[:2] == [0, 0] and all(codes[2:]), (folder / "profiles/job.err").read_text()
    return folder


def _profiles(tf, folder):
    import tfinspect

    layers = tf.keras.layers
    for name, jit, batch in (("plain", False, BATCH), ("xla", True, BATCH), ("doubled", False, 2 * BATCH)):
        stack = [
            layers.Conv2D(16, 3, activation="relu", name="first"),
            layers.Conv2D(HUGE[-1], 1, activation="relu", name="huge"),
            layers.Conv2D(4, 1, strides=4, name="light"),
            layers.Flatten(name="flatten"),
            layers.Dense(10, name="scores"),
        ]
        model = tf.keras.Sequential([tf.keras.Input((32, 32, 3)), *stack], name="net")
        model.compile("adam", "mse", jit_compile=jit)
        data = tf.data.Dataset.from_tensors((tf.ones([batch, 32, 32, 3]), tf.ones([batch, 10]))).repeat(7)
        model.fit(data, verbose=0, callbacks=[tfinspect.ProfileCallback(f"{folder}/{name}", steps=(2, 7))])

    for name in ("mixed", "mixed_xla"):
        stack = [layers.Dense(2048, dtype="mixed_bfloat16") for _ in range(2)]
        model = tf.keras.Sequential([tf.keras.Input((2048,)), *stack, layers.Dense(8)])
        model.compile("sgd", "mse", jit_compile=name.endswith("xla"))
        data = tf.data.Dataset.from_tensors((tf.ones([8, 2048]), tf.ones([8, 8]))).repeat(3)
        model.fit(data, verbose=0, callbacks=[tfinspect.ProfileCallback(f"{folder}/{name}", steps=(1, 3))])

    weights, kept = tf.Variable(tf.ones([8, LEAKED[1]])), []

    @tf.function
    def step(batch):
        with tf.name_scope("features"):
            return tf.matmul(batch, weights)

    for name in ("leak", "tidy"):
        with tfinspect.profile(f"{folder}/{name}", steps=(2, 10)) as profiler:
            for _ in range(10):
                with profiler.step():
                    features = step(tf.ones([BATCH, 8]))
                    kept += [features] * (name == "leak")


def _nearly_fail(tf, folder):
    import tfinspect

    for name, mebibytes in (("tight", 240), ("roomy", 64)):
        with tfinspect.profile(f"{folder}/{name}", steps=(1, 2)) as profiler:
            for _ in range(2):
                with profiler.step():
                    tf.reduce_sum(tf.ones([mebibytes, 1 << 18]))


def _fail(tf, name, folder):
    mebibyte = 1 << 18
    if name == "full":
        tf.train.Checkpoint(table=tf.Variable(tf.ones([8, mebibyte]), name="net/table")).save(f"{folder}/ckpt")
        return [tf.random.normal([8, mebibyte]) for _ in range(40)]
    if name == "fragmented":
        kept = [tf.random.normal([4, mebibyte]) for _ in range(56)]
        del kept[::2]
        return tf.random.normal([64, mebibyte])
    dense = tf.keras.layers.Dense
    model = tf.keras.Sequential([tf.keras.Input((8,)), dense(mebibyte // 2, name="wide"), dense(1)], name="net")
    model.compile("sgd", "mse", jit_compile=name.endswith("xla"))
    return model.train_on_batch(tf.ones([1024, 8]), tf.ones([1024, 1]))


if __name__ == "__main__":
    import tensorflow

    record = {"profiles": _profiles, "near": _nearly_fail}.get(sys.argv[1])
    record(tensorflow, sys.argv[2]) if record else _fail(tensorflow, *sys.argv[1:])
