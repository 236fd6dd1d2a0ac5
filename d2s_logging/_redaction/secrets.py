"""Find the secrets in a text. Its words decide which rules are worth running."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Final

from d2s_logging._redaction import shapes
from d2s_logging._redaction.calls import CALLEE_WORDS, search_calls
from d2s_logging._redaction.collector import Collector
from d2s_logging._redaction.lexer import Source
from d2s_logging._redaction.matches import Span, outside_markers
from d2s_logging._redaction.names import stems
from d2s_logging._redaction.policy import Patterns
from d2s_logging._redaction.prose import ACCOUNTS, COMMANDS, account_passwords, command_passwords
from d2s_logging._redaction.random import may_be_part, random_strings
from d2s_logging._redaction.shapes import PREFIXED, Rule
from d2s_logging._redaction.ties import search_names

Clue = str | Rule | None
"""The stem of a credential's name, a rule that may match, or None for a call that may take one."""

_WORD_BYTES: Final = bytes(
    code if code > 127 or chr(code).isalnum() or chr(code) == "@" else 32 for code in range(256)
)
_BLOCK: Final = 1 << 15
_MOST_WORDS: Final = 50_000
_LONGEST_WORD: Final = 100


def _rules_by_word() -> dict[str, list[Rule]]:
    rules: dict[str, list[Rule]] = {"PRIVATE": [shapes.private_keys]}
    rules |= {word: [shapes.webhooks] for word in ("services", "webhooks", "hook", "telegram")}
    rules |= {word: [functools.partial(command_passwords, word=word)] for word in COMMANDS}
    rules |= {word: [functools.partial(account_passwords, word=word)] for word in ACCOUNTS}
    for prefix, rule in PREFIXED.items():
        rules.setdefault(re.split("[_.-]", prefix)[0], []).append(rule)
    return rules


_RULES: Final = _rules_by_word()
_GLUED: Final = tuple(prefix for prefix in PREFIXED if prefix.isalnum())
# Where two rules mask the same text, the first names its kind.
_ORDER: Final = [*dict.fromkeys(r for rules in _RULES.values() for r in rules), shapes.addresses]

_harmless: Final[set[bytes]] = set()


def find_secrets(
    source: Source, patterns: Patterns, *, random: bool = True
) -> tuple[list[Span], list[tuple[str, str]]]:
    """The places of the secrets, and the value and kind of those worth remembering."""
    text = source.text
    clues = _clues(text)
    if not clues and not patterns:
        return [], []
    found = Collector(source)
    found.spans += [span for rule in _ORDER if rule in clues for span in rule(source)]
    names = [clue for clue in clues if isinstance(clue, str)]
    search_names(found, names)
    search_calls(found, None in clues, bool(names))
    if random and random_strings in clues:
        found.spans += random_strings(source)
    spans = list(outside_markers(text, [*dict.fromkeys(found.spans), *_matches(text, patterns)]))
    return spans, [(text[a:b], kind) for a, b, kind in spans if kind != "email"] + found.wholes


def has_clues(text: str) -> bool:
    """For a short text. If it is false, `find_secrets` would find only the user's patterns."""
    words = text.encode(errors="replace").translate(_WORD_BYTES).split()
    unknown = itertools.filterfalse(_harmless.__contains__, words)
    return not all(map(bytes.isdigit, unknown)) and bool(_clues(text))


def forget_words() -> None:
    _harmless.clear()
    _clues_of.cache_clear()


def _clues(text: str) -> set[Clue]:
    data = text.encode(errors="replace").translate(_WORD_BYTES)
    clues: set[Clue] = set()
    at = 0
    while at < len(data):
        end = data.find(b" ", at + _BLOCK) + 1 or len(data)
        words = data[at:end].split()
        at = end
        if _harmless.issuperset(words):
            continue
        if len(_harmless) > _MOST_WORDS:
            _harmless.clear()
        for word in set(words) - _harmless:
            if word.isdigit():
                continue
            short = len(word) <= _LONGEST_WORD
            found = _clues_of(word) if short else _clues_of.__wrapped__(word)
            clues.update(found)
            if short and not found:
                _harmless.add(word)
    return clues


@functools.lru_cache(maxsize=1024)
def _clues_of(data: bytes) -> set[Clue]:
    word = data.decode()
    clues: set[Clue] = {*stems(word)}
    if "@" in word:
        clues.add(shapes.addresses)
    for part in re.findall("[A-Za-z0-9]+", word):
        # The first letters may be the end of an escape, such as \n or %3D.
        for key in (part, part[1 if part[0] in "nrt" else 2 if part[0].isdigit() else 0 :]):
            clues.update(_RULES.get(key, ()))
            if key.startswith(_GLUED):
                clues.update(PREFIXED[prefix] for prefix in _GLUED if key.startswith(prefix))
        if part in CALLEE_WORDS:
            clues.add(None)
        if may_be_part(part):
            clues.add(random_strings)
    return clues


def _matches(text: str, patterns: Patterns) -> Iterator[Span]:
    """The user's own patterns. Quotes and # stay, or a greedy `\\S+` would garble the code."""
    for pattern in patterns:
        for match in pattern.finditer(text):
            start, parts = match.start(), re.split("[\"'#]", match[0])
            for part in parts:
                if part and (len(parts) == 1 or re.search(r"\w", part)):
                    yield start, start + len(part), "pattern"
                start += len(part) + 1
