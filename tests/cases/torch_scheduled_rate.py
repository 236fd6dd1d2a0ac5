"""A scheduler changes a learning rate that is a Python number, so the optimizer is recompiled."""

# never: conversion.failed
# never: conversion.fallback
import torch

model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

@torch.compile(backend="eager")
def update():
    optimizer.step()  # expect: graph.recompiled argument_changed

for _ in range(3):
    model(torch.ones(3)).sum().backward()
    update()
    schedule.step()
