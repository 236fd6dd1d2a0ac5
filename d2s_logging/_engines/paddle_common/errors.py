"""Reads Paddle's errors: what went wrong, and which of the user's lines they quote."""

import re
from typing import Final

from d2s_logging._core.code import Site
from d2s_logging._core.context import safe_str
from d2s_logging._engines.kit import rules
from d2s_logging._engines.kit.rules import Diagnosis, Rule
from d2s_logging._model.reasons import Reason

RULES: Final = [
    Rule(
        r"created a layer in to_static|Cannot find \S+\.[wb]_\d+ in scope", Reason.UNSUPPORTED_CALL
    ),
    Rule(r"bool\(Tensor\)|while pred change", Reason.DATA_DEPENDENT_BRANCH),
    Rule(
        r"(int|float)\(Tensor\)|interpreted as an integer|(indices must be|unhashable).*Value"
        r"|'numpy' interface|can be called by .* in dynamic graph mode",
        Reason.DATA_DEPENDENT_VALUE,
    ),
    Rule(r"if.else|true_fn|while_loop|while op|select_input", Reason.BRANCH_MISMATCH),
    Rule(r"InvalidArgument|OutOfRange|data type of|shape\[0\] == -1", Reason.INVALID_OPERAND),
]
"""For both modes. A mode puts its own rules in front of these."""

_FRAME: Final = re.compile(r'^\s*File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_UNDER_STACK: Final = re.compile(r"In \w+ code:.*?^\s*(\w+Error: .*)", re.MULTILINE | re.DOTALL)


def words(error: BaseException) -> str:
    """An error's message, without the stack that Paddle puts in front."""
    text = safe_str(error).strip()
    return match[1] if (match := _UNDER_STACK.match(text)) else text


def quoted_stack(text: str) -> list[Site]:
    """The lines that made a failing operator, outermost first, Paddle's own among them."""
    stack: list[Site] = []
    for path, line, function in _FRAME.findall(text):
        stack.append(Site(function, path, int(line)))
        if function.endswith("from_func_spec"):
            stack.clear()  # the frames so far are of the call that traced it
    return stack


def diagnose(text: str, line: str = "", otherwise: Reason = Reason.OTHER) -> Diagnosis:
    """The reason and the hint for an error's `words`, raised at the user's `line`."""
    return rules.diagnose(RULES, text, line, otherwise)
