"""From frames of generated code back to the lines that the user wrote."""

import functools
import sys
import traceback
from types import CodeType, FrameType, FunctionType
from typing import Any, Final

from d2s_logging._core.code import Site, name_of, site_of
from d2s_logging._engines.kit.places import frames, is_user_file

ENGINE: Final = "autograph"
_APIS: Final = ("tensorflow.python.autograph.impl.api", "malt.impl.api")

# Python's code objects are equal whatever their file, so identical functions in two files share one
# conversion and its source map. The module that runs it tells them apart.
_paths: Final[dict[tuple[str, int, int], str]] = {}


def note_path(function: FunctionType) -> None:
    code = function.__code__
    _paths[code.co_name, code.co_firstlineno, id(function.__globals__)] = code.co_filename


def is_generated(frame: FrameType) -> bool:
    return "__autograph_generated_" in frame.f_code.co_filename


def is_converted_call(frame: FrameType) -> bool:
    return frame.f_code.co_name == "converted_call" and frame.f_globals.get("__name__") in _APIS


def converted_call() -> FrameType | None:
    return next(filter(is_converted_call, frames()), None)


def user_is_calling() -> bool:
    """Keras's own functions are converted too, and what they call is no news to the user."""
    frame = converted_call()
    while frame and is_converted_call(frame):  # a partial is forwarded
        frame = frame.f_back
    return bool(frame and written_at(frame, frame.f_lineno))


def written_at(frame: FrameType, line: int) -> Site | None:
    """The user's line that a frame is running, if it is running one."""
    if not is_generated(frame):
        return site_of(frame.f_code, line) if is_user_file(frame.f_code.co_filename) else None
    code, origins = _origins(frame.f_code.co_filename)
    if not (code and (origin := origins.get(line))):
        return None
    path = _paths.get((code.co_name, code.co_firstlineno, id(frame.f_globals)), code.co_filename)
    own = origin.function_name in (None, code.co_name)
    name = name_of(code) if own else origin.function_name
    return Site(name, path, origin.loc.lineno) if is_user_file(path) else None


def calling_line() -> Site:
    """The innermost line of the user's that is running, converted or not."""
    return next(filter(None, (written_at(frame, frame.f_lineno) for frame in frames())), Site())


def defined_at(code: CodeType | None, name: str) -> Site:
    """Where a function is defined or, if not in a file of the user's, called."""
    if code and is_user_file(code.co_filename):
        return site_of(code)
    return calling_line()._replace(function=name)


def raised_through(error: BaseException) -> list[Site]:
    """The user's lines in a traceback, outermost first."""
    stack: list[Site] = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if site := written_at(frame, line):
            # The body of a converted `if` or loop is a function, below the line of its statement.
            if stack and stack[-1][:2] == site[:2] and is_generated(frame):
                stack.pop()
            stack.append(site)
    return stack


@functools.lru_cache(1024)
def _origins(generated: str) -> tuple[CodeType | None, dict[int, Any]]:
    """Read from the engine's own cache, which also has what was converted before we attached."""
    for api in filter(None, map(sys.modules.get, _APIS)):
        for code, factories in list(api._TRANSPILER._cache._cache.items()):
            for factory in list(factories.values()):
                if factory.module.__file__ == generated:
                    return code, {at.lineno: origin for at, origin in factory.source_map.items()}
    return None, {}
