"""From a line of Paddle's generated files back to the user's.

Paddle rewrites a source text once, and its map names the first function that had that text. So
each generated file is noted here with the function that it was really made for.
"""

import ast
import functools
import inspect
import itertools
import linecache
import re
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any, Final, NamedTuple

from d2s_logging._core.code import Site, name_of
from d2s_logging._engines.kit.places import frames, is_user_file

_DEF: Final = re.compile(r"\s*(async\s+)?def\s")
_CALL: Final = re.compile(r"(_jst\.(Call|Ld)\()+(?!_jst)\w+\)*(\.\w+\)*)*(?=\(|$)")


class Origin(NamedTuple):
    site: Site  # of the function's `def`
    twin: tuple[str, int]  # where Paddle's map puts that `def`
    version: int  # of the function, which a notebook or a reload can define again


class Call(NamedTuple):
    line: int
    name: str


_origins: Final[dict[str, Origin]] = {}


def note(original: CodeType, generated: CodeType) -> Origin | None:
    first = _info(generated.co_filename, generated.co_firstlineno)
    if first is None:
        return None
    path, lines = original.co_filename, linecache.getlines(original.co_filename)
    below = itertools.islice(enumerate(lines, 1), original.co_firstlineno - 1, None)
    line = next((number for number, text in below if _DEF.match(text)), original.co_firstlineno)
    origin = Origin(
        Site(name_of(original), path, line), first.location.line_location, hash(original)
    )
    _origins[generated.co_filename] = origin
    return origin


def is_generated(path: str) -> bool:
    return "to_static_tmp" in path


def original_site(path: str, line: int, function: str) -> Site | None:
    """Also for code that isn't the user's; None for a generated line with no origin."""
    if not is_generated(path):
        return Site(function, path, line)
    # Paddle's own statements have no origin, and belong to the user's statement above them.
    info = next(filter(None, (_info(path, above) for above in range(line, 0, -1))), None)
    if info is None:
        return None
    if (origin := _origins.get(path)) is None:
        return Site(info.function_name, *info.location.line_location)
    outer = origin.site
    if "_decoedby_" in linecache.getline(path, line):  # it applies the function's decorators
        return outer
    name = outer.function if str(outer.function).endswith(info.function_name) else None
    shift = (outer.line or 0) - origin.twin[1]
    return Site(name or info.function_name, outer.path, info.location.lineno + shift)


def user_sites(steps: Iterable[tuple[CodeType, int, int]]) -> Iterator[tuple[Site, str | None]]:
    """Each step is code, a line and an instruction. Gives the user's, and what each calls."""
    for code, line, instruction in steps:
        site = original_site(code.co_filename, line, name_of(code))
        if not (site and site.path and is_user_file(site.path)):
            continue
        origin, name = _origins.get(code.co_filename), None
        if origin and (name := _called_at(code, instruction)):
            # The map knows only where a statement starts, and a call can be lines below that.
            lines = (call.line for call in calls_in(origin) if call.name == name)
            site = site._replace(line=next((n for n in lines if n >= (site.line or 0)), site.line))
        yield site, name


def call() -> tuple[Site, str | None]:
    """The innermost line of the user's that is running, converted or not, and what it calls."""
    steps = ((frame.f_code, frame.f_lineno, frame.f_lasti) for frame in frames())
    return next(user_sites(steps), (Site(), None))


def caller() -> Site:
    return call()[0]


def _called_at(code: CodeType, instruction: int) -> str | None:
    """`self.linear`, from `_jst.Call(_jst.Ld(_jst.Ld(self).linear))(x)`."""
    line, _, start, end = next(itertools.islice(code.co_positions(), instruction // 2, None))
    text = linecache.getline(code.co_filename, line or 0).encode()[start:end].decode()
    match = _CALL.match(text)
    return re.sub(r"_jst\.(Call|Ld)\(|\)", "", match[0]) if match else None


def own_place(site: Site, function: CodeType) -> Site:
    """A place that Paddle gave for a line of `function`, which may be in its twin."""
    for origin in _origins.values():
        mine, (path, line) = origin.site, origin.twin
        if (mine.path, mine.function) == (function.co_filename, name_of(function)):
            last = max(end for _, end, _, _ in function.co_positions() if end)
            moved = (site.line or 0) - line + (mine.line or 0)
            if site.path == path and (mine.line or 0) <= moved <= last:
                return Site(mine.function, mine.path, moved)
    return site


def dotted(node: Any) -> str | None:
    """`paddle.nn.functional.relu`. Any other expression could hold a literal."""
    if attribute := getattr(node, "attr", None):
        owner = dotted(node.value)
        return owner and f"{owner}.{attribute}"
    return getattr(node, "id", None)


@functools.lru_cache(256)
def calls_in(origin: Origin) -> list[Call]:
    """The calls of a name in a function, read from its source: the passes lose their lines."""
    function = origin.site
    block = inspect.getblock(linecache.getlines(function.path or "")[(function.line or 1) - 1 :])
    indented = "".join(block[:1]).startswith((" ", "\t"))
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse("if 1:\n" * indented + "".join(block))
    shift = (function.line or 1) - 1 - indented
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return sorted(Call(node.lineno + shift, name) for node in calls if (name := dotted(node.func)))


def _info(path: str, line: int) -> Any:
    from paddle.jit.dy2static.origin_info import global_origin_info_map

    return global_origin_info_map.get((path, line))
