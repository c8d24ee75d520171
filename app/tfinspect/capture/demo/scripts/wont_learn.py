"""A classifier whose Adam has a learning rate that would suit plain SGD."""

import keras
from digits import digits

keras.utils.set_random_seed(0)
images, labels = digits(4096, seed=0)

model = keras.Sequential(
    [
        keras.Input((28, 28, 1), name="images"),
        keras.layers.Flatten(name="flatten"),
        keras.layers.Dense(96, activation="relu", name="hidden1"),
        keras.layers.Dense(64, activation="relu", name="hidden2"),
        keras.layers.Dense(32, activation="relu", name="hidden3"),
        keras.layers.Dense(10, activation="softmax", name="scores"),
    ],
    name="mlp",
)
optimizer = keras.optimizers.Adam(learning_rate=0.2)
model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(images, labels, batch_size=64, epochs=6, validation_data=digits(512, seed=1), verbose=2)
