"""One `with` in forward leaves all of it running eagerly. Paddle is silent."""

# expect: conversion.fallback nothing_captured
# never: graph.captured
import paddle


class Frozen(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = paddle.nn.Linear(8, 8), paddle.nn.Linear(8, 8)

    def forward(self, t):
        with paddle.no_grad():  # expect: conversion.fallback unsupported_syntax
            t = self.backbone(t)
        for _ in range(8):
            t = paddle.tanh(self.head(t))
        return t


print(paddle.jit.to_static(Frozen())(paddle.ones([1, 8])).shape)
