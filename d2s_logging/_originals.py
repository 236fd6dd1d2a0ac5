"""Shows the user's files and environment to redaction, before any text that may quote them.

A traced graph or an error can hold a module's secret with no name beside it, though the function's
source was never logged or never held it.
"""

import linecache
import os
from typing import Final

from d2s_logging._emit import ready
from d2s_logging._events import Key
from d2s_logging._redaction import remember, remember_variables

QUOTING: Final = frozenset({Key.CODE, Key.REASON_TEXT, Key.EXCEPTION_MESSAGE, Key.MESSAGE})
"""The keys whose text can quote an original."""

_CAPACITY: Final = 4096
_seen: Final[set[str]] = set()
_unread: Final[set[str]] = set()
_variables = -1  # how many the environment had when it was last read


def note(path: str | None) -> None:
    """Costs nothing until `learn`, which most runs never reach."""
    if path and path not in _seen:
        if len(_seen) >= _CAPACITY:
            learn()
            _seen.clear()
        _unread.add(path)
        _seen.add(path)


def learn(source: str | None = None) -> None:
    global _variables
    if _unread or _variables != len(os.environ):  # a program can load a .env file at any time
        remember_variables(os.environ.copy())
        _variables = len(os.environ)
    if source:
        remember(source, ready().policy)
    for path in list(_unread):
        remember("".join(linecache.getlines(path)), ready().policy)
        _unread.discard(path)  # only now, or another thread could log before it is learnt


def forget() -> None:
    global _variables
    _variables = -1
    _seen.clear()
    _unread.clear()
