"""The user's lines, in the frames that SOT simulates and in the code that it generates.

Generated code keeps the user's file name, but its line table is off. So the true line of each
instruction is noted as it is generated.
"""

import functools
import linecache
import weakref
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, Final

from d2s_logging._core.code import Site, name_of, site_of
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.kit.places import frames, is_user_file

_generated: Final[dict[int, dict[int, int]]] = {}  # by the code's id, then by offset


def generate(generator: Any) -> Watch:
    lines = _lines_of(generator._origin_code)
    copied = [(each, lines.get(each.offset)) for each in generator._instructions]
    outcome = yield
    if code := outcome.result:
        _generated[id(code)] = {each.offset: line for each, line in copied if line}
        weakref.finalize(code, _generated.pop, id(code), None)


def is_resumed(code: CodeType) -> bool:
    """`$resume_0@f_1a2b3` is the rest of `f` after a break, or the body of a loop in it."""
    return "$" in code.co_name


def is_comprehension(code: CodeType) -> bool:
    return code.co_name.endswith(("comp>", "expr>"))


def is_users(path: str) -> bool:
    """An installed library that never mentions Paddle holds no part of the user's model."""
    return is_user_file(path) and ("-packages" not in path or _mentions_paddle(path))


def is_followed(code: CodeType) -> bool:
    """After a break SOT also translates whatever the user's line calls, in any library."""
    import paddle
    from paddle.jit.sot.utils import StepInfoManager

    if is_comprehension(code):  # its function has already broken at the cause
        return False
    wholes = (StepInfoManager().current_code, paddle.nn.Sequential.forward.__code__)
    path = code.co_filename
    return is_users(path) or any(whole and whole.co_filename == path for whole in wholes)


def definition(code: CodeType) -> Site:
    """Of the function whose frame is starting or, if it is in no file of the user's, its call."""
    if not is_users(code.co_filename):
        return call_of(code)
    if is_resumed(code):  # Paddle shares these between files that have the same function
        home = next((frame.f_code for frame in _running() if not is_resumed(frame.f_code)), code)
        return site_of(code)._replace(path=home.co_filename)
    return site_of(code)


def start(code: CodeType, function: Site) -> Site:
    """Where a frame begins: at its function's definition, or after a break."""
    if is_resumed(code) and is_users(code.co_filename):
        return function._replace(line=next(iter(_lines_of(code).values()), function.line))
    return function


def call_of(code: CodeType) -> Site:
    """The user's line that is calling a function. The rest of it is called by the same line."""
    inside = is_resumed(code)
    for frame in _running():
        if not inside:
            return _site_in(frame)._replace(function=name_of(code))
        inside = is_resumed(frame.f_code)
    return Site(name_of(code))


def caller() -> Site:
    """The innermost line of the user's that is running."""
    return next(map(_site_in, _running()), Site())


def simulated(function: Site) -> list[Site]:
    """The user's lines that SOT is simulating, outermost first, starting in `function`."""
    stack: list[Site] = []
    for executor in executors():
        code = code_in(executor)
        if is_users(code.co_filename):
            site = site_of(code, line_at(code, instruction_in(executor).offset))
            if is_resumed(code):
                site = site._replace(path=(stack.pop() if stack else function).path)
            elif stack and is_comprehension(code):
                site = site._replace(function=stack.pop().function)
            stack.append(site)
    return stack


def executors() -> list[Any]:
    """One for each call that is being simulated. An error leaves them where they stopped."""
    from paddle.jit.sot.opcode_translator.executor.opcode_executor import OpcodeExecutorBase

    return list(OpcodeExecutorBase.call_stack)


def code_in(executor: Any) -> CodeType:
    code: CodeType = executor.vframe.code if hasattr(executor, "vframe") else executor._code
    return code


def instruction_in(executor: Any) -> Any:
    """The latest one that was copied from the user's code; SOT adds others that have no offset."""
    following = executor.vframe.lasti if hasattr(executor, "vframe") else executor._lasti
    done = reversed(executor._instructions[:following])
    return next((each for each in done if each.offset is not None), executor._instructions[0])


def _running() -> Iterator[FrameType]:
    return (frame for frame in frames() if is_users(frame.f_code.co_filename))


def _site_in(frame: FrameType) -> Site:
    return site_of(frame.f_code, line_at(frame.f_code, frame.f_lasti))


def line_at(code: CodeType, offset: int) -> int | None:
    lines = _lines_of(code)
    return next((lines[at] for at in range(offset, -1, -2) if at in lines), None)


def _lines_of(code: CodeType) -> dict[int, int]:
    return _generated.get(id(code)) or _table(code)


@functools.lru_cache(64)
def _table(code: CodeType) -> dict[int, int]:
    return {at: line for first, end, line in code.co_lines() if line for at in range(first, end, 2)}


@functools.lru_cache(1024)
def _mentions_paddle(path: str) -> bool:
    return any("import" in line and "paddle" in line for line in linecache.getlines(path))
