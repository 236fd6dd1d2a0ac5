"""One frame's translation: its source, why it was needed again, its break, and how it ended."""

import functools
import sys
import weakref
from types import CodeType
from typing import Any, Final

from d2s_logging import _repeats
from d2s_logging._conversion import Reporter
from d2s_logging._emit import wanted
from d2s_logging._engines._changes import strings_in
from d2s_logging._engines._hooks import Watch
from d2s_logging._engines._paddle_sot import _callees, _causes, _guards, _lines, _state
from d2s_logging._engines._paddle_sot._state import ENGINE, Cause, Translation, Version
from d2s_logging._events import Event, Key, Reason

_LIMIT_HINT: Final = (
    "Remove the cause of the recompiles; each instance of a layer also takes a place in the cache."
)

_has_full_frame = False


def translate(cache: Any, frame: Any, **options: Any) -> Watch:
    global _has_full_frame
    code, function = frame.f_code, _lines.definition(frame.f_code)
    earlier = _state.versions.setdefault((function, code), [])
    earlier[:] = [version for version in earlier if version.guard()]
    layer = _layer_in(frame)
    with Translation(function, _lines.start(code, function), _is_followed(code)) as translation:
        translation.hide(strings_in(list(frame.f_locals.values())))
        if translation.followed:
            if not _lines.is_resumed(code):
                _callees.show_source(translation, code)
            # The rest of a function is bound to follow when its beginning is translated again.
            if not (_lines.is_resumed(code) and function in _state.translated):
                guards = [version.guard() for version in earlier if version.layer == layer]
                _guards.report_recompile(translation, frame, guards)
        _state.translated.add(function)
        outcome = yield
        if isinstance(outcome.error, Exception):
            _causes.report_failure(translation, outcome.error)
        elif outcome.error is None:
            if guard := outcome.result[1]:
                earlier.append(Version(weakref.ref(guard), layer))
            _has_full_frame |= len(_entries(cache, code)) + 1 >= cache.MAX_CACHE_SIZE
            if translation.followed:
                translation.finished()


def simulate(executor: Any, *args: Any) -> Watch:
    """Paddle catches what this raises, and by then has forgotten where it was."""
    if (translation := _state.translation()) is None:
        return
    outcome = yield
    if isinstance(error := outcome.error, Exception):
        translation.stack = _lines.simulated(translation.site)
        translation.hide_values()
        if _causes.is_fallback(error) and translation.followed:
            _report(translation, Event.FALLBACK, _causes.of_fallback(translation, error))
    if args:  # the simulation is over, and Paddle is about to collect its garbage
        translation.variables.clear()


def break_at_branch(executor: Any, *args: Any) -> Watch:
    if translation := _state.translation():
        yield from _break(translation, _causes.of_branch(translation))


def break_at_call(executor: Any, *args: Any) -> Watch:
    if (translation := _state.translation()) and (error := sys.exception()):
        yield from _break(translation, _causes.of_break(translation, error))


def lookups_matter() -> bool:
    """Every compiled call asks this."""
    if _has_full_frame or wanted(Event.CACHE_HIT):
        return True
    cache = _shared_cache()
    spent = getattr(cache, "compile_time_stats", None)
    return bool(spent and sum(spent.values()) >= cache.MAX_COMPILE_TIME_PER_CODE)


def lookup(cache: Any, frame: Any, entries: list[Any], *args: Any, **options: Any) -> Watch:
    code, translations = frame.f_code, cache.translate_count
    outcome = yield
    if outcome.error or translations != cache.translate_count:
        return
    is_hit = any(outcome.result is custom_code for custom_code, _ in entries)
    event = Event.CACHE_HIT if is_hit else Event.FALLBACK
    place = (ENGINE, event, code.co_filename, code.co_qualname, code.co_firstlineno)
    if not (wanted(event) and _repeats.is_first(place) and _is_followed(code)):
        return
    reporter = Reporter(ENGINE, _lines.call_of(code))
    if is_hit:
        reporter.report(event)
        return
    text = "Paddle has used up its time for compiling, and runs new variants eagerly"
    if len(entries) >= cache.MAX_CACHE_SIZE:
        text = f"the cache is full at {len(entries)} versions, so every call now runs eagerly"
    reporter.report(event, None, Reason.RECOMPILE_LIMIT, text, {Key.HINT: _LIMIT_HINT})


def _break(translation: Translation, cause: Cause) -> Watch:
    translation.cause = cause  # of a fallback instead, if Paddle can't break here
    outcome = yield
    # Each caller that tried to inline the function breaks for this cause too.
    is_told = outcome.error is None and translation.followed and wanted(Event.BREAK)
    if is_told and _repeats.is_first((ENGINE, cause.site, cause.reason)):
        _report(translation, Event.BREAK, cause)


def _report(translation: Translation, event: Event, cause: Cause) -> None:
    translation.hide_values()
    fields = {Key.HINT: cause.hint} if cause.hint else {}
    translation.finding(event, cause.site, cause.reason, cause.text, fields)


def _is_followed(code: CodeType) -> bool:
    """After a break SOT also translates whatever the user's line calls, in any library."""
    import paddle
    from paddle.jit.sot.utils import StepInfoManager

    if _lines.is_comprehension(code):  # its function has already broken at the cause
        return False
    wholes = (StepInfoManager().current_code, paddle.nn.Sequential.forward.__code__)
    path = code.co_filename
    return _lines.is_users(path) or any(whole and whole.co_filename == path for whole in wholes)


def _layer_in(frame: Any) -> int | None:
    """Each instance of a layer is compiled for itself, which is no recompile."""
    import paddle

    owner = frame.f_locals.get("self")
    return id(owner) if issubclass(type(owner), paddle.nn.Layer) else None


def _entries(cache: Any, code: CodeType) -> list[Any]:
    entries = cache.cache.get(code, [])
    return list(entries[0] if isinstance(entries, tuple) else entries)


_shared_cache: Final = functools.cache(_state.cache)
