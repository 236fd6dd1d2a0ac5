"""Probes on Paddle's tensors."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

import paddle
from paddle.framework import core

from d2s_logging._core.code import Site, site_of
from d2s_logging._engines.kit.places import frames
from d2s_logging._engines.paddle_common import lines
from d2s_logging._engines.paddle_sot import lines as sot_lines
from d2s_logging._engines.probes import record
from d2s_logging._engines.probes.ledger import ledger
from d2s_logging._engines.probes.record import Probe, Reading

_EXECUTOR: Final = "paddle.jit.sot.opcode_translator.executor.opcode_executor"
_INTERPRETER: Final = "paddle.jit.sot.symbolic.interpreter"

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
    return reading(tensor.astype("float32") if is_foreign(dtype) else tensor, dtype)


def is_tracing() -> bool:
    return not paddle.in_dynamic_mode()


def locate(probe: Probe) -> tuple[Site, str]:
    if _EXECUTOR in sys.modules and (executors := sot_lines.executors()):
        simulated = sot_lines.simulated(site_of(sot_lines.code_in(executors[0])))
        return simulated[-1] if simulated else lines.caller(), "paddle.sot"
    if any(frame.f_globals.get("__name__") == _INTERPRETER for frame in frames()):
        # SOT is making a program of a layer that it has simulated as one call.
        return ledger().traced_at.get(probe.label) or lines.caller(), "paddle.sot"
    return lines.caller(), "paddle.ast"


def trace(value: Any, probe: Probe) -> None:
    from d2s_logging._engines.probes import paddle_programs

    paddle_programs.add_probe(value, probe)


def await_gradient(tensor: Any, probe: Probe) -> None:
    if not tensor.stop_gradient and paddle.is_grad_enabled():
        record.hook_gradient(tensor, probe, record.tap_gradient)


def dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2].lower()


def is_foreign(dtype: str) -> bool:
    """Whether NumPy lacks it."""
    return dtype.startswith(("bfloat", "float8"))


def reading(tensor: Any, dtype: str) -> Reading:
    return Reading(tensor.numpy(), dtype, str(tensor.place).removeprefix("Place(").rstrip(")"))
