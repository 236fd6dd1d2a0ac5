"""A string argument causes recompiles until the cache is full. Its values stay out of the log."""

# expect: conversion.fallback recompile_limit
# absent: request-3
import paddle


def weigh(t, tag):
    for _ in range(10):
        t = paddle.sin(t)
    return t * len(tag)


fast = paddle.jit.to_static(weigh)
for n in range(22):
    fast(paddle.ones([2]), f"request-{n}")  # expect: graph.recompiled argument_changed
