"""A custom loop whose learning rate grows until the loss blows up, then a restart from the last good checkpoint."""

import tensorflow as tf

from tfinspect.capture.demo.scripts.digits import digits

_BATCH = 64


def train(folder):
    tf.random.set_seed(0)
    images, labels = digits(_BATCH * 50, seed=0)
    images = images.reshape(-1, _BATCH, 784)
    targets = tf.one_hot(labels, 10).numpy().reshape(-1, _BATCH, 10)
    hidden = tf.Variable(tf.random.normal([784, 64], stddev=0.03), name="hidden/kernel")
    scores = tf.Variable(tf.random.normal([64, 10], stddev=0.1), name="scores/kernel")
    checkpoints = tf.train.CheckpointManager(tf.train.Checkpoint(hidden=hidden, scores=scores), folder, None)

    def step(batch, wanted, rate):
        with tf.GradientTape() as tape:
            with tf.name_scope("hidden"):
                features = tf.nn.leaky_relu(batch @ hidden)
            with tf.name_scope("scores"):
                probabilities = tf.nn.softmax(features @ scores)
            with tf.name_scope("loss"):  # The classic mistake: the log of a probability that can reach zero.
                loss = -tf.reduce_mean(tf.reduce_sum(wanted * tf.math.log(probabilities), 1))
        gradients = tape.gradient(loss, [hidden, scores])
        with tf.name_scope("sgd"):
            for variable, gradient in zip((hidden, scores), gradients, strict=True):
                variable.assign_sub(rate * gradient)
        return loss

    compiled = tf.function(step).get_concrete_function(images[0], targets[0], tf.constant(0.0))

    def attempt(steps, growth):
        """Runs these steps. After step 200 the learning rate is multiplied by `growth` at each."""
        writer = tf.summary.create_file_writer(folder)
        with writer.as_default():
            tf.summary.graph(compiled.graph)
            for number in steps:
                rate = 0.05 * growth ** max(number - 200, 0)
                loss = compiled(images[number % 50], targets[number % 50], tf.constant(rate))
                tf.summary.scalar("loss", loss, number)
                tf.summary.scalar("learning_rate", rate, number)
                if number % 100 == 99:
                    checkpoints.save(number + 1)
        writer.close()

    attempt(range(300), growth=1.06)
    checkpoints.checkpoint.restore(checkpoints.checkpoints[1])
    attempt(range(200, 290), growth=1.0)
