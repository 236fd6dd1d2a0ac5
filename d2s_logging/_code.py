"""Code as a transformer hands it over, and the names and places of callables."""

import ast
import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from d2s_logging._events import Fields, Key

Code = str | ast.AST | Callable[[], "str | ast.AST"]
"""Text, an `ast` or `gast` tree, or a callable that gives one when it is needed."""


class Site(NamedTuple):
    """A place in the user's code, as far as it is known."""

    function: str | None = None
    path: str | None = None
    line: int | None = None

    def fields(self) -> Fields:
        fields = {Key.FUNCTION: self.function, Key.FILE: self.path, Key.LINE: self.line}
        if None not in self:
            return fields
        return {key: value for key, value in fields.items() if value is not None}


def render(code: Code) -> str:
    """The tree is left as it was."""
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


def _copy(part: Any) -> Any:
    """Only the syntax: a transformer may have hung anything on a node, a module for one."""
    if isinstance(part, ast.AST):
        return type(part)(**{name: _copy(value) for name, value in ast.iter_fields(part)})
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
        name = target.co_qualname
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
