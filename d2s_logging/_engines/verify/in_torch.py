"""`d2s verify` on `torch.compile` and `torch.export`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Final

import torch
from torch.utils import _pytree as pytree

from d2s_logging._core.code import Site, name_of
from d2s_logging._engines.kit.hooks import Hook, replace
from d2s_logging._engines.kit.places import definition
from d2s_logging._engines.probes import in_torch
from d2s_logging._engines.verify import exports
from d2s_logging._engines.verify.exports import Dimension, Export, Trial
from d2s_logging._engines.verify.framework import Base
from d2s_logging._engines.verify.watcher import SEED, Call, Watcher
from d2s_logging._model.steps import COMPILED

_OWN_COMPILES: Final = ("torch._higher_order_ops", "torch.nn.attention")  # even in eager code


class Framework(Base):
    name = "torch"
    owns, read = staticmethod(in_torch.owns), staticmethod(in_torch.read)
    seed = staticmethod(torch.manual_seed)

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def hooks(self) -> list[Hook]:
        return [
            replace("torch._dynamo.eval_frame:OptimizeContext.__call__", self._compiling),
            replace("torch.export:export", self._exporting),
        ]

    def random_state(self) -> object:
        states = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        with torch._C._DisableFuncTorch(), torch.utils._python_dispatch._disable_current_modes():
            return [state.numpy().tobytes() for state in (torch.get_rng_state(), *states)]

    def keep_random_state(self, block: contextlib.ExitStack) -> None:
        count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
        block.enter_context(torch.random.fork_rng(range(count)))

    def is_weight(self, tensor: Any) -> bool:
        return bool(tensor.requires_grad and tensor.is_leaf)

    def keep(self, tensor: Any) -> Callable[[], object]:
        if torch.nn.parameter.is_lazy(tensor):
            return tuple
        version, copy = _version(tensor), tensor.detach().clone()

        def put_back() -> None:
            with torch.inference_mode(tensor.is_inference()):
                if version is None or _version(tensor) != version or tensor.ndim == 1:
                    tensor.data.copy_(copy)  # batch norm's statistics change with no new version

        return put_back if tensor.layout == torch.strided and tensor.is_contiguous() else tuple

    def stored_gradient(self, tensor: Any) -> Any:
        return tensor.grad if tensor.is_leaf else None

    def takes_hook(self, tensor: Any) -> bool:
        return bool(tensor.requires_grad) and not torch.nn.parameter.is_lazy(tensor)

    def is_autocasting(self) -> bool:
        return bool(torch._C._is_any_autocast_enabled())

    def _compiling(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """A module comes here twice: as itself, and then as the function that calls it."""

        @functools.wraps(original)
        def compile(context: Any, function: Any) -> Any:
            compiled = original(context, function)
            is_own = str(getattr(function, "__module__", "")).startswith(_OWN_COMPILES)
            if is_own or context.export or not inspect.isfunction(compiled):
                return compiled
            return self._watched(compiled, _written(function))

        return compile

    def _watched(self, compiled: Any, function: Any) -> Any:
        watcher, frames = self._watcher, torch._dynamo.eval_frame
        site = _site(function)

        @functools.wraps(compiled)  # which tells Dynamo what to inline in our place
        def watched(*args: Any, **kwargs: Any) -> Any:
            if watcher.thread.is_inside or frames._stance.stance == "force_eager":
                return compiled(*args, **kwargs)
            run = functools.partial(compiled, *args, **kwargs)
            call = Call("torch.dynamo", site, function, args, kwargs)
            return watcher.call(call, functools.partial(_eagerly, run), run)

        vars(watched)["_torchdynamo_wrapper_id"] = id(watched)
        frames.skip_code(watched.__code__)  # type: ignore[attr-defined]
        return watched

    def _exporting(self, original: Callable[..., Any]) -> Callable[..., Any]:
        watcher = self._watcher

        @functools.wraps(original)
        def export(mod: Any, *args: Any, **kwargs: Any) -> Any:
            is_nested = watcher.thread.is_inside
            with watcher.inside(is_eager=False):
                program = original(mod, *args, **kwargs)
            if watcher.side == COMPILED and not is_nested:
                find = functools.partial(_exports, mod, program)
                exports.check(watcher, "torch.export", _site(mod), find)
            return program

        return export


def _version(tensor: Any) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def _eagerly(run: Callable[[], Any]) -> Any:
    """As `--eager` does, but for one call, so that the program can't switch it back."""
    with torch.compiler.set_stance("force_eager"):
        return run()


def _written(function: Any) -> Any:
    """The user's function, or the module that torch wrapped in a function."""
    inner = getattr(function, "__wrapped__", None)
    if getattr(function, "__name__", "") in ("_wrapped_call_impl", "_call_impl"):
        inner = getattr(function, "__self__", None)
    return inner if isinstance(inner, torch.nn.Module) else function


def _site(function: Any) -> Site:
    if not isinstance(function, torch.nn.Module):
        return definition(function)
    site = definition(type(function).forward)
    return site._replace(function=f"{name_of(function)}.forward")


def _exports(model: Any, program: Any) -> Iterator[Export]:
    examples, structure = pytree.tree_flatten(program.example_inputs)
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = program.graph_signature.input_specs
    traced = [
        node.meta.get("val")
        for node, spec in zip(nodes, specs, strict=True)
        if spec.kind.name == "USER_INPUT"
    ]
    dimensions = {}
    for size in (size for value in traced for size in getattr(value, "shape", ())):
        for symbol in size.node.expr.free_symbols if isinstance(size, torch.SymInt) else ():
            if (bounds := program.range_constraints.get(symbol)) is not None:
                sizes = size.node.shape_env
                known = getattr(sizes, "backed_var_to_val", None) or sizes.var_to_val
                most = int(min(bounds.upper, Dimension().most))
                dimensions[symbol] = Dimension(int(known[symbol]), max(int(bounds.lower), 1), most)

    def inputs(trial: Trial) -> list[Any]:
        generator = torch.Generator().manual_seed(SEED)
        return [
            _resized(example, value.shape, trial, generator)
            if torch.is_tensor(example) and torch.is_tensor(value)
            else example
            for example, value in zip(examples, traced, strict=True)
        ]

    def run(module: Any, flat: list[Any]) -> Any:
        args, kwargs = pytree.tree_unflatten(flat, structure)
        return _eagerly(lambda: module(*args, **kwargs))

    def exported(flat: list[Any]) -> Any:
        with _declared_conditions():
            return run(loaded, flat)

    loaded, eager = program.module(), functools.partial(run, model)
    yield Export("torch.export", _site(model), model, dimensions, inputs, eager, exported)


@contextlib.contextmanager
def _declared_conditions() -> Iterator[None]:
    try:
        yield
    except (AssertionError, RuntimeError) as error:
        if str(error).startswith(("Guard failed", "Runtime assertion failed", "Expected input")):
            raise exports.Refusal from error
        raise


def _resized(example: Any, shape: Any, trial: Trial, generator: Any) -> Any:
    """The example's own rows, repeated or cut, since those are surely valid."""
    tensor = example.detach().clone()
    for axis, size in enumerate(shape):
        if isinstance(size, torch.SymInt) and tensor.shape[axis]:
            wanted = size.node.expr.subs(trial.sizes)
            rows = torch.arange(int(wanted) if wanted.is_number else tensor.shape[axis])
            tensor = tensor.index_select(axis, (rows % tensor.shape[axis]).to(tensor.device))
    if trial.is_other and tensor.is_floating_point():
        tensor = torch.randn(tensor.shape, generator=generator).to(tensor)
    return tensor.requires_grad_(example.requires_grad)
