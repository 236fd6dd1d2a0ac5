"""Sinks that hand records to the application's own pipeline."""

import logging

from d2s_logging._emit import Sink
from d2s_logging._events import Fields
from d2s_logging._settings import logger


class Handlers(Sink):
    """The handlers on `d2s` and, where records propagate, those above it.

    `logger.disabled` doesn't count: any later `dictConfig` sets it, meaning other loggers.
    """

    def __init__(self, propagate: bool) -> None:
        self._propagate = propagate

    def write(self, record: logging.LogRecord, fields: Fields) -> None:
        if record.levelno <= logger.manager.disable:
            return
        if self._propagate:
            logger.callHandlers(record)
            return
        for handler in logger.handlers:
            if record.levelno >= handler.level:
                handler.handle(record)
