"""Places that hold a secret, and the markers that replace them."""

import re
from collections.abc import Iterable, Iterator
from typing import Final

Span = tuple[int, int, str]
"""Start, end, and the kind of secret."""

BLANK: Final = "[REDACTED]"
MARKER: Final = re.compile(r"\[REDACTED(?:-[a-z]+)*(?:-\d{1,9})?\]")

_LINE: Final = re.compile(r"[^\r\n]+")


def marker(kind: str) -> str:
    """With a hyphen it is a Python expression, so it can stand for a number as well as in text."""
    return f"[REDACTED-{kind.replace('_', '-')}]"


def mask(text: str, spans: list[Span]) -> tuple[str, int]:
    """The text with markers in place of the spans, and how many. Every line keeps its number.

    Of spans that start together, the one given first names the kind.
    """
    if not spans:
        return text, 0
    merged: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: span[0]):
        if merged and start <= merged[-1][1]:
            start, last, kind = merged.pop()
            end = max(end, last)
        merged.append((start, end, kind))
    parts: list[str] = []
    done = count = 0
    for start, end, kind in merged:
        before = len(parts)
        for left, right in _runs(text, start, end):
            parts += [text[done:left], marker(kind)]
            done = right
        count += len(parts) > before
    return "".join([*parts, text[done:]]), count


def _runs(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The part of a span on each line, less indentation and a backslash that escapes the rest."""
    for line in _LINE.finditer(text, start, end):
        left = line.end() - len(line[0].lstrip())
        right = line.end() - (len(line[0]) - len(line[0].rstrip("\\"))) % 2
        if left < right:
            yield left, right


def outside_markers(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """The spans that don't touch a marker, and the unmasked parts of those that do."""
    for start, end, kind in spans:
        for found in MARKER.finditer(text, max(0, start - 40), end + 40):
            if found.end() > start and found.start() < end:
                if start < found.start():
                    yield start, found.start(), kind
                start = found.end()
        if start < end:
            yield start, end, kind
