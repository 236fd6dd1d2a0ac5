"""Paddle's `to_static` in its default mode: SOT, which translates bytecode frame by frame."""

from typing import Final

from d2s_logging._engines.kit.hooks import Hook, observe, replace
from d2s_logging._engines.paddle_sot import (
    cache,
    callees,
    calls,
    exempt,
    frames,
    graphs,
    lines,
    state,
)

_EXECUTOR: Final = "paddle.jit.sot.opcode_translator.executor"
_SIMULATOR: Final = f"{_EXECUTOR}.opcode_executor:OpcodeExecutor"


def hooks(trigger: str) -> list[Hook]:
    state.forget()
    return [
        Hook("paddle.framework.core:eval_frame_skip_file_prefix", exempt.skip_our_files),
        observe(f"{cache.CLASS}.translate", frames.translate),
        replace(f"{cache.CLASS}.translate", exempt.skipping_our_callees),
        cache.hook(),
        observe(f"{_SIMULATOR}.transform", frames.simulate),
        observe(f"{_SIMULATOR}.check_code_simulatable", frames.simulate),
        observe(f"{_SIMULATOR}._break_graph_when_if", frames.break_at_branch),
        observe(f"{_SIMULATOR}._break_graph_when_call", frames.break_at_call),
        observe(f"{_EXECUTOR}.opcode_executor:need_fallback", graphs.keep_or_discard),
        observe(f"{_EXECUTOR}.pycode_generator:PyCodeGen.gen_pycode", lines.generate),
        observe(f"{_EXECUTOR}.variables.base:VariableBase.__init__", state.note_variable),
        observe(f"{_EXECUTOR}.variables.callable:CallableVariable.__call__", callees.call),
        replace(calls.RUN_GRAPH, calls.watching_graphs),
        replace(calls.TRANSLATE, calls.watching_calls),
    ]
