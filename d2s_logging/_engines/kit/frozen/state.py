"""Follows a path into the program's state and compares what is there.

It runs none of the user's code, and keeps none of their objects alive.
"""

import enum
import sys
import weakref
from collections import deque
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, Final, NamedTuple

from d2s_logging._engines.kit.changes import shown
from d2s_logging._engines.kit.frozen.statements import Chain, Item

UNKNOWN: Final = object()
"""What is found where a path ends early, or leads through a property."""

_PLAIN: Final = (bool, int, float, complex, str, bytes, type(None))
_CONTAINERS: Final = (list, tuple, dict, set, deque)
_TABLES: Final = ("_parameters", "_buffers", "_sub_layers", "_modules")  # where layers keep theirs
_MOST_ITEMS: Final = 64
_MOST_ELEMENTS: Final = 16_384


class Cell(NamedTuple):
    """The step from a function to one of its closure variables."""

    position: int


class Global(NamedTuple):
    """The step from a function to one of its module's variables."""

    name: str


Steps = tuple["str | Item | Cell | Global", ...]


class Summary(NamedTuple):
    """Enough of a value to tell whether it has changed, and to show it."""

    key: object
    text: str | None  # None for an object that is compared by identity
    strings: tuple[str, ...] = ()  # the run-time strings in the text


def follow(value: Any, steps: Steps | Chain) -> Any:
    """What these steps lead to from a value, or `UNKNOWN`."""
    for step in steps:
        if isinstance(step, str):
            value = _attribute(value, step)
        elif isinstance(step, Global):
            value = value.__globals__.get(step.name, UNKNOWN)
        elif isinstance(step, Cell):
            try:
                value = value.__closure__[step.position].cell_contents
            except ValueError:
                value = UNKNOWN
        else:
            value = _item(value, step.key)
        if value is UNKNOWN:
            break
    return value


def reference(value: object) -> Callable[[], Any] | None:
    """A weak reference, if the value can have one."""
    return weakref.ref(value) if type(value).__weakrefoffset__ else None


def size(value: Any) -> int | None:
    """The length of a built-in container, or of a subclass of one."""
    kind: Any = next((kind for kind in _CONTAINERS if issubclass(type(value), kind)), None)
    return kind and int(kind.__len__(value))


def summarise(value: Any, depth: int = 2) -> Summary | None:
    """None for a value whose change wouldn't show, or might not matter."""
    kind = type(value)
    if kind in _PLAIN:
        strings = (value,) if kind is str else ()
        key = "nan" if kind is float and value != value else value  # 1 and 1.0 give one result
        return Summary(key, shown(value), strings)
    if issubclass(kind, enum.Enum):
        return Summary(id(value), f"{kind.__name__}.{vars(value).get('_name_')}")
    if kind.__module__ == "numpy" and (numpy := sys.modules.get("numpy")):
        if issubclass(kind, numpy.generic):
            return summarise(value.item(), depth)
        if kind is numpy.ndarray and value.size <= _MOST_ELEMENTS and value.dtype.kind in "biufc":
            return Summary((value.shape, hash(value.tobytes())), None)
    elif (count := size(value)) is not None:
        return _summarise_items(value, depth) if depth and count <= _MOST_ITEMS else None
    elif not issubclass(kind, ModuleType | type) and (known := reference(value)):
        if kind is FunctionType:  # the same `def`, run again, gives an equal function
            return Summary(value.__code__, None)
        if any(name in vars(base) for base in kind.__mro__ for name in ("shape", "__call__")):
            return Summary(_Identity(known), None)  # a tensor, or a layer
    return None


class _Identity:
    def __init__(self, known: Callable[[], Any]) -> None:
        self._known = known

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._known() is other._known()


def _summarise_items(container: Any, depth: int) -> Summary | None:
    kind: Any = next(kind for kind in _CONTAINERS if issubclass(type(container), kind))
    items = dict.items(container) if kind is dict else kind.__iter__(container)
    parts = [summarise(item, depth - 1) for item in items]
    if not (known := list(filter(None, parts))) and parts:
        return None
    is_shown = kind in (list, tuple) and len(parts) <= 8 and all(p and p.text for p in parts)
    text = f"[{', '.join(str(part.text) for part in known)}]" if is_shown else None
    return Summary([p and p.key for p in parts], text, sum((part.strings for part in known), ()))


def _attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    bases = (*owner.__mro__, *kind.__mro__) if issubclass(kind, type) else kind.__mro__
    shared = next((vars(base)[name] for base in bases if name in vars(base)), UNKNOWN)
    try:
        if type(shared) is MemberDescriptorType:  # one of `__slots__`
            return shared.__get__(owner)
        own = object.__getattribute__(owner, "__dict__") if _has_plain_dict(kind) else {}
    except (AttributeError, TypeError):
        return UNKNOWN
    if hasattr(type(shared), "__set__"):
        return UNKNOWN
    for table in (own, *(own[table] for table in _TABLES if table in own)):
        if issubclass(type(table), dict) and dict.__contains__(table, name):
            return dict.__getitem__(table, name)
    if shared is UNKNOWN and issubclass(kind, dict):  # a config whose keys are attributes too
        return dict.get(owner, name, UNKNOWN)
    return UNKNOWN if hasattr(type(shared), "__get__") else shared


def _has_plain_dict(kind: type) -> bool:
    is_property = any(isinstance(vars(base).get("__dict__"), property) for base in kind.__mro__)
    return bool(kind.__dictoffset__) and not is_property and not issubclass(kind, type)


def _item(owner: Any, key: Any) -> Any:
    kind = type(owner)
    if issubclass(kind, dict) and type(key) in _PLAIN:
        return dict.get(owner, key, UNKNOWN)
    if kind in (list, tuple) and type(key) is int and -len(owner) <= key < len(owner):
        return owner[key]
    return UNKNOWN
