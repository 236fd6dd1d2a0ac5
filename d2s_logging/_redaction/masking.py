"""Redact one text."""

import contextlib
import functools
from collections.abc import Collection, Mapping
from typing import Final

from d2s_logging._redaction.lexer import Source
from d2s_logging._redaction.likeness import is_secret
from d2s_logging._redaction.literals import strip_literals
from d2s_logging._redaction.matches import BLANK, Span, marker, mask
from d2s_logging._redaction.memory import Memory
from d2s_logging._redaction.names import credential
from d2s_logging._redaction.policy import Mode, Patterns, Policy, parse_mode
from d2s_logging._redaction.secrets import find_secrets, forget_words, has_clues

MAX_SIZE: Final = 16_000_000  # characters
_CACHED_SIZE: Final = 2000

_Findings = tuple[Source, list[Span], list[tuple[str, str]]]

memory: Final = Memory()


class TooLargeError(Exception):
    """The text is over MAX_SIZE."""


def redact(text: str, mode: str = "secrets") -> str:
    """Return `text` without its secrets, or without what a stricter `mode` removes.

    `mode` is `off`, `secrets`, `literals` or `source`. The result depends on the arguments alone.
    """
    if not isinstance(text, str):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
    return _redact(text, Policy(parse_mode(mode, "mode")), Memory())


def redact_text(text: str, policy: Policy) -> str:
    """Text of any kind, also cleaned of the secrets of earlier text. Never raises."""
    return _redact(text, policy, memory)


def _redact(text: str, policy: Policy, known: Memory) -> str:
    if not policy.mode or not text:
        return text
    if policy.mode == Mode.SOURCE:
        return BLANK
    try:
        masked = _mask(_findings(text, policy.patterns), known)[0]
        if policy.mode == Mode.SECRETS:
            return masked
        return _mask(_findings(strip_literals(text)[0], policy.patterns), known)[0]
    except TooLargeError:
        return marker("too-large")
    except Exception:
        return marker("error")


def remember(source: str, policy: Policy) -> None:
    """Learn the secrets of an original that isn't logged, though later text about it may be."""
    redact_text(source, Policy(min(policy.mode, Mode.SECRETS), policy.patterns))


def remember_variables(variables: Mapping[str, str]) -> None:
    """Learn the environment's credentials, which stand in no source. `PWD` is none."""
    for name, value in variables.items():
        with contextlib.suppress(Exception):
            if len(value) >= 8 and name not in ("PWD", "OLDPWD"):
                level, kind = credential(name)
                memory.learn([(value, kind)] if is_secret(value, level) else [])


def forget() -> None:
    """Drop the remembered secrets."""
    memory.clear()
    _cached.cache_clear()
    _cached_findings.cache_clear()
    _hide.cache_clear()
    forget_words()


def mask_secrets(
    text: str, patterns: Patterns, is_name: bool = False, hidden: Collection[str] = ()
) -> tuple[str, int]:
    """The text without its own secrets, remembered ones or hidden ones, and how many went."""
    if hidden or len(text) > _CACHED_SIZE:
        findings = _findings(text, patterns, is_name)
        return _mask(findings, memory, is_name, _hide(frozenset(hidden)) if hidden else None)
    return _cached(text, patterns, is_name, memory.version)


@functools.lru_cache(maxsize=2)
def _hide(values: frozenset[str]) -> Memory:
    return Memory((value, "value") for value in values)


@functools.lru_cache(maxsize=2048)
def _cached(text: str, patterns: Patterns, is_name: bool, version: int) -> tuple[str, int]:
    if not (patterns or memory.may_be_in(text) or has_clues(text)):
        return text, 0
    return _mask(_cached_findings(text, patterns, is_name), memory, is_name)


def _findings(text: str, patterns: Patterns, is_name: bool = False) -> _Findings:
    if len(text) > MAX_SIZE:
        raise TooLargeError
    source = Source(text)
    return source, *find_secrets(source, patterns, random=not is_name)


# These don't depend on what is remembered, so they outlast a new secret.
_cached_findings: Final = functools.lru_cache(maxsize=2048)(_findings)


def _mask(
    findings: _Findings, known: Memory, is_name: bool = False, hidden: Memory | None = None
) -> tuple[str, int]:
    source, own, values = findings
    if values:
        known.learn(values)
    spans = [*own, *known.find(source, words=not is_name), *(hidden.find(source) if hidden else ())]
    return mask(source.text, spans) if spans else (source.text, 0)
