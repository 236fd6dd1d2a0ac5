"""One function's rewrite: its source, each pass, and the code that comes out."""

import contextlib
import time
from types import CodeType
from typing import Any, Final

from d2s_logging._core.code import Site, code_of, outline, render, site_of
from d2s_logging._core.conversion import Conversion, reporter
from d2s_logging._core.reporter import tracks_changes
from d2s_logging._core.runtime import runtime
from d2s_logging._engines.kit.hooks import Outcome, Watch
from d2s_logging._engines.kit.places import is_user_file, source_of
from d2s_logging._engines.paddle_ast import failures, lines
from d2s_logging._engines.paddle_ast.state import ENGINE, Rewrite, running
from d2s_logging._model.events import Event
from d2s_logging._model.reasons import Reason

# The calls that the passes left as they are, for a function with the same text: it gets no passes.
_left_alone: Final[dict[tuple[str, int], dict[str, Reason]]] = {}
_CASTS: Final = {"bool", "int", "float", "complex"}


def convert(cache: Any, function: object) -> Watch:
    code, trace = code_of(function), running.trace
    rewrite, is_top = None, False
    if trace and not trace.converted and code is code_of(trace.function):
        is_top = trace.converted = True
    with contextlib.ExitStack() as stack:
        if code and _is_news(code):
            own = trace.conversion if trace and is_top else None
            rewrite = Rewrite(own or stack.enter_context(Conversion(ENGINE, site_of(code))))
            rewrite.conversion.source(lambda: source_of(code) or "")
        stack.enter_context(running.holding("rewrite", rewrite))
        outcome = yield
        if outcome.error is None and code:
            _rewritten(code, outcome.result, rewrite, finishes=not is_top)
        elif running.decision:
            running.decision.error = outcome.error
        elif outcome.error and not trace:  # `.code`, or a conversion that SOT asked for
            failures.report(reporter(ENGINE), outcome.error)


def _is_news(code: CodeType) -> bool:
    """Paddle converts a method again for each call, from its cached tree."""
    shown = (runtime.settings.verbosity(), runtime.settings.code_level())
    place = (code.co_filename, code.co_firstlineno, code.co_code, hash(code))
    return is_user_file(code.co_filename) and runtime.repeats.is_first((ENGINE, place, shown))


def _rewritten(code: CodeType, result: Any, rewrite: Rewrite | None, finishes: bool) -> None:
    origin = lines.note(code, result.__code__)
    if is_user_file(code.co_filename) and not (rewrite and rewrite.passes):
        reporter(ENGINE).report(Event.CACHE_HIT, site_of(code))
    if rewrite is None:
        return
    if origin and (left_alone := _left_alone.setdefault(origin.twin, rewrite.left_alone)):
        for call in lines.calls_in(origin):
            if call.name in left_alone:
                rewrite.conversion.skipped(call.name, left_alone[call.name], Site(line=call.line))
    rewrite.conversion.final(lambda: source_of(result) or "")
    if finishes:
        rewrite.conversion.finished()


def apply(passes: Any, transformer: type, node: Any, log_level: int) -> Watch:
    if (rewrite := running.rewrite) is None:
        return
    rewrite.passes += 1
    tracked = tracks_changes()
    if tracked and rewrite.text is None:
        rewrite.outline, rewrite.text = outline(node), render(node)
    start = time.perf_counter()
    outcome: Outcome = yield
    seconds, changed = time.perf_counter() - start, None
    if outcome.error:
        return
    if tracked:
        changed = False
        if (latest := outline(node)) != rewrite.outline:
            before, rewrite.outline, rewrite.text = rewrite.text, latest, render(node)
            changed = rewrite.text != before
    rewrite.conversion.applied(log_level, transformer.__name__, changed, seconds)
    rewrite.conversion.transformed(log_level, transformer.__name__, rewrite.text or node, changed)


def leave_call(transformer: Any, node: Any) -> Watch:
    """Paddle's own functions and most builtins are decided here, and never reach `convert_call`."""
    outcome = yield
    if not (running.rewrite and (name := lines.dotted(node.func))):
        return
    if name.endswith("pdb.set_trace"):
        running.rewrite.left_alone[name] = Reason.LIBRARY
    elif outcome.result:
        builtin = Reason.BUILTIN_REPLACED if name in _CASTS else Reason.BUILTIN
        running.rewrite.left_alone[name] = Reason.FRAMEWORK_API if "." in name else builtin
