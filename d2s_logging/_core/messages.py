"""Free text in the manner of Paddle's logger, as `d2s.message` records."""

import logging
import traceback
from collections.abc import Mapping
from typing import Any, Final

from d2s_logging._compat import handled_error
from d2s_logging._core.code import Site
from d2s_logging._core.context import bound_fields, safe_repr, safe_str
from d2s_logging._core.conversion import current
from d2s_logging._core.runtime import emit, runtime
from d2s_logging._model.events import LEVELS, Event
from d2s_logging._model.fields import Fields, Key
from d2s_logging._trap import reraise_foreign

_MESSAGE: Final = Event.MESSAGE  # an enum's lookup is slow
Options = Mapping[str, Any]


def log(level: int, msg: object, args: tuple[object, ...], site: Site, options: Options) -> None:
    """Log a message of a verbosity. `options` are those of `logging`."""
    fields = _fields(msg, args, options, f"(Level {level}) ")
    fields[Key.MESSAGE_LEVEL] = level
    _send(fields, site, level, LEVELS[max(1, min(level, 3))])


def warn(msg: object, args: tuple[object, ...], site: Site, options: Options) -> None:
    """Log a warning."""
    _send(_fields(msg, args, options), site, 0, logging.WARNING)


def error(msg: object, args: tuple[object, ...], site: Site, options: Options) -> None:
    """Log an error."""
    _send(_fields(msg, args, options), site, -1, logging.ERROR)


def _send(fields: Fields, site: Site, verbosity: int, level: int) -> None:
    runtime.learn_secrets()
    ids, hidden = (conversion.ids, conversion.hidden) if (conversion := current()) else ({}, ())
    emit(_MESSAGE, {**site.fields(), **fields, **ids}, hidden, verbosity, level)


def text_fields(msg: object, args: tuple[object, ...], lead: str = "") -> Fields:
    """A message and its template. An object that is given as the message is a value."""
    template = lead + (msg if type(msg) is str else safe_str(msg))
    if not isinstance(msg, str):
        return {Key.MESSAGE: fill(template, args), Key.MESSAGE_TEMPLATE: f"{lead}%s"}
    if args:
        return {Key.MESSAGE: fill(template, args), Key.MESSAGE_TEMPLATE: template}
    return {Key.MESSAGE: template}


def _fields(msg: object, args: tuple[object, ...], options: Options, lead: str = "") -> Fields:
    """`extra` and `exc_info` become redacted fields."""
    fields = text_fields(msg, args, lead)
    if not options:
        return fields
    if type(extra := options.get("extra")) is dict or isinstance(extra, Mapping):
        fields |= bound_fields(extra)
    if (raised := error_of(options.get("exc_info"))) is not None:
        fields[Key.EXCEPTION_TYPE] = type(raised).__name__
        fields[Key.EXCEPTION_MESSAGE] = safe_str(raised)
        fields[Key.EXCEPTION_STACK] = "".join(traceback.format_exception(raised))
    return fields


def error_of(exc_info: object) -> BaseException | None:
    """The exception that an `exc_info` argument means."""
    if isinstance(exc_info, tuple):
        exc_info = exc_info[1]
    if isinstance(exc_info, BaseException):
        return exc_info
    return handled_error() if exc_info else None


def fill(template: str, args: tuple[object, ...]) -> str:
    """As `logging` does it, but it never raises."""
    if not args:
        return template
    named = len(args) == 1 and isinstance(args[0], Mapping) and "%(" in template
    try:
        return template % (args[0] if named else args)
    except Exception as error:  # arguments that don't fit, or a repr that raises: keep the rest
        reraise_foreign(error)
        return f"{template} [{', '.join(map(safe_repr, args))}]"
