"""An ordinary TensorFlow program, whose function is traced again for every epoch.

d2s run examples/tf_function.py
"""

import tensorflow as tf


def clip(weights):
    if tf.norm(weights) > 1:
        weights = weights / tf.norm(weights)
    return weights


@tf.function
def decay(weights, epoch):
    return clip(weights / (1.0 + epoch))


for epoch in range(3):
    print(decay(tf.ones(3), epoch).numpy())  # a Python number: each value gets its own graph
