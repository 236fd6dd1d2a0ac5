"""A logging filter that redacts any record, ours or the application's."""

import contextlib
import logging
import re
from collections.abc import Collection
from typing import Final

from d2s_logging._model import records
from d2s_logging._model.fields import Fields, Key
from d2s_logging._redaction.fields import redact_fields
from d2s_logging._redaction.matches import BLANK, marker
from d2s_logging._redaction.policy import Mode, Policy, parse_mode, parse_patterns

_STRUCTLOG: Final = frozenset(["_logger", "_name", "_record", "_from_structlog"])
_TYPE_ALONE: Final = re.compile(rf"\w+: {re.escape(BLANK)}")
_SCALARS: Final = (str, int, float, bool, type(None))
_FORMATTER: Final = logging.Formatter()


class RedactionFilter(logging.Filter):
    """Redacts records in place, on a logger or a handler. It drops none, and only tightens.

    `mode` is `off`, `secrets`, `literals` or `source`. `patterns` are more expressions to mask.
    """

    def __init__(self, mode: str = "secrets", patterns: Collection[str] = ()) -> None:
        super().__init__()
        self._policy = Policy(parse_mode(mode, "mode"), parse_patterns(patterns, "patterns"))

    def filter(self, record: logging.LogRecord) -> bool:
        if not self._policy.mode:
            return True
        try:
            if records.is_ours(record):
                records.rewrite(record, redact_fields(records.fields_of(record), self._policy))
            else:
                _redact(record, self._policy)
        except Exception:
            _withhold(record)
        return True


def _redact(record: logging.LogRecord, policy: Policy) -> None:
    given = _extras(record) | _message(record)
    if record.stack_info:
        given["stack_info"] = record.stack_info
    raised = record.exc_info if record.exc_info and record.exc_info[0] else None
    if raised:
        given["exc_text"] = record.exc_text or _FORMATTER.formatException(raised)
    elif record.exc_text and not _TYPE_ALONE.fullmatch(record.exc_text):
        given["exc_text"] = record.exc_text

    # A format string may name an attribute, so one that is withheld keeps its place.
    fields = dict.fromkeys(given, BLANK) | redact_fields(given, policy)
    if raised and raised[0] and fields["exc_text"] == BLANK:
        fields["exc_text"] = f"{raised[0].__name__}: {BLANK}"
    if not fields[Key.REDACTION_COUNT]:
        del fields[Key.REDACTION_COUNT], fields[Key.REDACTION_MODE]

    message = fields.pop(Key.MESSAGE)
    if isinstance(record.msg, dict):
        record.msg = message if isinstance(message, dict) else {"event": message}
    elif args := _same_shape(record, message, policy):
        record.args = args
        del fields[Key.MESSAGE_TEMPLATE]
    else:
        record.msg, record.args = message, ()
    if hasattr(record, "message"):
        record.message = str(message)
    record.exc_info = None  # its frames and arguments hold raw values; formatters use `exc_text`
    record.__dict__.update(fields)


def _extras(record: logging.LogRecord) -> Fields:
    return {
        key: value
        for key, value in record.__dict__.items()
        if key not in records.STANDARD and key not in _STRUCTLOG
    }


def _message(record: logging.LogRecord) -> Fields:
    if isinstance(record.msg, dict):  # an event, as structlog and python-json-logger take one
        return {Key.MESSAGE: record.msg}
    template = str(record.msg)
    if not record.args:
        return {Key.MESSAGE: template}
    try:
        text = record.getMessage()
    except (TypeError, ValueError, KeyError):  # the handler would print the raw arguments
        text = f"{template} {record.args!r}"
    return {Key.MESSAGE: text, Key.MESSAGE_TEMPLATE: template}


def _same_shape(record: logging.LogRecord, message: str, policy: Policy) -> tuple[object, ...]:
    """Redacted arguments that give the redacted message, if any do. Some formatters unpack them."""
    args = record.args
    plain = isinstance(args, tuple) and all(type(arg) in _SCALARS for arg in args)
    if args and plain and isinstance(record.msg, str) and policy.mode == Mode.SECRETS:
        redacted: tuple[object, ...] = redact_fields({"args": args}, policy).get("args", ())
        with contextlib.suppress(TypeError, ValueError):
            if record.msg % redacted == message:
                return redacted
    return ()


def _withhold(record: logging.LogRecord) -> None:
    record.__dict__.update(dict.fromkeys(_extras(record), BLANK) | {Key.WITHHELD: "error"})
    record.__dict__.pop(Key.SCHEMA, None)
    record.msg = record.message = marker("error")
    record.args = ()
    record.exc_info = record.exc_text = record.stack_info = None
