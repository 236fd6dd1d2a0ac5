"""Our formats for the application's own handlers."""

import logging

from d2s_logging._core.context import bound_fields, encodable
from d2s_logging._core.sink_specs import parse_choice
from d2s_logging._core.streams import ascii_json
from d2s_logging._model.fields import KEYS, Fields, Key
from d2s_logging._model.records import fields_of, is_ours
from d2s_logging._sinks.console import Console
from d2s_logging._sinks.formats import classic, json_line

_PLAIN = logging.Formatter()


class Formatter(logging.Formatter):
    """Formats a record as `console` (without colour), `json` or `classic`."""

    def __init__(self, output: str = "console") -> None:
        super().__init__()
        self._output = parse_choice(("console", "json", "classic"), output, "output")
        self._console = Console()

    def format(self, record: logging.LogRecord) -> str:
        fields = handled_fields(record)
        if self._output == "json":
            return ascii_json(json_line(record, fields))  # the handler's encoding isn't known
        if self._output == "classic":
            return classic(record, fields)
        return self._console.render(record, fields, colour=False)


def handled_fields(record: logging.LogRecord) -> Fields:
    """The fields of any record that reaches a handler, ours or the application's."""
    fields = fields_of(record)
    if not is_ours(record):
        extras = {key: fields.pop(key) for key in list(fields) if key not in KEYS}
        fields |= bound_fields(extras) | {Key.MESSAGE: _PLAIN.format(record)}
    return encodable(fields)
