"""Each trace of a `to_static` function: its graph or failure, and why it was traced again."""

from collections import deque
from typing import Any, Final
from weakref import WeakKeyDictionary

from d2s_logging._core.code import code_of, name_of
from d2s_logging._core.conversion import Conversion, reporter
from d2s_logging._core.runtime import wanted
from d2s_logging._engines.kit.changes import strings_in
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.kit.places import definition, frames, is_user_file
from d2s_logging._engines.paddle_ast import calls, failures, lines
from d2s_logging._engines.paddle_ast.arguments import Arguments
from d2s_logging._engines.paddle_ast.state import ENGINE, Trace, running
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key
from d2s_logging._model.reasons import Reason

_COMPARED: Final = 32  # earlier traces of a function
_earlier: Final[WeakKeyDictionary[Any, deque[Arguments]]] = WeakKeyDictionary()


def trace(cache: Any, cache_key: Any) -> Watch:
    function = cache_key.function_spec.dygraph_function
    if _serves_sot(function):
        return
    arguments, call = Arguments(cache_key), lines.caller()._replace(function=name_of(function))
    earlier = _earlier.setdefault(cache, deque(maxlen=_COMPARED))
    with Conversion(ENGINE, definition(function)) as conversion:
        conversion.hide(
            strings_in([cache_key.input_args_with_spec, cache_key.input_kwargs_with_spec])
        )
        conversion.hide(arguments.strings)
        if change := arguments.change_from(earlier):
            change.report(conversion, call)
        elif len(cache) and not earlier:
            conversion.report(
                Event.RECOMPILED, call, Reason.OTHER, "last traced before logging began"
            )
        for subject in arguments.frozen:
            text = f"the graph keeps the tensor that is in {subject} now"
            conversion.report(Event.FALLBACK, call, Reason.TENSORS_FROZEN, text)
        state = Trace(conversion, function)
        with running.holding("trace", state):
            outcome = yield
        if not state.converted and not calls.is_converted(function):
            reason = Reason.MARKED if calls.is_marked(function) else Reason.FRAMEWORK_API
            conversion.skipped(name_of(function), reason, call)
        if isinstance(outcome.error, Exception):
            failures.report(conversion, state.error or outcome.error)
            failures.mark(outcome.error)
        elif outcome.error is None:
            earlier.append(arguments)
            if wanted(Event.GRAPH):
                program = outcome.result[0].main_program
                conversion.report(Event.GRAPH, fields={Key.OP_COUNT: _op_count(program)})
            conversion.finished()


def lookup(cache: Any, item: Any) -> Watch:
    size = len(cache)
    outcome = yield
    if outcome.error is None and len(cache) == size:
        function = item.function_spec.dygraph_function
        if not _serves_sot(function):
            call = lines.caller()._replace(function=name_of(function))
            reporter(ENGINE).report(Event.CACHE_HIT, call)


def _serves_sot(function: object) -> bool:
    """SOT builds its own graphs with this machinery, and its adapter reports those."""
    code = code_of(function)
    if code and is_user_file(code.co_filename):
        return False
    for frame in frames():
        if str(frame.f_globals.get("__name__")).startswith("paddle.jit.sot."):
            return True
        if is_user_file(frame.f_code.co_filename):
            break
    return False


def _op_count(program: Any) -> int:
    if hasattr(program, "num_ops"):
        return int(program.num_ops())
    return sum(len(block.ops) for block in program.blocks)
