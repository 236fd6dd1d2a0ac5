"""Why a function couldn't be rewritten, or failed once it was."""

import ast
import inspect
import itertools
import re
import traceback
from collections.abc import Iterator
from types import CodeType
from typing import Final

from d2s_logging._core.code import Site, site_of
from d2s_logging._core.context import safe_str
from d2s_logging._core.conversion import current
from d2s_logging._core.reporter import Reporter
from d2s_logging._engines.autograph.lines import (
    ENGINE,
    calling_line,
    is_converted_call,
    is_generated,
    raised_through,
)
from d2s_logging._engines.kit.changes import strings_in
from d2s_logging._engines.kit.hooks import Hook, Watch, observe
from d2s_logging._engines.kit.places import frames, is_user_file, source_of
from d2s_logging._model.fields import Fields, Key
from d2s_logging._model.reasons import Reason

_UNCONVERTED: Final = (
    "Use tf.cond or tf.map_fn here: AutoGraph rewrites only the if, for and while statements of "
    "the functions that it converts."
)
_NUMPY: Final = "Use tf operations on the tensor, or call the NumPy code through tf.numpy_function."
_VARIABLE: Final = "Create variables, layers and optimizers once, outside the tf.function."
_ESCAPED: Final = "Return the tensor, or collect a loop's results in a tf.TensorArray."
_ASSIGNED: Final = "Build a new tensor, as with tf.tensor_scatter_nd_update, or use a tf.Variable."

# Searched for in the error's type and message. The first match counts.
_KINDS: Final = [
    (re.compile(pattern), reason, hint)
    for pattern, reason, hint in [
        (r"a Python `bool`|Iterating over a symbolic", Reason.DATA_DEPENDENT_BRANCH, _UNCONVERTED),
        (
            r"no attribute '(numpy|item|tolist)'|symbolic (tf\.)?Tensor .* to a numpy array"
            r"|numpy\(\) is only available|Tensor' object cannot be interpreted as an integer"
            r"|not '?(Symbolic)?Tensor\b|len is not well defined|Tensor is unhashable",
            Reason.DATA_DEPENDENT_VALUE,
            _NUMPY,
        ),
        (r"singleton tf\.Variable|Creating variables on a", Reason.UNSUPPORTED_CALL, _VARIABLE),
        (r"InaccessibleTensorError|is out of scope", Reason.UNSUPPORTED_SYNTAX, _ESCAPED),
        (r"Tensor' object does not support item assignment", Reason.UNSUPPORTED_SYNTAX, _ASSIGNED),
        (r"within a TensorFlow loop|not supported in .* loop", Reason.UNSUPPORTED_SYNTAX, None),
        (
            r"(main|else) branch|(before|enters) the loop|after one iteration|at the end of the it"
            r"|true_fn and false_fn|same nested structure",
            Reason.BRANCH_MISMATCH,
            None,
        ),
        (
            r"InvalidArgumentError|for '\{\{node|Dimensions? must|[Ii]ncompatible"
            r"|does not match type|must have the same dtype|conversion requested dtype"
            r"|not in list of allowed values|Shapes? .*must|with shape|\brank \d",
            Reason.INVALID_OPERAND,
            None,
        ),
    ]
]
_OPERATION_STACK: Final = re.compile(r"(\n\nDetected at node| was defined here:\n).*", re.DOTALL)
_FRAME: Final = re.compile(r'^ *File "(.+)", line (\d+), in (\S+)', re.MULTILINE)
_UNSUPPORTED: Final = (ast.Yield, ast.YieldFrom, ast.Await, ast.Match, ast.NamedExpr)


def hooks(root: str) -> list[Hook]:
    return [observe(f"{root}.impl.api:_attach_error_metadata", _escaping)]


def refusal(error: BaseException, code: CodeType | None) -> tuple[Reason, Site | None]:
    """Why a function wasn't rewritten, and the offending line where there is one."""
    kind = type(error).__name__
    if kind == "InaccessibleSourceCodeError":
        return Reason.NO_SOURCE, None
    if code and code.co_name == "<lambda>":
        return Reason.LAMBDA, None
    if code and code.co_flags & inspect.CO_GENERATOR:
        return Reason.GENERATOR, None
    line = _offending_line(error, code) if code and is_user_file(code.co_filename) else None
    known = line or kind == "UnsupportedLanguageElementError"
    return Reason.UNSUPPORTED_SYNTAX if known else Reason.OTHER, line


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {safe_str(error)}"


