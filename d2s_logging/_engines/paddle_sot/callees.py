"""What SOT does with each callable that the user's code calls: inlines it, or keeps it whole."""

import inspect
from types import CodeType
from typing import Any, Final

from d2s_logging._core.code import code_of, name_of, site_of
from d2s_logging._core.reporter import Reporter
from d2s_logging._core.runtime import runtime, wanted
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.kit.places import source_of
from d2s_logging._engines.paddle_sot import lines, state
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key
from d2s_logging._model.reasons import Reason

_INLINED: Final = {"UserDefinedFunctionVariable", "UserDefinedGeneratorFunctionVariable"}
_WHOLE: Final = {"PaddleApiVariable", "PaddleLayerVariable"}
_MARKED_HINT: Final = "Remove the marker if SOT should look inside this callable."


def call(variable: Any, /, *args: Any, **kwargs: Any) -> Watch:
    kind = type(variable).__name__
    if not (translation := state.translation()):
        return
    if kind in _INLINED:
        yield from _inline(translation, variable.value.__code__)
    elif kind in _WHOLE and _user_is_calling():
        _keep_whole(translation, variable.value)
    elif type(variable.tracker).__name__ == "BuiltinTracker" and wanted(Event.SKIPPED):
        site = translation.line() if _user_is_calling() else None
        outcome = yield
        if site and outcome.error is None:
            translation.skipped(name_of(variable.value), Reason.BUILTIN_REPLACED, site)


def show_source(reporter: Reporter, code: CodeType) -> None:
    """Once: finding it is slow, and a function is inlined for each of its calls."""
    if not lines.is_users(code.co_filename):
        return
    site = site_of(code)
    if runtime.repeats.is_first((state.ENGINE, site, hash(code), wanted(Event.SOURCE))):
        reporter.source(lambda: source_of(code) or "", site)


def public_name(callee: Any) -> str:
    """`paddle.tanh`, for a function whose own name is `_tanh`."""
    import paddle

    name = name_of(callee)
    for module in (paddle, paddle.nn.functional):
        if vars(module).get(short := name.lstrip("_")) is callee:
            return f"{module.__name__}.{short}"
    return name


def _inline(translation: state.Translation, code: CodeType) -> Watch:
    is_part = lines.is_resumed(code) or lines.is_comprehension(code)
    if is_part or not lines.is_users(code.co_filename):
        return
    if code.co_name != "<lambda>":
        show_source(translation, code)
    if wanted(Event.CONVERTED):
        site = translation.line()
        outcome = yield
        if outcome.error is None:
            translation.converted(name_of(code), site)


def _keep_whole(translation: state.Translation, callee: Any) -> None:
    """It becomes one statement of the graph, which the AST machinery traces."""
    is_function = inspect.isroutine(callee)
    module = str(callee.__module__ if is_function else type(callee).__module__)
    code = code_of(callee)
    is_rewritten = is_function and getattr(callee, "__already_d2s", False)
    is_marked = lines.is_users(code.co_filename) if code else not module.startswith("paddle")
    if not (is_rewritten or is_marked or wanted(Event.SKIPPED)):
        return
    site, name = translation.line(), public_name(callee)
    if is_rewritten:
        translation.converted(name, site)
    elif is_marked:
        fields = {Key.CALLEE: name, Key.HINT: _MARKED_HINT}
        translation.report(Event.SKIPPED, site, Reason.MARKED, fields=fields)
    else:
        translation.skipped(name, Reason.FRAMEWORK_API, site)


def _user_is_calling() -> bool:
    innermost = lines.executors()[-1:]
    return any(lines.is_users(lines.code_in(executor).co_filename) for executor in innermost)
