"""Sinks that hand records to the application's own pipeline, and a processor for that pipeline."""

import contextlib
import contextvars
import logging
import sys
from collections.abc import Callable, MutableMapping
from typing import Any, Final

from d2s_logging._core.conversion import current
from d2s_logging._core.routes import Sink
from d2s_logging._core.runtime import runtime
from d2s_logging._core.settings import logger
from d2s_logging._core.streams import write_text
from d2s_logging._core.terminal import printable
from d2s_logging._model.events import LOGGER_NAME
from d2s_logging._model.fields import KEYS, Fields, Key
from d2s_logging._model.records import Head, Record, new_record, summary
from d2s_logging._redaction import redact_fields

_METHODS: Final = {logging.ERROR: "error", logging.WARNING: "warning", logging.INFO: "info"}

# The identity of the last record that structlog itself has logged on `d2s`.
_relayed: Final = contextvars.ContextVar("d2s_relayed", default=(0, 0))


class Handlers(Sink):
    """The handlers on `d2s` and, where records propagate, those above it.

    `logger.disabled` doesn't count: any later `dictConfig` sets it, meaning other loggers.
    """

    def __init__(self, propagate: bool) -> None:
        self._propagate = propagate

    def write(self, record: Record, fields: Fields) -> None:
        wanted = self._propagate or (logger.handlers and _relayed.get() != _identity(fields))
        if wanted and record.levelno > logger.manager.disable:
            made = new_record(fields, record) if isinstance(record, Head) else record
            made.msg = printable(made.msg)  # no later sink gets it, and `Formatter` is naive
            _with_redacted_context(fields, lambda: self._call(made))

    def _call(self, record: logging.LogRecord) -> None:
        for handler in list(logger.handlers):
            try:
                if record.levelno >= handler.level:
                    _handle(handler, record)
            except Exception as error:
                runtime.losses.add(f"handler {handler.name or type(handler).__name__}", error)
        above = logger.parent if self._propagate and logger.propagate else None
        if above and (above.hasHandlers() or not logger.handlers):
            above.callHandlers(record)


def _handle(handler: logging.Handler, record: logging.LogRecord) -> None:
    """Raises the error that `logging` would print, with its traceback, for every record."""
    if type(handler) is logging.StreamHandler and "emit" not in vars(handler):
        if kept := handler.filter(record):
            text = handler.format(kept if isinstance(kept, logging.LogRecord) else record)
            with handler.lock or contextlib.nullcontext():
                write_text(handler.stream, text + handler.terminator)
        return
    with handler.lock or contextlib.nullcontext():
        stock = getattr(handler.handleError, "__func__", None) is logging.Handler.handleError
        if stock:
            vars(handler)["handleError"] = _raise_again
        try:
            handler.handle(record)
        finally:
            if stock:
                del vars(handler)["handleError"]


def _raise_again(record: logging.LogRecord) -> None:
    raise  # `handleError` is called from an `except` clause


class Structlog(Sink):
    """The application's processors, level and renderer, as they are at the time of each record."""

    def write(self, record: Record, fields: Fields) -> None:
        import structlog

        logger.disabled = False  # structlog may log through it; see `Handlers`
        theirs = structlog.get_logger(LOGGER_NAME).bind()
        if getattr(theirs, "_logger", None) is logger and logger.isEnabledFor(record.levelno):
            _relayed.set(_identity(fields))
        method = getattr(theirs, _METHODS.get(record.levelno, "debug"))
        values = {key: value for key, value in fields.items() if key != Key.MESSAGE}
        _with_redacted_context(fields, lambda: method(printable(summary(fields)), **values))


def _identity(fields: Fields) -> tuple[int, int]:
    return fields[Key.PID], fields[Key.SEQUENCE]


def _with_redacted_context(fields: Fields, log: Callable[[], object]) -> None:
    """The application's `merge_contextvars` would put back what redaction took out."""
    bindings = sys.modules.get("structlog.contextvars")
    if not (bindings and hasattr(bindings, "bind_contextvars") and bindings.get_contextvars()):
        log()
        return
    context = contextvars.copy_context()
    context.run(bindings.clear_contextvars)
    context.run(bindings.bind_contextvars, **{key: fields[key] for key in fields.keys() - KEYS})
    context.run(log)


def add_context(
    logger: object, method_name: str, event_dict: MutableMapping[str, Any]
) -> MutableMapping[str, Any]:
    """A structlog processor. It tags a log made during a conversion with that conversion's ids."""
    if conversion := current():
        tags = {
            Key.RUN: runtime.emitter.run,
            **conversion.ids,
            Key.FUNCTION: conversion.site.function,
        }
        redacted = redact_fields(tags, runtime.emitter.policy)
        for key in tags:
            if redacted.get(key) is not None:
                event_dict.setdefault(key, redacted[key])
    return event_dict
