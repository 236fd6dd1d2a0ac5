"""A counter that starts on the class is counted up once, while the model is exported."""

# since: torch 2.13
import torch

class Ramp(torch.nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1  # expect: graph.frozen side_effect_once
        return x * self.calls

torch.export.export(Ramp(), (torch.ones(1),), strict=False)
