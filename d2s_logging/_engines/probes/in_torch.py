"""Probes on torch's tensors, and in its graphs."""

import sys
from collections.abc import Callable
from typing import Any, Final

import numpy as np
import torch
from torch._C._dynamo import eval_frame

from d2s_logging._core.code import Site, site_of
from d2s_logging._engines.kit.places import caller, is_user_file
from d2s_logging._engines.probes import record
from d2s_logging._engines.probes.record import Probe, Reading, Refused

_ENGINE: Final = "torch.dynamo"
_CONTROL_FLOW: Final = ("cond", "while_loop", "scan", "map", "map_impl")
_SKIP: Final = eval_frame._FrameAction.SKIP


def unwatched(step: Callable[[], None]) -> None:
    """Keeps Dynamo out of what we call, such as the application's handlers."""
    _skip_entries()
    callback = eval_frame.set_eval_frame(None)
    try:
        step()
    finally:
        eval_frame.set_eval_frame(callback)


def _skip_entries() -> None:
    """Where Dynamo runs the user's function eagerly, it would compile ours, for each label."""
    for code in record.entries:
        eval_frame.set_code_exec_strategy(code, eval_frame._FrameExecStrategy(_SKIP, _SKIP))


def owns(value: object) -> bool:
    return isinstance(value, torch.Tensor)


def read(tensor: Any) -> Reading:
    dtype, device = str(tensor.dtype).removeprefix("torch."), str(tensor.device)
    tensor = tensor.detach()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.is_floating_point() and tensor.itemsize < 4:  # NumPy lacks most of these
        tensor = tensor.float()
    return Reading(tensor.numpy(force=True), dtype, device)


def is_tracing() -> bool:
    """Dynamo doesn't come this way: it follows `trace_in_dynamo`."""
    return bool(torch.compiler.is_exporting() or torch.jit.is_tracing())


def locate() -> tuple[Site, None]:
    return caller(), None


def trace(value: object, probe: Probe) -> None:
    raise Refused("it is left out of the exported model", record.NOT_SAVED)


def trace_in_dynamo(value: Any, label: str, scope: str) -> None:
    """Dynamo follows this function's bytecode."""
    if isinstance(value, (int, float, complex)):
        value = np.asarray(value)
    if isinstance(value, np.ndarray):
        value = torch.as_tensor(value)
    kind = None if isinstance(value, torch.Tensor) else type(value).__name__
    plan = _plan(label, scope, kind)
    if plan:
        getattr(torch.ops.d2s, plan[0])(value.detach(), label, scope, *plan[1:])


def _plan(label: str, scope: str, kind: str | None) -> tuple[str, str, str, int] | None:
    """The operator and the user's line, if the probe can go in. Dynamo runs this as it traces."""
    probe = Probe(label, scope, Site(), _ENGINE)
    try:
        translators = sys.modules["torch._dynamo.symbolic_convert"]
        graph = translators.InstructionTranslator.current_tx().output
        site = _site(graph.current_tx)
        probe = probe._replace(site=site)
        if kind:
            raise Refused(f"its value is of type {kind}", record.NOT_NUMBERS)
        if is_tracing():
            trace(None, probe)
        nested = any(str(tracer.source_target).endswith(_CONTROL_FLOW) for tracer in graph.tracers)
    except Exception as error:
        record.complain(probe, error)
        return None
    operator = "nested_probe" if nested else "probe"
    return operator, site.function or "", site.path or "", site.line or 0


vars(_plan)["_dynamo_marked_constant"] = True  # `assume_constant_result` would import Dynamo


def _site(frame: Any) -> Site:
    while frame and not is_user_file(frame.f_code.co_filename):
        frame = frame.parent
    return site_of(frame.f_code, frame.lineno) if frame else caller()


def _run(tensor: Any, label: str, scope: str, function: str, path: str, line: int) -> None:
    probe = Probe(label, scope, Site(function or None, path or None, line or None), _ENGINE)
    with record.guarded(probe):
        # The compiler itself runs an operator whose input is a constant.
        if record.is_live(probe) and torch._guards.CompileContext.try_get() is None:
            _skip_entries()
            record.record(probe, read(tensor))


def _run_nested(*arguments: Any) -> None:
    if torch._C._current_graph_task_id() == -1:  # the backward pass runs a branch or body again
        _run(*arguments)


def _define(name: str, run: Callable[..., None]) -> Any:
    def batched(info: object, dimensions: Any, tensor: Any, *rest: object) -> tuple[None, None]:
        operator(tensor.movedim(dimensions[0], 0), *rest)
        return None, None

    _library.define(f"{name}(Tensor x, str label, str scope, str name, str path, int line) -> ()")
    _library.impl(name, run, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.d2s, name).default
    torch.library.register_fake(operator, lambda *arguments: None, lib=_library)
    torch.library.register_vmap(operator, batched, lib=_library)
    return operator


_library: Final = torch.library.Library("d2s", "DEF")
# An operator with no result and no effect is dead code to AOTAutograd.
_library._register_effectful_op(_define("probe", _run).name(), torch.library.EffectType.ORDERED)
# An effect can't be differentiated within `cond` or `while_loop`, where this weaker mark is enough.
torch.fx.has_side_effect(_define("nested_probe", _run_nested))
