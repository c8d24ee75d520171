"""A CNN with nothing wrong. It logs to TensorBoard, and saves a checkpoint."""

import os

import keras
import tensorflow as tf
from cnn import make_cnn
from digits import digits

HERE = os.path.dirname(os.path.abspath(__file__))

keras.utils.set_random_seed(0)
images, labels = digits(2048, seed=0)

model = make_cnn()
board = keras.callbacks.TensorBoard(HERE, histogram_freq=2)
model.fit(images, labels, batch_size=64, epochs=5, validation_data=digits(512, seed=1), callbacks=[board], verbose=2)
tf.train.Checkpoint(model=model).save(os.path.join(HERE, "train", "ckpt"))
