"""torch.compile: one conversion for each frame that Dynamo compiles.

No hook is on the path of a compiled call, and none is a handler on torch's loggers: a handler on
`torch.__trace` makes torch build every payload. All sit below `convert_frame`'s own frames, because
Dynamo prints the frames above those as the user's, and looks at them to decide what to skip.
"""

from d2s_logging._engines._dynamo import _frames, _stages
from d2s_logging._engines._hooks import Hook, observe

_CONVERT = "torch._dynamo.convert_frame"
_TRACE = "torch._dynamo.symbolic_convert"


def hooks(trigger: str) -> list[Hook]:
    return [
        observe(f"{_CONVERT}:_compile", _frames.compiled),
        observe(f"{_CONVERT}:get_and_maybe_log_recompilation_reasons", _frames.recompiled),
        observe(f"{_CONVERT}:CatchErrorsWrapper._handle_skip", _frames.left_alone),
        observe(f"{_TRACE}:InliningInstructionTranslator.build_inline_tracer", _frames.inlined),
        observe(f"{_TRACE}:InstructionTranslatorBase.log_graph_break", _frames.broken),
        observe("torch._dynamo.variables.lazy:LazyCache.__init__", _frames.value_read),
        *_stages.hooks(),
    ]
