"""A saved function is never traced again, so its counter stays as it is."""

import tensorflow as tf

class Ramp(tf.Module):
    calls = 0

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def scale(self, x):
        self.calls += 1  # expect: graph.frozen side_effect_once
        return x * self.calls

tf.saved_model.save(Ramp(), "saved")
