"""Between a record's fields and the `LogRecord` that carries them."""

import logging
import sys
import time
from dataclasses import dataclass
from typing import Final

from d2s_logging._model.events import LOGGER_NAME, TRACE, Event
from d2s_logging._model.fields import Fields, Key
from d2s_logging._model.summaries import headline

STANDARD: Final = frozenset(vars(logging.LogRecord("", 0, "", 0, "", (), None))) | {
    "message",
    "asctime",
    "taskName",
}
"""The attributes that `logging` itself gives a record."""


@dataclass(slots=True)
class Head:
    """What our own sinks read of a `LogRecord`, which is made only for the application."""

    levelno: int
    levelname: str
    created: float
    name: str = LOGGER_NAME


Record = logging.LogRecord | Head


def new_head(level: int) -> Head:
    return Head(level, "TRACE" if level == TRACE else logging.getLevelName(level), time.time())


def is_ours(record: logging.LogRecord) -> bool:
    return Key.SCHEMA in record.__dict__


def new_record(fields: Fields, head: Head) -> logging.LogRecord:
    """A record of fields that are already redacted."""
    record = logging.getLogRecordFactory()(
        LOGGER_NAME,
        head.levelno,
        fields.get(Key.FILE, "(unknown file)"),
        fields.get(Key.LINE, 0),
        _message(fields),
        (),
        None,
        fields.get(Key.FUNCTION),
    )
    if head.levelno == TRACE:
        record.levelname = head.levelname
    record.created, record.msecs = head.created, head.created % 1 * 1000 // 1
    record.__dict__.update(fields)
    record.__dict__.pop(Key.MESSAGE, None)
    _spare_ecs(record)
    return record


def _spare_ecs(record: logging.LogRecord) -> None:
    """ecs-logging makes `process.pid` from `process`, and raises if a record has it already."""
    if "ecs_logging" in sys.modules and record.process is not None:
        record.__dict__.pop(Key.PID, None)


def fields_of(record: logging.LogRecord) -> Fields:
    """A record's own keys, and those that filters added. `d2s.message` also has `Key.MESSAGE`."""
    fields = record.__dict__.copy()
    for name in STANDARD:
        fields.pop(name, None)
    if is_ours(record):
        fields.setdefault(Key.PID, record.process)
    if fields.get(Key.EVENT) == Event.MESSAGE:
        fields[Key.MESSAGE] = record.getMessage()
    return fields


def rewrite(record: logging.LogRecord, fields: Fields) -> None:
    """Replace what one of our records holds, in place."""
    kept = {name: value for name, value in record.__dict__.items() if name in STANDARD}
    record.__dict__ = fields | kept
    record.msg = record.message = _message(fields)
    record.args = ()
    record.pathname = fields.get(Key.FILE, record.pathname)
    record.funcName = fields.get(Key.FUNCTION, record.funcName)
    _spare_ecs(record)


def summary(fields: Fields) -> str:
    """The message without the code."""
    return str(fields[Key.MESSAGE]) if Key.MESSAGE in fields else headline(fields)


def _message(fields: Fields) -> str:
    text = summary(fields)
    return f"{text}\n{fields[Key.CODE]}" if Key.CODE in fields else text
