"""Secrets already found, so that they are masked where nothing else gives them away."""

import itertools
import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Final

from d2s_logging._redaction._lexer import Source, unescape
from d2s_logging._redaction._spans import Span, outside_markers

_CAPACITY: Final = 8192  # spellings; the oldest go first
_LONGEST: Final = 512  # a longer secret is kept as its lines, or as runs of this length
_SEARCHED: Final = 64  # the newest are searched for one by one; the rest are looked up by a word
_WORD: Final = re.compile(r"[^\W_]+")
_COMMON: Final = re.compile(r"[A-Z]?[a-z_ ]+|[A-Z_]+|[\d.]+")
_QUOTES: Final = ("'", '"')

_versions = itertools.count(1)


class Memory:
    """Takes no lock, so a fork or a signal can't leave one held: each step is atomic."""

    def __init__(self, found: Iterable[tuple[str, str]] = ()) -> None:
        self._kinds: dict[str, str] = {}
        self._index: tuple[int, list[tuple[str, str]], dict[str, list[tuple[str, int, str]]]]
        self._index = (0, [], {})
        self.version = 0
        """Changes whenever the contents do."""
        self.learn(found)

    def learn(self, found: Iterable[tuple[str, str]]) -> None:
        """Take in values, each with its kind."""
        changed = False
        for value, kind in dict.fromkeys(found):
            for spelling in _spellings(value):
                changed |= spelling not in self._kinds
                self._kinds.setdefault(spelling, kind)
        if len(self._kinds) > _CAPACITY:
            for spelling in list(self._kinds)[: -_CAPACITY * 7 // 8]:
                self._kinds.pop(spelling, None)
        if changed:
            self.version = next(_versions)

    def clear(self) -> None:
        self._kinds.clear()
        self._index = (0, [], {})
        self.version = next(_versions)

    def find(self, source: Source, *, words: bool = True) -> Iterable[Span]:
        """Where the values stand. Without `words`, one that could be a word must be in quotes."""
        if not self._kinds:
            return ()
        spans = [
            (start, start + len(spelling), kind)
            for start, spelling, kind in self._occurrences(source.text)
            if _stands_alone(source, start, spelling, words)
        ]
        return outside_markers(source.text, spans) if spans else ()

    def _occurrences(self, text: str) -> Iterator[tuple[int, str, str]]:
        version, newest, by_word = self._index
        if version != self.version:
            version, items = self.version, list(self._kinds.copy().items())
            newest, by_word = items[-_SEARCHED:], {}
            for spelling, kind in items[:-_SEARCHED]:
                if word := max(_WORD.findall(spelling), key=len, default=""):
                    by_word.setdefault(word, []).append((spelling, spelling.find(word), kind))
            self._index = (version, newest, by_word)
        for spelling, kind in newest:
            at = text.find(spelling)
            while at >= 0:
                yield at, spelling, kind
                at = text.find(spelling, at + len(spelling))
        for match in _WORD.finditer(text) if by_word else ():
            for spelling, offset, kind in by_word.get(match[0], ()):
                if match.start() >= offset and text.startswith(spelling, match.start() - offset):
                    yield match.start() - offset, spelling, kind


def _spellings(value: str) -> set[str]:
    """The ways in which a compiler, a repr or JSON may write a value."""
    if value.isascii() and value.isalnum() and len(value) <= _LONGEST:
        return {value}
    found = set()
    for whole in {value, unescape(value)}:
        lines = [line.strip() for line in whole.splitlines()]
        for line in lines if len(lines) > 1 else {whole, whole.strip()}:
            if len(lines) > 1 and (len(line) < 4 or line.startswith("-----")):
                continue
            for at in range(0, min(len(line), 64 * _LONGEST), _LONGEST):
                found |= _escapes(line[at : at + _LONGEST])
    return found


def _escapes(value: str) -> set[str]:
    data = value.encode(errors="replace")
    once = {
        repr(value)[1:-1],
        repr(value + '"')[1:-2],
        ascii(value)[1:-1],
        repr(data)[2:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
    }
    twice = {escape(text)[1:-1] for text in once - {value} for escape in (repr, json.dumps)}
    doubled = {text.replace("{", "{{").replace("}", "}}") for text in once}
    return {value, urllib.parse.quote(data, safe=""), *once, *twice, *doubled}


def _stands_alone(source: Source, start: int, spelling: str, words: bool) -> bool:
    """Short values and plain words also occur by chance, in names and in other words."""
    text, end = source.text, start + len(spelling)
    before, after = text[start - 1 : start], text[end : end + 2]
    if before in _QUOTES and before in (after[:1], after.removeprefix("\\")):
        return not source.in_code(start)  # where it would stand between two strings
    common = _COMMON.fullmatch(spelling) is not None
    if len(spelling) < 6 or (common and not words and len(spelling) < 16):
        return False
    if spelling.isidentifier() and source.region(start) is None:
        part = before in (".", "_") or after.startswith(("_", ".", "="))
        if after.startswith(("(", " =")) or (common and part):
            return False
        if (common or part) and source.in_code(start):
            return False
    if common or len(spelling) < 8:
        escaped = text[start - 2 : start - 1] == "\\"
        glued = before.isascii() and before.isalnum() and not escaped
        return not glued and not (after[:1].isascii() and after[:1].isalnum())
    return True
