"""Paddle's `to_static` in AST mode (`full_graph=True`), and Paddle's logger in both modes."""

from functools import partial

from d2s_logging._core.runtime import wanted
from d2s_logging._engines.kit.hooks import Hook, observe
from d2s_logging._engines.paddle_ast import calls, failures, functions, logger, traces
from d2s_logging._model.events import Event

_ROOT = "paddle.jit.dy2static"
_TRANSLATOR = f"{_ROOT}.program_translator"


def hooks(trigger: str) -> list[Hook]:
    return [
        *logger.hooks(),
        observe(f"{_TRANSLATOR}:ProgramCache._build_once", traces.trace),
        observe(
            f"{_TRANSLATOR}:ProgramCache.__getitem__",
            traces.lookup,
            when=partial(wanted, Event.CACHE_HIT),
        ),
        observe(f"{_TRANSLATOR}:FunctionCache.convert_with_cache", functions.convert),
        observe(f"{_ROOT}.transformers.transform:DygraphToStaticAst._apply", functions.apply),
        observe(
            f"{_ROOT}.transformers.call_transformer:CallTransformer._no_need_convert_call",
            functions.leave_call,
            when=partial(wanted, Event.SKIPPED),
        ),
        # Generated code calls the package's `Call`, and Paddle's own code the module's function.
        observe(f"{_ROOT}:Call", calls.decide),
        observe(f"{_ROOT}.convert_call_func:convert_call", calls.decide),
        observe(f"{_ROOT}.convert_call_func:is_unsupported", calls.exempt),
        observe(f"{_ROOT}.error:attach_error_data", failures.attach),
    ]
