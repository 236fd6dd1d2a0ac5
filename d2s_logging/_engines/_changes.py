"""What changed between two calls of a compiled function, in the same words for every engine."""

import itertools
from collections.abc import Iterator
from typing import Final, NamedTuple

from d2s_logging._code import Site
from d2s_logging._conversion import Reporter
from d2s_logging._events import Aspect, Event, Fields, Key, Reason

_REASONS: Final = {
    Aspect.SHAPE: Reason.SHAPE_CHANGED,
    Aspect.DTYPE: Reason.DTYPE_CHANGED,
    Aspect.MODE: Reason.GLOBAL_STATE_CHANGED,
}
_MOST_ITEMS: Final = 1000


class Change(NamedTuple):
    """`Change("argument x", Aspect.SHAPE, "[3]", "[5]")`. Give a VALUE through `shown`."""

    subject: str
    aspect: str
    before: str | None = None
    after: str | None = None
    is_global: bool = False  # the subject is not, and isn't reached from, an argument

    def report(self, reporter: Reporter, call: Site, text: str | None = None) -> None:
        otherwise = Reason.GLOBAL_STATE_CHANGED if self.is_global else Reason.ARGUMENT_CHANGED
        keys = (Key.CHANGE_SUBJECT, Key.CHANGE_ASPECT, Key.CHANGE_BEFORE, Key.CHANGE_AFTER)
        fields: Fields = {key: value for key, value in zip(keys, self, strict=False) if value}
        reporter.report(Event.RECOMPILED, call, _REASONS.get(self.aspect, otherwise), text, fields)


def shown(value: object) -> str:
    """A Python value for a record, without running the user's `__repr__`."""
    if value is None or type(value) in (bool, float, complex, str, bytes):
        return repr(value)
    if type(value) is int and value.bit_length() < 256:
        return repr(value)
    return f"<{type(value).__name__}>"


def strings_in(value: object, depth: int = 4) -> Iterator[str]:
    """The run-time strings in a call's arguments, for `Reporter.hide`."""
    kind = type(value)
    if isinstance(value, str) and issubclass(kind, str):
        yield str.__str__(value)
    elif isinstance(value, bytes) and issubclass(kind, bytes):
        yield value.decode(errors="replace")
    elif depth and issubclass(kind, dict | list | tuple | set | frozenset):
        items = dict.values(value) if isinstance(value, dict) else value
        for item in itertools.islice(items, _MOST_ITEMS):  # type: ignore[call-overload]
            yield from strings_in(item, depth - 1)
