"""A record as a JSON line, or in Paddle's text layout."""

import datetime
import logging
import time

import orjson

from d2s_logging._context import safe_repr
from d2s_logging._events import FINAL_LEVEL, VERBOSITY, Event, Fields, Key
from d2s_logging._listing import printable
from d2s_logging._records import summary


def json_fields(record: logging.LogRecord, fields: Fields) -> Fields:
    moment = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
    return {
        Key.TIMESTAMP: moment.isoformat(timespec="microseconds").replace("+00:00", "Z"),
        Key.LEVEL: record.levelname,
        Key.LOGGER: record.name,
        Key.MESSAGE: summary(fields),
        **fields,
    }


def json_line(record: logging.LogRecord, fields: Fields) -> bytes:
    return orjson.dumps(json_fields(record, fields), safe_repr, orjson.OPT_APPEND_NEWLINE)


def classic(record: logging.LogRecord, fields: Fields) -> str:
    event, text = fields.get(Key.EVENT), summary(fields)
    if event == Event.TRANSFORMED:
        level = fields.get(Key.PASS_LEVEL)
        step = "last level" if level == FINAL_LEVEL else f"level {level}"
        name = fields.get(Key.PASS_NAME)
        text = f"After the {step} ast transformer: '{name}', the transformed code:"
    elif VERBOSITY.get(str(event), 0) > 0:
        text = (
            f"(Level {VERBOSITY[str(event)]}) {'Source code:' if event == Event.SOURCE else text}"
        )
    if Key.CODE in fields:
        text += f"\n{fields[Key.CODE].rstrip()}"
    moment = time.strftime("%a %b %d %H:%M:%S", time.localtime(record.created))
    severity = record.levelname if record.levelno > logging.INFO else "INFO"
    return printable(f"{moment} Dynamic-to-Static {severity}: {text}")