def report(into: Reporter, error: BaseException) -> None:
    into.hide(_run_time_strings(error))
    text = described(error)
    stack = _operation_lines(text) or raised_through(error)
    reason, hint = next(
        ((reason, hint) for pattern, reason, hint in _KINDS if pattern.search(text)),
        (Reason.OTHER, None),
    )
    fields: Fields = {Key.REASON_TEXT: f"{type(error).__name__}: {_telling(safe_str(error))}"}
    if hint:
        fields[Key.HINT] = hint
    into.failed(error, stack[-1] if stack else calling_line(), reason, fields, stack)


def history(error: BaseException | None) -> Iterator[BaseException]:
    """An error, then each one that was being handled when it was raised."""
    for _ in range(100):
        if error is None:
            return
        yield error
        error = error.__context__


def original(error: BaseException) -> BaseException:
    """AutoGraph raises a copy whose message starts with a traceback."""
    copied = vars(error).get("ag_error_metadata")
    same = (
        earlier
        for earlier in history(error)
        if (known := vars(earlier).get("ag_error_metadata"))
        and copied
        and known.cause_message == copied.cause_message
    )
    return [error, *same][-1]


def _escaping(error: BaseException, converted: object) -> Watch:
    """Called for each converted function that an error leaves. A trace reports its own."""
    yield
    enclosing = itertools.islice(filter(is_converted_call, frames()), 1, None)
    inner = next(enclosing, None)
    while inner and "converted_f" not in inner.f_locals:  # it only forwards the call
        inner = next(enclosing, None)
    if not (current(ENGINE) or inner or isinstance(error, StopIteration)):
        report(Reporter(ENGINE), original(error))


def _operation_lines(message: str) -> list[Site]:
    """Where the operation at fault was made, if the error is raised later and elsewhere."""
    quoted = _OPERATION_STACK.search(message)
    return [
        Site(name, path, int(line))
        for path, line, name in _FRAME.findall(quoted[0] if quoted else "")
        if is_user_file(path)
    ]


def _telling(message: str) -> str:
    """The first line that isn't a heading, a place, or source code."""
    lines = re.sub(r"\x1b\[\d+m", "", message).splitlines()
    if message.startswith("Graph execution error"):
        lines = [line for line in lines[2:] if not line.startswith((" ", "Detected at node"))]
    skipped = ("Exception encountered when", "<stack traces", "2 root error", "in user code")
    told = (line.strip() for line in lines if not line.startswith(skipped))
    return next(filter(None, told), "")


def _run_time_strings(error: BaseException) -> Iterator[str]:
    """Those in the arguments of the user's functions, in their attributes, and in globals."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if is_generated(frame) or is_user_file(code.co_filename):
            given = inspect.getargvalues(frame)
            names = [*given.args, given.varargs, given.keywords, *code.co_freevars]
            values = [given.locals.get(name) for name in names if name]
            for value in values + [frame.f_globals.get(name) for name in code.co_names]:
                yield from strings_in(value)
            for value in values:
                yield from _attribute_strings(value)


def _attribute_strings(value: object) -> Iterator[str]:
    """Those that an object holds, unless it is Python's or TensorFlow's own."""
    kind = type(value)
    if kind.__dictoffset__ and not kind.__module__.startswith(("builtins", "tensorflow")):
        held = object.__getattribute__(value, "__dict__")
        yield from strings_in([item for name, item in held.items() if not name.startswith("__")])


def _offending_line(error: BaseException, code: CodeType) -> Site | None:
    """The engine names what it refuses, but not where."""
    try:
        tree = ast.parse(source_of(code) or "")
    except SyntaxError:
        return None
    message = safe_str(error)
    for node in sorted(ast.walk(tree), key=lambda node: type(node).__name__ not in message):
        if isinstance(node, ast.For | ast.While):
            found = bool(node.orelse) and "/else" in message
        elif isinstance(node, ast.Attribute):
            found = "mangled" in message and bool(re.fullmatch(r"__.*(?<!__)", node.attr))
        else:
            found = isinstance(node, _UNSUPPORTED)
        if found:
            return site_of(code, code.co_firstlineno + getattr(node, "lineno", 1) - 1)
    return None
