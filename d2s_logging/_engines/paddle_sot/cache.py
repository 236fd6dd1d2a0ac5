"""Lookups in Paddle's cache: hits, and frames that run eagerly because a limit is reached.

Every compiled call makes a lookup, so they are watched only once one can have something to tell.
"""

from collections.abc import Callable
from types import CodeType
from typing import Any, Final

from d2s_logging._core.reporter import Reporter
from d2s_logging._core.runtime import runtime, wanted
from d2s_logging._engines.kit.hooks import Hook, Trap, Watch, observe
from d2s_logging._engines.paddle_sot import lines
from d2s_logging._engines.paddle_sot.state import ENGINE
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key
from d2s_logging._model.reasons import Reason

CLASS: Final = "paddle.jit.sot.opcode_translator.executor.executor_cache:OpcodeExecutorCache"
_LIMIT_HINT: Final = (
    "Remove the cause of the recompiles; each instance of a layer also takes a place in the cache."
)

_waiting: Final[list[Hook]] = []
_undo: Final[list[Callable[[], None]]] = []


def hook() -> Hook:
    watching = observe(f"{CLASS}.lookup", _lookup)

    def install(trap: Trap) -> Callable[[], None]:
        watching.install(trap)()  # if it has moved, say so now
        _waiting.append(watching)
        return _remove

    return Hook(watching.name, install)


def shared() -> Any:
    from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

    return OpcodeExecutorCache()


def watch_if_needed(growing: CodeType | None = None) -> None:
    """`growing` is about to get another entry."""
    cache = shared()
    entries = cache.cache.get(growing, [])
    size = len(entries[0] if isinstance(entries, tuple) else entries) + 1
    spent = sum(getattr(cache, "compile_time_stats", {}).values())
    is_slow = spent and spent >= cache.MAX_COMPILE_TIME_PER_CODE
    if _waiting and (size >= cache.MAX_CACHE_SIZE or is_slow or wanted(Event.CACHE_HIT)):
        _undo.append(_waiting.pop().install(Trap(ENGINE, CLASS)))


def _remove() -> None:
    _waiting.clear()
    while _undo:
        _undo.pop()()


def _lookup(cache: Any, frame: Any, entries: list[Any], *args: Any, **options: Any) -> Watch:
    code, translations = frame.f_code, cache.translate_count
    outcome = yield
    if outcome.error or translations != cache.translate_count:
        return
    is_hit = any(outcome.result is custom_code for custom_code, _ in entries)
    event = Event.CACHE_HIT if is_hit else Event.FALLBACK
    place = (ENGINE, event, code.co_filename, code.co_qualname, code.co_firstlineno)
    if not (wanted(event) and runtime.repeats.is_first(place) and lines.is_followed(code)):
        return
    reporter = Reporter(ENGINE, lines.call_of(code))
    if is_hit:
        reporter.report(event)
        return
    text = "Paddle has used up its time for compiling, and runs new variants eagerly"
    if len(entries) >= cache.MAX_CACHE_SIZE:
        text = f"the cache is full at {len(entries)} versions, so every call now runs eagerly"
    reporter.report(event, None, Reason.RECOMPILE_LIMIT, text, {Key.HINT: _LIMIT_HINT})
