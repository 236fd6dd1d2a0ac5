"""Paddle's `to_static` in its default mode: SOT, which translates bytecode frame by frame."""

from typing import Final

from d2s_logging._engines._hooks import Hook, observe, replace
from d2s_logging._engines._paddle_sot import (
    _cache,
    _callees,
    _calls,
    _exempt,
    _frames,
    _graphs,
    _lines,
    _state,
)

_EXECUTOR: Final = "paddle.jit.sot.opcode_translator.executor"
_SIMULATOR: Final = f"{_EXECUTOR}.opcode_executor:OpcodeExecutor"


def hooks(trigger: str) -> list[Hook]:
    _state.forget()
    return [
        Hook("paddle.framework.core:eval_frame_skip_file_prefix", _exempt.skip_our_files),
        observe(f"{_cache.CLASS}.translate", _frames.translate),
        replace(f"{_cache.CLASS}.translate", _exempt.skipping_our_callees),
        _cache.hook(),
        observe(f"{_SIMULATOR}.transform", _frames.simulate),
        observe(f"{_SIMULATOR}.check_code_simulatable", _frames.simulate),
        observe(f"{_SIMULATOR}._break_graph_when_if", _frames.break_at_branch),
        observe(f"{_SIMULATOR}._break_graph_when_call", _frames.break_at_call),
        observe(f"{_EXECUTOR}.opcode_executor:need_fallback", _graphs.keep_or_discard),
        observe(f"{_EXECUTOR}.pycode_generator:PyCodeGen.gen_pycode", _lines.generate),
        observe(f"{_EXECUTOR}.variables.base:VariableBase.__init__", _state.note_variable),
        observe(f"{_EXECUTOR}.variables.callable:CallableVariable.__call__", _callees.call),
        replace(_calls.RUN_GRAPH, _calls.watching_graphs),
        replace(_calls.TRANSLATE, _calls.watching_calls),
    ]
