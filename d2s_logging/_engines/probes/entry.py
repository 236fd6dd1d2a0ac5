"""What the user's code calls, and so what every engine's tracer meets.

SOT and Dynamo read these functions' bytecode, so they hold only what both can follow.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, Final, TypeVar

from d2s_logging._core.runtime import runtime
from d2s_logging._engines.probes import record

_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])

_DEEPEST: Final = 6  # a list can hold itself


class _PaddleOptions:
    """What `paddle.jit.marker.unified` attaches, made without importing Paddle."""

    def __init__(self, *modes: str) -> None:
        self._modes = modes

    def need_transform(self, mode: Any) -> bool:
        return mode.name not in self._modes

    def need_capture_control_flow(self) -> bool:
        return False


def _left_alone(*paddle_modes: str) -> Callable[[_Function], _Function]:
    """AutoGraph, and Paddle in these modes, call the function as it is."""

    def mark(function: _Function) -> _Function:
        vars(function).update(
            ___jit_transform_options___=_PaddleOptions(*paddle_modes), autograph_info__=None
        )
        record.entries.add(function.__code__)
        return function

    return mark


@_left_alone("AST")
def probe(tensor: _Value, label: str) -> _Value:
    """Return `tensor`, and log the figures of its value each time this line runs.

    It takes a NumPy array, a number, a Paddle, torch or TensorFlow tensor, or a list, tuple or
    dict of them, in eager or compiled code. While logging isn't active it does nothing.
    """
    if runtime.active:
        _walk(tensor, f"{label}" if isinstance(label, (str, int)) else "unlabelled", "", _DEEPEST)
    return tensor


@contextlib.contextmanager
def probe_layers(model: Any) -> Iterator[None]:
    """Within the block, probe the output of each sublayer of a Paddle or torch model.

    A sublayer's label is its path, such as `blocks.0.norm`. Enter the block before the first call
    of a compiled model: a graph holds only the probes that it was traced with.
    """
    if hasattr(model, "named_sublayers"):
        layers, register = model.named_sublayers(), "register_forward_post_hook"
        table = "_forward_post_hooks"
    elif hasattr(model, "named_modules"):
        layers, register, table = model.named_modules(), "register_forward_hook", "_forward_hooks"
    else:
        kind = type(model).__name__
        raise TypeError(f"probe_layers takes a paddle.nn.Layer or a torch.nn.Module, not {kind}")
    with contextlib.ExitStack() as stack:
        if runtime.active:
            scope = stack.enter_context(record.open_scope(model))
            for path, layer in layers:
                # `torch.compile` wraps a module in another, whose one child is `_orig_mod`.
                parts = path.split(".")
                if path and parts[-1] != "_orig_mod":
                    label = ".".join(part for part in parts if part != "_orig_mod")
                    hook = _Hook(label, scope, stack, getattr(layer, table))
                    stack.callback(getattr(layer, register)(hook).remove)
        yield


class _Hook:
    """A model that is copied or pickled within the block doesn't keep its probes."""

    ___jit_transform_options___ = _PaddleOptions("AST")

    def __init__(self, label: str, scope: str, block: contextlib.ExitStack, hooks: object) -> None:
        self.label, self.scope, self._block, self._hooks = label, scope, block, hooks

    @_left_alone("AST")
    def __call__(self, layer: object, inputs: object, output: object) -> None:
        _walk(output, self.label, self.scope, _DEEPEST)

    def __deepcopy__(self, copies: dict[int, Any]) -> Callable[..., None]:
        if (hooks := copies.get(id(self._hooks))) is not None:
            self._block.callback(_remove_idle, hooks)
        return _idle

    def __reduce__(self) -> tuple[Any, ...]:
        """As a hook that does nothing, and loads without this package."""
        return getattr, (contextlib.nullcontext(), "__exit__")


@_left_alone("AST")
def _idle(layer: object, inputs: object, output: object) -> None:
    pass


def _remove_idle(hooks: dict[int, object]) -> None:
    for key in [key for key, hook in hooks.items() if hook is _idle]:
        del hooks[key]


def _walk(value: Any, label: str, scope: str, depth: int) -> None:
    """A sequence's first item keeps the label, to match a port that returns that item alone."""
    if depth and isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            _walk(item, f"{label}[{index}]" if index else label, scope, depth - 1)
    elif depth and isinstance(value, dict):
        for key, item in value.items():
            _walk(item, f"{label}[{key}]", scope, depth - 1)
    else:  # None too: `is None` on a tensor would break SOT's graph
        _tap(value, label, scope, record.Visit())


@_left_alone("AST", "SOT")
def _tap(value: Any, label: str, scope: str, visit: record.Visit) -> None:
    """SOT keeps this call whole, as one statement of its graph."""
    if value is None:
        return
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        from d2s_logging._engines.probes import in_torch

        in_torch.trace_in_dynamo(value, label, scope)
    else:
        record.tap(value, label, scope, visit)
