"""A failure's root cause and the user's line, from the error before Paddle rewords it."""

import re
from types import FrameType
from typing import Any, Final

from d2s_logging._core.code import Site, code_of
from d2s_logging._core.context import safe_str
from d2s_logging._core.reporter import Reporter
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.kit.places import is_user_file
from d2s_logging._engines.paddle_ast.lines import (
    caller,
    is_generated,
    original_site,
    own_place,
    user_sites,
)
from d2s_logging._engines.paddle_ast.state import ENGINE, called_function, running
from d2s_logging._model.fields import Key
from d2s_logging._model.reasons import Reason
from d2s_logging._model.summaries import LAYER_HINT

_FRAME: Final = re.compile(r'^\s*File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_CAUSE: Final = re.compile(r"^\s*(\w+Error: .*)", re.MULTILINE | re.DOTALL)
_UNINITIALISED: Final = re.compile(r"Cannot find \S+\.[wb]_\d+ in scope")
_READS: Final = {"_int_", "_float_", "_complex_", "numpy", "tolist", "__array__", "_index_"}
_WORDS: Final = [
    (re.compile(r"bool\(Tensor\)|while pred change"), Reason.DATA_DEPENDENT_BRANCH),
    (re.compile(r"(int|float)\(Tensor\)|interpreted as an integer"), Reason.DATA_DEPENDENT_VALUE),
    (re.compile(r"(indices must be|unhashable).*Value"), Reason.DATA_DEPENDENT_VALUE),
    (re.compile(r"can be called by .* in dynamic graph mode"), Reason.DATA_DEPENDENT_VALUE),
    (re.compile(r"if.else|true_fn|while_loop|while op|select_input"), Reason.BRANCH_MISMATCH),
    (
        re.compile(r"InvalidArgument|OutOfRange|data type of|shape\[0\] == -1"),
        Reason.INVALID_OPERAND,
    ),
]

_last_reported: int | None = None  # an id: the error itself would keep its frames alive


def attach(error: BaseException, in_runtime: bool = False) -> Watch:
    """Paddle has caught an error while it traced a function, or while it ran the graph."""
    if not in_runtime:
        if running.trace:
            running.trace.error = error
        return
    static, reporter = called_function()
    if reporter.engine == ENGINE:
        _report_run_time(reporter, error, static)
    return
    yield


def mark(error: BaseException) -> None:
    global _last_reported
    _last_reported = id(error)


def is_marked(error: BaseException) -> bool:
    global _last_reported
    marked, _last_reported = _last_reported, None
    return marked == id(error)


def report(reporter: Reporter, error: BaseException) -> None:
    if not isinstance(error, Exception):
        return
    steps, step = [], error.__traceback__
    while step:
        steps.append(step)
        step = step.tb_next
    lines = ((step.tb_frame.f_code, step.tb_lineno, step.tb_lasti) for step in steps)
    stack = [site for site, _ in user_sites(lines)]
    below: list[FrameType] = []  # the frames under the user's last
    for frame in (step.tb_frame for step in steps):
        path = frame.f_code.co_filename
        below = [] if is_generated(path) or is_user_file(path) else [*below, frame]
    reason, site = _reason(error, below), _rewritten_line(below)
    if site is None:
        site = stack[-1] if stack else caller()._replace(function=reporter.site.function)
    reporter.failed(error, site, reason, stack=stack)


def _location(node: Any) -> Any:
    from paddle.jit.dy2static.utils import ORIGIN_INFO

    return getattr(getattr(node, ORIGIN_INFO, None), "location", None)


def _rewritten_line(below: list[FrameType]) -> Site | None:
    """Where a pass gave up: the node that it was visiting."""
    for frame in reversed(below):
        if _module(frame).startswith("paddle.jit.dy2static.transformers"):
            node = frame.f_locals.get("node")
            if (location := _location(node)) and is_user_file(location.filepath):
                return Site(None, *location.line_location)
    return None


def _reason(error: BaseException, below: list[FrameType]) -> Reason:
    modules = [_module(frame) for frame in below]
    if isinstance(error, OSError) and "inspect" in modules:
        return Reason.NO_SOURCE
    if any(frame.f_code.co_name == "convert_with_cache" for frame in below):
        return Reason.UNSUPPORTED_SYNTAX
    if modules and not modules[0].startswith(("paddle", "decorator")):
        return Reason.UNSUPPORTED_CALL  # a library was handed a traced tensor
    if any(frame.f_code.co_name in _READS for frame in below):
        return Reason.DATA_DEPENDENT_VALUE
    if missing := re.search(r"Value' object has no attribute '(\w+)'", safe_str(error)):
        import paddle

        return Reason.UNSUPPORTED_CALL if hasattr(paddle.Tensor, missing[1]) else Reason.OTHER
    return _reason_in(safe_str(error))


def _reason_in(text: str) -> Reason:
    return next((reason for words, reason in _WORDS if words.search(text)), Reason.OTHER)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _report_run_time(reporter: Reporter, error: BaseException, static: Any) -> None:
    """The operator's stack is only in the message, which goes on to quote the user's source."""
    text, end = safe_str(error), 0
    stack: list[Site] = []
    function = code_of(static.dygraph_function) if static else None
    for match in _FRAME.finditer(text):
        site, end = original_site(match[1], int(match[2]), match[3]), match.end()
        if match[3].endswith("from_func_spec"):
            stack.clear()  # the frames so far are of the call that traced it
        elif site and site.path and is_user_file(site.path):
            stack.append(own_place(site, function) if function else site)
    cause = _CAUSE.search(text, end)
    message = {Key.EXCEPTION_MESSAGE: cause[1] if cause else text}
    site = stack[-1] if stack else caller()._replace(function=reporter.site.function)
    reason = _reason_in(message[Key.EXCEPTION_MESSAGE])
    if _UNINITIALISED.search(text):
        reason, message[Key.HINT] = Reason.UNSUPPORTED_CALL, LAYER_HINT
    reporter.failed(error, site, reason, message, stack)
