"""Paddle's `to_static` in its default mode: SOT, which translates bytecode frame by frame."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Final

from d2s_logging._engines._hooks import Hook, observe, replace
from d2s_logging._engines._paddle_sot import _callees, _calls, _frames, _graphs, _lines, _state

_EXECUTOR: Final = "paddle.jit.sot.opcode_translator.executor"
_CACHE: Final = f"{_EXECUTOR}.executor_cache:OpcodeExecutorCache"
_SIMULATOR: Final = f"{_EXECUTOR}.opcode_executor:OpcodeExecutor"


def hooks(trigger: str) -> list[Hook]:
    _state.forget()
    return [
        Hook("paddle.framework.core:eval_frame_skip_file_prefix", _exempt_this_package),
        observe(f"{_CACHE}.translate", _frames.translate),
        observe(f"{_CACHE}.lookup", _frames.lookup, when=_frames.lookups_matter),
        observe(f"{_SIMULATOR}.transform", _frames.simulate),
        observe(f"{_SIMULATOR}.check_code_simulatable", _frames.simulate),
        observe(f"{_SIMULATOR}._break_graph_when_if", _frames.break_at_branch),
        observe(f"{_SIMULATOR}._break_graph_when_call", _frames.break_at_call),
        observe(f"{_EXECUTOR}.opcode_executor:need_fallback", _graphs.keep_or_discard),
        observe(f"{_EXECUTOR}.pycode_generator:PyCodeGen.gen_pycode", _lines.generate),
        observe(f"{_EXECUTOR}.variables.base:VariableBase.__init__", _state.note_variable),
        observe(f"{_EXECUTOR}.variables.callable:CallableVariable.__call__", _callees.call),
        observe("paddle.jit.sot.symbolic.compile_cache:FallbackWrapper.__call__", _calls.run_graph),
        # The first call imports SOT on its way, so it is too late to watch what it has entered.
        replace("paddle.jit.sot:symbolic_translate", _calls.watching),
    ]


def _exempt_this_package(engine: str) -> Callable[[], None]:
    """SOT would translate our frames like the user's. Paddle has no way to take a prefix back."""
    import paddle

    package = Path(__file__).parents[2]
    paddle.framework.core.eval_frame_skip_file_prefix((f"{package}{os.sep}",))
    return lambda: None
