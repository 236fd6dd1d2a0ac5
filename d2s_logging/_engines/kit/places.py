"""Finds the user's own lines among an engine's frames."""

import ast
import functools
import inspect
import linecache
import sys
import textwrap
import tokenize
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Final

from d2s_logging._core.code import Site, code_of, name_of, parse_quietly, site_of
from d2s_logging._core.paths import is_handwritten
from d2s_logging._core.reporter import Reporter
from d2s_logging._core.runtime import wanted
from d2s_logging._model.events import Event
from d2s_logging._trap import suppress

# The engines, this package, and what they run on. Any other library may hold the user's model.
_NOT_THE_USERS: Final = (
    *("paddle", "torch", "functorch", "tensorflow", "keras", "tf_keras", "malt"),
    *("numpy", "wrapt", "decorator", "typing_extensions", "sympy", "d2s_logging"),
)

COMPREHENSIONS: Final = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")

Locator = Callable[[FrameType, int], Site | None]
"""Gives the user's line that a frame is at, if it is at one. It can undo an engine's rewrite."""


def is_user_file(path: str) -> bool:
    """Whether a file can hold the user's model. It may be in an installed package."""
    return _is_user_file(path, len(sys.modules))  # an engine's folder is known once it's imported


@functools.lru_cache(4096)
def _is_user_file(path: str, imported: int) -> bool:
    return is_handwritten(path) and not path.startswith(_folders(imported))


@functools.lru_cache(1)
def _folders(imported: int) -> tuple[str, ...]:
    files = (getattr(sys.modules.get(name), "__file__", None) for name in _NOT_THE_USERS)
    return tuple(file.removesuffix("__init__.py") for file in files if file)


def frames() -> Iterator[FrameType]:
    """This thread's frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def as_written(frame: FrameType, line: int) -> Site | None:
    """The `Locator` for code that no engine has rewritten."""
    return site_of(frame.f_code, line) if is_user_file(frame.f_code.co_filename) else None


def caller(locate: Locator = as_written) -> Site:
    """The innermost line of the user's that is running."""
    return next(filter(None, (locate(frame, frame.f_lineno) for frame in frames())), Site())


def running_stack(locate: Locator = as_written) -> list[Site]:
    """The user's lines that are running, outermost first."""
    return list(filter(None, (locate(frame, frame.f_lineno) for frame in frames())))[::-1]


def definition(function: object, locate: Locator = as_written) -> Site:
    """Where a function or code object is defined or, if not in a file of the user's, called."""
    code = code_of(function)
    if code and is_user_file(code.co_filename):
        return site_of(code)
    return Site(name_of(function)).called_from(caller(locate))


def parameters_of(code: CodeType | None) -> tuple[str, ...]:
    """Those that a function declares by name, and so without `*args` and `**kwargs`."""
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()


def user_stack(error: BaseException, locate: Locator = as_written) -> list[Site]:
    """The user's lines in a traceback, outermost first."""
    return list(filter(None, (locate(*step) for step in traceback.walk_tb(error.__traceback__))))


def line_text(site: Site | None) -> str:
    """The text of the user's line, or nothing if it has no file."""
    return (
        linecache.getline(site.path, site.line).strip() if site and site.path and site.line else ""
    )


def source_of(function: object) -> str | None:
    """A function's source, from the line that `definition` gives, decorators included.

    `inspect.getsource` first visits every imported module, which takes 50 ms beside an engine. So
    it is only for what `linecache` can't find alone, such as a file in a zip archive.
    """
    if (code := code_of(function)) is None:
        return None
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    try:
        text = "".join(inspect.getblock(lines)) if lines else inspect.getsource(code)
        return textwrap.dedent(text)
    except (OSError, SyntaxError, tokenize.TokenError):  # it has no file, or that has changed
        return None


def tree_of(code: CodeType) -> ast.Module:
    """A function's syntax, numbered by its file's lines. Empty if its source can't be read."""
    with suppress(SyntaxError):  # a lambda's lines needn't be a whole statement
        return ast.increment_lineno(parse_quietly(source_of(code) or ""), code.co_firstlineno - 1)
    return ast.Module([], [])


def report_source(into: Reporter, code: CodeType) -> None:
    """Report a function's source if that is wanted, and tell redaction of its file either way."""
    text = source_of(code) if wanted(Event.SOURCE) else ""
    if text is not None:
        into.source(text, site_of(code))
