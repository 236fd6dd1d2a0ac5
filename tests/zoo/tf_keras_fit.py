"""Trains, evaluates and runs a small Keras classifier with a layer of its own."""

import keras
import numpy as np
import tensorflow as tf


class Gate(keras.layers.Layer):
    def __init__(self, width):
        super().__init__()
        self.width, self.dense = width, keras.layers.Dense(width)

    def call(self, x):
        return x * tf.sigmoid(self.dense(x)) / np.sqrt(self.width)


keras.utils.set_random_seed(0)
images = np.random.rand(20, 8, 8, 1).astype("float32")
labels = np.random.randint(3, size=20)
model = keras.Sequential(
    [
        keras.Input([8, 8, 1]),
        keras.layers.Conv2D(4, 3),
        keras.layers.BatchNormalization(),
        keras.layers.GlobalAveragePooling2D(),
        Gate(4),
        keras.layers.Dropout(0.1),
        keras.layers.Dense(3, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(images, labels, batch_size=8, epochs=2, validation_split=0.2, verbose=0)
print(model.predict(images[:2], verbose=0).shape)
