"""The places that records go to."""

from d2s_logging._emit import Sink
from d2s_logging._sinks._application import Handlers, Structlog, add_context
from d2s_logging._sinks._files import JsonLines, Stream
from d2s_logging._sinks._formatter import Formatter
from d2s_logging._sinks._otel import OTel, OTelHandler
from d2s_logging._values import SinkSpec

__all__ = ["Formatter", "OTelHandler", "add_context", "open_sink"]


def open_sink(spec: SinkSpec) -> Sink:
    if spec.path:
        return JsonLines(spec.path)
    if spec.name == "logging":
        return Handlers(propagate=True)
    if spec.name == "structlog":
        return Structlog()
    if spec.name == "otel":
        return OTel(spec.name)
    return Stream(spec.name, spec.format)
