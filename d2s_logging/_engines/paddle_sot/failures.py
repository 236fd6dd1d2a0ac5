"""The root cause of a break, fallback or failure, from the chain of errors that SOT raised."""

import itertools
import re
import traceback
from collections.abc import Iterator
from typing import Any, Final

from d2s_logging._core.code import Site, name_of, site_of
from d2s_logging._core.context import safe_str
from d2s_logging._core.reporter import Reporter
from d2s_logging._engines.paddle_sot import lines
from d2s_logging._engines.paddle_sot.state import Cause, Translation
from d2s_logging._model.fields import Key
from d2s_logging._model.reasons import Reason
from d2s_logging._model.summaries import LAYER_HINT

HANDLER_HINT: Final = (
    "Move the with or try statement out of the compiled function, or use a decorator such as "
    "@paddle.no_grad()."
)
GENERATOR_TEXT: Final = "SOT doesn't translate a generator"
_BRANCH_TEXT: Final = "the condition depends on a tensor's value"
_BRANCH_HINT: Final = (
    "Use paddle.where, or move the branch or loop into a function marked "
    "@paddle.jit.marker.capture_control_flow."
)
_CLOSURE_TEXT: Final = "SOT can't follow a for loop beside closure variables, so it runs eagerly"
_CLOSURE_HINT: Final = "Pass what nested functions share as arguments, or move the loop out."
_HOOKED_TEXT: Final = "SOT can't follow the call of a layer that has hooks"
_HOOKED_HINT: Final = "Remove its hooks, which probe_layers also adds, or use full_graph=True."
_FORCED_HINT: Final = "Remove the marker or the psdb call if this part should be compiled."
_RAISED_HINT: Final = "Validate inputs before the compiled call: after one error, it stays eager."

# By the class of Paddle's reason or error, or one of its bases.
_KINDS: Final = {
    "DataDependencyControlFlowBreak": Reason.DATA_DEPENDENT_BRANCH,
    "DataDependencyBreak": Reason.DATA_DEPENDENT_VALUE,
    "UnsupportedIteratorBreak": Reason.UNSUPPORTED_SYNTAX,
    "ForceBreak": Reason.MARKED,
    "PsdbBreakReason": Reason.MARKED,
    "ConditionalFallbackError": Reason.OTHER,
}
_READS_VALUE: Final = re.compile(
    r"function: .*(\b|__)(int|float|bool|complex|range|not_|round|getitem)(__|'>)? with.*TensorVar"
    r"|format .*TensorVariable|API: (numpy|item|tolist)$"
)
_FAILURES: Final = [
    (re.compile(r"bool\(Tensor\)"), Reason.DATA_DEPENDENT_BRANCH),
    (re.compile(r"(int|float)\(Tensor\)|'numpy' interface"), Reason.DATA_DEPENDENT_VALUE),
    (re.compile(r"if.else|true_fn|while_loop|while op"), Reason.BRANCH_MISMATCH),
    (re.compile(r"InvalidArgument|OutOfRange|data type of"), Reason.INVALID_OPERAND),
]
_UNDER_STACK: Final = re.compile(r"In \w+ code:.*?^\s*(\w+Error: .*)", re.MULTILINE | re.DOTALL)
_CALLING: Final = ("CALL", "PRECALL", "LOAD_METHOD", "LOAD_ATTR", "BINARY_OP", "COMPARE_OP")


def is_fallback(error: BaseException) -> bool:
    """Whether Paddle answers this error by running the frame eagerly."""
    from paddle.jit.sot.utils import is_strict_mode

    return _is_a(error, "FallbackError", "SotCapturedException") and not is_strict_mode()


def of_branch(translation: Translation) -> Cause:
    return Cause(translation.line(), Reason.DATA_DEPENDENT_BRANCH, _BRANCH_TEXT, _BRANCH_HINT)


