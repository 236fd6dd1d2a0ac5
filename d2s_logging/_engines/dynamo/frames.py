"""What becomes of each frame: compiled, broken, recompiled, left to run eagerly, or failed."""

import inspect
from collections.abc import Mapping
from types import CodeType
from typing import Any, Final

from torch._dynamo import config, exc
from torch._dynamo.eval_frame import always_optimize_code_objects

from d2s_logging._core.code import Site, name_of
from d2s_logging._core.conversion import reporter
from d2s_logging._core.reporter import Reporter
from d2s_logging._core.runtime import wanted
from d2s_logging._engines.dynamo import guards
from d2s_logging._engines.dynamo.failures import cause_of, disabled_function, whole_frame
from d2s_logging._engines.dynamo.state import (
    COMPREHENSIONS,
    ENGINE,
    Frame,
    calling_line,
    is_outermost,
    running,
    traced_line,
)
from d2s_logging._engines.kit.changes import strings_in
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.kit.places import is_user_file, report_source
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key
from d2s_logging._model.reasons import Reason

_SEQUENCES: Final = (str, bytes, tuple, list, set, frozenset)
_DISABLED: Final = "Call it with Dynamo enabled and outside any TorchDispatchMode."

# A break in an inlined function is met again when that function becomes a frame of its own.
_last_break: list[Site] = []


def compiled(
    code: CodeType,
    globals: object,
    locals: Mapping[str, Any],
    builtins: object,
    closure: object,
    compiler_fn: object,
    one_graph: bool,
    *args: object,
    convert_frame_box: Any = None,
    **kwargs: object,
) -> Watch:
    with Frame(code, locals) as frame:
        frame.hide(strings_in(list(locals.values()), 5))
        if frame.written and not frame.resumed:
            _source(frame, frame.written)
        _, error = yield
        strict = one_graph or getattr(convert_frame_box, "error_on_graph_break", False)
        if error is None:
            if not (frame.graphs or frame.breaks or frame.resumed) and _is_target(code):
                frame.report(Event.FALLBACK, None, Reason.NOTHING_CAPTURED, "No tensor operations")
        elif not strict and _is_suppressed(error):
            _fell_back(frame, error)
        else:
            cause, stack = cause_of(error), frame.user_stack(error)
            place = stack[-1] if stack else frame.call()
            fields = cause.fields | {Key.REASON_TEXT: cause.summary}
            frame.failed(error, place, cause.reason, fields, stack)
            return
        frame.finished()


def recompiled(cache_entries: list[Any], frame: Any, *args: object, **kwargs: object) -> Watch:
    reasons, error = yield
    if not (compiling := running()):
        return
    for reason in [str(error)] if error else reasons:  # `error_on_recompile` lists the guards
        compiling.hide(guards.quoted_in(reason))
    if closest := guards.closest(reasons or [], cache_entries, compiling, frame):
        reason, entry = closest
        compiling.last_change = guards.condition(reason)
        if wanted(Event.RECOMPILED):
            text = f"{compiling.last_change}\n{reason}"
            if change := guards.explain(compiling, frame, entry):
                change.report(compiling, compiling.call(), text)
            else:
                compiling.report(Event.RECOMPILED, compiling.call(), Reason.OTHER, text)


def left_alone(wrapper: object, result: Any, frame: Any) -> Watch:
    """A function of the user's that torch decided not to trace at all."""
    yield
    code, why = frame.f_code, result.skip_reason
    if not (why and is_user_file(code.co_filename)) or code.co_name in COMPREHENSIONS:
        return
    fields = {Key.CALLEE: name_of(code)}
    if code.co_flags & inspect.CO_GENERATOR:
        if "already started" in why:
            return
        reason, why = Reason.GENERATOR, "torch can't compile a generator by itself"
    elif "non-recursively disabled" in why:
        reason = Reason.MARKED
    elif "is disabled" in why or "dispatch mode" in why:
        reason, fields[Key.HINT] = Reason.NOTHING_CAPTURED, _DISABLED
    elif "skipfiles" in why:
        reason = Reason.LIBRARY
    else:
        return  # `compiled` has told of it, or it has no tensors and so nothing to compile
    event = Event.FALLBACK if _is_target(code) else Event.SKIPPED
    reporter(ENGINE).report(event, calling_line(), reason, why, fields)


def inlined(parent: Any, *args: object, **kwargs: object) -> Watch:
    tracer, error = yield
    if error or not (frame := running()):
        return
    code = tracer.f_code
    if is_user_file(code.co_filename) and code.co_name not in COMPREHENSIONS:
        if wanted(Event.CONVERTED):
            frame.converted(name_of(code), traced_line(parent))
        if code not in frame.codes:
            frame.codes.add(code)
            _source(frame, code)


def broken(tracer: Any, code_options: object, reason: str, exc: Any) -> Watch:
    if (frame := running()) and not exc.logged:
        frame.breaks += 1
        stack = frame.user_stack(exc)
        place = stack[-1] if stack else calling_line()
        again = len(stack) < len(_last_break) and place == _last_break[-1]
        _last_break[:] = stack or [place]
        if not again:
            cause = cause_of(exc)
            frame.report(Event.BREAK, place, cause.reason, cause.text, cause.fields)
            if cause.reason == Reason.MARKED:
                frame.skipped(disabled_function(exc), Reason.MARKED, place)
    yield


def value_read(cache: object, value: object, *args: object, **kwargs: object) -> Watch:
    """Strings in globals, attributes and closures become constants in graphs and messages."""
    if type(value) in _SEQUENCES and (frame := running()):
        frame.hide(strings_in(value))
    yield


def _source(frame: Reporter, code: CodeType) -> None:
    if is_user_file(code.co_filename):
        report_source(frame, code)


def _is_target(code: CodeType) -> bool:
    """Whether it is what the user gave to `torch.compile`, and not a hook or something it calls."""
    return (code in always_optimize_code_objects or code.co_name == "forward") and is_outermost()


def _is_suppressed(error: BaseException) -> bool:
    """`ConvertFrame`'s rule for running a frame eagerly instead of raising."""
    if isinstance(error, exc.UncapturedHigherOrderOpError | exc.ResumePrologueTracingError):
        return False
    soft = isinstance(error, exc.Unsupported | exc.UserError)
    return soft or (config.suppress_errors and isinstance(error, Exception))


def _fell_back(frame: Frame, error: BaseException) -> None:
    cause = cause_of(error)
    stack = frame.user_stack(error)
    place, text = stack[-1] if stack else frame.call(), cause.text
    if cause.reason == Reason.RECOMPILE_LIMIT:
        guard = frame.last_change or "each object that torch wraps counts towards one limit"
        text = f"Runs eagerly for any new input; last failed guard: {guard}\n{text}"
    elif frame.breaks:
        text = whole_frame(error, cause)
    # The line can be in a function that this one calls.
    callee = {Key.CALLEE: frame.site.function} if place.function != frame.site.function else {}
    frame.report(Event.FALLBACK, place, cause.reason, text, cause.fields | callee)
