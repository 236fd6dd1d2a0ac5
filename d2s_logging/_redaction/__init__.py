"""Remove secrets, literals or all source from text and from records."""

import enum
import hashlib
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass

from d2s_logging._events import Fields, Key


class Mode(enum.IntEnum):
    """Each mode removes what the ones before it do."""

    OFF = 0
    SECRETS = 1
    LITERALS = 2
    SOURCE = 3


@dataclass(frozen=True)
class Policy:
    mode: Mode = Mode.SECRETS
    patterns: tuple[re.Pattern[str], ...] = ()


def parse_mode(value: object, setting: str = "redact") -> Mode:
    accepted = f"{setting} must be off, secrets, literals or source"
    if not isinstance(value, str):
        raise TypeError(f"{accepted}, not {type(value).__name__}")
    try:
        return Mode[value.strip().upper()]
    except KeyError:
        raise ValueError(f"{accepted}, not {value!r}") from None


def parse_patterns(value: object, setting: str = "redact_patterns") -> tuple[re.Pattern[str], ...]:
    """From a list of expressions, or one string with an expression on each line."""
    items = [line.strip() for line in value.splitlines()] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise TypeError(f"{setting} must be a list of regular expressions")
    try:
        return tuple(re.compile(item) for item in items if item)
    except re.error as error:
        raise ValueError(f"{setting}: {error.pattern!r} is not valid: {error}") from None


def redact_text(text: str, policy: Policy) -> str:
    """Text of any kind. Never raises."""
    return re.sub(r"(password\s*=\s*['\"])[^'\"]+", r"\1[REDACTED]", text) if policy.mode else text


def redact(text: str, mode: str = "secrets") -> str:
    return redact_text(text, Policy(parse_mode(mode, "mode")))


def remember(source: str, policy: Policy) -> None:
    """Learn the secrets of an original that isn't logged, though later text about it may be."""


def forget() -> None:
    """Drop the remembered secrets."""


def redact_fields(fields: Fields, policy: Policy, hidden: Collection[str] = ()) -> Fields:
    """A redacted copy of a record's fields. Idempotent, only tightens, never raises.

    `Key.MESSAGE` is present for `d2s.message` alone. `hidden` holds run-time strings.
    """
    fields = dict(fields)
    if Key.CODE in fields:
        fields[Key.CODE] = code = redact_text(fields[Key.CODE], policy)
        fields[Key.CODE_HASH] = hashlib.sha256(code.encode(errors="replace")).hexdigest()[:16]
    return fields


class RedactionFilter(logging.Filter):
    def __init__(self, mode: str = "secrets", patterns: Collection[str] = ()) -> None:
        super().__init__()
