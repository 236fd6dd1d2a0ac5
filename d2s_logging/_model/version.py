"""This package's version. Asking `importlib.metadata` for it would slow a model's first call."""

VERSION = "0.2.0"
