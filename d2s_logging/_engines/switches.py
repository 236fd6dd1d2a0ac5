"""`d2s run --eager`, `--serial` and `d2s verify`: each engine's switches, thrown on its import.

They hold for the life of the process, so `shutdown()` leaves them.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Final

from d2s_logging._core.context import safe_str
from d2s_logging._core.notices import warn
from d2s_logging._trap import reraise_foreign

VERIFY: Final = "verify "  # and then the side: this process belongs to a run of `d2s verify`


def _malt_eager(malt: Any) -> None:
    """malt has no switch, so its two ways into a conversion hand back the function itself."""

    def call(function: Any, args: Any, kwargs: Any, *_: object, **__: object) -> Any:
        return function(*args, **kwargs or {})

    malt.impl.api.converted_call = call
    malt.impl.api._convert_actual = lambda entity, context: getattr(entity, "__func__", entity)


def _tensorflow_eager(tf: Any) -> None:
    tf.config.run_functions_eagerly(True)
    tf.data.experimental.enable_debug_mode()  # for the functions of a dataset


def _tensorflow_serial(tf: Any) -> None:
    """It has no way to use the calling thread. A pool of one would hang on a nested function."""
    from tensorflow.python.eager.context import FunctionCallOptions

    # Each thread makes its own options, and makes them again when a setting changes.
    FunctionCallOptions.__init__.__defaults__ = ("SINGLE_THREADED_EXECUTOR", None)


def _torch_serial(torch: Any) -> None:
    torch.set_num_threads(1)
    torch.autograd.set_multithreading_enabled(False)


# For each flag, what to do with each module.
_SWITCHES: Final[dict[str, dict[str, Callable[[Any], object]]]] = {
    "eager": {
        "paddle": lambda paddle: paddle.jit.enable_to_static(False),
        "torch._dynamo": lambda dynamo: dynamo.set_stance("force_eager"),
        "tensorflow": _tensorflow_eager,
        "malt": _malt_eager,
    },
    "serial": {
        "paddle": lambda paddle: paddle.set_flags({"FLAGS_new_executor_serial_run": True}),
        "torch": _torch_serial,
        "tensorflow": _tensorflow_serial,
    },
}


def throw(flags: Iterable[str]) -> None:
    """Throw each flag's switches, now or as soon as their engine is imported."""
    import wrapt

    for flag in flags:
        if flag.startswith(VERIFY):
            from d2s_logging._engines import verify

            verify.start(flag.removeprefix(VERIFY))
        for name in _SWITCHES.get(flag, ()):
            wrapt.register_post_import_hook(functools.partial(_throw, flag, name), name)


def _throw(flag: str, name: str, module: object) -> None:
    try:
        _SWITCHES[flag][name](module)
    except Exception as error:
        reraise_foreign(error)
        warn(f"--{flag} has no effect on {name}: {safe_str(error)}")
