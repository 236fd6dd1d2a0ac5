"""A guard's path into a frame, such as `frame.f_locals['self']._sub_layers['fc']`.

Gives its value without running the user's code, and its name as the user would write it.
"""

import ast
import inspect
from ast import Attribute, Constant, Name, Subscript
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Final, NamedTuple

from d2s_logging._engines.paddle_sot import lines
from d2s_logging._engines.paddle_sot.state import attributes

_BUILT_IN: Final = (FunctionType, GetSetDescriptorType, MemberDescriptorType)
_HOLDERS: Final = ("_sub_layers", "_parameters", "_buffers")  # of what a layer's attributes give
_CONTAINERS: Final = (dict, list, tuple)


class Subject(NamedTuple):
    name: str
    is_global: bool = False
    keys: tuple[object, ...] = ()  # those that the name leaves out

    def then(self, step: str, *keys: object) -> "Subject":
        return Subject(self.name + step, self.is_global, (*self.keys, *keys))


class Paths:
    def __init__(self, frame: Any) -> None:
        self._code = frame.f_code
        self._spaces = {"f_locals": frame.f_locals, "f_globals": frame.f_globals}

    def value(self, path: ast.expr) -> Any:
        """Raises LookupError for what is missing, or can't be read safely."""
        match path:
            case Attribute(Name("frame"), space):
                return self._spaces[space]
            case Attribute(owner, name):
                return _attribute(self.value(owner), name)
            case Subscript(owner, Constant() | ast.UnaryOp() as key):
                return _item(self.value(owner), ast.literal_eval(key))
        raise LookupError

    def length(self, path: ast.expr) -> int:
        container = self.value(path)
        container = attributes(container).get("_sub_layers", container)
        for kind in _CONTAINERS:
            if issubclass(type(container), kind):
                return kind.__len__(container)
        raise LookupError

    def subject(self, path: ast.expr) -> Subject:
        match path:
            case Subscript(Attribute(_, "f_globals" | "__globals__"), Constant(name)):
                return Subject(f"global {name!s}", is_global=True)
            case Subscript(Attribute(Name("frame")), Constant(str(name))):
                return self._local(name)
            case Attribute(Subscript(Attribute(owner, "__closure__"), Constant(int(at)))):
                name = self.value(owner).__code__.co_freevars[at]
                return Subject(f"closure variable {name}", is_global=True)
            case Subscript(Attribute(owner, holder), Constant(name)) if holder in _HOLDERS:
                return self.subject(owner).then(f".{name!s}")
            case Attribute(owner, name):
                return self.subject(owner).then("" if name.startswith("__") else f".{name}")
            case Subscript(owner, key):
                index, outer = ast.literal_eval(key), self.subject(owner)
                if outer.name == f"argument {self._keywords()}" and isinstance(index, str):
                    return Subject(f"argument {index}")
                if issubclass(type(self.value(owner)), dict):
                    return outer.then("[...]", index)
                return outer.then(f"[{index}]")
        raise LookupError

    def _local(self, name: str) -> Subject:
        if name == "self":
            return Subject(name)
        if name in self._code.co_freevars:
            return Subject(f"closure variable {name}", is_global=True)
        if not lines.is_resumed(self._code):
            return Subject(f"argument {name}")
        return Subject("the value at the break" if "_stack_" in name else f"variable {name}")

    def _keywords(self) -> str | None:
        """The name of the `**` parameter."""
        return inspect.getargs(self._code).varkw


def _attribute(owner: Any, name: str) -> Any:
    try:
        found = inspect.getattr_static(owner, name)
        if type(found) in _BUILT_IN and name not in attributes(owner):
            return found.__get__(owner)
    except (AttributeError, TypeError, ValueError):
        held = attributes(owner)
        return {key: item for holder in _HOLDERS for key, item in held.get(holder, {}).items()}[
            name
        ]
    if hasattr(type(found), "__get__") and name not in attributes(owner):
        raise LookupError
    return found


def _item(container: Any, key: Any) -> Any:
    if (layers := attributes(container).get("_sub_layers")) is not None:
        container = list(layers.values()) if type(key) is int else layers
    if issubclass(type(container), dict):
        if not dict.__contains__(container, key):  # a subclass's `__missing__` is the user's code
            raise LookupError
        return dict.get(container, key)
    for kind in (list, tuple):
        if issubclass(type(container), kind) and type(key) is int:
            return kind.__getitem__(container, key)
    raise LookupError
