"""Runs a measurement in a process of its own."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def in_new_process(start: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context(start), _hush) as pool:
        return pool.submit(function, *arguments).result()


def _hush() -> None:
    for descriptor in (1, 2):  # the engines' banners, and the scripts' results
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
