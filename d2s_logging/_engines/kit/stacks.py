"""Reads the stacks that engines keep as text, whose functions have bare names such as `forward`."""

import ast
import functools
import linecache
import re
from collections.abc import Iterable
from typing import Final

from d2s_logging._core.code import Site, parse_quietly
from d2s_logging._engines.kit.places import is_user_file

_FRAME: Final = re.compile(r'^\s*File "(.+)", line (\d+), in (\S+)', re.MULTILINE)


def sites_in(text: str) -> list[Site]:
    """The user's lines in a printed stack, outermost first."""
    return sites_of((path, int(line)) for path, line, _ in _FRAME.findall(text))


def sites_of(entries: Iterable[tuple[str, int]]) -> list[Site]:
    """The user's among these files and lines, each with its function's full name."""
    return [_site(path, line) for path, line in entries if is_user_file(path)]


def _site(path: str, line: int) -> Site:
    around = [f for f in _functions("".join(linecache.getlines(path))) if f[0] <= line <= f[1]]
    if not around:
        return Site("<module>", path, line)
    first, _, name = max(around)
    return Site(name, path, line, (path, first))


@functools.lru_cache(16)
def _functions(source: str) -> list[tuple[int, int, str]]:
    """The first line, last line and name of each function in a file."""
    try:
        pending: list[tuple[ast.AST, str]] = [(parse_quietly(source), "")]
    except SyntaxError:  # the file has changed
        return []
    found = []
    while pending:
        node, prefix = pending.pop()
        if isinstance(node, ast.ClassDef):
            prefix += f"{node.name}."
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            name = prefix + getattr(node, "name", "<lambda>")
            found.append((first, node.end_lineno or first, name))
            prefix = ""
        pending += [(child, prefix) for child in ast.iter_child_nodes(node)]
    return found
