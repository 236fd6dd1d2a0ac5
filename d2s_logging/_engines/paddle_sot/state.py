"""What this adapter's hooks tell each other. SOT keeps one simulation for the whole process."""

from collections.abc import Iterator
from types import CodeType
from typing import Any, Final, NamedTuple
from weakref import ref

from d2s_logging._core.code import Site
from d2s_logging._core.conversion import Conversion, current
from d2s_logging._engines.kit.changes import strings_in
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.paddle_sot import lines
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Fields
from d2s_logging._model.reasons import Reason

ENGINE: Final = "paddle.sot"

_OBJECTS: Final = {"ObjectVariable", "DataClassInstanceVariable"}


class Cause(NamedTuple):
    """Why a graph ends, and where."""

    site: Site
    reason: Reason
    text: str
    hint: str | None = None


class Version(NamedTuple):
    """One translation of a frame, as long as Paddle's cache has it."""

    guard: ref[Any]
    layer: int | None  # the id of `self`
    training: bool | None


class Translation(Conversion):
    """SOT is translating one frame: a function, or the rest of one after a break."""

    def __init__(self, site: Site, start: Site, followed: bool) -> None:
        super().__init__(ENGINE, site)
        self.start = start  # where this frame's graph begins
        self.followed = followed  # if not, it is a library's frame that a break exposed
        self.cause: Cause | None = None
        self.stack: list[Site] = []  # where the simulation stopped, if it did
        self.variables: list[Any] = []

    def line(self) -> Site:
        """The user's innermost line that is being simulated."""
        return (lines.simulated(self.site) or [self.start])[-1]

    def finding(
        self, event: Event, site: Site, reason: Reason | None, text: str | None, fields: Fields
    ) -> None:
        stories.setdefault(self.site, {})[event, site, reason] = fields
        self.report(event, site, reason, text, fields)

    def hide_values(self) -> None:
        """Hide the strings that the simulation has met so far, apart from the code's own."""
        variables, self.variables = self.variables, []
        for variable in variables:
            self.hide(_run_time_strings(variable))


versions: Final[dict[tuple[Site, CodeType], list[Version]]] = {}
stories: Final[dict[Site, dict[tuple[Event, Site, Reason | None], Fields]]] = {}
"""Each function's findings, for a function with the same code that Paddle's cache then serves."""
translated: Final[dict[Site, tuple[int, int]]] = {}  # in which call, most recently
called: Final[dict[int, ref[Any]]] = {}  # by id, the functions whose first call is over


def forget() -> None:
    for known in (versions, stories, called, translated):
        known.clear()


def translation() -> Translation | None:
    conversion = current(ENGINE)
    return conversion if isinstance(conversion, Translation) else None


def note_variable(variable: Any, *args: Any, **kwargs: Any) -> Watch:
    if running := translation():
        running.variables.append(variable)
    return
    yield


def attributes(value: object) -> dict[str, Any]:
    """Without running the object's own `__getattribute__`."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def _run_time_strings(variable: Any) -> Iterator[str]:
    held = vars(variable)
    tracker, value = held.get("tracker"), held.get("value")
    is_namespace = type(variable).__name__.endswith("GlobalVariable")
    is_fixed = str(type(value).__module__).startswith(("d2s_logging", "_sitebuiltins"))
    is_literal = type(tracker).__name__ == "ConstTracker"
    if not (is_literal or is_namespace or is_fixed or _is_pythons(tracker)):
        # Paddle quotes an object by its repr.
        yield from strings_in(attributes(value) if type(variable).__name__ in _OBJECTS else value)


def _is_pythons(tracker: object) -> bool:
    """Whether it leads to a value such as `__name__`, or to an item of `__all__`."""
    held = attributes(tracker)
    container = attributes(attributes(held.get("container")).get("tracker"))
    if any(type(name) is str and name == "__all__" for name in container.values()):
        return True
    names = (held.get(key) for key in ("attr", "name", "key"))
    return any(type(name) is str and name[:2] == name[-2:] == "__" for name in names)
