"""A TensorFlow 1 classifier, logged the way that era's tutorials do it."""

import os

import numpy as np
import tensorflow as tf

from tfinspect.capture.demo.scripts.digits import digits

v1 = tf.compat.v1
_STEPS = 500
_BATCH = 128


def dense(inputs, units, name, activation):
    with v1.variable_scope(name):
        weights = v1.get_variable("weights", [inputs.shape[-1], units])
        biases = v1.get_variable("biases", [units], initializer=v1.zeros_initializer())
        return activation(inputs @ weights + biases)


def train(folder):
    v1.set_random_seed(0)
    with v1.name_scope("input"):
        images = v1.placeholder(tf.float32, [None, 784], name="images")
        labels = v1.placeholder(tf.int64, [None], name="labels")
    hidden = dense(dense(images, 256, "hidden1", tf.nn.relu), 64, "hidden2", tf.nn.relu)
    logits = dense(hidden, 10, "logits", tf.identity)
    with v1.name_scope("cross_entropy"):
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    with v1.name_scope("evaluation"):
        accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
    with v1.name_scope("train"):
        train_op = v1.train.AdamOptimizer(1e-3).minimize(loss)
    summaries = v1.summary.merge([v1.summary.scalar("loss", loss), v1.summary.scalar("accuracy", accuracy)])
    initialise = v1.global_variables_initializer()
    saver = v1.train.Saver(save_relative_paths=True)

    def feed(data, rows):
        return {images: data[0][rows].reshape(-1, 784), labels: data[1][rows]}

    training = digits(8000, seed=0)
    test = digits(1000, seed=1)
    rng = np.random.default_rng(0)
    with v1.Session() as session:
        writer = v1.summary.FileWriter(os.path.join(folder, "train"), session.graph)
        test_writer = v1.summary.FileWriter(os.path.join(folder, "test"))
        session.run(initialise)
        for step in range(_STEPS):
            traced = step % 100 == 99
            metadata = v1.RunMetadata()
            options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE) if traced else None
            batch = feed(training, rng.integers(0, 8000, _BATCH))
            writer.add_summary(session.run([summaries, train_op], batch, options, metadata)[0], step)
            if traced:
                writer.add_run_metadata(metadata, f"step{step:03d}")
            if step % 250 == 249:
                saver.save(session, os.path.join(folder, "train", "model.ckpt"), step)
            if step % 10 == 0:
                test_writer.add_summary(session.run(summaries, feed(test, slice(None))), step)
        writer.close()
        test_writer.close()
