"""One function's way through AutoGraph's passes."""

import contextlib
import functools
import sys
import time
from types import CodeType, FunctionType
from typing import Any, Final

from d2s_logging._core.code import name_of, render
from d2s_logging._core.conversion import current, reporter
from d2s_logging._core.reporter import Reporter, tracks_changes
from d2s_logging._core.runtime import wanted
from d2s_logging._engines.autograph.failures import refusal
from d2s_logging._engines.autograph.lines import (
    ENGINE,
    calling_line,
    defined_at,
    is_converted_call,
    note_path,
    user_is_calling,
)
from d2s_logging._engines.autograph.state import Rewrite, running_trace
from d2s_logging._engines.kit.hooks import Hook, Watch, observe
from d2s_logging._engines.kit.places import frames, is_user_file, report_source
from d2s_logging._model.events import Event

# In the order in which they run. Three are optional, and keep their numbers when they are off.
_PASSES: Final = (
    *("functions", "directives", "break_statements", "asserts", "continue_statements"),
    *("return_statements", "lists", "slices", "call_trees", "control_flow"),
    *("conditional_expressions", "logical_expressions", "variables"),
)


def hooks(root: str) -> list[Hook]:
    return [
        observe(
            f"{root}.pyct.transpiler:GenericTranspiler.transform_function",
            functools.partial(_rewritten, root),
        ),
        *(
            observe(f"{root}.converters.{name}:transform", functools.partial(_passed, level, name))
            for level, name in enumerate(_PASSES, 1)
        ),
    ]


def report_function(into: Reporter, function: FunctionType) -> None:
    note_path(function)
    report_source(into, function.__code__)


def report_library(code: CodeType) -> None:
    """That a function of the standard library or Keras is converted is news at the user's call."""
    if wanted(Event.CONVERTED) and user_is_calling():
        reporter(ENGINE).converted(name_of(code), calling_line())


def _rewritten(root: str, transpiler: object, function: Any, user_context: object) -> Watch:
    """Only called for a function that isn't in the engine's cache."""
    code = function.__code__
    if not is_user_file(code.co_filename) and _falls_back(root):
        _, error = yield  # its passes are no news
        if error is None:
            report_library(code)
        return
    call, trace = calling_line(), running_trace()
    if trace:
        trace.adopt(code)
    own = trace if trace and trace.code is code else None
    rewrite = own or Rewrite(defined_at(code, name_of(code)), code)
    with contextlib.nullcontext() if own else rewrite:
        report_function(rewrite, function)
        rewrite.rewriting, rewrite.text = True, None
        result, error = yield
        rewrite.rewriting = False
        if error is None:
            rewrite.final(lambda: result[0])
        if error and not _falls_back(root):
            if not own:
                reason, line = refusal(error, code)
                rewrite.failed(error, line, reason)
        elif not own:
            rewrite.finished()
    if error is None:
        reporter(ENGINE).converted(name_of(code), call)


def _falls_back(root: str) -> bool:
    """A call goes on unconverted after an error, which `to_graph` and strict mode raise."""
    for frame in frames():
        if frame.f_code.co_name == "_convert_actual":
            called = frame.f_back is not None and is_converted_call(frame.f_back)
            strict = sys.modules[f"{root}.impl.api"].is_autograph_strict_conversion_mode()
            return called and not strict
    return False


def _passed(level: int, name: str, tree: Any, *args: object, **kwargs: object) -> Watch:
    rewrite = current(ENGINE)
    if not (isinstance(rewrite, Rewrite) and rewrite.rewriting):
        return
    tracked = tracks_changes()
    before = (rewrite.text or render(tree)) if tracked else None
    start = time.perf_counter()
    result, error = yield
    if error is None:
        seconds = time.perf_counter() - start
        rewrite.text = render(result) if tracked else None
        changed = rewrite.text != before if tracked else None
        rewrite.applied(level, name, changed, seconds)
        rewrite.transformed(level, name, rewrite.text or result, changed)
