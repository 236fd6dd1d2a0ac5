"""Find the secrets in a text. Its words decide which rules are worth running."""

import functools
import re
from collections.abc import Iterator
from typing import Final

from d2s_logging._redaction import _shapes
from d2s_logging._redaction._lexer import Source
from d2s_logging._redaction._names import stems
from d2s_logging._redaction._policy import Patterns
from d2s_logging._redaction._prose import COMMANDS, command_passwords
from d2s_logging._redaction._shapes import Rule
from d2s_logging._redaction._spans import Span, outside_markers
from d2s_logging._redaction._ties import Ties
from d2s_logging._redaction._values import looks_random

_WORD_BYTES: Final = bytes(
    code if code > 127 or chr(code).isalnum() or chr(code) == "@" else 32 for code in range(256)
)
_BLOCK: Final = 1 << 15
_MAX_WORDS: Final = 50_000

_RULES: Final[dict[str, list[Rule]]] = {
    "PRIVATE": [_shapes.private_keys],
    **{word: [_shapes.webhooks] for word in ("hooks", "webhooks", "hook", "telegram")},
    **{word: [functools.partial(command_passwords, word=word)] for word in COMMANDS},
}
_GLUED: Final = tuple(prefix for prefix in _shapes.PREFIXED if prefix.isalnum())
for _prefix, _rule in _shapes.PREFIXED.items():
    _RULES.setdefault(re.split("[_.-]", _prefix)[0], []).append(_rule)

_harmless: set[bytes] = set()


def find_secrets(
    source: Source, patterns: Patterns, *, random: bool = True
) -> tuple[list[Span], list[tuple[str, str]]]:
    """The places of the secrets, and the value and kind of each."""
    text = source.text
    clues = _clues(text)
    if not clues and not patterns:
        return [], []
    ties = Ties(source)
    ties.search(clue for clue in clues if isinstance(clue, str))
    spans = [span for rule in _ORDER if rule in clues for span in rule(source)] + ties.spans
    if random and _shapes.random_strings in clues:
        spans += _shapes.random_strings(source)
    spans += _matches(text, patterns)
    spans = list(outside_markers(text, spans))
    found = [
        (text[start:end], kind) for start, end, kind in spans if kind not in ("email", "pattern")
    ]
    return spans, found + ties.wholes


_ORDER: Final = [
    *dict.fromkeys(rule for rules in _RULES.values() for rule in rules),
    _shapes.addresses,
]


def forget_words() -> None:
    _harmless.clear()
    _clues_of.cache_clear()


def _clues(text: str) -> set[str | Rule]:
    """The stems of credentials' names in a text, and the rules that might match it."""
    data = text.encode(errors="replace").translate(_WORD_BYTES)
    clues: set[str | Rule] = set()
    at = 0
    while at < len(data):
        end = data.find(b" ", at + _BLOCK) + 1 or len(data)
        words = data[at:end].split()
        at = end
        if _harmless.issuperset(words):
            continue
        if len(_harmless) > _MAX_WORDS:
            _harmless.clear()
        for word in set(words) - _harmless:
            short = len(word) <= 100
            found = _clues_of(word) if short else _clues_of.__wrapped__(word)
            clues.update(found)
            if short and not found:
                _harmless.add(word)
    return clues


@functools.lru_cache(maxsize=1024)
def _clues_of(data: bytes) -> list[str | Rule]:
    word = data.decode()
    clues: list[str | Rule] = [*stems(word)]
    if "login" in word.lower() or "authenticate" in word:
        clues.append("login" if "login" in word.lower() else "authenticate")
    if "@" in word:
        clues.append(_shapes.addresses)
    for part in [word] if word.isalnum() and word.isascii() else re.findall("[A-Za-z0-9]+", word):
        # The first letters may be the end of an escape, such as \n or %3D.
        for key in {
            part,
            part[1:] if part[0] in "nrt" else part[2:] if part[0].isdigit() else part,
        }:
            clues += _RULES.get(key, ())
            if key.startswith(_GLUED):
                clues += [_shapes.PREFIXED[prefix] for prefix in _GLUED if key.startswith(prefix)]
        if len(part) >= 20 or (len(part) >= 10 and (looks_random(part, 10) or not part.isalpha())):
            clues.append(_shapes.random_strings)
    return clues


def _matches(text: str, patterns: Patterns) -> Iterator[Span]:
    """The user's own patterns. Quotes stay, so that a greedy `\\S+` doesn't unbalance the code."""
    for pattern in patterns:
        for match in pattern.finditer(text):
            start = match.start()
            parts = re.split("[\"']", match[0])
            for part in parts:
                if part and (len(parts) == 1 or re.search(r"\w", part)):
                    yield start, start + len(part), "pattern"
                start += len(part) + 1
