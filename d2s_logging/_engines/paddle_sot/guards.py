"""Why a frame is translated again: the clause of an earlier guard that the new frame fails.

A guard is Python text such as `frame.f_locals['x'].shape[0] == 3 and ...`. Running it would run
the user's `__eq__` and properties once more, so it is only read.
"""

import ast
import contextlib
import copy
from ast import Attribute, Call, Compare, Constant, Eq, Name, Subscript
from types import MethodType
from typing import Any, Final, NamedTuple

from d2s_logging._core.runtime import wanted
from d2s_logging._engines.kit.changes import Change, shown, strings_in
from d2s_logging._engines.paddle_sot import lines
from d2s_logging._engines.paddle_sot.paths import Paths
from d2s_logging._engines.paddle_sot.state import Translation, Version
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Aspect
from d2s_logging._model.reasons import Reason

_SCALARS: Final = (type(None), bool, int, float, complex, str, bytes)
_TYPE_NAMES: Final = {id(kind): kind.__name__ for kind in (*_SCALARS, list, tuple, dict, slice)}
_MODES: Final = {True: "train", False: "eval"}
# What explains most comes first: a change of mode also changes `stop_gradient`, for example.
_TELLING: Final = [Aspect.MODE, Aspect.TYPE, Aspect.LENGTH, Aspect.SHAPE, Aspect.DTYPE]


class _Difference(NamedTuple):
    path: ast.expr
    aspect: str
    before: str | None = None
    after: str | None = None

    def rank(self) -> tuple[int, int]:
        order = len(_TELLING) + (getattr(self.path, "attr", None) == "stop_gradient")
        if self.aspect in _TELLING:
            order = _TELLING.index(self.aspect)
        return order, len(ast.unparse(self.path))


def report_recompile(
    translation: Translation, frame: Any, earlier: list[Version], training: bool | None
) -> None:
    """Against the most similar of the earlier versions; of equals, the latest."""
    if not (earlier and wanted(Event.RECOMPILED)):
        return
    call, paths = lines.call_of(frame.f_code), Paths(frame)
    found = [(_Guard(each.guard(), paths).differences(), each) for each in reversed(earlier)]
    if not (found := [pair for pair in found if pair[0]]):
        translation.report(Event.RECOMPILED, call, Reason.OTHER, "no earlier guard fits this call")
        return
    differences, version = min(found, key=lambda pair: len(pair[0]))
    path, aspect, before, after = min(differences, key=_Difference.rank)
    (subject, is_global, keys), text = paths.subject(path), None
    if aspect == Aspect.MODE and version.training != training:
        subject = "self.training"  # Paddle may guard only the sublayers
    elif keys:  # values, which a subject may not hold
        text = f"the key is {', '.join(map(shown, keys))}"
        translation.hide(set(strings_in(keys)) - set(strings_in(frame.f_code.co_consts)))
    Change(subject, aspect, before, after, is_global).report(translation, call, text)


