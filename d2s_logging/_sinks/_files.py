"""Sinks that write lines: a standard stream, or a JSON Lines file."""

import contextlib
import logging
import os
import sys
from pathlib import Path
from typing import IO

from d2s_logging._emit import Sink
from d2s_logging._events import Fields
from d2s_logging._listing import wants_colour
from d2s_logging._sinks._console import Console
from d2s_logging._sinks._formats import classic, json_line


class Stream(Sink):
    """`sys.stderr` or `sys.stdout`, looked up for each record, since programs redirect them."""

    def __init__(self, name: str, output: str) -> None:
        self._name, self._output, self._console = name, output, Console()

    def write(self, record: logging.LogRecord, fields: Fields) -> None:
        stream = getattr(sys, self._name)
        if self._output == "json":
            text = json_line(record, fields).decode()
        elif self._output == "classic":
            text = classic(record, fields) + "\n"
        else:
            text = self._console.render(record, fields, wants_colour(stream)) + "\n"
        write_text(stream, text)


def write_text(stream: IO[str], text: str) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


class JsonLines(Sink):
    """One unbuffered append for each line, so that lines stay whole and survive a kill."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._descriptor: int | None = None
        with contextlib.suppress(OSError):  # `write` tries again, and its error is reported
            self._open()

    def _open(self) -> int:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        return self._descriptor

    def write(self, record: logging.LogRecord, fields: Fields) -> None:
        descriptor = self._open() if self._descriptor is None else self._descriptor
        os.write(descriptor, json_line(record, fields))

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
