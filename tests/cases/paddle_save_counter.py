"""The spec of to_static wins over that of the save, and the saved model never counts."""

import paddle
from paddle.static import InputSpec

class Ramp(paddle.nn.Layer):
    calls = 0

    def forward(self, x):
        self.calls += 1  # expect: graph.frozen side_effect_once
        return x * self.calls

model = paddle.jit.to_static(Ramp(), [InputSpec([2])], full_graph=True)
paddle.jit.save(model, "saved/ramp", [InputSpec([None])])  # expect: graph.frozen spec_ignored
