"""What a trace's arguments were, kept without the arguments, to say why the next one differs."""

import dataclasses
import inspect
from collections.abc import Iterable
from typing import Any, Final

from d2s_logging._engines.kit.changes import Change, shown, strings_in
from d2s_logging._model.fields import Aspect

_DEPTH: Final = 6
_SCALARS: Final = (type(None), bool, int, float, complex, str, bytes)


class Arguments:
    """Holds a `CacheKey`'s parts as text, by subject and aspect, in the order of the parameters."""

    def __init__(self, key: Any) -> None:
        self.frozen: list[str] = []  # tensors that the graph captures instead of taking as inputs
        self.strings: list[str] = []  # held by object arguments
        self._facts: dict[tuple[str, str], str] = {}
        positional = zip(key.function_spec.args_name, key.input_args_with_spec, strict=False)
        keywords = dict(key.input_kwargs_with_spec or {})
        for name, value in (*positional, *keywords.items()):
            self._add(f"argument {name}", value, _DEPTH)
        self._facts["keyword arguments", Aspect.LENGTH] = str(len(keywords))
        if key.class_instance is not None:
            self._facts["self", Aspect.IDENTITY] = str(id(key.class_instance))
        subject = "training" if key.class_instance is None else "self.training"
        self._facts[subject, Aspect.MODE] = "train" if key.kwargs.get("is_train") else "eval"

    def change_from(self, earlier: Iterable["Arguments"]) -> Change | None:
        """The first difference from the most similar trace; of equals, the latest."""
        found = [self._differences(other) for other in earlier]
        nearest: list[Change] = min(reversed(found), key=len, default=[])
        return nearest[0] if nearest else None

    def _differences(self, other: "Arguments") -> list[Change]:
        changes = []
        for (subject, aspect), after in self._facts.items():
            before = other._facts.get((subject, aspect), after)
            if before != after:
                sides = () if aspect == Aspect.IDENTITY else (before, after)
                changes.append(Change(subject, aspect, *sides))
        return changes

    def _add(self, subject: str, value: Any, depth: int) -> None:
        import paddle

        kind = type(value)
        is_spec = issubclass(kind, paddle.static.InputSpec)
        self._facts[subject, Aspect.TYPE] = "Tensor" if is_spec else kind.__name__
        if is_spec:
            dtype = str(value.dtype).rpartition(".")[2].lower()
            self._facts[subject, Aspect.SHAPE] = str(list(value.shape))
            self._facts[subject, Aspect.DTYPE] = dtype
            self._facts[f"{subject}.stop_gradient", Aspect.VALUE] = str(value.stop_gradient)
        elif kind in _SCALARS:
            self._facts[subject, Aspect.VALUE] = shown(value)
        elif issubclass(kind, paddle.Tensor):
            self._facts[subject, Aspect.IDENTITY] = str(id(value))
            self.frozen.append(subject)
        elif depth and issubclass(kind, list | tuple | dict):
            self._facts[subject, Aspect.LENGTH] = str(len(value))
            if issubclass(kind, dict):
                # Items go by position: a key is a run-time value, and a subject is never masked.
                self._facts[f"{subject} (keys)", Aspect.VALUE] = f"[{', '.join(map(shown, value))}]"
                for index, item in enumerate(value.values()):
                    self._add(f"{subject} (item {index})", item, depth - 1)
            else:
                for index, item in enumerate(value):
                    self._add(f"{subject}[{index}]", item, depth - 1)
        elif depth and dataclasses.is_dataclass(kind):
            for name, item in _attributes(value).items():
                self._add(f"{subject}.{name}", item, depth - 1)
                self.strings += strings_in(item)
        else:
            self._facts[subject, Aspect.IDENTITY] = str(id(value))
            if not issubclass(kind, paddle.nn.Layer):  # whose parameters stay live
                self._search(subject, value, 2)

    def _search(self, subject: str, holder: Any, depth: int) -> None:
        import paddle

        for name, item in _attributes(holder).items():
            self.strings += strings_in(item)
            kind = type(item)
            held = item.values() if kind is dict else item if kind in (list, tuple) else [item]
            if any(type(one) is paddle.Tensor for one in held):
                self.frozen.append(f"{subject}.{name}")
            elif depth > 1 and not issubclass(kind, paddle.nn.Layer):
                self._search(f"{subject}.{name}", item, depth - 1)


def _attributes(value: Any) -> dict[str, Any]:
    """Without running the object's own `__getattr__` or properties."""
    if inspect.isroutine(value) or issubclass(type(value), type | type(inspect)):
        return {}
    found = {}
    for name, slot in vars(type(value)).items():
        if inspect.ismemberdescriptor(slot):
            try:
                found[name] = slot.__get__(value)
            except AttributeError:
                continue
    try:
        return found | dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return found
