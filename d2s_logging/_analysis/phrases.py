"""Numbers and places in words, the same in every view."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path


def counted(number: int, noun: str) -> str:
    """`1 break`, `1,200 breaks`, `2 passes`."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def duration(ms: float) -> str:
    if ms >= 1000:
        return f"{ms / 1000:,.1f} s"
    return f"{ms:.0f} ms" if ms >= 10 else f"{ms:.1f} ms"


def ranks(numbers: Iterable[int]) -> str:
    """`rank 2`, or `ranks 0-3, 7`."""
    ordered = sorted(numbers)
    spans = []
    for _, pairs in itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in pairs)
        spans.append(f"{first}-{others[-1]}" if others else str(first))
    return f"rank{'' if len(ordered) == 1 else 's'} {', '.join(spans)}"


def place(file: str | None, line: int | None = None) -> str:
    """`model.py:12`, from the current folder where the file lies below it."""
    if file is None:
        return ""
    try:
        file = file.removeprefix(f"{Path.cwd()}{os.sep}")
    except OSError:  # the program removed its own folder
        return place_name(file, line)
    return file if line is None else f"{file}:{line}"


def place_name(file: str | None, line: int | None = None) -> str:
    """`model.py:12`, with no folder, whichever system wrote the log."""
    name = (file or "").replace("\\", "/").rpartition("/")[2]
    return f"{name}:{line}" if name and line is not None else name
