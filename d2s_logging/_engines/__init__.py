"""Attaches each adapter when its engine is imported. Only this package imports an engine."""

import functools
import importlib
import threading
from collections.abc import Callable
from typing import Final

from d2s_logging._engines._hooks import Hook, degraded, forget_degraded

# The module whose import starts an adapter, its engine, and the adapter: a module of this
# package with `hooks(trigger) -> list[Hook]`.
_ADAPTERS: Final = {
    "paddle": ("paddle.ast", "_paddle_ast"),
    "paddle.jit.sot": ("paddle.sot", "_paddle_sot"),
    "torch._dynamo": ("torch.dynamo", "_dynamo"),
    "tensorflow": ("autograph", "_autograph"),
    "malt": ("autograph", "_autograph"),
}

_lock: Final = threading.Lock()  # never held over an import
_waiting: Final[set[str]] = set()  # wrapt can't take a post-import hook back
_undo: Final[dict[str, list[Callable[[], None]]]] = {}
_attached = False


def attach() -> None:
    global _attached
    with _lock:
        if _attached:
            return
        _attached = True
        triggers = [trigger for trigger in _ADAPTERS if trigger not in _waiting]
        _waiting.update(triggers)
    import wrapt

    for trigger in triggers:
        wrapt.register_post_import_hook(functools.partial(_install, trigger), trigger)


def is_attached() -> bool:
    return _attached


def detach() -> None:
    global _attached
    with _lock:
        _attached = False
        installed = list(_undo.items())
        _undo.clear()
    for trigger, steps in reversed(installed):
        for undo in reversed(steps):
            try:
                undo()
            except Exception as error:
                degraded(_ADAPTERS[trigger][0], trigger, error)
    forget_degraded()


def _install(trigger: str, module: object) -> None:
    with _lock:
        _waiting.discard(trigger)
        if not _attached or trigger in _undo:
            return
        steps = _undo[trigger] = []
    engine, adapter = _ADAPTERS[trigger]
    hooks: list[Hook] = []
    try:
        hooks = importlib.import_module(f".{adapter}", __name__).hooks(trigger)
    except Exception as error:
        degraded(engine, trigger, error)
    for hook in hooks:
        try:
            steps.append(hook.install(engine))
        except Exception as error:
            degraded(engine, hook.name, error)
