"""The verdict that `d2s run` ends with."""

import os
import sys
import threading

from d2s_logging._analysis import Analysis
from d2s_logging._app import launch
from d2s_logging._core.notices import warn
from d2s_logging._core.reporter import passes_if_none_chosen
from d2s_logging._core.routes import Sink
from d2s_logging._core.runtime import runtime
from d2s_logging._core.streams import write_text
from d2s_logging._core.terminal import wants_colour
from d2s_logging._model.fields import Fields
from d2s_logging._model.records import Record
from d2s_logging._sinks.formats import json_fields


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
        last_word = exiting and self._pid == launch.flags().get("pid")
        if (
            self._pid == os.getpid()
            and runtime.settings.verbosity() >= 0
            and (last_word or not self._empty)
        ):
            stream = getattr(sys, self._stream)
            write_text(stream, f"\n{self._analysis.verdict(wants_colour(stream)).rstrip()}\n")
        if last_word and runtime.settings.silenced_by_level():
            warn("the program turned the d2s logger down to errors; -v 1 overrides that")
        if last_word and (names := passes_if_none_chosen()):
            warn(f"no pass is called {runtime.settings.code_level()!r}; these ran: {names}")
