"""Our formats for the application's own handlers."""

import logging

from d2s_logging._events import Key
from d2s_logging._records import fields_of, is_ours
from d2s_logging._sinks._console import Console
from d2s_logging._sinks._formats import classic, json_line
from d2s_logging._values import parse_format


class Formatter(logging.Formatter):
    """Formats a record as `console` (without colour), `json` or `classic`."""

    def __init__(self, output: str = "console") -> None:
        super().__init__()
        self._output, self._console = parse_format(output, "output"), Console()

    def format(self, record: logging.LogRecord) -> str:
        fields = fields_of(record)
        if not is_ours(record):
            fields[Key.MESSAGE] = super().format(record)
        if self._output == "json":
            return json_line(record, fields).decode().removesuffix("\n")
        if self._output == "classic":
            return classic(record, fields)
        return self._console.render(record, fields, colour=False)
