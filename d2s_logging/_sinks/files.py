"""Sinks that write lines: a standard stream, or a JSON Lines file."""

import contextlib
import os
import stat
import sys
import time
from pathlib import Path
from typing import Final

from d2s_logging._core.routes import Sink
from d2s_logging._core.streams import turn, write_all, write_json, write_text
from d2s_logging._core.terminal import wants_colour
from d2s_logging._model.fields import Fields
from d2s_logging._model.records import Record
from d2s_logging._sinks.console import Console
from d2s_logging._sinks.formats import classic, json_line

# Without O_NONBLOCK, opening a named pipe that nobody reads would hang the program.
_FLAGS: Final = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)


class Stream(Sink):
    """`sys.stderr` or `sys.stdout`, looked up for each record, since programs redirect them."""

    def __init__(self, name: str, output: str) -> None:
        self._name, self._output, self._console = name, output, Console()
        self.takes_run_events = output == "json"

    def write(self, record: Record, fields: Fields) -> None:
        stream = getattr(sys, self._name)
        if self._output == "json":
            write_json(stream, json_line(record, fields))
        elif self._output == "classic":
            write_text(stream, classic(record, fields) + "\n")
        elif text := self._console.render(record, fields, wants_colour(stream)):
            write_text(stream, text + "\n")


class JsonLines(Sink):
    """One unbuffered append for each line, so that lines stay whole and survive a kill."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._descriptor = -1
        self._opened: os.stat_result | None = None
        self._checked = 0.0
        self._failed = False
        with contextlib.suppress(OSError):  # `write` tries again, and its error is reported
            self._open()

    def write(self, record: Record, fields: Fields) -> None:
        line, opened = json_line(record, fields), self._current()
        if not stat.S_ISREG(opened.st_mode):
            with turn(self._descriptor):
                write_all(self._descriptor, line)
            return
        if self._failed and self._is_torn():
            line = b"\n" + line
        try:
            write_all(self._descriptor, line)
            self._failed = False
        except OSError:
            self._failed = True
            raise

    def close(self) -> None:
        if self._is_open():
            os.close(self._descriptor)
        self._opened = None

    def _current(self) -> os.stat_result:
        """The file can be rotated or deleted, and a program can close and reuse any descriptor.

        Looking costs as much as writing, so the records of one millisecond share a look.
        """
        now = time.monotonic()
        if self._opened and now - self._checked < 0.001:
            return self._opened
        self._checked = now
        with contextlib.suppress(FileNotFoundError):
            if (
                self._opened
                and self._is_open()
                and os.path.samestat(self._opened, self._path.stat())
            ):
                return self._opened
        return self._open()

    def _is_open(self) -> bool:
        try:
            return bool(self._opened and os.path.samestat(self._opened, os.fstat(self._descriptor)))
        except OSError:
            return False

    def _open(self) -> os.stat_result:
        if not self._path.parent.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, _FLAGS, 0o666)
        opened = os.fstat(descriptor)
        if self._is_open():  # under the same number, which another thread may be about to use
            os.dup2(descriptor, self._descriptor, inheritable=False)
            os.close(descriptor)
        else:
            self._descriptor = descriptor
        self._opened = opened
        if stat.S_ISREG(opened.st_mode) and sys.platform != "win32":
            self._end_torn_line()
        return opened

    def _end_torn_line(self) -> None:
        """Each writer holds a shared lock. While there is another, the line may be under way."""
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._is_torn():
                self._failed = True  # unless the write succeeds
                os.write(self._descriptor, b"\n")
        with contextlib.suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def _is_torn(self) -> bool:
        with contextlib.suppress(OSError), self._path.open("rb") as file:  # it may be empty
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"
        return False
