"""torch.compile: one conversion for each frame that Dynamo compiles.

No hook is on the path of a compiled call, and none is a handler on torch's loggers: a handler on
`torch.__trace` makes torch build every payload. All sit below `convert_frame`'s own frames, because
Dynamo prints the frames above those as the user's, and looks at them to decide what to skip.
"""

from d2s_logging._engines.dynamo import frames, stages
from d2s_logging._engines.kit.hooks import Hook, observe

_CONVERT = "torch._dynamo.convert_frame"
_TRACE = "torch._dynamo.symbolic_convert"


def hooks(trigger: str) -> list[Hook]:
    return [
        observe(f"{_CONVERT}:_compile", frames.compiled),
        observe(f"{_CONVERT}:get_and_maybe_log_recompilation_reasons", frames.recompiled),
        observe(f"{_CONVERT}:CatchErrorsWrapper._handle_skip", frames.left_alone),
        observe(f"{_TRACE}:InliningInstructionTranslator.build_inline_tracer", frames.inlined),
        observe(f"{_TRACE}:InstructionTranslatorBase.log_graph_break", frames.broken),
        observe("torch._dynamo.variables.lazy:LazyCache.__init__", frames.value_read),
        *stages.hooks(),
    ]
