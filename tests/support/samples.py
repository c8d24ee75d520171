"""A small file of every format that we read, a folder each. TensorFlow writes them, in a process of its own."""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import clusters, journals
from tests.support.failed_restores import write_failed_restore
from tests.support.xla_errors import ACTIVATIONS, gpu_error, tpu_error
from tfinspect.formats.journal.writer import line_of
from tfinspect.model.journal import Keeper
from tfinspect.model.learning import NotSampled

RECORDED = Path(__file__).parents[1] / "recorded"


def write_samples(folder):
    settings = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": "64", "TF_CPP_MIN_LOG_LEVEL": "0"}
    command = [sys.executable, "-m", "tests.support.samples", str(folder)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr.decode()
    _save(folder / "oom_log/job.err", done.stderr[done.stderr.rindex(b"\n", 0, done.stderr.index(b"ran out of")) :])
    _save(folder / "oom_xla_report/job.err", gpu_error(ACTIVATIONS))
    _save(folder / "oom_tpu_report/job.err", tpu_error())
    write_failed_restore(folder / "failed_restore")
    _of_recordings(folder)
    _of_clusters(folder)
    return folder


def _of_recordings(root):
    """Parts of the committed recordings: what only a whole training writes."""
    with tempfile.TemporaryDirectory() as scratch:

        def unpacked(name):
            shutil.unpack_archive(RECORDED / f"{name}.tar.xz", Path(scratch, name))
            return Path(scratch, name)

        shutil.copytree(unpacked("by_line/run"), root / "journal_lines")
        shutil.copytree(unpacked("pipelines") / "generator", root / "xplane_input")
        shutil.copytree(unpacked("sweep/plain") / "base", root / "sweep")
        learning = unpacked("learning/run")
        [events], [journal] = learning.glob("events.*"), learning.glob("*.journal")
        _save(root / "journal_learning" / events.name, events.read_bytes())
        first_model = [line for line in journal.read_bytes().splitlines(True) if b'"run":"model_' not in line]
    rare = NotSampled(0.0, "", "a reason"), Keeper(0.0, 9.0, "kept", journals.FIT, 900, 1 << 30, new_items=800)
    _save(root / "journal_learning" / journal.name, b"".join([*first_model, *map(line_of, rare)]))


def _of_clusters(root):
    def ops(core, at):
        product = clusters.instruction("fusion.1", "loop fusion", at, 60, op="net/dense/dot")
        return [product, clusters.instruction("all-reduce.1", "all-reduce", at + 60, 30)]

    clusters.capture(root / "xplane_tpu", [clusters.tpu_host(ops, cores=2, steps=3)])
    host = clusters.gpu_host(lambda gpu, step: clusters.data_parallel(40 + gpu), gpus=2, steps=range(3))
    clusters.capture(root / "xplane_hosts", [host, host])


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _of_a_session(tf, root):
    from google.protobuf.json_format import MessageToJson
    from tensorflow.python.client.timeline import Timeline

    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        with v1.variable_scope("layer"):
            halves = v1.fixed_size_partitioner(2)
            kernel = v1.get_variable("kernel", [4, 2], partitioner=halves, use_resource=False)
            loss = tf.reduce_sum(tf.matmul(batch := v1.placeholder(tf.float32, [None, 4]), kernel))
        session.run(v1.global_variables_initializer())
        options, metadata = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE), v1.RunMetadata()
        summaries = v1.summary.merge([v1.summary.scalar("loss", loss), v1.summary.histogram("kernel", kernel)])
        summary = session.run(summaries, {batch: [[1, 2, 3, 4]]}, options, metadata)
        with v1.summary.FileWriter(str(root / "events_v1")) as writer:
            writer.add_graph(graph)
            writer.add_run_metadata(metadata, "step1")
            for step in range(3):
                writer.add_summary(summary, step)
        for name, version in (("checkpoint_v1", 1), ("bundle_sliced", 2)):
            (root / name).mkdir()
            v1.train.Saver(write_version=version).save(session, str(root / name / "model"), write_meta_graph=False)
    trace = Timeline(metadata.step_stats).generate_chrome_trace_format(show_memory=True)
    _save(root / "step_stats_binary/step.pb", metadata.SerializeToString())
    _save(root / "step_stats_text/step.pbtxt", str(metadata))
    _save(root / "step_stats_json/step.json", MessageToJson(metadata, indent=None))
    _save(root / "chrome_trace/timeline.json", trace)
    _save(root / "gzip/timeline.json.gz", gzip.compress(trace.encode(), mtime=0))


def _of_functions(tf, root):
    import tfinspect

    kernel = tf.Variable(tf.ones([8, 8]), name="dense/kernel")

    def step(x):
        with tf.name_scope("dense"):
            return tf.reduce_sum(tf.nn.softmax(tf.tanh(x @ kernel) @ kernel))

    plain, compiled = tf.function(step), tf.function(step, jit_compile=True)
    branching = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: plain(x), lambda: 0.0), autograph=False)
    graph = branching.get_concrete_function(batch := tf.ones([4, 8])).graph.as_graph_def(add_shapes=True)
    _save(root / "graph_binary/graph.pb", graph.SerializeToString())
    _save(root / "graph_text/graph.pbtxt", str(plain.get_concrete_function(batch).graph.as_graph_def()))
    plain(batch), compiled(batch)
    tf.profiler.experimental.start(str(root / "xplane"))
    for number in range(3):
        with tf.profiler.experimental.Trace("train", step_num=number):
            plain(batch), compiled(batch)
    tf.profiler.experimental.stop()
    tf.train.Checkpoint(kernel=kernel, words=tf.Variable(["a", "bc"])).write(str(root / "bundle/model"))

    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(2)])
    with (writer := tf.summary.create_file_writer(str(root / "events_v2"))).as_default():
        tf.summary.graph(plain.get_concrete_function(batch).graph)
        tf.summary.write("keras", model.to_json(), 0, _plugin(tf, "graph_keras_model"))
        for number in range(3):
            tf.summary.scalar("loss", 1 / (number + 1), number)
    writer.close()
    for name in ("keras_archive", "keras_hdf5", "keras_shards"):
        (root / name).mkdir()
    model.save(root / "keras_archive/model.keras")
    model.save(root / "keras_hdf5/model.h5")
    model.save_weights(root / "keras_shards/model.weights.json", max_shard_size=20 / 2**30)
    model.compile("sgd", lambda _, out: tf.math.log(out * 0))
    model.fit(tf.ones([2, 2]), tf.ones([2, 2]), verbose=0, callbacks=[tfinspect.NanGuard(root / "numerics")])


def _plugin(tf, name):
    return tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": name})


def _write(root):
    import tensorflow as tf

    from tests.support import dumps, xplanes

    _of_a_session(tf, root)
    _of_functions(tf, root)
    _save(root / "xplane_gpu/host.xplane.pb", xplanes.space(xplanes.gpu_steps(), references=True).SerializeToString())
    _save(root / "local_trace/local.trace", xplanes.local_trace(("Step", 0, 90), ("net/MatMul:MatMul", 5, 70)))
    journals.write_journal(root / "journal", journals.eventful())
    dumps.dump_v1(root / "tfdbg_v1", "DebugNumericSummary")
    dumps.dump_v2(root / "tfdbg_v2", "FULL_HEALTH", 40)
    try:
        tf.random.normal([1 << 20, 32])
    except tf.errors.ResourceExhaustedError as error:
        print(error, file=sys.stderr)


if __name__ == "__main__":
    _write(Path(sys.argv[1]))
