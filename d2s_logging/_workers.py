"""The life of a process: what a `multiprocessing` worker inherits, and how each kind ends.

No signal handler is installed: one would change how and when the program dies.
"""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Final

_BEQUEST: Final = "d2s_logging"

_forked = _ending = False
_hooked: Final[set[Callable[[], None]]] = set()


def ends_abruptly() -> bool:
    """Whether this process may end with no further call to us, so that nothing can be left waiting.

    A `Pool` terminates its workers, and the child of a plain fork leaves through `os._exit`.
    """
    if _ending:
        return True
    if _is_worker():
        return bool(sys.modules["multiprocessing.process"].current_process().daemon)
    return _forked


def on_exit(last: Callable[[], None], early: Callable[[], object] = tuple) -> None:
    """`early` runs before any `atexit` handler, while the application's pipeline is still open."""

    def end() -> None:
        global _ending
        last()
        _ending = True

    def main_thread_done() -> None:
        early()
        if _is_worker():  # a forked one runs no `atexit` handler
            end()

    if last not in _hooked:
        _hooked.add(last)
        atexit.register(end)
        with contextlib.suppress(AttributeError, RuntimeError):  # the latter if it is too late
            threading._register_atexit(main_thread_done)  # type: ignore[attr-defined]


class Bequest:
    """Has each spawned worker call `receive(*state())`, with the state at the time of its start.

    A `Process` takes a copy of its parent's `_config`, and is pickled with it. Unlike a variable,
    that reaches no other kind of child.
    """

    def __init__(self, receive: Callable[..., None], state: Callable[[], tuple[Any, ...]]) -> None:
        self._receive, self._state = receive, state

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (self._receive, self._state, self._state())

    def leave(self) -> None:
        import multiprocessing

        getattr(multiprocessing.current_process(), "_config", {})[_BEQUEST] = self


def _inherit(
    receive: Callable[..., None], state: Callable[[], tuple[Any, ...]], values: tuple[Any, ...]
) -> Bequest:
    receive(*values)
    return Bequest(receive, state)


def _is_worker() -> bool:
    parent = getattr(sys.modules.get("multiprocessing.process"), "parent_process", None)
    return parent is not None and parent() is not None


def _after_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
