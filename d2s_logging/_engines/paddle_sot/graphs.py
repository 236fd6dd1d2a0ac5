"""A frame's graph: whether Paddle keeps it, and its statements as text."""

from typing import Any, Final

from d2s_logging._core.runtime import wanted
from d2s_logging._engines.kit.changes import shown
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.paddle_sot import callees, state
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key, Language
from d2s_logging._model.reasons import Reason

_PASS: Final = (1, "OpcodeExecutor")
_SMALL_HINT: Final = (
    "Compile a larger part of the model, or set MIN_GRAPH_SIZE=0 to keep small graphs."
)


def keep_or_discard(compiled: Any) -> Watch:
    if (translation := state.translation()) is None:
        return
    graph, (statements, *_) = compiled
    if not statements.statements:
        return
    if wanted(Event.DUMPED):  # Paddle is about to trace the statements
        translation.hide_values()
    outcome = yield
    if outcome.error:
        return

    def text() -> str:
        translation.hide_values()
        return _listing(statements)

    size = graph.graph_size()
    translation.transformed(*_PASS, text, True, Language.GRAPH)
    if not outcome.result:
        translation.applied(*_PASS, True, None)
        translation.finding(Event.GRAPH, translation.start, None, None, {Key.OP_COUNT: size})
        translation.final(text, Language.GRAPH)
    elif size and translation.followed:
        from paddle.jit.sot.utils import ENV_MIN_GRAPH_SIZE

        least, fields = ENV_MIN_GRAPH_SIZE.get(), {Key.OP_COUNT: size, Key.HINT: _SMALL_HINT}
        if size < least:
            why = (
                f"a graph of {size} op{'s' * (size > 1)} runs eagerly; Paddle keeps {least} or more"
            )
            reason = Reason.GRAPH_TOO_SMALL
            translation.finding(Event.FALLBACK, translation.start, reason, why, fields)


def _listing(graph: Any) -> str:
    """As Python. Paddle's own text flattens the arguments, and runs the user's `__repr__`."""
    inputs = [*graph.inputs, *getattr(graph, "params", ())]
    lines = ["def graph("]
    lines += [f"    {each}: {_type(graph.symbol_meta_map.get(each))}," for each in inputs]
    lines.append("):")
    for statement in graph.statements:
        args, kwargs = statement.inputs
        parts = [*map(_value, args), *(f"{key}={_value(item)}" for key, item in kwargs.items())]
        callee = statement.name
        if statement.type == "method":
            callee = f"{parts.pop(0)}.{callee}"
        elif statement.type == "api":
            callee = callees.public_name(statement.api)
        lines.append(f"    {_value(statement.outputs)} = {callee}({', '.join(parts)})")
    lines.append(f"    return {', '.join(map(_value, graph.outputs))}".rstrip())
    return "\n".join(lines)


def _type(meta: Any) -> str:
    meta = getattr(meta, "meta", meta)
    if meta is None:
        return "None"
    sizes = ", ".join(str(size if type(size) is int else -1) for size in meta.shape)
    return f"{str(meta.dtype).rpartition('.')[2].lower()}[{sizes or '()'}]"


def _value(value: Any) -> str:
    kind = type(value)
    if kind is list:
        return f"[{', '.join(map(_value, value))}]"
    if kind is tuple:
        return f"({', '.join(map(_value, value))}{',' * (len(value) == 1)})"
    if kind is dict:
        return f"{{{', '.join(f'{_value(key)}: {_value(item)}' for key, item in value.items())}}}"
    if kind is slice:
        return f"slice{_value((value.start, value.stop, value.step))}"
    if kind.__module__.startswith("paddle") and kind.__name__ in ("Symbol", "DataType"):
        return str(value)
    return "..." if value is ... else shown(value)
