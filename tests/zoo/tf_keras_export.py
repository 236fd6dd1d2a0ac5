"""Exports Keras's MobileNet, cut short and with random weights, as a SavedModel."""

import tempfile

import keras
import tensorflow as tf

keras.utils.set_random_seed(0)
whole = keras.applications.MobileNet(input_shape=(32, 32, 3), alpha=0.25, weights=None)
model = keras.Model(whole.input, whole.get_layer("conv_pw_2_relu").output)
with tempfile.TemporaryDirectory() as folder:
    model.export(folder, verbose=False)
    loaded = tf.saved_model.load(folder)
print(loaded.serve(tf.ones([2, 32, 32, 3])).shape)
