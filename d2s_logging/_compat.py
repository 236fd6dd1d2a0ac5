"""What Python 3.11 has and 3.10 lacks, in a form that works on both."""

import enum
import functools
import linecache
import re
import sys
from types import CodeType

_OPENING = re.compile(
    r"(\s*)(?:async +)?(class|def|if|elif|else|for|while|with|try|except)\b *(\w*)"
    r"(?=.*[:(,]\s*(#.*)?$)"
)


class StrEnum(str, enum.Enum):
    """Members are strings, and print as their values."""

    __str__ = str.__str__
    __format__ = str.__format__  # type: ignore[assignment]


def qualified_name(code: CodeType) -> str:
    """`Net.forward`. Python 3.10's code knows only `forward`, so there the source tells."""
    if sys.version_info >= (3, 11):
        return code.co_qualname
    lines = linecache.getlines(code.co_filename)
    if not 0 < code.co_firstlineno <= len(lines) or code.co_name == "<module>":
        return code.co_name
    return _enclosing(code.co_filename, code.co_firstlineno, len(lines)) + code.co_name


@functools.lru_cache(4096)
def _enclosing(path: str, line: int, length: int) -> str:
    """The classes and functions that a line is indented under, as `Net.build.<locals>.`."""
    *above, own = linecache.getlines(path)[:line]
    depth, names = len(own) - len(own.lstrip()), ""
    for text in reversed(above):
        opening = _OPENING.match(text)
        if opening and len(opening[1]) < depth:
            depth = len(opening[1])
            names = {"class": "{}.", "def": "{}.<locals>."}.get(opening[2], "").format(
                opening[3]
            ) + names
    return names


def handled_error() -> BaseException | None:
    """The exception that an `except` clause is handling now."""
    return sys.exc_info()[1]
