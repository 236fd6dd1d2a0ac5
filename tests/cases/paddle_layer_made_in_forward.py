"""A layer that is created inside the compiled function fails in both modes."""

import paddle


def project(x):
    return paddle.nn.Linear(3, 3)(x)  # expect: conversion.failed unsupported_call


for full_graph in (True, False):
    try:
        paddle.jit.to_static(project, full_graph=full_graph)(paddle.ones([3]))
    except Exception as error:
        print("raised", type(error).__name__)
