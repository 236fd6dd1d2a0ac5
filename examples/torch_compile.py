"""See where `torch.compile` breaks a graph, and why it compiles again.

python examples/torch_compile.py
"""

import torch

import d2s_logging


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 2)

    def forward(self, x):
        y = self.linear(x)
        if y.abs().max() > 10:  # a condition on a tensor's value: the graph breaks here
            y = y / 10
        return y.relu()


d2s_logging.configure(verbosity=1)

model = torch.compile(Gate(), backend="aot_eager")
model(torch.ones(8, 4))
model(torch.ones(5, 4))  # the last batch is smaller: torch compiles again
