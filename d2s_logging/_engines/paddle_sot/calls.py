"""A call of a `to_static` function as a whole: whether any graph ran, and what SOT never saw."""

import dis
import functools
import inspect
import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any, Final

from d2s_logging._core.code import Site, code_of
from d2s_logging._core.conversion import Conversion
from d2s_logging._core.reporter import Reporter
from d2s_logging._core.runtime import runtime
from d2s_logging._engines.kit.changes import strings_in
from d2s_logging._engines.kit.hooks import Trap, leave_out_this_frame
from d2s_logging._engines.kit.places import frames, is_user_file
from d2s_logging._engines.paddle_sot import cache, callees, failures, lines, state
from d2s_logging._engines.paddle_sot.state import ENGINE
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key
from d2s_logging._model.reasons import Reason

# The first call imports SOT on its way, so this is the first point of it that we can see.
TRANSLATE: Final = "paddle.jit.sot:symbolic_translate"
RUN_GRAPH: Final = "paddle.jit.sot.symbolic.compile_cache:FallbackWrapper.__call__"
_WRAP_HINT: Final = "Call the layer from a function or Layer of your own, and compile that."
_EXPLAINED_HINT: Final = "Mend the breaks and fallbacks above, or use full_graph=True."

_graphs_run = 0


def watching_calls(symbolic_translate: Callable[..., Any]) -> Callable[..., Any]:
    """Paddle wraps the function anew for each call. Only the first gets a wrapper of ours."""
    called = state.called

    @functools.wraps(symbolic_translate)
    def watched(fn: Any, **options: Any) -> Any:
        run = symbolic_translate(fn, **options)
        if id(fn) in called or not inspect.isfunction(fn):
            return run
        return functools.partial(_first_call, fn, run)

    return watched


def watching_graphs(run_graph: Callable[..., Any]) -> Callable[..., Any]:
    """Not an observer, which would cost each compiled call several microseconds."""

    @functools.wraps(run_graph)
    def watched(graph: Any, *args: Any, **kwargs: Any) -> Any:
        global _graphs_run
        _graphs_run += 1
        is_first = getattr(graph, "is_first_call", False)
        try:
            result = run_graph(graph, *args, **kwargs)
        except BaseException as error:
            leave_out_this_frame(error)
            with Trap(ENGINE, RUN_GRAPH):
                _report_run_time_failure(error)
            raise
        if is_first:  # Paddle has just added up the time that the graph took to compile
            with Trap(ENGINE, RUN_GRAPH):
                cache.watch_if_needed()
        return result

    return watched


def _first_call(function: Any, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    before, key = _graphs_run, id(function)
    try:
        result = run(*args, **kwargs)
    except BaseException as error:
        leave_out_this_frame(error)
        raise
    if runtime.active and key not in state.called:
        state.called[key] = weakref.ref(function, lambda _: state.called.pop(key, None))
        with Trap(ENGINE, TRANSLATE):
            _sum_up(function, captured=_graphs_run > before)
            cache.watch_if_needed()
    return result


def _sum_up(function: Any, captured: bool) -> None:
    code = code_of(function) or function.__code__
    site = lines.definition(code)
    reporter, text, hint = Reporter(ENGINE, site), "the whole call ran eagerly", _EXPLAINED_HINT
    cached = {known: known for known in cache.shared().cache}  # code is equal whatever its file
    is_paddles = not is_user_file(code.co_filename) and not code.co_filename.startswith("<")
    if (twin := cached.get(code)) is not None:
        _retell(twin, code, site)
    elif is_paddles:
        text, hint = "SOT doesn't translate Paddle's own code unless yours calls it", _WRAP_HINT
        if captured:
            reporter.report(Event.FALLBACK, None, Reason.FRAMEWORK_API, text, {Key.HINT: hint})
    elif function.__code__ not in cached:
        _report_untranslated(reporter, code)
    if not captured:
        explained = is_paddles or site in state.stories or code not in cached
        fields = {Key.HINT: hint} if explained else {}
        reporter.report(Event.FALLBACK, None, Reason.NOTHING_CAPTURED, text, fields)


def _report_untranslated(reporter: Reporter, code: CodeType) -> None:
    """Paddle's C code passes over a generator, and over a frame that has exception handlers."""
    callees.show_source(reporter, code)
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        reporter.report(Event.FALLBACK, None, Reason.GENERATOR, failures.GENERATOR_TEXT)
    elif handlers := dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        line = lines.line_at(code, handlers[0].start - 2)
        site = Site(line=line) if lines.is_users(code.co_filename) else None
        text = "SOT doesn't translate a function that has a with or try statement"
        fields = {Key.HINT: failures.HANDLER_HINT}
        reporter.report(Event.FALLBACK, site, Reason.UNSUPPORTED_SYNTAX, text, fields)


def _retell(twin: CodeType, code: CodeType, site: Site) -> None:
    """Paddle ran the translation of the same function in another file."""
    if (site, code) in state.versions or twin.co_filename == code.co_filename:
        return
    with Conversion(ENGINE, site) as conversion:
        callees.show_source(conversion, code)
        conversion.report(Event.CACHE_HIT)
        story = state.stories.get(lines.definition(twin), {})
        for (event, place, reason), fields in story.items():
            moved = Site(line=place.line) if place.path == twin.co_filename else place
            conversion.report(event, moved, reason, fields=fields)
        conversion.finished()


def _report_run_time_failure(error: BaseException) -> None:
    """A graph's operations have lost their lines, so this is at its function's definition."""
    if not isinstance(error, Exception):
        return
    frame = next(frame for frame in frames() if frame.f_code.co_name.startswith("#"))
    reporter = Reporter(ENGINE, lines.definition(frame.f_code))
    reporter.hide(strings_in(list(frame.f_locals.values())))
    failures.report_error(reporter, error, [reporter.site])
