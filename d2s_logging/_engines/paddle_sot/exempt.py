"""Keeps SOT from translating this package, and whatever it calls to make a record.

After a break SOT translates every frame that starts, and the user's line may have been a call of
ours. A log handler's frame would then cost a translation, and could fail in one.
"""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

from d2s_logging._engines.kit.hooks import Trap, leave_out_this_frame
from d2s_logging._engines.kit.places import frames

_PACKAGE: Final = f"{Path(__file__).parents[2]}{os.sep}"
_WRAPPER: Final = "watched"  # the name of our wrappers round the engine's own functions


def skip_our_files(trap: Trap) -> Callable[[], None]:
    """Paddle has no way to take a prefix back."""
    import paddle

    paddle.framework.core.eval_frame_skip_file_prefix((_PACKAGE,))
    return lambda: None


def skipping_our_callees(translate: Callable[..., Any]) -> Callable[..., Any]:
    import paddle
    from paddle.jit.sot.opcode_translator.executor import executor_cache

    eager = (executor_cache.CustomCode(None, True), executor_cache.dummy_guard)
    nodes = [paddle.framework.core.DummyGuardNode] if hasattr(executor_cache, "GuardChain") else []

    @functools.wraps(translate)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if _is_called_by_us():
            return (*eager, *([node()] for node in nodes))
        try:
            return translate(*args, **kwargs)
        except BaseException as error:
            leave_out_this_frame(error)
            raise

    return watched


def _is_called_by_us() -> bool:
    for frame in frames():
        code = frame.f_code
        if frame.f_globals.get("__name__") == "paddle.jit.sot.translate" and code.co_name == "impl":
            break
        is_ours = code.co_filename.startswith(_PACKAGE) and code.co_filename != __file__
        if is_ours and code.co_name != _WRAPPER:
            return True
    return False
