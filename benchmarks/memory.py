"""Memory after 100,000 conversions of distinct functions, beside that after 10,000."""

import gc
import os
import resource
import sys
import weakref

import d2s_logging

MARKS = (10_000, 50_000, 100_000)  # the middle one shows whether the caches have filled


def convert(number: int) -> weakref.ref:
    """Each has a name, a file and a secret of its own, so that every cache is put to work."""
    source = (
        f"def f{number}(x):\n    password = 'made-up-{number}-value'\n    return x + {number}\n"
    )
    names: dict = {}
    exec(compile(source, f"/models/model_{number}.py", "exec"), names)
    function = names[f"f{number}"]
    with d2s_logging.conversion(function) as c:
        c.source(source)
        c.transformed("Rename", source.replace("x", "y"))
        c.skipped(f"helper{number}", "generator")
    return weakref.ref(function)


def main() -> None:
    sinks = [f"jsonl:{os.devnull}"]
    d2s_logging.configure(verbosity=2, code_level="all", sinks=sinks)
    held, alive = [], []
    for number in range(1, MARKS[-1] + 1):
        function = convert(number)
        if number % 1000 == 0:
            alive.append(function)
        if number in MARKS:
            gc.collect()
            held.append(
                (sys.getallocatedblocks(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
            )
    for mark, (blocks, peak) in zip(MARKS, held, strict=True):
        print(f"After {mark:>7,} conversions: {blocks:,} live blocks, peak {peak / 1024:.1f} MB")
    blocks, peak = (after / before for before, after in zip(held[0], held[-1], strict=True))
    print(f"Ratios: {blocks:.2f}x the blocks, {peak:.2f}x the peak (target: flat)")
    print(f"Functions kept alive: {sum(f() is not None for f in alive)} of {len(alive)} sampled")


if __name__ == "__main__":
    main()
