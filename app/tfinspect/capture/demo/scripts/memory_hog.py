"""A custom loop that trains a head on frozen features, and keeps every batch's features until memory runs out."""

import os

# These stand in for a small GPU, on any machine. TensorFlow reads them as it starts.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
os.environ["TF_CPU_BFC_MEM_LIMIT_IN_MB"] = "128"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # oneDNN's convolution crashes when it gets no memory.

import keras
import tensorflow as tf
from digits import digits

keras.utils.set_random_seed(0)
data = tf.data.Dataset.from_tensor_slices(digits(1024, seed=0)).batch(64)
encoder = keras.layers.Conv2D(16, 3, activation="relu", trainable=False, name="features")
head = keras.Sequential([keras.Input((26, 26, 16)), keras.layers.Flatten(), keras.layers.Dense(10)], name="head")
loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
optimizer = keras.optimizers.SGD(learning_rate=0.01)


@tf.function
def train_step(images, labels):
    features = encoder(images)
    with tf.GradientTape() as tape:
        loss = loss_of(labels, head(features))
    optimizer.apply_gradients(zip(tape.gradient(loss, head.weights), head.weights, strict=True))
    return loss, features


history = []
for epoch in range(4):
    for images, labels in data:
        loss, features = train_step(images, labels)
        history.append(features)
    print(f"Epoch {epoch + 1}: loss {loss:.3f}")
print(f"The mean activation was {tf.reduce_mean(history):.3f}")