class _Guard:
    def __init__(self, guard: Any, paths: Paths) -> None:
        self._paths, self._names = paths, guard.__globals__
        self._shapes: dict[str, list[int]] = {}  # -1 stands for any size
        text = getattr(guard, "inlined_expr", "").removeprefix("lambda frame: ") or "True"
        tree = ast.parse(text, mode="eval").body
        self._clauses = tree.values if isinstance(tree, ast.BoolOp) else [tree]

    def differences(self) -> list[_Difference]:
        """Those of an object that was replaced are only its replacement."""
        for clause in self._clauses:
            match clause:
                case Compare(Call(Name("len"), [Attribute(path, "shape")]), _, [Constant(int(n))]):
                    self._shapes.setdefault(ast.unparse(path), [-1] * n)
                case Compare(
                    Subscript(Attribute(path, "shape"), Constant(int(axis))),
                    [Eq()],
                    [Constant(int(n))],
                ):
                    with contextlib.suppress(LookupError):
                        self._shapes[ast.unparse(path)][axis] = n
        found: dict[tuple[str, str], _Difference] = {}
        for clause in self._clauses:
            with contextlib.suppress(LookupError):  # what was there is gone; another clause says so
                if difference := self._difference(clause):
                    found.setdefault((ast.unparse(difference.path), difference.aspect), difference)
        replaced = [key for key in found if key[1] in (Aspect.TYPE, Aspect.IDENTITY)]
        for name, aspect in replaced:
            if (whole := found.get((name, aspect))) is not None:
                inside = (f"{name}.", f"{name}[")
                found = {k: v for k, v in found.items() if not f"{k[0]}.".startswith(inside)}
                found[name, aspect] = whole
        return list(found.values())

    def _difference(self, clause: ast.expr) -> _Difference | None:
        value = self._paths.value
        match clause:
            case Compare(Call(Name("len"), [Attribute(path, "shape")])):
                return self._shape(path)
            case Compare(Subscript(Attribute(_, "shape")), [Eq()], [Constant()]):
                pass  # compared as a whole
            case Compare(Attribute(path, "dtype"), [Eq()], [dtype]):
                return _unlike(path, Aspect.DTYPE, _dtype_in(dtype), _dtype(value(clause.left)))
            case Compare(Attribute(_, "training") as path, [Eq()], [Constant(bool(before))]):
                return _unlike(path, Aspect.MODE, _MODES[before], _MODES[value(path) is True])
            case Compare(Call(Name("id"), [Call(Name("type"), [path])]), _, [Constant(int(known))]):
                if id(kind := type(value(path))) != known:
                    return _Difference(path, Aspect.TYPE, _TYPE_NAMES.get(known), kind.__name__)
            case Compare(Call(Name("id"), [path]), _, [Constant(known)]):
                return None if id(value(path)) == known else _Difference(path, Aspect.IDENTITY)
            case Compare(Call(Name("len"), [path]), _, [Constant(length)]):
                return _unlike(path, Aspect.LENGTH, str(length), str(self._paths.length(path)))
            case Compare(path, [Eq()], [Name(name)]):
                return _other_object(path, self._names[name], value(path))
            case Compare(path, [Eq()], [Call(Name(name), [])]):  # a weak reference to a function
                return _other_object(path, self._names[name](), value(path))
            case Compare(path, [Eq()], [Attribute(Name(), member)]):  # of an enum
                return _unlike(path, Aspect.VALUE, member, value(Attribute(path, "_name_")))
            case Compare(path, [Eq()], [expected]) if isinstance(
                path, Attribute | Subscript
            ) and not _reads_frame(expected):
                return self._value(path, expected)
            case _:
                return self._constraint(clause)
        return None

    def _shape(self, path: ast.expr) -> _Difference | None:
        import numpy
        import paddle

        if not issubclass(kind := type(self._paths.value(path)), paddle.Tensor | numpy.ndarray):
            return _Difference(path, Aspect.TYPE, "Tensor", kind.__name__)
        before = self._shapes[ast.unparse(path)]
        after = list(self._paths.value(Attribute(path, "shape")))
        if len(before) == len(after) and all(
            old == new or (old < 0 < new) for old, new in zip(before, after, strict=True)
        ):
            return None
        return _Difference(path, Aspect.SHAPE, str(before), str(after))

    def _value(self, path: ast.expr, expected: ast.expr) -> _Difference | None:
        import numpy

        after = self._paths.value(path)
        if issubclass(type(after), numpy.generic):
            after, expected = after.item(), next(iter(getattr(expected, "args", ())), expected)
        try:
            before = ast.literal_eval(expected)
        except ValueError:
            return None
        return _unlike(path, Aspect.VALUE, shown(before), shown(after))

    def _constraint(self, clause: ast.expr) -> _Difference | None:
        """A test that the code made on a size or an int that had become symbolic."""
        numbers = _Numbers(self._paths)
        test = ast.fix_missing_locations(ast.Expression(numbers.visit(copy.deepcopy(clause))))
        with contextlib.suppress(ArithmeticError):
            if numbers.first and not eval(compile(test, "<guard>", "eval"), {"__builtins__": {}}):
                path, number = numbers.first
                match path:
                    case Subscript(Attribute(tensor, "shape")):
                        before = self._shapes[ast.unparse(tensor)]
                        after = list(self._paths.value(path.value))
                        return _Difference(tensor, Aspect.SHAPE, str(before), str(after))
                return _Difference(path, Aspect.VALUE, None, shown(number))
        return None


class _Numbers(ast.NodeTransformer):
    """Leaves only arithmetic on ints, or raises LookupError."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self.first: tuple[ast.expr, int] | None = None

    def visit(self, node: ast.AST) -> Any:
        match node:
            case Call(Name("bool"), [test]):
                return self.visit(test)
        if isinstance(node, Name | Attribute | Subscript | Call):
            if type(number := self._paths.value(node)) is not int:
                raise LookupError
            self.first = self.first or (node, number)
            return Constant(number)
        return self.generic_visit(node)


def _reads_frame(expression: ast.expr) -> bool:
    return any(isinstance(node, Name) and node.id == "frame" for node in ast.walk(expression))


def _unlike(path: ast.expr, aspect: str, before: str, after: str | None) -> _Difference | None:
    return None if before == after else _Difference(path, aspect, before, after)


def _other_object(path: ast.expr, before: object, after: object) -> _Difference | None:
    """A method is bound anew each time; its `==` compares identities."""
    is_same = before is after or (type(before) is type(after) is MethodType and before == after)
    return None if is_same else _Difference(path, Aspect.IDENTITY)


def _dtype_in(expression: ast.expr) -> str:
    """`paddle.core.DataType(10)` or `np.float32`."""
    import paddle

    match expression:
        case Call(Attribute(_, "DataType"), [Constant(number)]):
            return _dtype(paddle.core.DataType(number))
        case Attribute(_, name):
            return name
    raise LookupError


def _dtype(dtype: object) -> str:
    return str(dtype).rpartition(".")[2].lower()
