"""Hook points: how an adapter watches an engine without changing what it does."""

import contextlib
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Generator, Iterator
from typing import Any, Final, NamedTuple

from d2s_logging._context import safe_str
from d2s_logging._emit import emit, wanted
from d2s_logging._events import Event, Key

STRICT_VARIABLE: Final = "_D2S_STRICT"  # for this project's tests: an adapter's error is raised

_degraded: Final[set[str]] = set()


class Outcome(NamedTuple):
    """How the engine's own function ended."""

    result: Any = None
    error: BaseException | None = None


Watch = Generator[None, Outcome, None]
"""An observer gets the call's arguments, and `outcome = yield` lets the call run.

It may return before the yield, to leave a call alone.
"""


class Hook(NamedTuple):
    name: str
    install: Callable[[str], Callable[[], None]]  # takes the engine's name, returns the undo


def observe(
    target: str, observer: Callable[..., Watch], when: Callable[[], bool] | None = None
) -> Hook:
    """Watch the function at `module:attribute.path`. `when` is a cheap test for a hot path."""

    def wrap(original: Callable[..., Any], engine: str, live: list[bool]) -> Callable[..., Any]:
        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            watch = None
            if live and (when is None or when()):
                watch = _start(observer, args, kwargs, engine, target)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                # Engines print and rewrite tracebacks, so leave this frame out of them.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                if watch:
                    _finish(watch, Outcome(error=error), engine, target)
                raise
            if watch:
                _finish(watch, Outcome(result), engine, target)
            return result

        return watched

    return _patch(target, wrap)


def after(target: str, listener: Callable[..., None]) -> Hook:
    """Call `listener(result, *arguments)` if the result is true. For a path that is hot."""

    def wrap(original: Callable[..., Any], engine: str, live: list[bool]) -> Callable[..., Any]:
        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if result and live:
                try:
                    listener(result, *args, **kwargs)
                except Exception as error:
                    degraded(engine, target, error)
            return result

        return watched

    return _patch(target, wrap)


def replace(target: str, make: Callable[[Any], Any]) -> Hook:
    """Put `make(original)` in the target's place. It must catch its own errors, with `guard`."""
    return _patch(target, lambda original, engine, live: make(original))


@contextlib.contextmanager
def guard(engine: str, hook: str) -> Iterator[None]:
    """For adapter code that the engine calls directly."""
    try:
        yield
    except Exception as error:
        degraded(engine, hook, error)


def degraded(engine: str, hook: str, error: Exception) -> None:
    if os.environ.get(STRICT_VARIABLE):
        raise error
    if hook not in _degraded and wanted(Event.DEGRADED):
        _degraded.add(hook)
        cause = {Key.EXCEPTION_TYPE: type(error).__name__, Key.EXCEPTION_MESSAGE: safe_str(error)}
        emit(Event.DEGRADED, {Key.ENGINE: engine, Key.HOOK: hook, **cause})


def forget_degraded() -> None:
    _degraded.clear()


def _start(
    observer: Callable[..., Watch], args: Any, kwargs: Any, engine: str, hook: str
) -> Watch | None:
    try:
        watch = observer(*args, **kwargs)
        next(watch)
    except StopIteration:
        return None
    except Exception as error:
        degraded(engine, hook, error)
        return None
    return watch


def _finish(watch: Watch, outcome: Outcome, engine: str, hook: str) -> None:
    try:
        watch.send(outcome)
    except StopIteration:
        pass
    except Exception as error:
        degraded(engine, hook, error)


def _patch(target: str, make: Callable[[Any, str, list[bool]], Any]) -> Hook:
    def install(engine: str) -> Callable[[], None]:
        module, _, path = target.partition(":")
        *parents, name = path.split(".")
        owner = functools.reduce(getattr, parents, importlib.import_module(module))
        original, inherited = inspect.getattr_static(owner, name), name not in vars(owner)
        live = [True]  # whoever copied or wrapped our function keeps it, so it can go inert
        if isinstance(original, staticmethod | classmethod):
            ours = type(original)(make(original.__func__, engine, live))
        else:
            ours = make(original, engine, live)
        setattr(owner, name, ours)

        def undo() -> None:
            live.clear()
            if vars(owner).get(name) is not ours:
                return
            if inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, original)

        return undo

    return Hook(target, install)
