"""OpenTelemetry: the `otel` sink and the handler. The SDK is imported for the first record."""

import logging
import os
import sys
from typing import TYPE_CHECKING, Any, Final

from d2s_logging import _losses, _workers
from d2s_logging._conversion import current
from d2s_logging._emit import ALWAYS, Route, Sink, Span, flush, output
from d2s_logging._events import Event, Fields, Key
from d2s_logging._records import Record, is_ours
from d2s_logging._sinks._formatter import handled_fields
from d2s_logging._values import SinkSpec

if TYPE_CHECKING:
    from d2s_logging._sinks._otel._signals import Signals

# The threads that export, the SDK's and ours, have names that start so.
_EXPORTING: Final = "Otel"


class OTel(Sink):
    """Records as OpenTelemetry logs, and conversions as spans."""

    traces = True

    def __init__(self, name: str, logger_provider: object = None) -> None:
        self._name, self._provider = name, logger_provider
        # By pid: a forked child can neither use its parent's connections nor close them.
        self._opened: dict[int, Signals] = {}
        self._reported = False
        self._route = Route(name, self)

    def write(self, record: Record, fields: Fields) -> None:
        self._signals().log(record, fields)
        if fields.get(Key.EVENT) != Event.DROPPED:  # whoever reports a loss also flushes
            self._settle()

    def start_span(self, fields: Fields, parent: Span | None) -> Span | None:
        return self._signals().start_span(fields, parent, self._settle)

    def flush(self) -> None:
        if not _is_configuring() and (signals := self._opened.get(os.getpid())):
            signals.flush()

    def close(self) -> None:
        if not _is_configuring() and (signals := self._opened.pop(os.getpid(), None)):
            output.unclosed.discard(self._route)
            signals.close()

    def _signals(self) -> "Signals":
        if signals := self._opened.get(os.getpid()):
            return signals
        from d2s_logging._sinks._otel._signals import Signals

        output.unclosed.add(self._route)
        return self._opened.setdefault(os.getpid(), Signals(self._name, self._provider))

    def _settle(self) -> None:
        """Where the process may not get to its exit, deliver before the program goes on.

        It may not get to report a count either, so it reports its first at once.
        """
        if current() or not _workers.ends_abruptly():
            return
        self.flush()
        if not self._reported:
            self._reported = flush([self._route])


class OTelHandler(logging.Handler):
    """Sends records to `logger_provider`, the application's, or one made from `OTEL_*` variables.

    It sends no spans; the `otel` sink does.
    """

    def __init__(self, logger_provider: Any = None) -> None:
        if logger_provider is not None and not hasattr(logger_provider, "get_logger"):
            kind = type(logger_provider).__name__
            raise TypeError(f"logger_provider must be an OpenTelemetry LoggerProvider, not {kind}")
        super().__init__()
        name = type(self).__name__
        self._route = Route(name, OTel(name, logger_provider), chunk_bytes=SinkSpec("otel").limit)
        _workers.on_exit(_flush_unclosed)  # `logging` forgets a handler that `dictConfig` closed

    def filter(self, record: logging.LogRecord) -> Any:
        """An export's own logs would be exported in turn, for ever."""
        return not _is_of_an_export(record) and super().filter(record)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields = handled_fields(record)
        except Exception as error:  # arguments that don't fit the application's message
            _losses.add(self._route.name, error)
            return
        if not is_ours(record):
            fields[Key.LOGGER] = record.name
        self._route.deliver(record, fields, ALWAYS)

    def flush(self) -> None:
        self._route.attempt(self._route.sink.flush)

    def close(self) -> None:
        """It opens again for the next record: `dictConfig` leaves closed handlers attached."""
        flush([self._route])
        self._route.attempt(self._route.sink.close)
        super().close()


def _flush_unclosed() -> None:
    flush(list(output.unclosed))


def _is_configuring() -> bool:
    """`dictConfig` and `basicConfig` hold a lock that exporters need: a wait would be in vain."""
    return bool(logging._lock._is_owned())  # type: ignore[attr-defined]


def _is_of_an_export(record: logging.LogRecord) -> bool:
    if record.name.startswith("opentelemetry.") or (record.threadName or "").startswith(_EXPORTING):
        return True
    context = sys.modules.get("opentelemetry.context")  # an export in the program's own thread
    key = getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", None)
    return bool(context and key and context.get_value(key))
