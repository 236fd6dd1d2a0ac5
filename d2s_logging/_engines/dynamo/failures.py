"""From one of Dynamo's exceptions to its root cause."""

import re
from typing import Final, NamedTuple

from d2s_logging._engines.kit.places import is_user_file
from d2s_logging._model import hints
from d2s_logging._model.fields import Fields, Key
from d2s_logging._model.reasons import Reason

_CHAINED: Final = "*** While handling this graph break"
_EXPLANATION: Final = re.compile(r"^ +Explanation: (.*)", re.M)
_CONTEXT: Final = re.compile(r"^ +Developer debug context: (.*)", re.M)
_FUNCTION: Final = re.compile(r"<(?:function|bound method) (?:\S*<locals>\.)?(\S+) (?:at|of) ")
_RAISED: Final = re.compile(r"(?:: got|raised exception) (\w+\(.*)")

_MARKED: Final = "Expected for a function under torch.compiler.disable; remove that to compile it."
_EXPLICIT: Final = "Remove the call that asks torch for this break, if it is no longer needed."
_INTENDED: Final = "torch breaks the graph in this call on purpose; move it out to get one graph."
_BRANCH: Final = (
    "Express the condition with torch.where or torch.cond, or move it out of the compiled function."
)
_SCALAR: Final = (
    "Keep the value as a tensor, or set torch._dynamo.config.capture_scalar_outputs = True."
)
_SHAPE: Final = (
    "Use an operation whose output shape is fixed, such as torch.where, "
    "or set torch._dynamo.config.capture_dynamic_output_shape_ops = True."
)
_GUARD: Final = "State what holds for the value with torch._check, or keep it as a tensor."
_LOG: Final = (
    "Move the output out of the compiled function, "
    "or add its function to torch._dynamo.config.reorderable_logging_functions."
)
_LIMIT: Final = "Remove the cause of the recompiles, or raise torch._dynamo.config.recompile_limit."
_RAISES: Final = "Run the function without torch.compile: it raises this error there too."
_BACKEND: Final = 'Try backend="aot_eager" to see whether the backend alone is at fault.'

# Searched for in the kind of break and then in its explanation. The first match counts.
_KINDS: Final = [
    (re.compile(pattern, re.I), reason, hint)
    for pattern, reason, hint in [
        (r"recompile limit", Reason.RECOMPILE_LIMIT, _LIMIT),
        (r"torch\.compiler\.disable", Reason.MARKED, _MARKED),
        (r"^Call to `torch\._dynamo\.", Reason.UNSUPPORTED_CALL, _EXPLICIT),
        (r"^Data-dependent (branch|assert)", Reason.DATA_DEPENDENT_BRANCH, _BRANCH),
        (r"Tensor\.item\(\)|^Data dependent operator", Reason.DATA_DEPENDENT_VALUE, _SCALAR),
        (r"^Dynamic shape op|data-dependent output shape", Reason.DATA_DEPENDENT_VALUE, _SHAPE),
        (r"Could not guard on data-dependent", Reason.DATA_DEPENDENT_BRANCH, _GUARD),
        (r"from data-dependent expression", Reason.DATA_DEPENDENT_VALUE, _GUARD),
        (
            r"Tensor\.(tolist|numpy)|^Dynamic slicing|with non-scalar tensor|index\(Tensor\)",
            Reason.DATA_DEPENDENT_VALUE,
            None,
        ),
        (r"^logging\.Logger|operator `print`", Reason.UNSUPPORTED_CALL, _LOG),
        (
            r"differing branch outputs|branch return type|(true|false)_fn output|cond_fn return"
            r"|merging two branches|carried_inputs and body_output",
            Reason.BRANCH_MISMATCH,
            None,
        ),
        (r"making fake tensor call|^(Tensor device|Shape) mismatch", Reason.INVALID_OPERAND, None),
        (
            r"^Observed exception|from user code|^failed to bind|undefined local",
            Reason.OTHER,
            _RAISES,
        ),
        (r"^backend", Reason.OTHER, _BACKEND),
        (r"^[^:]*generator(?! method)", Reason.GENERATOR, None),
        (
            r"^[^:]*(bytecode|context ?manager|ContextWrapping|import |mutation|setattr|unpack"
            r"|build_class|comprehension|STORE_|side effect|reconstruct)",
            Reason.UNSUPPORTED_SYNTAX,
            None,
        ),
    ]
]
# Why a break can't be resumed from, by words in the kind of the exception that says so.
_NO_RESUMING: Final = {"in loop": "inside a loop", "ContextWrapping": "inside a with block"}


class Cause(NamedTuple):
    reason: Reason
    summary: str  # one line
    text: str  # the summary, then all that torch says
    fields: Fields


def cause_of(error: BaseException) -> Cause:
    """Where one break led to another, torch's message starts with the first."""
    if type(error).__name__ == "FailOnRecompileLimitHit":
        error = error.__cause__ or error
    message = str(error).partition(_CHAINED)[0].partition("\nfrom user code:")[0].strip()
    summary = _summary(message)
    known = hasattr(error, "gb_type")  # all else that Dynamo can't trace is some call
    reason, hint = next(
        ((reason, hint) for pattern, reason, hint in _KINDS if pattern.search(summary)),
        (Reason.UNSUPPORTED_CALL if known else Reason.OTHER, None),
    )
    stack = getattr(error, "real_stack", None)
    if hint in (_EXPLICIT, _MARKED) and stack and not is_user_file(stack[-1].filename):
        reason, hint = Reason.UNSUPPORTED_CALL, _INTENDED
    if isinstance(error, IndexError):  # torch lets a dimension out of range through as it is
        reason = Reason.INVALID_OPERAND
    if reason in (Reason.INVALID_OPERAND, Reason.BRANCH_MISMATCH):
        summary = summary.removeprefix("RuntimeError when making fake tensor call: ")
    text = message if message.startswith(summary) else f"{summary}\n{message}"
    if summary.startswith("logging.Logger"):
        return Cause(reason, summary, text, hints.hint("torch-logger-call"))
    return Cause(reason, summary, text, {Key.HINT: hint} if hint else {})


def whole_frame(error: BaseException, cause: Cause) -> str:
    """The words for a break that leaves none of its function compiled."""
    kind = getattr(error, "gb_type", None) or ""
    place = next((f" {words}" for key, words in _NO_RESUMING.items() if key in kind), "")
    return f"Runs eagerly, as torch can't resume after this break{place}: {cause.text}"


def disabled_function(error: BaseException) -> str:
    found = _FUNCTION.search(str(error))
    return found[1] if found else "a function"


def _summary(message: str) -> str:
    kind, _, rest = message.partition("\n")
    if kind.endswith("raised:"):  # a backend's error is on the next line
        return f"{kind} {rest.partition(chr(10))[0]}"
    if raised := _RAISED.search(message):
        return f"{kind}: {raised[1]}"
    for pattern in (_EXPLANATION, _CONTEXT):
        if (found := pattern.search(rest)) and found[1].strip():
            return f"{kind}: {found[1].strip()}"
    return kind
