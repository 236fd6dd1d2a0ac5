"""The verdict that `d2s run` ends with."""

import os
import sys
import threading

from d2s_logging import _conversion, _launch, _settings
from d2s_logging._analysis import Analysis
from d2s_logging._emit import Sink
from d2s_logging._events import Fields
from d2s_logging._listing import wants_colour
from d2s_logging._records import Record
from d2s_logging._sinks._formats import json_fields
from d2s_logging._streams import write_text


class Verdict(Sink):
    """Analyses what a console sink may see, and prints on that sink's stream when it closes."""

    def __init__(self, stream: str) -> None:
        self._stream, self._analysis = stream, Analysis()
        self._pid, self._empty = os.getpid(), True

    def write(self, record: Record, fields: Fields) -> None:
        self._analysis.add(json_fields(record, fields))
        self._empty = False

    def close(self) -> None:
        # That nothing was converted is news only from the program itself, and only at its end.
        exiting = not threading.main_thread().is_alive()
        last_word = exiting and self._pid == _launch.flags().get("pid")
        if (
            self._pid == os.getpid()
            and _settings.verbosity() >= 0
            and (last_word or not self._empty)
        ):
            stream = getattr(sys, self._stream)
            write_text(stream, f"\n{self._analysis.verdict(wants_colour(stream)).rstrip()}\n")
        if last_word and _settings.silenced_by_level():
            _settings.warn("the program turned the d2s logger down to errors; -v 1 overrides that")
        if last_word and (names := _conversion.passes_if_none_chosen()):
            _settings.warn(f"no pass is called {_settings.code_level()!r}; these ran: {names}")
