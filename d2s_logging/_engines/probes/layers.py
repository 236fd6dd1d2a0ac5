"""`probe_layers`: a probe on each sublayer of a model, for the length of a block."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Final

from d2s_logging._core.runtime import runtime
from d2s_logging._engines.kit.places import caller
from d2s_logging._engines.probes import record
from d2s_logging._engines.probes.entry import DEEPEST, checked, walk
from d2s_logging._engines.probes.ledger import Options, Probe, ledger

_SILENT: Final = (
    "Call the model inside the block. If it is compiled, make its first call there, "
    "or use `d2s run --eager`."
)


@contextlib.contextmanager
def probe_layers(model: Any, *, grad: bool = False, every: int = 1) -> Iterator[None]:
    """Within the block, probe the output of each sublayer of a model.

    A sublayer's label is its path, such as `blocks.0.norm`. Enter the block before the first call
    of a compiled model: a graph holds only the probes that it was traced with.

    Args:
        model: A `paddle.nn.Layer` or a `torch.nn.Module`, compiled or not.
        grad: Also log the gradient of each output and parameter, in backward passes in the block.
        every: Log only the first run in each `every`, and each label's first NaN and infinity.

    Raises:
        TypeError: If `model` is neither.
        ValueError: If `every` isn't a whole number, 1 or more.
    """
    is_paddle = hasattr(model, "named_sublayers")
    if not (is_paddle or hasattr(model, "named_modules")):
        kind = type(model).__name__
        raise TypeError(f"probe_layers takes a paddle.nn.Layer or a torch.nn.Module, not {kind}")
    # A model has the same scope each time, so a graph from an earlier block records again.
    options = checked(f"{id(model):x}", grad, every)
    with contextlib.ExitStack() as block:
        if runtime.active:
            block.enter_context(_opened(options[0], type(model).__name__))
            if is_paddle:
                from d2s_logging._engines.probes.paddle_layers import attach

                attach(model, options, block)
            else:
                _attach_in_torch(model, options, block)
            if grad:
                _hook_parameters(model, options, block)
        yield


@contextlib.contextmanager
def _opened(scope: str, name: str) -> Iterator[None]:
    book = ledger()
    book.heard.discard(scope)
    book.open_scopes[scope] += 1
    try:
        yield
    finally:
        book.open_scopes[scope] -= 1
    if scope not in book.heard:
        silent = record.Refused("no probe of a sublayer ran", _SILENT)
        record.complain(Probe(name, name, site=caller()), silent, "the layers of")


def _hook_parameters(model: Any, options: Options, block: contextlib.ExitStack) -> None:
    """These hooks are outside any graph, so they fire when the model's backward pass has ended."""
    site = caller()
    for path, parameter in model.named_parameters():
        probe = Probe(label := _label(path), label, *options, site).of_gradient()
        with record.trapped(probe):
            is_trained = not getattr(parameter, "stop_gradient", False)
            if is_trained and getattr(parameter, "requires_grad", True):
                hook = record.GradientHook(functools.partial(record.tap_gradient, probe))
                block.callback(parameter.register_hook(hook).remove)


def _label(path: str) -> str:
    """`torch.compile` wraps a module in another, whose one child is `_orig_mod`."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def _attach_in_torch(model: Any, options: Options, block: contextlib.ExitStack) -> None:
    for path, module in model.named_modules():
        if path and not path.endswith("_orig_mod"):
            hook = ForwardHook(_label(path), options, block, module._forward_hooks)
            block.callback(module.register_forward_hook(hook).remove)


class ForwardHook:
    """torch's. A model that is copied or pickled within the block doesn't keep its probes."""

    def __init__(
        self, label: str, options: Options, block: contextlib.ExitStack, hooks: object
    ) -> None:
        self.label, self.options, self._block, self._hooks = label, options, block, hooks

    def __call__(self, module: object, inputs: object, output: object) -> None:
        walk(output, self.label, self.label, self.options, DEEPEST)

    def __deepcopy__(self, copies: dict[int, Any]) -> Callable[..., None]:
        if (hooks := copies.get(id(self._hooks))) is not None:
            self._block.callback(_remove_idle, hooks)
        return _idle

    def __reduce__(self) -> tuple[Any, ...]:
        """As a hook that does nothing, and loads without this package."""
        return getattr, (contextlib.nullcontext(), "__exit__")


def _idle(module: object, inputs: object, output: object) -> None:
    pass


def _remove_idle(hooks: dict[int, object]) -> None:
    for key in [key for key, hook in hooks.items() if hook is _idle]:
        del hooks[key]
