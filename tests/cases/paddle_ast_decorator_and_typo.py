"""A decorator is reported at its function, and a misspelt method is no unsupported call."""

import paddle


def same(function):
    return function


@same
def block(x):  # expect: callable.converted
    x = x + 1
    return x.reshpae([2])  # expect: conversion.failed other


def model(x):
    return block(x)


try:
    paddle.jit.to_static(model, full_graph=True)(paddle.ones([2]))
except AttributeError:
    print("raised")
