"""Code as a transformer hands it over, and the names and places of callables."""

import ast
import functools
import inspect
import re
import sys
import warnings
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from d2s_logging._compat import qualified_name
from d2s_logging._core.paths import module_of
from d2s_logging._model.fields import Fields, Key

Code = str | ast.AST | Callable[[], "str | ast.AST"]
"""Text, an `ast` or `gast` tree, or a callable that gives one when it is needed."""

_QUIET = ("ignore", None, Warning, re.compile("<d2s>"), 0)


class Site(NamedTuple):
    """A place in the user's code, as far as it is known."""

    function: str | None = None
    path: str | None = None
    line: int | None = None
    defined: tuple[str, int] | None = None  # the file and first line of `function`

    def fields(self) -> Fields:
        """The keys of a record at this place."""
        fields = {Key.FUNCTION: self.function, Key.FILE: self.path, Key.LINE: self.line}
        if self.defined:
            fields[Key.DEFINITION_FILE], fields[Key.DEFINITION_LINE] = self.defined
            fields[Key.MODULE] = module_of(self.defined[0])
        return {key: value for key, value in fields.items() if value is not None}

    def at(self, place: "Site | None") -> "Site":
        """This site, with the parts that `place` knows in place of its own."""
        if place is None:
            return self
        owner = self if place.function in (None, self.function) and not place.defined else place
        line = self.line if place.line is None else place.line
        return Site(owner.function, place.path or self.path, line, owner.defined)

    def called_from(self, call: "Site") -> "Site":
        """This site's function, at the line that calls it."""
        return self._replace(path=call.path, line=call.line)


def site_of(code: CodeType, line: int | None = None) -> Site:
    """A line of a function, by default its first."""
    start = code.co_firstlineno
    return Site(name_of(code), code.co_filename, line or start, (code.co_filename, start))


def render(code: Code) -> str:
    """The code as text. A tree is left as it was."""
    if callable(code):
        code = code()
    if isinstance(code, str):
        return code
    # Each engine has a gast of its own, so ask the package that this tree is from.
    package = sys.modules.get(type(code).__module__.rpartition(".")[0])
    if package and hasattr(package, "gast_to_ast"):
        return ast.unparse(ast.fix_missing_locations(package.gast_to_ast(code)))
    if not isinstance(code, ast.AST):
        raise TypeError(f"code must be a string or a syntax tree, not {type(code).__name__}")
    try:
        return ast.unparse(code)
    except AttributeError:  # new nodes have no line numbers yet
        return ast.unparse(ast.fix_missing_locations(_copy(code)))


def parse_quietly(source: str) -> ast.Module:
    """Parse the user's source without repeating Python's warnings about it.

    `warnings.catch_warnings` won't do: it makes each once-only warning of the program's show again.
    """
    filters: Any = warnings.filters
    filters.insert(0, _QUIET)
    try:
        return ast.parse(source, "<d2s>")
    finally:
        filters.remove(_QUIET)


def _copy(part: Any) -> Any:
    """Only the syntax: a transformer may have hung anything on a node, a module for one."""
    if isinstance(part, ast.AST):
        names = (name for name in type(part)._fields if hasattr(part, name))
        return type(part)(**{name: _copy(getattr(part, name)) for name in names})
    return [*map(_copy, part)] if isinstance(part, list) else part


def outline(tree: ast.AST) -> list[object]:
    """Equal for trees that are the same, at a fraction of the cost of rendering them."""
    parts: list[Any] = [tree]
    for index, part in enumerate(parts):  # which grows as it is read
        if isinstance(part, ast.AST):
            parts[index] = type(part)
            parts += [getattr(part, name, None) for name in part._fields]
        elif type(part) is list:
            parts[index] = len(part)
            parts += part
        elif part is not None and type(part) is not str:
            parts[index] = (type(part), part)  # 1, 1.0 and True are equal
    return parts


def name_of(target: Any) -> str:
    """`Net.forward`. Never a repr: that is the user's code, and shows the user's values."""
    if isinstance(target, str):
        return target
    while isinstance(target, functools.partial):
        target = target.func
    if isinstance(target, CodeType):
        name = qualified_name(target)
    elif inspect.isroutine(target) or inspect.isclass(target):
        name = str(getattr(target, "__qualname__", type(target).__qualname__))
    else:
        name = type(target).__qualname__
    return name.rpartition("<locals>.")[2]


def code_of(target: Any) -> CodeType | None:
    """The code that the user wrote for a function, under its decorators and partials."""
    for _ in range(100):  # `__wrapped__` can form a loop
        if isinstance(target, functools.partial):
            target = target.func
        elif inspect.ismethod(target):
            target = target.__func__
        elif inspect.isroutine(target) and hasattr(target, "__wrapped__"):
            target = target.__wrapped__
        else:
            break
    if inspect.isfunction(target):
        return target.__code__
    return target if isinstance(target, CodeType) else None
