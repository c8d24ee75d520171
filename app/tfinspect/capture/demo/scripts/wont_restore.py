"""A classifier is pretrained and saved. Fine-tuning then renames its scope and changes its classes, and restores."""

import os

import tensorflow.compat.v1 as tf
from digits import digits

HERE = os.path.dirname(os.path.abspath(__file__))
CHECKPOINT = os.path.join(HERE, "pretrained.ckpt")


def dense(inputs, units, name):
    with tf.variable_scope(name):
        weights = tf.get_variable("weights", [inputs.shape[-1], units])
        biases = tf.get_variable("biases", [units], initializer=tf.zeros_initializer())
        return inputs @ weights + biases


def build(scope, images, labels, classes):
    """Returns the op that takes one step of training."""
    with tf.variable_scope(scope):
        hidden = tf.nn.relu(dense(tf.constant(images.reshape(-1, 784)), 128, "hidden1"))
        features = tf.nn.relu(dense(hidden, 64, "hidden2"))
    logits = dense(features, classes, "logits")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
    return tf.train.GradientDescentOptimizer(0.05).minimize(loss)


images, labels = digits(256, seed=0)

with tf.Graph().as_default(), tf.Session() as sess:
    tf.set_random_seed(0)
    pretrain = build("backbone", images, labels, classes=10)
    sess.run(tf.global_variables_initializer())
    for _ in range(100):
        sess.run(pretrain)
    tf.train.Saver(save_relative_paths=True).save(sess, CHECKPOINT, write_meta_graph=False)

with tf.Graph().as_default(), tf.Session() as sess:
    tf.set_random_seed(0)
    fine_tune = build("encoder", images, labels % 2, classes=2)  # Odd or even.
    saver = tf.train.Saver()
    tf.summary.FileWriter(HERE, sess.graph).close()
    saver.restore(sess, CHECKPOINT)
    for _ in range(100):
        sess.run(fine_tune)
