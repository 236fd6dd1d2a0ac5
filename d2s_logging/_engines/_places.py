"""Finds the user's own lines among an engine's frames."""

import functools
import inspect
import linecache
import re
import sys
import textwrap
import tokenize
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Final

from d2s_logging._code import Site, code_of, name_of
from d2s_logging._conversion import Reporter
from d2s_logging._emit import wanted
from d2s_logging._events import Event

# The engines, this package, and what they run on. Any other library may hold the user's model.
_NOT_THE_USERS: Final = (
    *("paddle", "torch", "functorch", "tensorflow", "keras", "tf_keras", "malt"),
    *("numpy", "wrapt", "decorator", "typing_extensions", "sympy", "d2s_logging"),
)
_STANDARD: Final = inspect.__file__.removesuffix("inspect.py")
_TYPED_IN: Final = ("<ipython-input", "<python-input", "<doctest", "<stdin>")
_GENERATED: Final = re.compile(r"[/\\](to_static_tmp[/\\]|__autograph_generated_|torchinductor_)")


def is_user_file(path: str) -> bool:
    return _is_user_file(path, len(sys.modules))  # an engine's folder is known once it's imported


@functools.lru_cache(4096)
def _is_user_file(path: str, imported: int) -> bool:
    if path.startswith("<"):
        return path.startswith(_TYPED_IN)
    if _GENERATED.search(path) or path.startswith(_folders(imported)):
        return False
    return not path.startswith(_STANDARD) or "-packages" in path


@functools.lru_cache(1)
def _folders(imported: int) -> tuple[str, ...]:
    files = (getattr(sys.modules.get(name), "__file__", None) for name in _NOT_THE_USERS)
    return tuple(file.removesuffix("__init__.py") for file in files if file)


def site_of(code: CodeType, line: int | None = None) -> Site:
    return Site(name_of(code), code.co_filename, line or code.co_firstlineno)


def frames() -> Iterator[FrameType]:
    """This thread's frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def caller() -> Site:
    """The innermost line of the user's that is running."""
    for frame in frames():
        if is_user_file(frame.f_code.co_filename):
            return site_of(frame.f_code, frame.f_lineno)
    return Site()


def definition(function: object) -> Site:
    """Where a function or code object is defined or, if not in a file of the user's, called."""
    code = code_of(function)
    if code and is_user_file(code.co_filename):
        return site_of(code)
    return caller()._replace(function=name_of(function))


def user_stack(error: BaseException) -> list[Site]:
    """The user's lines in a traceback, outermost first."""
    return [
        site_of(frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_user_file(frame.f_code.co_filename)
    ]


def source_of(function: object) -> str | None:
    """From the line that `definition` gives, decorators included.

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


def report_source(into: Reporter, code: CodeType) -> None:
    """It is read only if it is wanted. Redaction is told of the file either way."""
    text = source_of(code) if wanted(Event.SOURCE) else ""
    if text is not None:
        into.source(text, site_of(code))
