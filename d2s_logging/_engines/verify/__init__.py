"""The part of `d2s verify` that runs inside the program: seeds, and a step for each call."""

import functools
import importlib
import random
from typing import Any, Final

from d2s_logging._engines.verify.watcher import SEED, Watcher

_FRAMEWORKS: Final = {"paddle": ".in_paddle", "torch": ".in_torch", "tensorflow": ".in_tensorflow"}


def start(side: str) -> None:
    """Make this process one of the eager or the compiled run, for the rest of its life."""
    import wrapt

    watcher = Watcher(side)
    random.seed(SEED)
    wrapt.register_post_import_hook(_seed_numpy, "numpy.random")
    for package, module in _FRAMEWORKS.items():
        wrapt.register_post_import_hook(functools.partial(_attach, watcher, module), package)


def _seed_numpy(module: Any) -> None:
    module.seed(SEED)
    module.bit_generator.randbits = random.Random(SEED).getrandbits  # for `default_rng()`


def _attach(watcher: Watcher, module: str, package: object) -> None:
    with watcher.noting_errors():
        watcher.attach(importlib.import_module(module, __name__).Framework(watcher))
