"""The modes, and the user's own patterns."""

import enum
import re
from dataclasses import dataclass

Patterns = tuple[re.Pattern[str], ...]


class Mode(enum.IntEnum):
    """Each mode removes what the ones before it do."""

    OFF = 0
    SECRETS = 1
    LITERALS = 2
    SOURCE = 3


@dataclass(frozen=True)
class Policy:
    mode: Mode = Mode.SECRETS
    patterns: Patterns = ()


def parse_mode(value: object, setting: str = "redact") -> Mode:
    accepted = f"{setting} must be off, secrets, literals or source"
    if not isinstance(value, str):
        hint = ' (in YAML, put "off" in quotes)' if value is False else ""
        raise TypeError(f"{accepted}, not {type(value).__name__}{hint}")
    try:
        return Mode[value.strip().upper()]
    except KeyError:
        raise ValueError(f"{accepted}, not {value!r}") from None


def parse_patterns(value: object, setting: str = "redact_patterns") -> Patterns:
    """From a list of expressions, or one string with an expression on each line."""
    if isinstance(value, str):
        value = [line.strip() for line in value.removeprefix("\ufeff").splitlines()]
    if not isinstance(value, list | tuple | set | frozenset):
        raise TypeError(
            f"{setting} must be a list of regular expressions, not {type(value).__name__}"
        )
    return tuple(_compile(item, setting) for item in value if item != "")


def _compile(item: object, setting: str) -> re.Pattern[str]:
    source = item.pattern if isinstance(item, re.Pattern) else item
    if not isinstance(source, str):
        raise TypeError(f"{setting} must hold regular expressions as text, not {item!r}")
    try:
        return item if isinstance(item, re.Pattern) else re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{setting}: '{source}' is not a valid regular expression: {error}"
        ) from None
