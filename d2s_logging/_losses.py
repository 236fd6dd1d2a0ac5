"""What the sinks failed to deliver. A cause is told at once, and the count is kept for later."""

import os
import threading
from collections.abc import Collection
from typing import Final, NamedTuple

from d2s_logging import _settings


class SinkError(Exception):
    """Its message is ours, so it can be shown. Another error's may quote the record."""


class Loss(NamedTuple):
    sink: str
    records: int
    cause: str


_lock = threading.RLock()
_pending: Final[dict[str, Loss]] = {}
_told: Final[set[str]] = set()


def add(sink: str, error: Exception, count: int = 1) -> None:
    if isinstance(error, SinkError):
        cause = str(error)
    else:
        cause = (isinstance(error, OSError) and error.strerror) or type(error).__name__
    with _lock:
        loss = _pending.get(sink) or Loss(sink, 0, cause)
        _pending[sink] = loss._replace(records=loss.records + count)
        known = sink in _told
        _told.add(sink)
    if not known:
        _settings.warn(f"can't write to {sink}: {cause}")


def spans_of(sink: str) -> str:
    """A sink's spans are counted apart from its records."""
    return f"{sink} (spans)"


def take(sinks: Collection[str] | None = None) -> list[Loss]:
    """The counts that are still to be reported, of these sinks or of all."""
    with _lock:
        names = list(_pending) if sinks is None else [*sinks, *map(spans_of, sinks)]
        return [_pending.pop(name) for name in names if name in _pending]


def forget() -> None:
    _told.clear()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _pending.clear()  # they are the parent's to report


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
