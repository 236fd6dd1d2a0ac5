"""Shows the user's files to redaction before any text that may quote them out of context.

A traced graph or an error can hold a module's secret with no name beside it, though the function's
source was never logged or never held it.
"""

import linecache
from typing import Final

from d2s_logging._emit import ready
from d2s_logging._events import Key
from d2s_logging._redaction import remember

QUOTING: Final = frozenset({Key.CODE, Key.REASON_TEXT, Key.EXCEPTION_MESSAGE, Key.MESSAGE})
"""The keys whose text can quote an original."""

_CAPACITY: Final = 4096
_seen: Final[set[str]] = set()
_unread: Final[set[str]] = set()


def note(path: str | None) -> None:
    """Costs nothing until `learn`, which most runs never reach."""
    if path and path not in _seen:
        if len(_seen) >= _CAPACITY:
            learn()
            _seen.clear()
        _unread.add(path)
        _seen.add(path)


def learn(source: str | None = None) -> None:
    if source:
        remember(source, ready().policy)
    for path in list(_unread):
        remember("".join(linecache.getlines(path)), ready().policy)
        _unread.discard(path)  # only now, or another thread could log before it is learnt


def forget() -> None:
    _seen.clear()
    _unread.clear()
