"""What logging adds to a model's first call, and to a call once compilation has settled."""

import compileall
import gc
import multiprocessing
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import d2s_logging
from benchmarks.overhead_models import BUILDERS

PAIRS = int(os.environ.get("PAIRS", "15"))  # of new processes, for a first call
ROUNDS = 60  # of a block of settled calls with logging, and one without


def first_call(model: str, settings: dict[str, Any] | None) -> float:
    if settings:
        d2s_logging.configure(**settings)
    call = BUILDERS[model]()
    gc.collect()  # or a full collection falls into one side's call, by chance
    start = time.process_time()
    call()
    return time.process_time() - start


def settled_ratio(model: str, settings: dict[str, Any]) -> float:
    d2s_logging.configure(**settings)
    call = BUILDERS[model]()
    timeit.timeit(call, number=20)
    ratios = []
    for turn in range(ROUNDS):
        seconds = {}
        for on in (True, False) if turn % 2 else (False, True):
            d2s_logging.configure(**settings) if on else d2s_logging.shutdown()
            seconds[on] = min(timeit.repeat(call, number=10, repeat=10))
        ratios.append(seconds[True] / seconds[False])
    return statistics.median(ratios)


def in_new_process(function: Callable[..., float], *arguments: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _hush) as pool:
        return pool.submit(function, *arguments).result()


def _hush() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the engines' banners


def first_call_ratio(model: str, settings: dict[str, Any]) -> str:
    on: list[float] = []
    off: list[float] = []
    for turn in range(PAIRS):
        for chosen, seconds in [(settings, on), (None, off)][:: 1 if turn % 2 else -1]:
            seconds.append(in_new_process(first_call, model, chosen))
    low, middle, high = statistics.quantiles(a / b for a, b in zip(on, off, strict=True))
    without = statistics.median(off) * 1000
    return f"{middle:.2f}x (quartiles {low:.2f} to {high:.2f}; {without:.0f} ms without)"


def main() -> None:
    compileall.compile_dir(d2s_logging.__path__[0], quiet=1)  # as an installed copy is
    with tempfile.TemporaryDirectory() as folder:
        sink = {"sinks": f"jsonl:{folder}/log.jsonl"}
        everything = {"verbosity": 2, "code_level": "all", **sink}
        print("First call, verbosity 2, every pass logged (target 1.15x)")
        model = "Paddle AST, ResNet-18"
        print(f"  {model:24} {first_call_ratio(model, everything)}", flush=True)
        print("First call, verbosity 1 (target 1.05x)")
        for model in BUILDERS:
            print(f"  {model:24} {first_call_ratio(model, {'verbosity': 1, **sink})}", flush=True)
        print("A settled call, verbosity 2 (target 1.02x)")
        for model in BUILDERS:
            if "ResNet" not in model:
                ratio = in_new_process(settled_ratio, model, {"verbosity": 2, **sink})
                print(f"  {model:24} {ratio:.3f}x", flush=True)


if __name__ == "__main__":
    main()
