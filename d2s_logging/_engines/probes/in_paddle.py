"""Probes on Paddle's tensors, and in its programs."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Final

import paddle
from paddle.framework import core

from d2s_logging._core.code import Site, site_of
from d2s_logging._engines.kit.hooks import Trap, replace
from d2s_logging._engines.paddle_common import lines
from d2s_logging._engines.paddle_sot import lines as sot_lines
from d2s_logging._engines.probes import record
from d2s_logging._engines.probes.record import Probe, Reading

_OPERATOR: Final = "d2s_probe"
_CONTROL_FLOW: Final = ("pd_op.if", "pd_op.while")
_EXECUTOR: Final = "paddle.jit.sot.opcode_translator.executor.opcode_executor"

_numbers: Final = itertools.count(1)

# Where SOT runs the user's function eagerly, it would translate each function of ours instead.
core.eval_frame_skip_file_prefix((str(Path(__file__).parents[2] / "_"),))


def unwatched(step: Callable[[], None]) -> None:
    """Keeps SOT out of what we call, such as the application's handlers."""
    callback = core.set_eval_frame(None)
    try:
        step()
    finally:
        core.set_eval_frame(callback)


def owns(value: object) -> bool:
    return isinstance(value, paddle.Tensor | paddle.pir.Value)


def read(tensor: Any) -> Reading:
    tensor, dtype = tensor.detach(), dtype_of(tensor)
    if tensor.is_sparse():
        tensor = tensor.to_dense()
    return _reading(tensor.astype("float32") if _is_foreign(dtype) else tensor, dtype)


def is_tracing() -> bool:
    return not paddle.in_dynamic_mode()


def locate() -> tuple[Site, str]:
    if _EXECUTOR not in sys.modules or not (executors := sot_lines.executors()):
        return lines.caller(), "paddle.ast"
    simulated = sot_lines.simulated(site_of(sot_lines.code_in(executors[0])))
    return simulated[-1] if simulated else lines.caller(), "paddle.sot"


def trace(value: Any, probe: Probe) -> None:
    _keep_out_of_saved_models()
    copy = _copy(value)
    dtype = dtype_of(copy)
    if _is_foreign(dtype):
        copy = copy.astype("float32")
    earlier = _earlier(copy.get_defining_op().get_parent_block())
    name, run = _operator(probe, dtype)
    # `paddle.static.register_op` would swap Paddle's global state on the executor's threads.
    paddle._C_ops._run_python_op(
        copy,
        copy if earlier is None else earlier,
        name=name,
        input_names=["value", "earlier"],
        output_names=["done"],
        attrs={"infer_meta_fn_ptr": _first, "fn_ptr": run},
        inplace_map={},
    )


def _copy(value: Any) -> Any:
    """`detach` would share memory that the executor reuses."""
    copy = paddle.assign(value)
    copy.stop_gradient = True
    return copy


def _earlier(block: Any, building: Any = None) -> Any:
    """A value to wait for, or else the executor's threads would run the probes in any order."""
    for operator in reversed(block.ops):
        if _is_probe(operator):
            return operator.result(0)
        if operator.name() in _CONTROL_FLOW and operator.id() != building:
            results = [result for result in operator.results() if result.is_dense_tensor_type()]
            if results and any(_probes([operator])):
                return _copy(results[0])
    parent = block.parent_op
    return _earlier(block.parent_block, parent.id()) if parent.name() in _CONTROL_FLOW else None


def _is_probe(operator: Any) -> bool:
    return bool(operator.name().startswith(f"py_op.{_OPERATOR}"))


def _probes(operators: list[Any]) -> Iterator[Any]:
    for operator in operators:
        if _is_probe(operator):
            yield operator
        for block in operator.blocks():
            yield from _probes(block.ops)


@functools.cache
def _operator(probe: Probe, dtype: str) -> tuple[str, Callable[[Any, Any], Any]]:
    """Paddle keeps the first function that it is given under each name."""

    def run(tensor: Any, earlier: Any) -> Any:
        if record.is_live(probe):
            with record.guarded(probe):
                record.record(probe, _reading(tensor, dtype))
        return tensor

    return f"{_OPERATOR}_{next(_numbers)}", run


def _first(value: Any, earlier: Any) -> Any:
    return value


@functools.cache
def _keep_out_of_saved_models() -> None:
    """This is never undone, because a program with probes can be saved after `shutdown()`."""

    def stripping(normalize: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(normalize)
        def normalized(*args: Any, **kwargs: Any) -> Any:
            program = normalize(*args, **kwargs)  # a copy
            for operator in reversed(list(_probes(program.global_block().ops))):
                operator.get_parent_block().remove_op(operator)
            return program

        return normalized

    hook = replace("paddle.static.pir_io:normalize_pir_program", stripping)
    hook.install(Trap("paddle.ast", hook.name))


def dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2].lower()


def _is_foreign(dtype: str) -> bool:
    """Whether NumPy lacks it."""
    return dtype.startswith(("bfloat", "float8"))


def _reading(tensor: Any, dtype: str) -> Reading:
    return Reading(tensor.numpy(), dtype, str(tensor.place).removeprefix("Place(").rstrip(")"))