def of_break(translation: Translation, error: BaseException) -> Cause:
    root, executors = _first_of_paddles(error), lines.executors()
    site, text = translation.line(), safe_str(root).strip()
    operation = lines.instruction_in(executors[-1]).opname if executors else ""
    bases = type(getattr(root, "reason", root)).__mro__
    reason = next((_KINDS[base.__name__] for base in bases if base.__name__ in _KINDS), None)
    if bases[0].__name__ == "InferMetaBreak" and root.__context__:
        return _untraceable(site, root.__context__)
    if "`locals`" in text and executors:  # refused before any line is simulated
        use = next(each for each in executors[-1]._instructions if each.argval == "locals")
        site = site._replace(line=lines.line_at(lines.code_in(executors[-1]), use.offset))
    if _READS_VALUE.search(text):
        reason = Reason.DATA_DEPENDENT_VALUE
    is_test = "JUMP" in operation and reason == Reason.DATA_DEPENDENT_VALUE
    if reason == Reason.DATA_DEPENDENT_BRANCH or is_test:
        return of_branch(translation)
    if reason == Reason.MARKED or "psdb" in text:
        return Cause(site, Reason.MARKED, text, _FORCED_HINT)
    if is_raised := _is_a(root, "SotCapturedException"):
        text = f"the simulation raised {type(root).__name__.removeprefix('SotCaptured')}: {text}"
    if any(lines.code_in(each).co_name == "_dygraph_call_func" for each in executors):
        return Cause(site, Reason.UNSUPPORTED_CALL, _HOOKED_TEXT, _HOOKED_HINT)
    if library := _library_call(executors):
        if reason != Reason.DATA_DEPENDENT_VALUE:
            reason = Reason.UNSUPPORTED_CALL
        return Cause(site, reason, f"SOT can't follow {library}: {text}")
    if is_raised or operation == "RAISE_VARARGS":
        return Cause(site, Reason.OTHER, text if is_raised else "an error is raised", _RAISED_HINT)
    if operation == "BEFORE_WITH":
        return Cause(site, Reason.UNSUPPORTED_SYNTAX, "SOT can't enter a with", HANDLER_HINT)
    if operation == "RETURN_GENERATOR":
        return Cause(site, Reason.GENERATOR, GENERATOR_TEXT)
    is_call = operation.startswith(_CALLING) or "builtin function" in text
    otherwise = Reason.UNSUPPORTED_CALL if is_call else Reason.UNSUPPORTED_SYNTAX
    return Cause(site, reason or otherwise, text)


def of_fallback(translation: Translation, error: BaseException) -> Cause:
    """What would have been a break elsewhere, and why it can't be one here."""
    cause, words = translation.cause or of_break(translation, error), safe_str(error)
    if "FOR_ITER" in words:
        obstacle = "SOT can't break inside a for loop"
    elif "closure" in words and not translation.cause and "closure" in cause.text:
        return Cause(cause.site, Reason.UNSUPPORTED_SYNTAX, _CLOSURE_TEXT, _CLOSURE_HINT)
    elif "closure" in words:
        obstacle = "SOT can't break in a function that shares variables with a nested one"
    elif translation.cause:
        obstacle = "SOT can't break here"
    else:
        return cause
    return cause._replace(text=f"{cause.text.rstrip('.')}; {obstacle}, so all of it runs eagerly")


def report_failure(translation: Translation, error: BaseException) -> None:
    """Paddle wraps the error in its own, once or twice."""
    while error.__cause__ and _is_a(error, "InnerError"):
        error = error.__cause__
    stack = translation.stack + list(_traced_lines(error))
    start = translation.start if translation.followed else lines.caller()
    report_error(translation, error, stack or [start])


def report_error(reporter: Reporter, error: BaseException, stack: list[Site]) -> None:
    text = _words(error)
    reason, fields = _reason_in(text) or Reason.OTHER, {Key.EXCEPTION_MESSAGE: text}
    if "created a layer in to_static" in text:
        reason, fields[Key.HINT] = Reason.UNSUPPORTED_CALL, LAYER_HINT
    reporter.failed(error, stack[-1], reason, fields, stack)


def _untraceable(call: Site, error: BaseException) -> Cause:
    """A callable that SOT keeps whole raised a TypeError when it was given symbolic tensors."""
    site, text = [call, *_traced_lines(error)][-1], _words(error)
    reason = _reason_in(text)
    if reason == Reason.DATA_DEPENDENT_BRANCH:
        return Cause(site, reason, _BRANCH_TEXT, _BRANCH_HINT)
    return Cause(site, reason or Reason.UNSUPPORTED_CALL, text)


def _words(error: BaseException) -> str:
    """Without the stack of its own frames that Paddle puts in front."""
    text = safe_str(error).strip()
    return match[1] if (match := _UNDER_STACK.match(text)) else text


def _reason_in(text: str) -> Reason | None:
    return next((reason for words, reason in _FAILURES if words.search(text)), None)


def _traced_lines(error: BaseException) -> Iterator[Site]:
    """In a function that SOT keeps whole, and so runs instead of simulating."""
    from paddle.jit.dy2static.origin_info import global_origin_info_map

    for frame, line in traceback.walk_tb(error.__traceback__):
        site = site_of(frame.f_code, line)
        if origin := global_origin_info_map.get((site.path, line)):
            site = Site(origin.function_name, *origin.location.line_location)
        if lines.is_users(str(site.path)):
            yield site


def _library_call(executors: list[Any]) -> str | None:
    """The function that the user's line called, if the simulation stopped inside it."""
    inwards = [lines.code_in(executor) for executor in executors]
    foreign = itertools.takewhile(lambda code: not lines.is_users(code.co_filename), inwards[:0:-1])
    return next((name_of(code) for code in reversed(list(foreign))), None)


def _first_of_paddles(error: BaseException) -> BaseException:
    """Each inlined call wraps its callee's error in another."""
    while (earlier := error.__context__) and _is_a(earlier, "BreakGraphError", "FallbackError"):
        error = earlier
    return error


def _is_a(error: BaseException, *names: str) -> bool:
    """By name, as each Paddle has different ones."""
    return any(base.__name__ in names for base in type(error).__mro__)
