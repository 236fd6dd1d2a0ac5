"""Notices a graph with a fixed size that is called with another. Paddle runs it, unchecked."""

from typing import Any
from weakref import WeakKeyDictionary

from d2s_logging._engines.kit.changes import Change
from d2s_logging._engines.kit.hooks import Hook, after
from d2s_logging._engines.paddle_common.compiled import LOADED, called
from d2s_logging._engines.paddle_common.runs import GRAPH
from d2s_logging._model import hints
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Aspect
from d2s_logging._model.reasons import Reason


class Sizes:
    """Holds each call's tensors against the inputs of a loaded model, or of an `input_spec`."""

    def __init__(self) -> None:
        self._fixed: WeakKeyDictionary[Any, list[list[int]]] = WeakKeyDictionary()

    def hook(self) -> Hook:
        return after(f"{GRAPH}._prepare_inputs", self._check, "calls with another size")

    def _check(self, tensors: list[Any], graph: Any, *args: Any) -> None:
        if (fixed := self._fixed.get(graph)) is None:
            fixed = self._fixed[graph] = [list(value.shape) for value in graph._inputs.var_list]
        if len(fixed) == len(tensors):
            for index, tensor in enumerate(tensors):
                if tensor.shape != fixed[index] and not _fits(tensor.shape, fixed[index]):
                    self._fixed[graph] = []  # once is enough
                    _report(index, fixed[index], list(tensor.shape))


def sizes_text(shape: list[int]) -> str:
    """`[?, 3]`, where the first size is dynamic."""
    return f"[{', '.join('?' if size < 0 else str(size) for size in shape)}]"


def _fits(shape: list[int], fixed: list[int]) -> bool:
    if len(shape) != len(fixed):
        return False
    return all(wanted in (-1, size) for size, wanted in zip(shape, fixed, strict=True))


def _report(index: int, fixed: list[int], shape: list[int]) -> None:
    reporter, call, _ = called()
    change = Change(f"input {index}", Aspect.SHAPE, sizes_text(fixed), sizes_text(shape))
    fields = change.fields()
    if len(shape) == len(fixed):
        axis = next(axis for axis, size in enumerate(shape) if fixed[axis] not in (-1, size))
        is_loaded = str(call.function).startswith(LOADED)
        hint_id = "paddle-saved-size" if is_loaded else "paddle-ast-spec-size"
        fields |= hints.hint(hint_id, axis=axis)
    text = f"the graph was built for {change.before}, and runs unchecked on {change.after}"
    reporter.report(Event.FROZEN, call, Reason.SHAPE_FROZEN, text, fields)
